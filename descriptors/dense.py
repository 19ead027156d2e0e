"""Distances between dense vectors.

Column k of a pair goes to SIMD lane k mod 16, so vectors are read as they lie in memory. Each lane adds a
short run of terms in float32, the lanes are added as a fixed tree, and the runs in float64. That order
depends on the width alone. No term is negative, so nothing cancels, and a pair whose total is beyond what
float32 can vouch for is added up again in float64.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from descriptors.arrays import read_only
from descriptors.jit import empty, inner, jit
from descriptors.metrics import METRICS
from descriptors.simd import F32, F64, I32, I64, Code, instruction

_L1, _L2, _COSINE, _CHI2, _TANIMOTO = range(len(METRICS))
# By metric, the least float32 total to trust. Below it terms may have underflowed or, for the cosine, the
# rounding of the unit vectors would show.
_FLOORS = (0.0, 2.0**-100, 2.0**-6, 2.0**-40, 2.0**-100)

_LANES = 16
_RUN = 32 * _LANES  # Columns added in float32.
_PANEL = 2**16  # Values of references that stay in cache while all queries pass.

_Term = Callable[[Code, Any, Any, Any], Any]  # Adds two vectors' terms to a total; 0 where both are 0.


def dense(queries: np.ndarray, references: np.ndarray, metric: str, out: np.ndarray) -> None:
    """Fill `out` with the distance from each query to each reference."""
    _distances(_widened(queries), _widened(references), METRICS.index(metric), out)


def _widened(vectors: np.ndarray) -> np.ndarray:
    """With a column for every lane. Columns of zeros add nothing to any metric."""
    if vectors.shape[1] < _LANES:
        vectors = np.hstack([vectors, np.zeros((len(vectors), _LANES - vectors.shape[1]), np.float32)])
    return read_only(vectors, np.float32)


def _absolute(code: Code, a: Any, b: Any, total: Any) -> Any:
    return code.fadd(total, code.llvm("fabs", code.fsub(a, b)))


def _product(code: Code, a: Any, b: Any, total: Any) -> Any:
    return code.llvm("fmuladd", a, b, total)


def _square(code: Code, a: Any, b: Any, total: Any) -> Any:
    gap = code.fsub(a, b)
    return _product(code, gap, gap, total)


def _chi(code: Code, a: Any, b: Any, total: Any) -> Any:
    """(a − b)² / (|a| + |b|): absolute, so that negative features cannot give a negative distance."""
    gap, mass = code.fsub(a, b), code.fadd(code.llvm("fabs", a), code.llvm("fabs", b))
    more = code.fadd(total, code.fdiv(code.fmul(gap, gap), mass))
    return code.select(code.fcmp_ordered("==", mass, mass.type(None)), total, more)


def _sums(code: Code, term: _Term, kind: Any, queries: list[Any], references: list[Any], width: Any) -> Any:
    """A float64 vector with the sum of the terms, taken in `kind`, for each query and reference."""
    zero = ir.VectorType(kind, _LANES)(None)
    lanes = [code.variable(zero) for _ in product(queries, references)]
    totals = code.variable(ir.VectorType(F64, len(lanes))(None))

    def add(at: Any, keep: Any = None) -> None:
        def read(row: Any) -> Any:
            values = code.widen(code.read(row, at, _LANES), kind)
            return code.select(keep, values, zero) if keep else values

        for lane, (a, b) in zip(lanes, product(map(read, queries), map(read, references)), strict=True):
            code.store(term(code, a, b, code.load(lane)), lane)

    # The columns that do not fill a vector start the first run, in a vector whose other lanes are zeroed.
    odd = code.and_(width, I64(_LANES - 1))
    with code.if_then(code.icmp_signed("!=", odd, I64(0))):
        numbers = ir.VectorType(I32, _LANES)(list(range(_LANES)))
        add(I64(0), code.icmp_signed("<", numbers, code.splat(code.trunc(odd, I32), _LANES)))
    start = code.variable(odd)
    run, done = code.append_basic_block(), code.append_basic_block()
    code.branch(run)
    code.position_at_end(run)
    stop = code.least(code.add(code.load(start), I64(_RUN)), width)
    with cgutils.for_range_slice(code.builder, code.load(start), stop, I64(_LANES)) as (at, _):
        add(at)
    sums = code.widen(_fold(code, [code.load(lane) for lane in lanes]))
    code.store(code.fadd(code.load(totals), sums), totals)
    for lane in lanes:
        code.store(zero, lane)
    code.store(stop, start)
    code.cbranch(code.icmp_signed("<", stop, width), run, done)
    code.position_at_end(done)
    return code.load(totals)


def _fold(code: Code, vectors: list[Any]) -> Any:
    """A vector with the sum of each one's lanes. Neighbours are added, two vectors at a time."""
    for _ in range(_LANES.bit_length() - 1):
        groups = [vectors[i : i + 2] for i in range(0, len(vectors), 2)]
        count = sum(vector.type.count for vector in groups[0])
        vectors = [code.fadd(*(code.shuffle(range(i, count, 2), *two) for i in (0, 1))) for two in groups]
    return vectors[0]


