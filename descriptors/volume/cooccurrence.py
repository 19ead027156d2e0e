"""Grey-level co-occurrence (Haralick et al., 1973) as IBSI defines it, averaged over 13 directions."""

import numpy as np

from descriptors.jit import jit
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
    counts = _count_pairs(np.pad(bins.astype(np.uint8), 1), int(bins.max()), DIRECTIONS)
    # Directions with no pair do not count. Lone voxels are taken as one even grey.
    matrices = [pairs + pairs.T for pairs in counts[:, 1:, 1:] if pairs.any()] or [np.ones((1, 1))]
    return np.mean([_features(matrix / matrix.sum()) for matrix in matrices], axis=0)


@jit
def _count_pairs(levels: np.ndarray, highest: int, directions: np.ndarray) -> np.ndarray:
    """By direction, level and neighbour's level. Level 0 is outside, and must frame the array."""
    flat = levels.ravel()
    shifts = (directions[:, 0] * levels.shape[1] + directions[:, 1]) * levels.shape[2] + directions[:, 2]
    counts = np.zeros((len(shifts), highest + 1, highest + 1), np.int32)
    for i in range(len(flat)):
        if flat[i]:
            for k in range(len(shifts)):
                counts[k, flat[i], flat[np.uint64(i + shifts[k])]] += 1
    return counts


@jit
def _features(p: np.ndarray) -> np.ndarray:
    """Of a symmetric matrix of probabilities, in the order of _NAMES."""
    n = len(p)
    marginal, differences, sums = np.zeros(n), np.zeros(n), np.zeros(2 * n - 1)
    peak = energy = entropy = 0.0
    for i in range(n):
        for j in range(n):
            if p[i, j]:
                marginal[i] += p[i, j]
                differences[abs(i - j)] += p[i, j]
                sums[i + j] += p[i, j]
                peak, energy = max(peak, p[i, j]), energy + p[i, j] ** 2
                entropy -= p[i, j] * np.log2(p[i, j])
    k = np.arange(n) * 1.0
    mean = (marginal * (k + 1)).sum()
    variance = (marginal * (k + 1 - mean) ** 2).sum()
    gap, contrast = (differences * k).sum(), (differences * k * k).sum()
    cluster = np.arange(2, 2 * n + 1) - 2 * mean
    tendency = (sums * cluster**2).sum()
    covariance = (tendency - contrast) / 4
    own = _entropy(marginal)
    shared = max(2 * own - entropy, 0.0)  # The mutual information of neighbours.
    return np.array(
        [
            peak,
            mean,
            variance,
            entropy,
            gap,
            contrast - gap * gap,
            _entropy(differences),
            2 * mean,
            tendency,
            _entropy(sums),
            energy,
            contrast,
            gap,
            (differences / (1 + k)).sum(),
            (differences / (1 + k / n)).sum(),
            (differences / (1 + k * k)).sum(),
            (differences / (1 + (k / n) ** 2)).sum(),
            (differences[1:] / k[1:] ** 2).sum(),
            covariance / variance if own else 1.0,
            covariance + mean * mean,
            tendency,
            (sums * cluster**3).sum(),
            (sums * cluster**4).sum(),
            -shared / own if own else 0.0,
            np.sqrt(1 - np.exp(-2 * shared)),
        ]
    )


@jit
def _entropy(shares: np.ndarray) -> float:
    total = 0.0
    for share in shares:
        if share:
            total -= share * np.log2(share)
    return total


FAMILIES = [
    family(part, "glcm", measure, (f"cm_{name}_3D_avg" for name in _NAMES)) for part in ("lesion", "liver")
]
