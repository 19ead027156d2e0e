"""A plane at a fixed size, as scikit-image's anti-aliased bilinear `resize` makes it."""

from functools import lru_cache

import numpy as np

from descriptors.jit import empty, jit, zeros

SIDE = 128


def resized(plane: np.ndarray) -> np.ndarray:
    """The plane at SIDE × SIDE. Rounding to float32 at the end keeps flat areas exactly flat."""
    rows = _resample(plane, *_taps(plane.shape[0]))
    return _resample(rows, *_taps(plane.shape[1])).astype(np.float32)


@lru_cache(maxsize=256)
def _taps(length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, the old rows that it mixes and their weights: a Gaussian, then interpolation."""
    factor = length / SIDE
    sigma = max(factor - 1, 0) / 2
    radius = int(4 * sigma + 0.5)
    blur = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2)
    below, part = np.divmod((np.arange(SIDE)[:, None] + 0.5) * factor - 0.5, 1)
    weights = ((1 - part) * np.append(blur, 0) + part * np.append(0, blur)) / blur.sum()
    mirrored = np.pad(np.arange(length), radius + 1, mode="reflect")
    return mirrored[below.astype(int) + 1 + np.arange(2 * radius + 2)], weights


@jit
def _resample(plane: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mix the rows, which vectorises, and transpose, so that a second call does the columns."""
    out = empty((plane.shape[1], SIDE), np.float64)
    mixed = zeros(plane.shape[1], np.float64)
    for y in range(SIDE):
        for k in range(sources.shape[1]):
            row, weight = plane[sources[y, k]], weights[y, k]
            for x in range(len(row)):
                mixed[x] += weight * row[x]
        for x in range(len(mixed)):
            out[x, y], mixed[x] = mixed[x], 0
    return out
