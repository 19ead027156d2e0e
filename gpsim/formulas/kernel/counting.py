"""Count the classes among neighbours, in time that does not grow with the number of classes."""

import numpy as np

from descriptors.jit import empty, jit, zeros


@jit
def commonest(rows: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each row's most frequent code. A tie goes to the one that comes first."""
    found, counts = empty(len(rows), np.int64), zeros(n_classes, np.int64)
    for i in range(len(rows)):
        for rank in range(rows.shape[1]):
            counts[rows[i, rank]] += 1
        most = 0
        for rank in range(rows.shape[1]):
            code = rows[i, rank]
            if counts[code] > most:
                found[i], most = code, counts[code]
            counts[code] = 0
    return found
