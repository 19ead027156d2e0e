"""Geometric moments of a plane about its centroid. Planes are float32, so that one kernel serves all."""

import numpy as np

from descriptors.jit import jit, zeros


def offsets(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row, and each column, is from the intensity centroid."""
    y, x = np.arange(plane.shape[0], dtype=float), np.arange(plane.shape[1], dtype=float)
    (mass, right), (down, _) = moments(plane, y, x, 1)
    return y - down / (mass or 1), x - right / (mass or 1)


@jit
def moments(plane: np.ndarray, y: np.ndarray, x: np.ndarray, order: int) -> np.ndarray:
    """Entry (p, q) is Σ plane · y^p · x^q, with y given by row and x by column."""
    columns = zeros((order + 1, len(x)), np.float64)  # By column, which vectorises without fastmath.
    for i in range(len(y)):
        power = 1.0
        for p in range(order + 1):
            for j in range(len(x)):
                columns[p, j] += power * plane[i, j]
            power *= y[i]

    out = zeros((order + 1, order + 1), np.float64)
    for j in range(len(x)):
        power = 1.0
        for q in range(order + 1):
            for p in range(order + 1):
                out[p, q] += power * columns[p, j]
            power *= x[j]
    return out