def _block_side(code: Code) -> int:
    """How many queries and references have the totals of all their pairs fit in registers."""
    return 4 if code.has("avx512f") else 2


@instruction(types.int64)
def _side(code: Code) -> Any:
    return I64(_block_side(code))


def _block(term: _Term) -> Any:
    @instruction()
    def block(
        code: Code, queries: Any, m: Any, references: Any, n: Any, width: Any, totals: Any, stride: Any
    ) -> None:
        """Quick totals for the first few of `m` queries and all `n` references. Last rows fill a block."""
        side = _block_side(code)

        def rows(data: Any, first: Any, count: Any) -> list[Any]:
            numbers = (code.least(code.add(first, I64(i)), code.sub(count, I64(1))) for i in range(side))
            return [code.gep(data, [code.mul(number, width)]) for number in numbers]

        with cgutils.for_range_slice(code.builder, I64(0), n, I64(side)) as (j, _):
            sums = _sums(code, term, F32, rows(queries, I64(0), m), rows(references, j, n), width)
            for i in range(side):
                at = code.add(code.mul(stride, I64(i)), j)
                code.write(totals, at, code.shuffle(range(i * side, (i + 1) * side), sums))

    return block


def _pair(term: _Term) -> Any:
    @instruction(types.float64)
    def pair(code: Code, a: Any, b: Any, width: Any) -> Any:
        """One pair's total in float64, whose range holds every term."""
        return code.extract_element(_sums(code, term, F64, [a], [b], width), I32(0))

    return pair


_absolute_block, _square_block, _chi_block = map(_block, (_absolute, _square, _chi))
_absolute_pair, _square_pair, _chi_pair, _dot = map(_pair, (_absolute, _square, _chi, _product))


@inner
def _prepared(vectors: np.ndarray, metric: int) -> tuple[np.ndarray, np.ndarray]:
    """The vectors whose terms are added, and each one's dot product with itself if the metric needs it."""
    count, width = vectors.shape
    squares = empty(count, np.float64)
    if metric in (_COSINE, _TANIMOTO):
        for i in range(count):
            squares[i] = _dot(vectors[i], vectors[i], width)
    if metric != _COSINE:
        return vectors, squares
    units = empty((count, width), np.float32)
    for i in range(count):
        scale = 1 / np.sqrt(squares[i])  # A zero vector becomes NaN, which no total is trusted with.
        for k in range(width):
            units[i, k] = vectors[i, k] * scale
    return units, squares


@inner
def _total(metric: int, a: np.ndarray, b: np.ndarray, square_a: float, square_b: float) -> float:
    """What a quick total stands for, in float64."""
    if metric == _L1:
        return _absolute_pair(a, b, len(a))
    if metric == _CHI2:
        return _chi_pair(a, b, len(a))
    if metric != _COSINE:
        return _square_pair(a, b, len(a))
    if square_a == 0 or square_b == 0:  # A zero vector is at 0 from another and at 1 from all else.
        return 0.0 if square_a == square_b else 2.0
    return 2 * abs(1 - _dot(a, b, len(a)) / np.sqrt(square_a * square_b))


@jit
def _distances(queries: np.ndarray, references: np.ndarray, metric: int, out: np.ndarray) -> None:
    width, side, floor = queries.shape[1], _side(), _FLOORS[metric]
    size = side * min(_PANEL // (side * width) + 1, 64)
    totals = empty((side, size), np.float64)
    left, query_squares = _prepared(queries, metric)

    for first in range(0, len(references), size):
        panel = references[first : first + size]
        right, squares = _prepared(panel, metric)
        count = len(panel)
        for i in range(len(queries)):
            if i % side == 0:
                block = left[i], len(left) - i, right, count, width, totals, size
                if metric == _L1:
                    _absolute_block(*block)
                elif metric == _CHI2:
                    _chi_block(*block)
                else:
                    _square_block(*block)
            sums, row, square = totals[i % side], out[i, first:], query_squares[i]
            trusted = 0
            for j in range(count):
                trusted += (sums[j] >= floor) & (sums[j] < np.inf)
            if trusted < count:
                for j in range(count):
                    if not floor <= sums[j] < np.inf:
                        sums[j] = _total(metric, queries[i], panel[j], square, squares[j])
            if metric == _L2:
                for j in range(count):
                    row[j] = np.sqrt(sums[j])
            elif metric == _TANIMOTO:  # 1 − a·b / (a·a + b·b − a·b), in terms that cannot cancel.
                for j in range(count):
                    row[j] = 2 * sums[j] / (sums[j] + (square + squares[j])) if sums[j] != 0 else 0.0
            else:  # Between unit vectors, 1 − cos is half the squared distance.
                share = 1.0 if metric == _L1 else 0.5
                for j in range(count):
                    row[j] = share * sums[j]
