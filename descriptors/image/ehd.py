"""MPEG-7 edge histogram (Park, Jeon and Won, 2000)."""

from math import isqrt

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.planes import luma
from descriptors.jit import jit, zeros

_GRID = 4
_N_TYPES = 5
_N_BLOCKS = 1100  # About as many as tile an image.
_EDGE = 11


def extract(image: np.ndarray) -> np.ndarray:
    """For each cell of the grid, the share of its blocks with each type of edge."""
    plane = luma(image)
    votes = _votes(plane, max(isqrt(plane.size // _N_BLOCKS) // 2, 1))
    return (votes[..., :-1] / np.maximum(votes.sum(axis=2, keepdims=True), 1)).astype(np.float32).ravel()


@jit
def _votes(plane: np.ndarray, half: int) -> np.ndarray:
    """Blocks by cell and type: vertical, horizontal, 45°, 135°, undirected, and lastly no edge."""
    height, width = plane.shape
    votes = zeros((_GRID, _GRID, _N_TYPES + 1), np.int64)
    for top in range(0, height - 2 * half + 1, 2 * half):
        upper, lower = zeros(width, np.int64), zeros(width, np.int64)
        for y in range(top, top + half):
            for x in range(width):
                upper[x] += plane[y, x]
                lower[x] += plane[y + half, x]
        for left in range(0, width - 2 * half + 1, 2 * half):
            a = b = c = d = 0
            for x in range(left, left + half):
                a, b, c, d = a + upper[x], b + upper[x + half], c + lower[x], d + lower[x + half]
            # Squared strengths of sums are whole numbers, so ties are exact.
            responses = a - b + c - d, a + b - c - d, a - d, b - c, a - b - c + d
            kind, strongest = _N_TYPES, (_EDGE * half * half) ** 2 - 1
            for k, weight in enumerate((1, 1, 2, 2, 4)):
                strength = weight * responses[k] * responses[k]
                if strength > strongest:
                    kind, strongest = k, strength
            votes[_GRID * top // height, _GRID * left // width, kind] += 1
    return votes


DESCRIPTOR = Descriptor("ehd", extract, _GRID * _GRID * _N_TYPES)
