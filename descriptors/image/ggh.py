"""A joint histogram of grey level and gradient strength, in three frames about the centre."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import luma
from descriptors.image.pyramid import levels, sobel
from descriptors.jit import empty, jit

FRAMES, TONES, STRENGTHS = (0.25, 0.4), 16, 10  # The frames part at these shares of a side from the centre.
SIZE = (len(FRAMES) + 1) * TONES * STRENGTHS


def extract(image: np.ndarray) -> np.ndarray:
    rows, columns = (np.digitize(abs((np.arange(n) + 0.5) / n - 0.5), FRAMES) for n in image.shape[:2])
    return np.sqrt(shares(histogram(_labels(levels(luma(image), 1)[0], rows, columns), SIZE)))


@jit
def _labels(padded: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = empty((len(rows), len(columns)), np.int16)
    for y in range(len(rows)):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(len(columns)):
            gx, gy = sobel(above, row, below, x)
            strength = 0  # ⌊log₂ (1 + magnitude)⌋, up to 9.
            for power in range(1, STRENGTHS):
                strength += gx * gx + gy * gy >= np.float32(((1 << power) - 1) ** 2)
            frame, tone = max(rows[y], columns[x]), np.int64(row[x + 1]) // (256 // TONES)
            out[y, x] = (frame * TONES + tone) * STRENGTHS + strength
    return out


DESCRIPTOR = Descriptor("ggh", extract, SIZE, "l2")
