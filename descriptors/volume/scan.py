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
from descriptors.volume.masks import MaskReader
from descriptors.volume.patches import Patch, patch_around
from descriptors.volume.reading import read_scan
from descriptors.volume.regions import Region

_LEAST_RANGE = 20  # Fractional values that span less than this were normalised.
_LARGEST_CROP = 1000  # Millilitres. A smaller scan may lie wholly within an organ.
_BRIGHT = 255  # Soft tissue stays below this, so a scan with all else set to 0 passes.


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
    image, grid, _, uids = read_scan(case)
    image, spacing = _hounsfield(grid.turn(image), case.image), grid.turned().spacing
    _check_is_ct(image, grid, case.image)
    box = _box(case.box, grid) if case.box else None
    regions = MaskReader(case, image, grid, uids).regions(box)
    if box and not case.lesion:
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


def _check_is_ct(image: np.ndarray, grid: Grid, path: Path) -> None:
    """Refuse MR, a window of 8 bits, and CT that has lost its intercept. None has air or fat below 0."""
    if image.size * grid.voxel_millilitres < _LARGEST_CROP or any(plane.min() < 0 for plane in image):
        return
    if sum(np.count_nonzero(plane >= _BRIGHT) for plane in image) > image.size / 100:
        raise InputError(
            f"{path} has values from {image.min()} to {image.max()}, and no air or fat below 0, so they are "
            "not Hounsfield units. Give a CT scan with its intercept, and without a window."
        )


def _box(box: tuple[int, ...], grid: Grid) -> Region:
    corners = np.reshape(box, (2, 3))[:, ::-1]
    if (corners[1] >= grid.shape).any():
        raise InputError(
            f"The box from {box[:3]} to {box[3:]} reaches outside the scan, which has {grid}. "
            "Give voxels counted from 0, not millimetres."
        )
    low, high = np.sort(np.rint(grid.turned().indices(corners, grid)).astype(int), axis=0)
    return Region(low, np.ones(high + 1 - low, bool))
