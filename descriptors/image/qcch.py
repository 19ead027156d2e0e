"""Quantised compound change histogram (Huang and Liu, 2007)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import luma
from descriptors.jit import empty, jit

_LIMITS = np.r_[1:16, 15.5:36:2, 40.5:86:5, 95.5:116:10]
# Changes stay sums, over 9 pixels and 4 directions, so that one that equals a limit is binned exactly.
_BINS = np.searchsorted(36 * _LIMITS, np.arange(36 * 255 + 1))


def extract(image: np.ndarray) -> np.ndarray:
    """The histogram of how fast the 3×3 mean of Y changes, averaged over four directions."""
    counts = histogram(_changes(luma(image)), len(_BINS))
    return shares(np.bincount(_BINS, weights=counts))


@jit
def _changes(plane: np.ndarray) -> np.ndarray:
    box = empty((max(plane.shape[0] - 2, 0), max(plane.shape[1] - 2, 0)), np.int16)
    for y in range(box.shape[0]):
        for x in range(box.shape[1]):
            total = 0
            for dy in range(3):
                for dx in range(3):
                    total += plane[y + dy, x + dx]
            box[y, x] = total

    out = empty((max(box.shape[0] - 2, 0), max(box.shape[1] - 2, 0)), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = (
                abs(box[y + 1, x + 2] - box[y + 1, x])
                + abs(box[y + 2, x + 2] - box[y, x])
                + abs(box[y + 2, x + 1] - box[y, x + 1])
                + abs(box[y + 2, x] - box[y, x + 2])
            )
    return out


DESCRIPTOR = Descriptor("qcch", extract, len(_LIMITS) + 1)
