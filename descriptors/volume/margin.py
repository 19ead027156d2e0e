"""How the lesion meets its surroundings: contrast with them, and the sharpness of its margin."""

from itertools import pairwise

import numpy as np

from descriptors.volume.family import family, ratio
from descriptors.volume.patches import Patch
from descriptors.volume.scan import Scan

_REACH = 8
# Steps from the surface. A lesion too small for an inner shell has its deepest voxels there.
_BOUNDS = -np.inf, -2, -1, 0, 1, 2, 4, _REACH
_SHELLS = dict(zip(("core", "in2", "in1", "out1", "out2", "out4", "out8"), pairwise(_BOUNDS), strict=True))
_NOISE = 20  # Hounsfield units added to a contrast that divides, so that faint lesions give no wild ratios.


def _shells(patch: Patch) -> list[np.ndarray]:
    near = patch.distance <= _REACH
    values, distance = patch.image[near], patch.distance[near]
    deepest = distance.min()
    return [values[(low < distance) & (distance <= max(high, deepest))] for low, high in _SHELLS.values()]


def _levels(shells: list[np.ndarray]) -> tuple[float, float, float]:
    """The surroundings' median, the core's lead over it, and that lead as a divisor."""
    around = float(np.median(np.concatenate(shells[-2:])))
    lead = float(shells[0].mean()) - around
    return around, lead, np.copysign(abs(lead) + _NOISE, lead)


def contrast(scan: Scan, part: str) -> list[float]:
    patch = scan.patch
    shells = _shells(patch)
    around, lead, scale = _levels(shells)
    inside, outside = patch.image[patch.mask], np.sort(np.concatenate(shells[-2:]))
    low, high = np.percentile(outside, [25, 75])
    darker = outside.searchsorted(inside) + outside.searchsorted(inside, "right")
    return [
        around,
        high - low,
        lead,
        inside.mean() - around,
        np.arcsinh(lead / (high - low + _NOISE)),
        np.arcsinh(lead * np.cbrt(inside.size) * patch.step / 100),
        darker.mean() / (2 * outside.size),
        *(shell.mean() for shell in shells),
        *(shell.std() for shell in shells),
        *(((shell - around) / scale > 0.5).mean() for shell in shells[1:]),
    ]


_CONTRAST = (
    *("around_median", "around_iqr", "core_contrast", "mean_contrast", "contrast_to_noise", "conspicuity"),
    "brighter_share",
    *(f"{what}_{shell}" for what in ("mean", "sd") for shell in _SHELLS),
    *(f"like_core_{shell}" for shell in [*_SHELLS][1:]),
)


def sharpness(scan: Scan, part: str) -> list[float]:
    from scipy.ndimage import gaussian_filter

    patch = scan.patch
    shells = _shells(patch)
    around, _, scale = _levels(shells)
    smooth = gaussian_filter(patch.distance, 1, truncate=2)
    values = [(np.median(shell) - around) / scale for shell in shells[1:-1]]
    for low, high in (-1, 1), (1, 4):
        voxels = np.argwhere((low < patch.distance) & (patch.distance <= high))
        normals, slopes = _gradients(smooth, voxels), _gradients(patch.image, voxels) / patch.step
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
        falls = -(slopes * normals).sum(axis=1) * np.sign(scale)
        lengths = np.linalg.norm(slopes, axis=1)
        sideways = np.sqrt((lengths**2 - falls**2).clip(0))
        # Slices are often thick, and a reader judges the margin within them.
        level = np.abs(normals[:, 0]) <= max(0.5, np.abs(normals[:, 0]).min())
        relative = falls / abs(scale)
        values += [lengths.mean(), falls.mean(), falls[level].mean(), sideways.mean()]
        values += [ratio(falls.sum(), lengths.sum()), sideways.mean() / abs(scale), relative.std()]
        values += [*np.percentile(relative[level], [10, 50, 90])]
    return values


_SHARPNESS = (
    *(f"profile_{shell}" for shell in [*_SHELLS][1:-1]),
    *(
        f"{zone}_{what}"
        for zone in ("edge", "halo")
        for what in (
            *("gradient", "fall", "axial_fall", "sideways", "alignment", "relative_sideways"),
            *("sharpness_sd", "sharpness_p10", "sharpness_median", "sharpness_p90"),
        )
    ),
)


def _gradients(array: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Central differences, a row per voxel."""
    steps = np.eye(3, dtype=int)
    return np.stack([array[*(voxels + step).T] - array[*(voxels - step).T] for step in steps], axis=1) / 2


FAMILIES = [
    family("lesion", "contrast", contrast, _CONTRAST),
    family("lesion", "margin", sharpness, _SHARPNESS),
]
