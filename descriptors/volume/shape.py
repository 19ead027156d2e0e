"""Size and shape in millimetres. Names that start with `morph` are IBSI's (Zwanenburg et al., 2020)."""

from collections.abc import Callable

import numpy as np

from descriptors.jit import jit, zeros
from descriptors.volume.family import family, ratio
from descriptors.volume.mesh import measure_hull, measure_mesh
from descriptors.volume.scan import Scan


class _Body:
    def __init__(self, mask: np.ndarray, spacing: np.ndarray) -> None:
        from scipy.special import elliprg

        self.volume, self.area, self.smooth_area = measure_mesh(mask, spacing)
        self.hull = measure_hull(mask, spacing)
        count, _, covariance = spread(mask)
        self.counted = count * spacing.prod()
        self.sides = spacing * mask.shape
        variances = np.linalg.eigvalsh(covariance * np.outer(spacing, spacing) * ratio(count, count - 1))
        self.axes = 4 * np.sqrt(np.where(variances > 1e-9, variances, 0))[::-1]  # Flat is exactly flat.
        self.ellipsoid_volume = np.pi / 6 * self.axes.prod()
        # The sum of IBSI's Legendre series, which falls a little short of an ellipsoid's true area.
        self.ellipsoid_area = np.pi * self.axes[1] * elliprg(*self.axes**2)
        self.sphericity = _sphere_area(self.volume) / self.area


def _sphere_area(volume: float) -> float:
    return (36 * np.pi * volume**2) ** (1 / 3)


_FEATURES: dict[str, Callable[[_Body], float]] = {
    "morph_volume": lambda b: b.volume,
    "morph_vol_approx": lambda b: b.counted,
    "morph_area_mesh": lambda b: b.area,
    "morph_av": lambda b: b.area / b.volume,
    "morph_comp_1": lambda b: b.volume / np.sqrt(np.pi * b.area**3),
    "morph_comp_2": lambda b: b.sphericity**3,
    "morph_sph_dispr": lambda b: 1 / b.sphericity,
    "morph_sphericity": lambda b: b.sphericity,
    "morph_asphericity": lambda b: 1 / b.sphericity - 1,
    "morph_diam": lambda b: b.hull.diameter,
    "morph_pca_maj_axis": lambda b: b.axes[0],
    "morph_pca_min_axis": lambda b: b.axes[1],
    "morph_pca_least_axis": lambda b: b.axes[2],
    "morph_pca_elongation": lambda b: ratio(b.axes[1], b.axes[0]),
    "morph_pca_flatness": lambda b: ratio(b.axes[2], b.axes[0]),
    "morph_vol_dens_aabb": lambda b: b.volume / b.sides.prod(),
    "morph_area_dens_aabb": lambda b: b.area / (2 * (b.sides * np.roll(b.sides, 1)).sum()),
    "morph_vol_dens_aee": lambda b: ratio(b.volume, b.ellipsoid_volume),
    "morph_area_dens_aee": lambda b: ratio(b.area, b.ellipsoid_area),
    "morph_vol_dens_conv_hull": lambda b: b.volume / b.hull.volume,  # Solidity.
    "morph_area_dens_conv_hull": lambda b: b.area / b.hull.area,  # The reciprocal of convexity.
    "smooth_area": lambda b: b.smooth_area,
    "smooth_sphericity": lambda b: _sphere_area(b.counted) / b.smooth_area,
    "log_volume": lambda b: np.log10(b.counted),
    "length_x": lambda b: b.sides[2],
    "length_y": lambda b: b.sides[1],
    "length_z": lambda b: b.sides[0],
    "axial_aspect": lambda b: b.sides[1:].min() / b.sides[1:].max(),
    "aspect": lambda b: b.sides.min() / b.sides.max(),
}


def measure(scan: Scan, part: str) -> list[float]:
    body = _Body(scan.regions[part].mask, scan.spacing)
    return [feature(body) for feature in _FEATURES.values()]


def spread(mask: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of voxels, and the mean and covariance of their indices."""
    sums = _products(mask)
    count = sums[3, 3]
    mean = sums[3, :3] / count
    return int(count), mean, sums[:3, :3] / count - np.outer(mean, mean)


@jit
def _products(mask: np.ndarray) -> np.ndarray:
    """The sums over the voxels of the products of z, y, x and 1."""
    sums = zeros((4, 4), np.float64)
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            count = total = squares = np.int64(0)
            for x in range(mask.shape[2]):
                inside = np.int64(mask[z, y, x])
                count, total, squares = count + inside, total + inside * x, squares + inside * x * x
            for i, a in ((0, z), (1, y), (3, 1)):
                for j, b in ((0, z), (1, y), (3, 1)):
                    sums[i, j] += count * a * b
                sums[i, 2] += total * a
                sums[2, i] += total * a
            sums[2, 2] += squares
    return sums


FAMILIES = [family(part, "shape", measure, _FEATURES) for part in ("lesion", "liver", "vessels")]
