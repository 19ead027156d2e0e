"""Axial slices of a scan as pictures."""

import numpy as np

from descriptors import InputError
from descriptors.volume.case import Case
from descriptors.volume.patches import centred, sample
from descriptors.volume.regions import Region
from descriptors.volume.scan import Scan, load_scan

SIDE = 256
OUTLINE = 255, 200, 0
SOFT_TISSUE, LUNG = (-140, 260), (-1350, 150)  # The usual windows, from black to white.
_AERATED = -300
_CONTEXT = 15  # Millimetres on every side of the lesion.


def lesion_slice(case: Case) -> np.ndarray:
    """The axial slice that cuts most of the lesion, with its outline, as (SIDE, SIDE, 3) uint8 RGB.

    The front is at the top and the patient's left on the right. A case with no lesion shows its liver.
    """
    from scipy.ndimage import binary_dilation

    if not case.parts:
        raise InputError(f"Case {case.id!r} has nothing to show. Give it a lesion mask or a box.")
    scan = load_scan(case)
    region = subject(scan)
    z = int(region.mask.sum(axis=(1, 2)).argmax())
    places = frame(scan, region, SIDE)
    plane = sample(scan.image[region.corner[0] + z], places)
    shifted = [at + 1 - corner for at, corner in zip(places, region.corner[1:], strict=True)]
    inside = sample(np.pad(region.mask[z], 1), shifted) >= 0.5
    near = binary_dilation(inside, iterations=SIDE // 32)
    is_lung = near.any() and np.percentile(plane[near], 25) < _AERATED
    picture = as_picture(plane, LUNG if is_lung else SOFT_TISSUE)
    for axis, (at, side) in enumerate(zip(places, scan.image.shape[1:], strict=True)):
        picture.swapaxes(0, axis)[(at < -0.5) | (at > side - 0.5)] = 0
    picture[binary_dilation(inside, iterations=2) & ~inside] = OUTLINE
    return picture


def subject(scan: Scan) -> Region:
    return next(scan.regions[part] for part in ("lesion", "liver", "vessels") if part in scan.regions)


def frame(scan: Scan, region: Region, side: int) -> list[np.ndarray]:
    """The rows and columns of a square picture of a region and its context."""
    length = (scan.spacing * region.mask.shape)[1:].max() + 2 * _CONTEXT
    return [centred(side, length / side / scan.spacing[axis], region, axis) for axis in (1, 2)]


def as_picture(plane: np.ndarray, window: tuple[float, ...], greys: tuple[int, ...] = (0, 255)) -> np.ndarray:
    """What image descriptors take. The Hounsfield units in `window` become these `greys`."""
    return np.rint(np.interp(plane, window, greys)).astype(np.uint8)[..., None].repeat(3, axis=2)
