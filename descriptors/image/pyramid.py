"""Planes at several scales, and their second moments."""

import numpy as np

from descriptors.jit import empty, inner, jit


@jit
def halve(planes: np.ndarray) -> np.ndarray:
    """The means of 2 × 2 blocks, for float32 (plane, row, column). An odd edge is repeated."""
    count, height, width = planes.shape
    out = empty((count, (height + 1) // 2, (width + 1) // 2), np.float32)
    for i in range(count):
        for y in range(out.shape[1]):
            top, bottom, row = planes[i, 2 * y], planes[i, min(2 * y + 1, height - 1)], out[i, y]
            row[-1] = (top[-1] + bottom[-1]) / 2
            for x in range(width // 2):
                row[x] = (top[2 * x] + top[2 * x + 1] + bottom[2 * x] + bottom[2 * x + 1]) * np.float32(0.25)
    return out


def levels(plane: np.ndarray, count: int) -> list[np.ndarray]:
    """The plane and its halvings in float32, each with its edge repeated once all round."""
    found = [plane.astype(np.float32)[None]]
    while len(found) < count:
        found.append(halve(found[-1]))
    return [np.pad(level[0], 1, "edge") for level in found]


@inner
def sobel(above: np.ndarray, row: np.ndarray, below: np.ndarray, x: int) -> tuple[float, float]:
    """The gradient at column x + 1 of the middle row."""
    left, right = above[x] + row[x] + row[x] + below[x], above[x + 2] + row[x + 2] + row[x + 2] + below[x + 2]
    top = above[x] + above[x + 1] + above[x + 1] + above[x + 2]
    return right - left, below[x] + below[x + 1] + below[x + 1] + below[x + 2] - top


def log_moments(samples: np.ndarray, floor: float, mirror: np.ndarray | None = None) -> np.ndarray:
    """The matrix logarithm of the second moments of (feature, sample), as a vector with the same L2 norm.

    With `mirror`, each sample also counts with its features in that order.
    """
    samples = samples.astype(np.float64)
    moments = samples @ samples.T / samples.shape[1]
    values, axes = np.linalg.eigh(moments if mirror is None else (moments + moments[mirror][:, mirror]) / 2)
    matrix = (axes * np.log1p(values.clip(0) / floor)) @ axes.T
    return (matrix * np.sqrt(2 - np.eye(len(matrix))))[np.triu_indices(len(matrix))].astype(np.float32)
