"""Rotation-invariant uniform local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import luma
from descriptors.jit import empty, inner, jit

# For each pattern, its number of ones if it changes at most twice round the circle, else 9.
_CODES = np.array(
    [p.bit_count() if (p ^ (p >> 1 | (p & 1) << 7)).bit_count() <= 2 else 9 for p in range(256)]
)


def extract(image: np.ndarray) -> np.ndarray:
    """The histogram of the codes of eight points at radius 1, inside the one-pixel frame."""
    return shares(np.bincount(_CODES, weights=histogram(_patterns(luma(image)), len(_CODES))))


@inner
def _diagonal(side: int, corner: int, other_side: int) -> bool:
    """Whether the interpolated point is at least the centre, from three pixels' differences to it."""
    # The sides weigh √2 − 1 times the corner. No 8-bit values can tell that from 408/985, and with whole
    # numbers a tie is never lost to rounding.
    return bool(np.int32(408 * (side + other_side) + 985 * corner) >= 0)


@jit
def _patterns(p: np.ndarray) -> np.ndarray:
    out = empty((max(p.shape[0] - 2, 0), max(p.shape[1] - 2, 0)), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            centre = p[y + 1, x + 1]
            up, down = np.int16(p[y, x + 1] - centre), np.int16(p[y + 2, x + 1] - centre)
            left, right = np.int16(p[y + 1, x] - centre), np.int16(p[y + 1, x + 2] - centre)
            out[y, x] = (
                (right >= 0)
                + 2 * _diagonal(right, p[y, x + 2] - centre, up)
                + 4 * (up >= 0)
                + 8 * _diagonal(up, p[y, x] - centre, left)
                + 16 * (left >= 0)
                + 32 * _diagonal(left, p[y + 2, x] - centre, down)
                + 64 * (down >= 0)
                + 128 * _diagonal(down, p[y + 2, x + 2] - centre, right)
            )
    return out


DESCRIPTOR = Descriptor("lbp", extract, 10)
