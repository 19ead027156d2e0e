"""Local activity spectrum (Tao and Dickinson, 2000)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import value
from descriptors.jit import empty, inner, jit

_N_CODES = 4**4


def extract(image: np.ndarray) -> np.ndarray:
    """The joint histogram of four activity levels in four directions, inside the one-pixel frame."""
    return shares(histogram(_codes(value(image)), _N_CODES))


@inner
def _level(before: int, centre: int, after: int) -> int:
    activity = np.int16(abs(np.int16(before - centre)) + abs(np.int16(after - centre)))
    return int(activity >= 25) + int(activity >= 50) + int(activity >= 75)


@jit
def _codes(v: np.ndarray) -> np.ndarray:
    out = empty((max(v.shape[0] - 2, 0), max(v.shape[1] - 2, 0)), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            centre = v[y + 1, x + 1]
            out[y, x] = (
                _level(v[y + 1, x], centre, v[y + 1, x + 2])
                + 4 * _level(v[y, x], centre, v[y + 2, x + 2])
                + 16 * _level(v[y, x + 1], centre, v[y + 2, x + 1])
                + 64 * _level(v[y, x + 2], centre, v[y + 2, x])
            )
    return out


DESCRIPTOR = Descriptor("las", extract, _N_CODES)
