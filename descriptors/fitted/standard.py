"""Named features of any scale, cleaned and standardised on the training items."""

import numpy as np

from descriptors.arrays import State
from descriptors.distances import pairwise

METRIC = "l2"
BATCH = 16  # Rows at a time, as the arithmetic is in float64.
FURTHEST = 1e15  # In deviations. The squares of larger values would overflow.


def fit(values: np.ndarray) -> State:
    """The `columns` that are finite in every row and not constant, with their `mean` and `deviation`."""
    (columns,) = np.nonzero(np.isfinite(values).all(axis=0) & (values != values[:1]).any(axis=0))
    kept = values[:, columns].astype(np.float64)
    return {"columns": columns, "mean": kept.mean(axis=0), "deviation": kept.std(axis=0)}


def transform(state: State, values: np.ndarray) -> np.ndarray:
    """Deviations from the training mean, in the kept columns. A missing value is at that mean."""
    vectors = np.empty((len(values), len(state["columns"])), np.float32)
    for start in range(0, len(values), BATCH):
        scores = (values[start : start + BATCH, state["columns"]] - state["mean"]) / state["deviation"]
        scores[~np.isfinite(scores)] = 0
        vectors[start : start + BATCH] = scores.clip(-FURTHEST, FURTHEST)
    return vectors


def distances(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    return pairwise(queries, references, METRIC)
