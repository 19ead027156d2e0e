"""Sum and difference histograms (Unser, 1986)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.planes import value
from descriptors.jit import jit, zeros

_N_BINS = 511


def extract(image: np.ndarray) -> np.ndarray:
    """By direction: mean, contrast, correlation, energy, entropy, homogeneity, peak and deviation."""
    return _statistics(_histograms(value(image))).ravel()


@jit
def _histograms(v: np.ndarray) -> np.ndarray:
    """By direction, counts of an inner pixel plus its neighbour, and of 255 plus their difference."""
    counts = zeros((4, 2, _N_BINS), np.int32)
    for y in range(len(v) - 2):
        for x in range(v.shape[1] - 2):
            own = v[y + 1, x + 1]
            for u, other in enumerate((v[y + 1, x], v[y, x], v[y, x + 1], v[y, x + 2])):
                counts[u, 0, np.uint64(own + other)] += 1
                counts[u, 1, np.uint64(255 + own - other)] += 1
    return counts


@jit
def _statistics(counts: np.ndarray) -> np.ndarray:
    out = zeros((4, 8), np.float32)
    for u in range(4):
        pixels = total = 0
        for i in range(_N_BINS):
            pixels += counts[u, 0, i]
            total += i * counts[u, 0, i]
        if pixels == 0:
            continue
        mean = total / pixels
        variance = contrast = sum_energy = difference_energy = entropy = homogeneity = peak = 0.0
        for i in range(_N_BINS):
            p, q, square = counts[u, 0, i] / pixels, counts[u, 1, i] / pixels, (i - 255) * (i - 255)
            variance += p * (i - mean) * (i - mean)
            contrast += q * square
            sum_energy += p * p
            difference_energy += q * q
            entropy -= (p * np.log10(p) if p else 0.0) + (q * np.log10(q) if q else 0.0)
            homogeneity += q / (1 + square)
            peak = max(peak, p)
        correlation, energy = (variance - contrast) / 2, sum_energy * difference_energy
        deviation = np.sqrt(contrast + correlation)
        values = mean / 2, contrast, correlation, energy, entropy, homogeneity, peak, deviation
        for k, x in enumerate(values):
            out[u, k] = x
    return out


DESCRIPTOR = Descriptor("unser", extract, 4 * 8)
