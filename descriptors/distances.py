"""Distances between stacks of vectors.

A pair's terms are added in an order that nothing but the pair decides, so its distance is the same bit for
bit in any block and either way round.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from descriptors import InputError
from descriptors.arrays import read_only
from descriptors.dense import dense
from descriptors.jit import jit
from descriptors.metrics import METRICS, metric_name
from descriptors.sparse import sparse_l1

Vectors: TypeAlias = np.ndarray | csr_array  # float32, a row per item.


# The colour layout's own metric. It fits no other vectors, so it is not among those that users can name.
CLD = "cld"
_CLD_WEIGHTS = (2, 2, 2, 1, 1, 1, 2, 1, 1, 4, 2, 2)


def stack(rows: Sequence[Vectors]) -> Vectors:
    """Blocks of vectors, one under the other. The result is sparse if any block is."""
    if any(map(issparse, rows)):
        return vstack([csr_array(block) for block in rows], format="csr", dtype=np.float32)
    return np.concatenate(rows, dtype=np.float32)


def pairwise(queries: Vectors, references: Vectors, metric: str) -> np.ndarray:
    """The float32 distance from each query (rows) to each reference (columns), on the calling thread."""
    metric = metric if metric == CLD else metric_name(metric)
    if queries.ndim != 2 or queries.shape[1:] != references.shape[1:]:
        raise InputError(
            f"Cannot compare vectors of shapes {queries.shape} and {references.shape}. "
            "Give both a row per item and the same number of columns."
        )
    out = np.empty((queries.shape[0], references.shape[0]), np.float32)
    if issparse(queries) or issparse(references):
        if metric != "l1":
            raise InputError(f"Sparse vectors have no {metric} distance. Use l1, or make them dense.")
        sparse_l1(queries, references, out)
    elif metric != CLD:
        dense(queries, references, metric, out)
    elif queries.shape[1] == len(_CLD_WEIGHTS):
        _colour_layout(read_only(queries, np.float32), read_only(references.T, np.float32), out)
    else:
        raise InputError(
            f"The {CLD} distance needs the {len(_CLD_WEIGHTS)} values of a colour layout, not "
            f"{queries.shape[1]}. Choose from {', '.join(METRICS)}."
        )
    return out


@jit
def _colour_layout(queries: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """The sum over Y, Cb and Cr of √Σ w (a − b)². The references come transposed."""
    for i in range(len(queries)):
        for j in range(columns.shape[1]):
            y = cb = cr = 0.0
            for k in range(6):
                y += _CLD_WEIGHTS[k] * (np.float64(queries[i, k]) - columns[k, j]) ** 2
            for k in range(6, 9):
                cb += _CLD_WEIGHTS[k] * (np.float64(queries[i, k]) - columns[k, j]) ** 2
            for k in range(9, 12):
                cr += _CLD_WEIGHTS[k] * (np.float64(queries[i, k]) - columns[k, j]) ** 2
            out[i, j] = np.sqrt(y) + np.sqrt(cb) + np.sqrt(cr)
