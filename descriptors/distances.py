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
from descriptors.dense import METRICS, dense
from descriptors.jit import jit

Vectors: TypeAlias = np.ndarray | csr_array  # float32, a row per item.
_Csr: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # Values, their columns, and row starts.

_ALIASES = {"manhattan": "l1", "cityblock": "l1", "euclidean": "l2"}

# The colour layout's own metric. It fits no other vectors, so it is not among those that users can name.
CLD = "cld"
_CLD_WEIGHTS = (2, 2, 2, 1, 1, 1, 2, 1, 1, 4, 2, 2)

_LANES = 64  # Vectors in a tile.


def metric_name(text: str) -> str:
    """The name in `METRICS` that `text` stands for."""
    name = text.strip().lower()
    name = _ALIASES.get(name, name)
    if name not in METRICS:
        raise InputError(f"Unknown metric {text!r}. Choose from {', '.join([*METRICS, *_ALIASES])}.")
    return name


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
        _sparse_l1(_csr(queries), _csr(references), queries.shape[1], out)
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


def _csr(vectors: Vectors) -> _Csr:
    matrix = vectors if isinstance(vectors, csr_array) else csr_array(vectors)
    if not matrix.has_canonical_format:  # The order of a sum must not depend on the order of storage.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return (
        read_only(matrix.data, np.float32),
        read_only(matrix.indices, np.int32),
        read_only(matrix.indptr, np.int64),
    )


@jit
def _key(column: int, value: float) -> np.uint64:
    """Negative values get columns of their own, which keeps L1 and leaves only magnitudes to compare."""
    return np.uint64(2 * column + (value < 0))


@jit
def _sparse_l1(queries: _Csr, references: _Csr, width: int, out: np.ndarray) -> None:
    """Σ|a − b| = Σa + Σb − 2 Σ min(a, b) for a, b ≥ 0, and only shared columns add to the last sum."""
    query_values, query_columns, query_starts = queries
    values, columns, starts = references
    slots = np.zeros(2 * width, np.int32)  # A key's row in the tile. Row 0 is all zeros.
    shared_slots = np.zeros(width, np.int32)
    shared_values = np.zeros(width, np.float32)
    query_sums, overlaps = np.zeros(_LANES), np.zeros(_LANES)

    for first in range(0, len(out), _LANES):
        lanes = min(_LANES, len(out) - first)
        slots[:] = 0
        used = 1
        for p in range(query_starts[first], query_starts[first + lanes]):
            key = _key(query_columns[p], query_values[p])
            if slots[key] == 0:
                slots[key] = used
                used += 1
        tile = np.zeros((used, lanes), np.float32)
        query_sums[:] = 0
        for i in range(lanes):
            for p in range(query_starts[first + i], query_starts[first + i + 1]):
                tile[slots[_key(query_columns[p], query_values[p])], i] = abs(query_values[p])
                query_sums[i] += abs(query_values[p])

        for j in range(out.shape[1]):
            reference_sum, shared = 0.0, 0
            for p in range(starts[j], starts[j + 1]):
                slot = slots[_key(columns[p], values[p])]
                shared_slots[shared], shared_values[shared] = slot, abs(values[p])
                shared += slot != 0
                reference_sum += abs(values[p])
            overlaps[:] = 0
            for p in range(shared):
                row, value = tile[shared_slots[p]], shared_values[p]
                for i in range(lanes):
                    overlaps[i] += min(row[i], value)
            for i in range(lanes):
                out[first + i, j] = (query_sums[i] - overlaps[i]) + (reference_sum - overlaps[i])
