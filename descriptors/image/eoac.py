"""Edge orientation autocorrelogram (Mahmoudi, Shanbehzadeh, Eftekhari-Moghadam, Soltanian-Zadeh, 2003)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import shares
from descriptors.image.pairs import DISTANCES, RINGS, count_pairs
from descriptors.image.planes import luma
from descriptors.jit import empty, jit

_N_BINS = 36
_EDGE = 4 * 25  # A slope of 25 grey levels, times the weight of Sobel's kernel.
# Where one bin ends and the next begins in the first quadrant. Comparing slopes avoids atan2.
_SLOPES = np.tan(np.radians(np.arange(2.5, 90, 5)))


def extract(image: np.ndarray) -> np.ndarray:
    """Pairs of edge pixels of equal orientation, by orientation and ring, scaled to sum 1."""
    bins = _orientations(np.pad(luma(image), 1, mode="symmetric"))
    return shares(count_pairs(bins, _N_BINS, RINGS))


@jit
def _orientations(p: np.ndarray) -> np.ndarray:
    """The gradient's angle modulo 180° to the nearest 5°, or −1 off the edges, from Y with a margin."""
    out = empty((p.shape[0] - 2, p.shape[1] - 2), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            falling, rising = p[y + 2, x + 2] - p[y, x], p[y, x + 2] - p[y + 2, x]
            gx = np.float32(falling + rising + 2 * (p[y + 1, x + 2] - p[y + 1, x]))
            gy = np.float32(falling - rising + 2 * (p[y + 2, x + 1] - p[y, x + 1]))
            slope = abs(np.float64(gy) / gx)
            angle = 0
            for k in range(_N_BINS // 2):
                angle += slope > _SLOPES[k]
            if (gx * gy < 0) & (angle > 0):
                angle = _N_BINS - angle
            out[y, x] = angle if gx * gx + gy * gy > _EDGE**2 else -1
    return out


DESCRIPTOR = Descriptor("eoac", extract, _N_BINS * len(DISTANCES))
