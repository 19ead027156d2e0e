"""Histogram of oriented gradients (Dalal and Triggs, 2005)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.angles import limits, steepness
from descriptors.image.planes import luma
from descriptors.image.resizing import SIDE, resized
from descriptors.jit import empty, jit, zeros

_N_BINS = 9
_SLOPES = limits(20, 20)
_CELL = 16
_N_CELLS = SIDE // _CELL


def extract(image: np.ndarray) -> np.ndarray:
    """For each block of 2×2 cells, their gradients by orientation, normalised, clipped and normalised."""
    cells = _cells(resized(luma(image))) / _CELL**2
    blocks = np.concatenate([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], axis=2)
    return _unit(np.minimum(_unit(blocks), 0.2)).astype(np.float32).ravel()


def _unit(blocks: np.ndarray) -> np.ndarray:
    return blocks / np.sqrt((blocks**2).sum(axis=2, keepdims=True) + 1e-10)


@jit
def _cells(p: np.ndarray) -> np.ndarray:
    """Each cell's summed gradient magnitude by orientation. No gradient crosses the frame."""
    cells = zeros((_N_CELLS, _N_CELLS, _N_BINS), np.float64)
    across, bins, magnitudes = zeros(SIDE, np.float64), empty(SIDE, np.uint64), empty(SIDE, np.float64)
    for y in range(SIDE):
        reach = int(0 < y < SIDE - 1)
        above, below = p[y - reach], p[y + reach]
        for x in range(SIDE - 2):
            across[x + 1] = np.float64(p[y, x + 2]) - p[y, x]
        for x in range(SIDE):
            gx, gy = across[x], np.float64(below[x]) - above[x]
            angle = steepness(gx, gy, _SLOPES)
            bins[x] = _N_BINS - 1 - angle if gx * gy < 0 else angle
            magnitudes[x] = np.sqrt(gx * gx + gy * gy)
        for x in range(SIDE):
            cells[y // _CELL, x // _CELL, bins[x]] += magnitudes[x]
    return cells


DESCRIPTOR = Descriptor("hog", extract, (_N_CELLS - 1) ** 2 * 4 * _N_BINS, metric="l2")
