"""A case in memory: its voxels in Hounsfield units, and its masks aligned with them."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from descriptors import InputError
from descriptors.volume.boxes import outline
from descriptors.volume.case import Case
from descriptors.volume.grids import Grid
from descriptors.volume.patches import Patch, patch_around
from descriptors.volume.reading import read_volume
from descriptors.volume.regions import Region, cropped, pieces, sizes

_LEAST_RANGE = 20  # Fractional values that span less than this were normalised.
_HIGHEST_LABEL = 2**16 - 1


@dataclass(frozen=True, eq=False)
class Scan:
    """Arrays are indexed (z, y, x): to the head, the back and the left, however the files had them."""

    image: np.ndarray  # int16.
    spacing: np.ndarray  # Millimetres.
    regions: dict[str, Region]  # For each of the case's `parts`. That of `lesions` numbers them.

    @cached_property
    def patch(self) -> Patch:
        return patch_around(self.image, self.spacing, self.regions["lesion"])

    def tissue(self, part: str) -> Region:
        """Where a part's intensities are taken. The liver's leave out lesions and vessels, if any remain."""
        region = self.regions[part]
        mask = region.mask.astype(bool, copy=part == "liver")
        if part == "liver":
            for other in self.regions.keys() - {part}:
                mask[self.regions[other].within(region.corner, region.end) > 0] = False
        return Region(region.corner, mask) if mask.any() else region


def load_scan(case: Case) -> Scan:
    try:
        return _load(case)
    except InputError as error:
        raise InputError(f"Case {case.id!r}: {error}") from None


def load_sent(case: Case, contents: dict[str, bytes]) -> Scan:
    """From the contents of its files, by absolute path, on a machine that does not have them."""
    with TemporaryDirectory() as root:

        def local(path: Path) -> Path:
            return Path(root, *Path(os.path.normpath(path)).parts[1:])

        for name, content in contents.items():
            local(Path(name)).parent.mkdir(parents=True, exist_ok=True)
            local(Path(name)).write_bytes(content)
        try:
            return load_scan(case.moved(local))
        except InputError as error:
            raise InputError(str(error).replace(root, "")) from None


def _load(case: Case) -> Scan:
    image, grid = read_volume(case.image)
    image, spacing = _hounsfield(grid.turn(image), case.image), grid.turned().spacing
    regions = {}
    for part, path in ("liver", case.liver), ("vessels", case.vessels):
        if path:
            region = _read_mask(path, grid)
            regions[part] = Region(region.corner, region.mask > 0)
    box = _box(case.box, grid) if case.box else None
    if case.lesion:
        regions["lesions"], regions["lesion"] = _lesions(case, _read_mask(case.lesion, grid), box)
    elif box:
        regions["lesion"] = outline(image, spacing, box)
    return Scan(image, spacing, regions)


def _hounsfield(voxels: np.ndarray, path: Path) -> np.ndarray:
    if voxels.dtype == np.int16:
        return np.ascontiguousarray(voxels)
    low, high = float(voxels.min()), float(voxels.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{path} has NaN or infinite voxels. Set them to -1024, which is air.")
    if high - low < _LEAST_RANGE and any((plane % 1).any() for plane in voxels):
        raise InputError(
            f"{path} has values from {low:.3g} to {high:.3g}, which are not Hounsfield units. "
            "Give the scan as it was before normalising."
        )
    out = np.empty(voxels.shape, np.int16)
    for plane, values in zip(out, voxels, strict=True):
        plane[:] = np.rint(values.astype(np.float32)).clip(-(2**15), 2**15 - 1)
    return out


def _read_mask(path: Path, scan: Grid) -> Region:
    """Flips, swapped axes, crops and shifts by whole voxels lose nothing. Anything else is refused."""
    voxels, grid = read_volume(path)
    if not voxels.any():
        raise InputError(f"The mask {path} is empty. Give one that marks something, or leave its cell empty.")
    offset = scan.turned().offset(grid.turned())
    region = None if offset is None else cropped(grid.turn(voxels), offset)
    if region is None or (region.corner < 0).any() or (region.end > scan.turned().shape).any():
        cause = "marks voxels outside its scan" if region else "is not on the voxels of its scan"
        raise InputError(
            f"The mask {path} {cause}. The mask has {grid}. The scan has {scan}. "
            "Mend its header, or resample it onto the scan."
        )
    values = region.mask
    fractional = values.dtype.kind == "f" and any((plane != np.rint(plane)).any() for plane in values)
    if fractional or values.min() < 0 or int(values.max()) > _HIGHEST_LABEL:
        raise InputError(
            f"The mask {path} has values from {values.min():g} to {values.max():g}, not all of them whole "
            f"numbers from 0 to {_HIGHEST_LABEL}. Check that it is a mask, and threshold any probabilities."
        )
    return Region(region.corner, values.astype(np.min_scalar_type(int(values.max())), copy=False))


def _box(box: tuple[int, ...], grid: Grid) -> Region:
    corners = np.reshape(box, (2, 3))[:, ::-1]
    if (corners[1] >= grid.shape).any():
        raise InputError(
            f"The box from {box[:3]} to {box[3:]} reaches outside the scan, which has {grid}. "
            "Give voxels counted from 0, not millimetres."
        )
    low, high = np.sort(np.rint(grid.turned().indices(corners, grid)).astype(int), axis=0)
    return Region(low, np.ones(high + 1 - low, bool))


def _lesions(case: Case, marked: Region, box: Region | None) -> tuple[Region, Region]:
    """All lesions, numbered, and the chosen one: by its label, else by the box, else the largest."""
    counts = sizes(marked.mask)
    by_value = case.lesion_label or np.count_nonzero(counts) > 1
    lesions = marked if by_value else Region(marked.corner, pieces(marked.mask))
    if case.lesion_label:
        if case.lesion_label not in (values := np.flatnonzero(counts).tolist()):
            raise InputError(
                f"The mask {case.lesion} has no lesion_label {case.lesion_label}. "
                f"Choose from {', '.join(map(str, values[:20]))}."
            )
        return lesions, cropped(lesions.mask == case.lesion_label, lesions.corner)
    counts = sizes(lesions.within(box.corner, box.end) if box else lesions.mask)
    if not counts.any():
        raise InputError(
            f"The mask {case.lesion} has no lesion inside the box. Correct one, or give only one."
        )
    return lesions, cropped(lesions.mask == counts.argmax(), lesions.corner)
