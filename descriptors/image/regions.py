"""Connected regions of equal label, by union-find over horizontal runs."""

import numpy as np

from descriptors.jit import empty, inner, jit, zeros


@inner
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@jit
def regions(labels: np.ndarray, width: int, diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each region's first pixel and its area, in row order, from a flattened plane.

    With `diagonal`, corners connect too. They reach round the ends of rows, so give the plane a frame.
    """
    starts = empty(labels.size + 1, np.int64)
    n_runs = 0
    for row in range(0, labels.size, width):
        previous = -1
        for i in range(row, row + width):
            starts[n_runs] = i
            n_runs += labels[i] != previous
            previous = labels[i]
    starts[n_runs] = labels.size

    parents = empty(n_runs, np.int64)  # A region's root is its earliest run.
    above = 0  # The first run that reaches over the current one.
    for run in range(n_runs):
        parents[run] = run
        while starts[above + 1] <= starts[run] - width - diagonal:
            above += 1
        other = above
        while starts[other] < starts[run + 1] - width + diagonal:
            if labels[starts[other]] == labels[starts[run]]:
                a, b = _root(parents, run), _root(parents, other)
                parents[max(a, b)] = min(a, b)
            other += 1

    areas = zeros(n_runs, np.int64)
    for run in range(n_runs - 1, -1, -1):  # Backwards, so that an area is complete when it is reached.
        areas[run] += starts[run + 1] - starts[run]
        if parents[run] != run:
            areas[parents[run]] += areas[run]
    count = 0
    for run in range(n_runs):
        starts[count], areas[count] = starts[run], areas[run]
        count += parents[run] == run
    return starts[:count], areas[:count]
