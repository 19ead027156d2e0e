"""Grey-level histograms on a 4 × 4 grid."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import luma

SIDE, TONES = 4, 16


def extract(image: np.ndarray) -> np.ndarray:
    rows, columns = ((np.arange(n) * SIDE // n).astype(np.int16) for n in image.shape[:2])
    labels = (rows[:, None] * SIDE + columns) * TONES + luma(image) // (256 // TONES)
    return np.sqrt(shares(histogram(labels, SIDE**2 * TONES)))


DESCRIPTOR = Descriptor("grid", extract, SIDE**2 * TONES, "l2")
