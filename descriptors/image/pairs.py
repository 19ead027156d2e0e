"""Autocorrelograms: how often pixels a given distance apart have the same label."""

import numpy as np

from descriptors.jit import empty, jit, zeros

DISTANCES = (1, 3, 5, 7)
_REACH = max(DISTANCES)

# Rows of (index of the distance, row offset, column offset). Of two opposite offsets only the forward
# one is listed, since both find the same pairs.
RINGS = np.array(
    [
        (k, dy, dx)
        for k, d in enumerate(DISTANCES)
        for dy in range(d + 1)
        for dx in range(-d, d + 1)
        if max(dy, abs(dx)) == d and (dy, dx) > (0, 0)
    ]
)
AXES = RINGS[(RINGS[:, 1:] == 0).any(axis=1)]


@jit
def count_pairs(labels: np.ndarray, n_labels: int, offsets: np.ndarray) -> np.ndarray:
    """Ordered pairs of equal label, by label and distance. Pixels labelled −1 take no part."""
    height, width = labels.shape
    # With a margin after each row and below the last, an offset is one shift of one long array.
    stride = width + _REACH
    size = height * stride
    flat = empty(size + (_REACH + 1) * stride, np.int16)
    flat[:] = -1
    for y in range(height):
        row = flat[y * stride :]
        for x in range(width):
            row[x] = labels[y, x]

    matches = zeros((len(DISTANCES), size), np.uint8)
    for n in range(len(offsets)):
        found, shifted = matches[offsets[n, 0]], flat[offsets[n, 1] * stride + offsets[n, 2] :]
        for i in range(size):
            found[i] += flat[i] == shifted[i]

    counts = zeros((n_labels, len(DISTANCES)), np.int64)
    for i in range(size):
        label = flat[i]
        if label >= 0:
            for k in range(len(DISTANCES)):
                counts[label, k] += 2 * matches[k, i]
    return counts
