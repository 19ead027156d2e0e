"""Colour autocorrelogram (Huang, Kumar, Mitra, Zhu and Zabih, 1997)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import log_code
from descriptors.image.pairs import AXES, DISTANCES, count_pairs
from descriptors.image.planes import N_COLOURS, colour


def extract(image: np.ndarray) -> np.ndarray:
    """Log-coded counts of equal-coloured pairs along the four axis directions, by colour and distance."""
    colours = colour(image)
    return log_code(count_pairs(colours, N_COLOURS, AXES), 4 * colours.size)


DESCRIPTOR = Descriptor("acc", extract, N_COLOURS * len(DISTANCES))
