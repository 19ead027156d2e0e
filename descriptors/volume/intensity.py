"""Statistics and histograms of Hounsfield units. Names that start with `stat` or `ih` are IBSI's.

All come from the count of each value, so that a liver costs no more memory than a nodule.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from descriptors.jit import jit, zeros
from descriptors.volume.family import family, ratio
from descriptors.volume.scan import Scan

BIN_WIDTH = 25
_LEVEL_RANGE = -2048, 4095  # Wider than any tissue, and still under 256 levels.
# Air, ground glass, fat, fluid, soft tissue by degree of enhancement, and calcium.
_EDGES = (-800, -650, -500, -350, -200, -100, -30, 0, 20, 40, 60, 80, 100, 130, 160, 200, 300)


def bin_numbers(values: np.ndarray) -> np.ndarray:
    """Bins start at multiples of their width. A region's lowest bin is its grey level 1."""
    return values.clip(*_LEVEL_RANGE) // BIN_WIDTH


class Values:
    """The intensities of a part of a scan."""

    def __init__(self, scan: Scan, part: str) -> None:
        region = scan.tissue(part)
        values = scan.image[region.box].ravel()
        low = int(values.min())
        counts = _count(values, region.mask.ravel(), low, int(values.max()))
        (used,) = np.nonzero(counts)
        self.x, self.counts = (low + used).astype(float), counts[used]
        self.mean = self.average(self.x)
        self.variance = self.moment(2)
        ranks = (self.counts.sum() - 1) * np.array([0.1, 0.25, 0.5, 0.75, 0.9])
        below, above = self.x[np.searchsorted(self.counts.cumsum(), [ranks // 1, np.ceil(ranks)], "right")]
        self.p10, self.p25, self.median, self.p75, self.p90 = below + (above - below) * (ranks % 1)
        bins = bin_numbers(low + used)
        self.levels = np.bincount(bins - bins[0], self.counts)
        self.shares = self.levels[self.levels > 0] / self.levels.sum()
        self.slopes = np.asarray(np.gradient(self.levels) if len(self.levels) > 1 else [0])

    def average(self, terms: np.ndarray, where: np.ndarray | bool = True) -> float:
        return ratio((terms * self.counts * where).sum(), (self.counts * where).sum())

    def moment(self, order: int) -> float:
        return self.average((self.x - self.mean) ** order)

    def robust_deviation(self) -> float:
        middle = (self.p10 <= self.x) & (self.x <= self.p90)
        return self.average(np.abs(self.x - self.average(self.x, middle)), middle)


# IBSI's two coefficients of variation are left out: they have no bound near 0 HU, where cysts lie.
_STATISTICS: dict[str, Callable[[Values], Any]] = {
    "stat_mean": lambda v: v.mean,
    "stat_var": lambda v: v.variance,
    "stat_skew": lambda v: ratio(v.moment(3), v.variance**1.5),
    "stat_kurt": lambda v: ratio(v.moment(4) - 3 * v.variance**2, v.variance**2),
    "stat_median": lambda v: v.median,
    "stat_min": lambda v: v.x[0],
    "stat_p10": lambda v: v.p10,
    "stat_p90": lambda v: v.p90,
    "stat_max": lambda v: v.x[-1],
    "stat_iqr": lambda v: v.p75 - v.p25,
    "stat_range": lambda v: v.x[-1] - v.x[0],
    "stat_mad": lambda v: v.average(np.abs(v.x - v.mean)),
    "stat_rmad": Values.robust_deviation,
    "stat_medad": lambda v: v.average(np.abs(v.x - v.median)),
    "stat_energy": lambda v: (v.counts * v.x**2).sum(),
    "stat_rms": lambda v: np.sqrt(v.average(v.x**2)),
    "ih_mode": lambda v: v.levels.argmax() + 1,
    "ih_entropy": lambda v: -(v.shares * np.log2(v.shares)).sum(),
    "ih_uniformity": lambda v: (v.shares**2).sum(),
    "ih_max_grad": lambda v: v.slopes.max(),
    "ih_max_grad_g": lambda v: v.slopes.argmax() + 1,
    "ih_min_grad": lambda v: v.slopes.min(),
    "ih_min_grad_g": lambda v: v.slopes.argmin() + 1,
}
_BINS = [f"below_{_EDGES[0]}", *(f"{low}_to_{high}" for low, high in pairwise(_EDGES)), f"from_{_EDGES[-1]}"]


def statistics(scan: Scan, part: str) -> list[float]:
    values = Values(scan, part)
    return [feature(values) for feature in _STATISTICS.values()]


def histogram(scan: Scan, part: str) -> np.ndarray:
    """The share of the voxels in each fixed range, so that no bounds need to be kept."""
    values = Values(scan, part)
    return np.bincount(np.digitize(values.x, _EDGES), values.counts, len(_BINS)) / values.counts.sum()


@jit
def _count(values: np.ndarray, inside: np.ndarray, low: int, high: int) -> np.ndarray:
    """How often each value from `low` to `high` lies inside the mask."""
    counts = zeros(high - low + 1, np.int64)
    for i in range(len(values)):
        counts[values[i] - low] += inside[i]
    return counts


FAMILIES = [
    *(family(part, "intensity", statistics, _STATISTICS) for part in ("lesion", "liver", "vessels")),
    *(family(part, "histogram", histogram, (f"hu_{name}" for name in _BINS)) for part in ("lesion", "liver")),
]
