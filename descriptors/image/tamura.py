"""Coarseness, contrast and directionality (Tamura, Mori and Yamawaki, 1978)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.angles import limits, steepness
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import luma
from descriptors.jit import empty, jit, zeros

_N_SCALES = 5
_WIDEST = 2**_N_SCALES
_N_BINS = 16
_SLOPES = limits(90 / _N_BINS, 180 / _N_BINS)
_EDGE = 2 * 12


def extract(image: np.ndarray) -> np.ndarray:
    """Coarseness over 32, contrast over 128, then the histogram of edge angles."""
    plane = luma(image)
    coarseness = _best_sides(_integral(np.pad(plane, _WIDEST, mode="symmetric"))) / plane.size
    angles = shares(histogram(_angles(plane), _N_BINS + 1)[:_N_BINS])
    return np.concatenate([[coarseness / _WIDEST, _contrast(plane) / 128], angles], dtype=np.float32)


def _contrast(plane: np.ndarray) -> float:
    """σ² / μ₄^¼."""
    weights, levels = histogram(plane, 256) / plane.size, np.arange(256)
    squares = (levels - weights @ levels) ** 2
    return weights @ squares / ((weights @ squares**2) ** 0.25 or 1)


@jit
def _integral(plane: np.ndarray) -> np.ndarray:
    """The sum above and to the left of each pixel. It may wrap round, but a window's sum is still exact."""
    out = zeros((plane.shape[0] + 1, plane.shape[1] + 1), np.int32)
    for y in range(plane.shape[0]):
        total = 0
        for x in range(plane.shape[1]):
            total += plane[y, x]
            out[y + 1, x + 1] = out[y, x + 1] + total
    return out


@jit
def _best_sides(integral: np.ndarray) -> int:
    """The sum over pixels of the side at which the two windows that meet there differ most."""
    height, width = integral.shape[0] - 1 - 2 * _WIDEST, integral.shape[1] - 1 - 2 * _WIDEST
    bands = empty(integral.shape[1], np.int32), empty(integral.shape[1], np.int32)
    best = zeros(width, np.int32)
    total = 0
    for y in range(_WIDEST, _WIDEST + height):
        for k in range(1, _N_SCALES + 1):
            side, half = 1 << k, 1 << (k - 1)
            far_up, up, row = integral[y - side], integral[y - half], integral[y]
            down, far_down = integral[y + half], integral[y + side]
            level, change = bands
            for x in range(len(row)):
                level[x], change[x] = down[x] - up[x], far_down[x] - 2 * row[x] + far_up[x]
            left, centre, right = level[_WIDEST - side :], level[_WIDEST:], level[_WIDEST + side :]
            start, stop = change[_WIDEST - half :], change[_WIDEST + half :]
            for x in range(width):
                horizontal = abs(np.int32(right[x] - 2 * centre[x] + left[x]))
                vertical = abs(np.int32(stop[x] - start[x]))
                # The difference of the means above, and the side below, so that the smaller wins a tie.
                key = np.int32(max(horizontal, vertical) * (_WIDEST << 2 * (_N_SCALES - k)) + _WIDEST - side)
                best[x] = max(best[x], key)
        for x in range(width):
            total += _WIDEST - best[x] % _WIDEST
            best[x] = 0
    return total


@jit
def _angles(p: np.ndarray) -> np.ndarray:
    """Inside the frame: the bin of the Prewitt gradient's angle, or _N_BINS off the edges."""
    out = empty((max(p.shape[0] - 2, 0), max(p.shape[1] - 2, 0)), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            falling, rising = p[y + 2, x + 2] - p[y, x], p[y, x + 2] - p[y + 2, x]
            gx = np.float32(falling + rising + p[y + 1, x + 2] - p[y + 1, x])
            gy = np.float32(falling - rising + p[y + 2, x + 1] - p[y, x + 1])
            angle = steepness(gx, gy, _SLOPES)
            if (gx * gy < 0) & (angle > 0):
                angle = _N_BINS - angle
            out[y, x] = angle if abs(gx) + abs(gy) >= _EDGE else _N_BINS
    return out


DESCRIPTOR = Descriptor("tamura", extract, 2 + _N_BINS)
