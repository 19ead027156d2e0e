"""Colour coherence vector (Pass, Zabih and Miller, 1996)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import shares
from descriptors.image.planes import N_COLOURS, colour
from descriptors.image.regions import regions


def extract(image: np.ndarray) -> np.ndarray:
    """Colour shares of the pixels in 4-connected regions under 1% of the image, then of the others."""
    colours = colour(image).ravel()
    firsts, areas = regions(colours, image.shape[1], False)
    bins = colours[firsts] + N_COLOURS * (100 * areas >= colours.size)
    return shares(np.bincount(bins, weights=areas, minlength=2 * N_COLOURS))


DESCRIPTOR = Descriptor("ccv", extract, 2 * N_COLOURS)
