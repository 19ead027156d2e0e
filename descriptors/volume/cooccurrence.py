"""Grey-level co-occurrence (Haralick et al., 1973) as IBSI defines it, averaged over 13 directions."""

import numpy as np

from descriptors.jit import inner, jit, zeros
from descriptors.volume.family import family
from descriptors.volume.intensity import bin_numbers
from descriptors.volume.mesh import DIRECTIONS
from descriptors.volume.scan import Scan

_NAMES = (
    *("joint_max", "joint_avg", "joint_var", "joint_entr"),
    *("diff_avg", "diff_var", "diff_entr"),
    *("sum_avg", "sum_var", "sum_entr"),
    *("energy", "contrast", "dissimilarity"),
    *("inv_diff", "inv_diff_norm", "inv_diff_mom", "inv_diff_mom_norm", "inv_var"),
    *("corr", "auto_corr", "clust_tend", "clust_shade", "clust_prom"),
    *("info_corr1", "info_corr2"),
)


def measure(scan: Scan, part: str) -> np.ndarray:
    region = scan.tissue(part)
    bins = bin_numbers(scan.image[region.box])
    bins -= bins.min(where=region.mask, initial=bins.max()) - 1
    bins *= region.mask
    levels = np.ascontiguousarray(np.pad(bins.astype(np.uint8), 1))
    counts = _count_pairs(levels.ravel(), int(bins.max()), DIRECTIONS @ levels.strides)
    # Directions with no pair do not count. Lone voxels are taken as one even grey.
    matrices = [pairs + pairs.T for pairs in counts[:, 1:, 1:] if pairs.any()] or [np.ones((1, 1))]
    return np.mean([_features(matrix / matrix.sum()) for matrix in matrices], axis=0)


@jit
def _count_pairs(flat: np.ndarray, highest: int, shifts: np.ndarray) -> np.ndarray:
    """By shift, level and neighbour's level. Level 0 is outside, and must frame the flattened array."""
    counts = zeros((len(shifts), highest + 1, highest + 1), np.int32)
    for i in range(len(flat)):
        if flat[i]:
            for k in range(len(shifts)):
                counts[k, flat[i], flat[np.uint64(i + shifts[k])]] += 1
    return counts


@jit
def _features(p: np.ndarray) -> tuple[float, ...]:
    """Of a symmetric matrix of probabilities, in the order of _NAMES."""
    n = len(p)
    marginal, differences = zeros(n, np.float64), zeros(n, np.float64)
    sums = zeros(2 * n - 1, np.float64)
    peak = energy = entropy = 0.0
    for i in range(n):
        for j in range(n):
            if p[i, j]:
                marginal[i] += p[i, j]
                differences[abs(i - j)] += p[i, j]
                sums[i + j] += p[i, j]
                peak, energy = max(peak, p[i, j]), energy + p[i, j] ** 2
                entropy -= p[i, j] * np.log2(p[i, j])
    mean = variance = gap = contrast = 0.0
    inverse = inverse_norm = moment = moment_norm = inverse_variance = 0.0
    for k in range(n):
        share = differences[k]
        mean += marginal[k] * (k + 1)
        gap += share * k
        contrast += share * k * k
        inverse += share / (1 + k)
        inverse_norm += share / (1 + k / n)
        moment += share / (1 + k * k)
        moment_norm += share / (1 + (k / n) * (k / n))
        inverse_variance += share / (k * k) if k else 0.0
    for k in range(n):
        variance += marginal[k] * (k + 1 - mean) ** 2
    tendency = shade = prominence = 0.0
    for k in range(2 * n - 1):
        cluster = k + 2 - 2 * mean
        tendency += sums[k] * cluster**2
        shade += sums[k] * cluster**3
        prominence += sums[k] * cluster**4
    covariance, own = (tendency - contrast) / 4, _entropy(marginal)
    shared = max(2 * own - entropy, 0.0)  # The mutual information of neighbours.
    return (
        (peak, mean, variance, entropy)  # noqa: RUF005  numba cannot unpack here.
        + (gap, contrast - gap * gap, _entropy(differences))
        + (2 * mean, tendency, _entropy(sums))
        + (energy, contrast, gap)
        + (inverse, inverse_norm, moment, moment_norm, inverse_variance)
        + (covariance / variance if own else 1.0, covariance + mean * mean, tendency, shade, prominence)
        + (-shared / own if own else 0.0, np.sqrt(1 - np.exp(-2 * shared)))
    )


@inner
def _entropy(shares: np.ndarray) -> float:
    total = 0.0
    for share in shares:
        if share:
            total -= share * np.log2(share)
    return total


FAMILIES = [
    family(part, "glcm", measure, (f"cm_{name}_3D_avg" for name in _NAMES)) for part in ("lesion", "liver")
]
