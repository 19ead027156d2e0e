"""Global colour histogram (Swain and Ballard, 1991)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, shares
from descriptors.image.planes import N_COLOURS, colour


def extract(image: np.ndarray) -> np.ndarray:
    """The share of the pixels that has each colour."""
    return shares(histogram(colour(image), N_COLOURS))


DESCRIPTOR = Descriptor("gch", extract, N_COLOURS)
