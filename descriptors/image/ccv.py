"""Colour coherence vector (Pass, Zabih and Miller, 1996)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import shares
from descriptors.image.planes import N_COLOURS, colour
from descriptors.jit import jit


def extract(image: np.ndarray) -> np.ndarray:
    """Colour shares of the pixels in 4-connected regions under 1% of the image, then of the others."""
    colours = colour(image)
    return shares(_coherence(colours.ravel(), colours.shape[1]))


@jit
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@jit
def _coherence(colours: np.ndarray, width: int) -> np.ndarray:
    """Union-find over horizontal runs of one colour. A region's root is its earliest run."""
    starts = np.empty(colours.size + 1, np.int64)
    n_runs = 0
    for row in range(0, colours.size, width):
        previous = -1
        for i in range(row, row + width):
            starts[n_runs] = i
            n_runs += colours[i] != previous
            previous = colours[i]
    starts[n_runs] = colours.size

    parents = np.empty(n_runs, np.int64)
    above = 0  # The first run that reaches over the current one.
    for run in range(n_runs):
        parents[run] = run
        while starts[above + 1] <= starts[run] - width:
            above += 1
        other = above
        while starts[other] < starts[run + 1] - width:
            if colours[starts[other]] == colours[starts[run]]:
                a, b = _root(parents, run), _root(parents, other)
                parents[max(a, b)] = min(a, b)
            other += 1

    areas = np.zeros(n_runs, np.int64)
    counts = np.zeros((2, N_COLOURS), np.int64)
    for run in range(n_runs - 1, -1, -1):  # Backwards, so that an area is complete when it is reached.
        area = areas[run] + starts[run + 1] - starts[run]
        if parents[run] == run:
            counts[int(100 * area >= colours.size), colours[starts[run]]] += area
        else:
            areas[parents[run]] += area
    return counts


DESCRIPTOR = Descriptor("ccv", extract, 2 * N_COLOURS)
