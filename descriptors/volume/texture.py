"""Gabor, Tamura and Haar texture, averaged over a few planes of the lesion or the liver."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from descriptors.image import htd, tamura
from descriptors.volume.family import family, ratio
from descriptors.volume.patches import SURROUND, sample
from descriptors.volume.scan import Scan
from descriptors.volume.slices import as_picture

# One fixed curve from Hounsfield units to greys, steepest in soft tissue, serves lung and liver alike.
_CURVE = (-1000, -100, 250, 1000), (0, 80, 220, 255)
_RIM = 2  # Steps around the lesion.
_TILES, _TILE_SIDE = 5, 32  # Of the liver, in millimetres.
_WAVELENGTHS = [f"{1 / frequency:g}" for frequency in htd.FREQUENCIES]
_HAAR_SIDES = 1, 2, 4


def _lesion_planes(scan: Scan) -> list[np.ndarray]:
    patch, near = scan.patch, (slice(SURROUND - _RIM, _RIM - SURROUND),) * 2
    return [patch.image.take(index, axis)[near] for axis, index in enumerate(patch.widest)]


def _liver_tiles(scan: Scan) -> list[np.ndarray]:
    """In axial slices that split the liver's volume evenly, the square that lies deepest inside it."""
    from scipy.ndimage import distance_transform_edt

    region = scan.tissue("liver")
    below = np.cumsum([np.count_nonzero(plane) for plane in region.mask])
    offsets = (np.arange(_TILE_SIDE) - (_TILE_SIDE - 1) / 2) / scan.spacing[1:, None]
    tiles = []
    for z in np.searchsorted(below, below[-1] * (np.arange(_TILES) + 1) / (_TILES + 1)):
        depth = distance_transform_edt(np.pad(region.mask[z], 1), scan.spacing[1:])
        centre = region.corner[1:] - 1 + np.unravel_index(depth.argmax(), depth.shape)
        tiles.append(sample(scan.image[region.corner[0] + z], list(centre[:, None] + offsets)))
    return tiles


def _averaged(describe: Callable[[np.ndarray], Sequence[float]], scan: Scan, part: str) -> np.ndarray:
    planes = _lesion_planes(scan) if part == "lesion" else _liver_tiles(scan)
    return np.mean([describe(plane) for plane in planes], axis=0)


def _gabor(plane: np.ndarray) -> list[float]:
    """Pooled over the angles, as a lesion may lie any way round."""
    means, deviations = htd.extract(as_picture(plane, *_CURVE)).reshape(2, len(_WAVELENGTHS), -1)
    return [*means.mean(axis=1), *deviations.mean(axis=1), *(ratio(row.std(), row.mean()) for row in means)]


def _tamura(plane: np.ndarray) -> list[float]:
    values = tamura.extract(as_picture(plane, *_CURVE))
    return [values[0], values[1], (values[2:] ** 2).sum()]


def _haar(plane: np.ndarray) -> list[float]:
    """The undecimated transform, so that a shift by one voxel changes little: log(1 + RMS) of each band."""
    values = []
    for side in _HAAR_SIDES:
        plane = np.pad(plane, (0, side), mode="symmetric")
        a, b, c, d = plane[:-side, :-side], plane[:-side, side:], plane[side:, :-side], plane[side:, side:]
        bands = a - b + c - d, a + b - c - d, a - b - c + d
        values += [np.log1p(np.sqrt(np.square(band / 4).mean())) for band in bands]
        plane = (a + b + c + d) / 4
    return values


_KINDS = {
    "gabor": (_gabor, [f"{what}_{w}" for what in ("mean", "sd", "anisotropy") for w in _WAVELENGTHS]),
    "tamura": (_tamura, ["coarseness", "contrast", "directionality"]),
    "haar": (_haar, [f"{band}_{side}" for side in _HAAR_SIDES for band in ("across", "down", "diagonal")]),
}
FAMILIES = [
    family(part, kind, partial(_averaged, describe), (f"{kind}_{name}" for name in names))
    for part in ("lesion", "liver")
    for kind, (describe, names) in _KINDS.items()
]
