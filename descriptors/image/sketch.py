"""A blurred sketch of an image, which resizing and compression hardly change. It finds near copies.

The sketch holds the lowest terms of the cosine transform of luma and of two colour differences.
The cosines span the whole picture whatever its size, so a resized copy has the same terms.
"""

from functools import lru_cache

import numpy as np

from descriptors.contract import Descriptor

SIDE = 12  # Terms along each axis, for luma.
COLOUR_SIDE = 3  # JPEG keeps less of the colours, and so does the sketch.
# From red, green and blue to luma and the two colour differences of JPEG.
PLANES = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)

_KEPT = np.zeros((3, SIDE, SIDE), bool)
_KEPT[0] = True
_KEPT[1:, :COLOUR_SIDE, :COLOUR_SIDE] = True
# For each value of a sketch: its plane, and its number of half waves down and across the picture.
PLANE, DOWN, ACROSS = np.nonzero(_KEPT)


def extract(image: np.ndarray) -> np.ndarray:
    """Return the terms in grey levels. The distance of two sketches is their pictures' RMS difference."""
    height, width, _ = image.shape
    rows = _cosines(height) @ image.reshape(height, -1).astype(np.float32)
    terms = _cosines(width) @ rows.reshape(SIDE, width, 3) @ PLANES.T
    return terms[DOWN, ACROSS, PLANE].astype(np.float16).astype(np.float32)  # As a store keeps them.


@lru_cache(maxsize=256)
def _cosines(length: int) -> np.ndarray:
    """Return a row of weights for each term. A line of pixels has no more terms than pixels."""
    waves = np.arange(SIDE)[:, None]
    weights = np.cos(np.pi * waves * (np.arange(length) + 0.5) / length) / length
    weights[1:] *= np.sqrt(2)
    weights[length:] = 0
    return weights.astype(np.float32)


# No user's descriptor can have this name.
DESCRIPTOR = Descriptor("=sketch", extract, len(PLANE), "l2")
