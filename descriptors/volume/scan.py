"""A case in memory: its voxels in Hounsfield units, and its masks aligned with them."""

import logging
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
from descriptors.volume.hounsfield import hounsfield
from descriptors.volume.masks import MaskReader
from descriptors.volume.patches import Patch, patch_around
from descriptors.volume.reading import read_scan
from descriptors.volume.regions import Region

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Scan:
    """Arrays are indexed (z, y, x): to the head, the back and the left, however the files had them."""

    image: np.ndarray  # int16.
    spacing: np.ndarray  # Millimetres.
    regions: dict[str, Region]  # For those of the case's `parts` that it has. `lesions` numbers them.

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
    spacing = grid.turned().spacing
    image = hounsfield(grid.turn(image), spacing, case.image)
    box = _box(case.box, grid) if case.box else None
    regions = MaskReader(case, image, grid, uids).regions(box)
    if box and not case.lesion:
        regions["lesion"] = outline(image, spacing, box)
    if "lesion" in case.parts and "lesion" not in regions:
        _log.warning(
            f"Case {case.id!r} has no lesion in its mask, so its lesion features are missing. "
            "A model that trains on it drops them, and one that is applied to it takes their training mean."
        )
    return Scan(image, spacing, regions)


def _box(box: tuple[int, ...], grid: Grid) -> Region:
    corners = np.reshape(box, (2, 3))[:, ::-1]
    if (corners[1] >= grid.shape).any():
        raise InputError(
            f"The box from {box[:3]} to {box[3:]} reaches outside the scan, which has {grid}. "
            "Give voxels counted from 0, not millimetres."
        )
    low, high = np.sort(np.rint(grid.turned().indices(corners, grid)).astype(int), axis=0)
    return Region(low, np.ones(high + 1 - low, bool))
