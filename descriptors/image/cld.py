"""MPEG-7 colour layout (Kasutani and Yamada, 2001)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.planes import samples
from descriptors.jit import jit, zeros

_GRID = 8
# ITU-R BT.601, from 8-bit RGB.
_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
_OFFSETS = np.array([[16], [128], [128]])
# The first three rows of the orthonormal DCT-II, and from them the first six patterns in zigzag order.
_WAVES = np.cos(np.pi * np.outer(range(3), np.arange(_GRID) + 0.5) / _GRID) / np.sqrt([[8], [4], [4]])
_ZIGZAG = (0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2)
_PATTERNS = np.array([np.outer(_WAVES[row], _WAVES[column]).ravel() for row, column in _ZIGZAG])


def extract(image: np.ndarray) -> np.ndarray:
    """The lowest frequencies of the image at 8×8: six of Y, three of Cb and three of Cr."""
    means = _cell_means(samples(image), *image.shape[:2]).reshape(-1, 3)
    y, cb, cr = (_YCBCR @ means.T + _OFFSETS) @ _PATTERNS.T
    return np.concatenate([y, cb[:3], cr[:3]], dtype=np.float32)


@jit
def _cell_means(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    """The mean RGB of each cell of the grid, or 0 where a small image leaves it empty."""
    bands, rows = zeros((_GRID, 3 * width), np.uint32), zeros(_GRID, np.int64)
    for y in range(height):
        band, row = bands[_GRID * y // height], rgb[3 * width * y :]
        rows[_GRID * y // height] += 1
        for i in range(3 * width):
            band[i] += row[i]

    means = zeros((_GRID, _GRID, 3), np.float64)
    for j in range(_GRID):
        left, right = (j * width + _GRID - 1) // _GRID, ((j + 1) * width + _GRID - 1) // _GRID
        for i in range(_GRID):
            for channel in range(3):
                total = 0
                for x in range(left, right):
                    total += bands[i, 3 * x + channel]
                means[i, j, channel] = total / max(rows[i] * (right - left), 1)
    return means


DESCRIPTOR = Descriptor("cld", extract, 12, metric="cld")
