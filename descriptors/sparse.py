"""The L1 distance between sparse vectors.

Σ|a − b| = Σa + Σb − 2 Σ min(a, b) for a, b ≥ 0, and only shared columns add to the last sum. That cancels,
so the sums are in float64 and in column order. Some queries are made into a dense tile, and each SIMD lane
follows one of them.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from scipy.sparse import csr_array

from descriptors.arrays import read_only
from descriptors.jit import empty, inner, jit, zeros
from descriptors.simd import F64, I64, Code, instruction

_Csr: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # Values, their columns, and row starts.

_FEW, _MANY = 8, 64  # Queries in a tile.


def sparse_l1(queries: np.ndarray | csr_array, references: np.ndarray | csr_array, out: np.ndarray) -> None:
    """Fill `out` with the distance from each query to each reference."""
    _distances(_csr(queries), _csr(references), queries.shape[1], out)


def _csr(vectors: np.ndarray | csr_array) -> _Csr:
    matrix = vectors if isinstance(vectors, csr_array) else csr_array(vectors)
    if not matrix.has_canonical_format:  # The order of a sum must not depend on the order of storage.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return (
        read_only(matrix.data, np.float32),
        read_only(matrix.indices, np.int32),
        read_only(matrix.indptr, np.int64),
    )


@inner
def _key(column: int, value: float) -> np.uint64:
    """Negative values get columns of their own, which keeps L1 and leaves only magnitudes to compare."""
    return np.uint64(2 * column + (value < 0))


def _adder(lanes: int) -> Any:
    @instruction()
    def add(code: Code, tile: Any, rows: Any, values: Any, count: Any, overlaps: Any) -> None:
        """overlaps = Σ min(tile[rows[p]], values[p]), kept in registers."""
        total = code.variable(ir.VectorType(F64, lanes)(None))
        with cgutils.for_range(code.builder, count) as loop:
            row, value = (code.load(code.gep(data, [loop.index])) for data in (rows, values))
            a, b = code.read(tile, code.mul(code.zext(row, I64), I64(lanes)), lanes), code.splat(value, lanes)
            least = code.select(code.fcmp_ordered("<", a, b), a, b)
            code.store(code.fadd(code.load(total), code.widen(least)), total)
        code.write(overlaps, I64(0), code.load(total))

    return add


_add_few, _add_many = _adder(_FEW), _adder(_MANY)


@jit
def _distances(queries: _Csr, references: _Csr, width: int, out: np.ndarray) -> None:
    query_values, query_columns, query_starts = queries
    values, columns, starts = references
    slots = empty(2 * width, np.uint32)  # A key's row in the tile. Row 0 is all zeros.
    shared_slots, shared_values = empty(width, np.uint32), empty(width, np.float32)
    query_sums, overlaps = empty(_MANY, np.float64), empty(_MANY, np.float64)

    first = 0
    while first < len(out):
        lanes = _FEW if len(out) - first <= 3 * _FEW else _MANY  # A wide tile costs about four narrow ones.
        count = min(lanes, len(out) - first)
        slots[:] = 0
        used = 1
        for p in range(query_starts[first], query_starts[first + count]):
            key = _key(query_columns[p], query_values[p])
            if slots[key] == 0:
                slots[key] = used
                used += 1
        tile = zeros((used, lanes), np.float32)
        query_sums[:] = 0
        for i in range(count):
            for p in range(query_starts[first + i], query_starts[first + i + 1]):
                tile[slots[_key(query_columns[p], query_values[p])], i] = abs(query_values[p])
                query_sums[i] += abs(query_values[p])

        for j in range(out.shape[1]):
            reference_sum, shared = 0.0, np.uint64(0)  # Unsigned indices need no test for wrapping round.
            for q in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                value = values[q]
                slot = slots[_key(columns[q], value)]
                shared_slots[shared], shared_values[shared] = slot, abs(value)
                shared += np.uint64(slot != 0)
                reference_sum += abs(value)
            if lanes == _FEW:
                _add_few(tile, shared_slots, shared_values, shared, overlaps)
            else:
                _add_many(tile, shared_slots, shared_values, shared, overlaps)
            for i in range(count):
                out[first + i, j] = (query_sums[i] - overlaps[i]) + (reference_sum - overlaps[i])
        first += count
