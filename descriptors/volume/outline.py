"""How far the lesion's outline is from smooth and round: its lobes, spikes and dents."""

import numpy as np

from descriptors.volume.family import family, ratio
from descriptors.volume.patches import Patch
from descriptors.volume.scan import Scan
from descriptors.volume.shape import spread

_BLURS = {"fine": 1.0, "medium": 2.0, "coarse": 4.0}  # In steps.
_HARMONICS = {"3": (3, 4), "4_5": (4, 6), "6_9": (6, 10), "10_up": (10, 33)}
_RAYS = 64
_SLICES = 9


def _surface(patch: Patch) -> list[float]:
    from scipy.ndimage import gaussian_filter

    count, centre, covariance = spread(patch.mask)
    skin = np.abs(patch.distance) < 0.6  # The voxels on either side of the surface.
    offsets = np.argwhere(skin) - centre
    radii = np.linalg.norm(offsets, axis=1)
    # Radii after stretching the lesion round, which are all alike for any ellipsoid.
    fitted = np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(covariance + np.eye(3) / 12), offsets))
    radius = np.cbrt(3 * count / (4 * np.pi))
    values = [radii.std() / radii.mean(), radii.max() / radius, -patch.distance.min() / radius]
    values += [fitted.std() / fitted.mean(), fitted.max() / fitted.mean(), fitted.std() * radius]
    for blur in _BLURS.values():
        # How much of its neighbourhood the lesion fills: a half where the surface is flat, more in a dent.
        filled = gaussian_filter(patch.mask.astype(np.float32), blur, truncate=3)
        fullest = filled[filled >= filled[patch.mask].min()]  # Partitioning the rest too would be slow.
        level = np.partition(fullest, -count)[-count]
        lost = np.count_nonzero(patch.mask & (filled < level))
        inner, outer = filled[skin & patch.mask], filled[skin & ~patch.mask]
        values += [inner.std(), outer.std(), (outer > 0.45).mean(), lost / len(radii)]
    return values


def _axial(patch: Patch) -> list[float]:
    """Of the widest axial slice, and then the mean by area of several."""
    areas = patch.mask.sum(axis=(1, 2))
    levels = np.searchsorted(areas.cumsum(), areas.sum() * (np.arange(_SLICES) + 0.5) / _SLICES).tolist()
    shapes = {z: _contour(patch.mask[z]) for z in {patch.widest[0], *levels}}
    return [*shapes[patch.widest[0]], *np.mean([shapes[z] for z in levels], axis=0)]


def _contour(plane: np.ndarray) -> list[float]:
    from scipy.spatial import ConvexHull
    from skimage.measure import find_contours

    points = max(find_contours(plane, 0.5, fully_connected="high"), key=len)
    (y, x), (dy, dx) = points[:-1].T, np.diff(points, axis=0).T
    area, length, hull = abs((x * dy - y * dx).sum()) / 2, np.hypot(dy, dx).sum(), ConvexHull(points)
    inside = np.argwhere(plane)
    least, most = np.linalg.eigvalsh(np.cov(inside.T, bias=True) + np.eye(2) / 12)
    y, x = (points[:-1] - inside.mean(axis=0)).T
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    waves = np.abs(np.fft.rfft(np.interp(angles, np.arctan2(y, x), np.hypot(y, x), period=2 * np.pi)))
    return [
        np.sqrt(least / most),
        4 * np.pi * area / length**2,
        area / hull.volume,
        hull.area / length,
        (hull.volume - area) / hull.area,
        *(ratio(np.linalg.norm(waves[low:high]).item(), waves[0]) for low, high in _HARMONICS.values()),
    ]


def measure(scan: Scan, part: str) -> list[float]:
    return [*_surface(scan.patch), *_axial(scan.patch)]


_CONTOUR = ("roundness", "circularity", "solidity", "convexity", "dent_depth")
_NAMES = (
    *("radius_cv", "radius_max", "radius_inner", "ellipsoid_cv", "ellipsoid_max", "ellipsoid_gap"),
    *(f"{what}_{blur}" for blur in _BLURS for what in ("spikes", "dents", "concave_share", "roughness")),
    *(
        f"{slices}_{what}"
        for slices in ("widest", "axial")
        for what in (*_CONTOUR, *(f"harmonic_{band}" for band in _HARMONICS))
    ),
)
FAMILIES = [family("lesion", "outline", measure, _NAMES)]
