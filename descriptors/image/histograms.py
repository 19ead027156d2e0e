"""Counting labelled pixels, and turning counts into features."""

import numpy as np

from descriptors.jit import jit, zeros

_LOG_LIMITS = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128])


@jit
def histogram(labels: np.ndarray, n_labels: int) -> np.ndarray:
    """`numpy.bincount` of a plane, without the GIL and without widening the labels first."""
    counts = zeros(n_labels, np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            counts[np.uint16(labels[y, x])] += 1
    return counts


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts scaled to sum 1, or zeros if there are none."""
    return (counts.ravel() / max(counts.sum(), 1)).astype(np.float32)


def log_code(counts: np.ndarray, total: int) -> np.ndarray:
    """With x = 255 · count / total: 0 for none, 1 for x up to 1, then ⌈log₂ x⌉ + 1."""
    return np.searchsorted(_LOG_LIMITS * total, 255 * counts.ravel()).astype(np.float32)
