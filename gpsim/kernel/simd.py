"""Vector instructions that numba cannot derive from a loop.

They are written as portable LLVM vectors, which LLVM splits to fit AVX-512, AVX2 or NEON.
All work on blocks of BLOCK 32-bit values, found by their offset in a flat array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpsim.operators import OPERATORS

BLOCK = 64
I32, I64 = ir.IntType(32), ir.IntType(64)


def instruction(result: types.Type = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *arguments)` into a numba function. Arrays arrive as pointers."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        return intrinsic(lambda _, *kinds: (result(types.StarArgTuple.from_types(kinds)), generate))

    return decorate


def _address(builder: Any, data: Any, at: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(data, [at]), ir.VectorType(data.type.pointee, lanes).as_pointer())


def _load(builder: Any, data: Any, at: Any, lanes: int = BLOCK) -> Any:
    return builder.load(_address(builder, data, at, lanes), align=4)


def _store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, at, vector.type.count), align=4)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Call an LLVM intrinsic whose result is of the same type as its first argument."""
    kind = arguments[0].type
    signature = ir.FunctionType(kind, [argument.type for argument in arguments])
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), arguments
    )


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return _shuffle(builder, first, first, [0] * lanes)


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, so that calling a NumPy function on it emits that function's code."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder, self.vector = builder, vector

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> "_Traced":
        builder = self.builder
        emitters: dict[Any, Callable[..., Any]] = {
            np.add: builder.fadd,
            np.multiply: builder.fmul,
            np.divide: builder.fdiv,
            np.where: builder.select,
            np.equal: lambda a, b: builder.fcmp_ordered("==", a, b),
            np.abs: lambda a: _call(builder, "fabs", a),
            np.sqrt: lambda a: _call(builder, "sqrt", a),
        }
        vectors = [
            x.vector if isinstance(x, _Traced) else _splat(builder, ir.FloatType()(x), BLOCK) for x in inputs
        ]
        return _Traced(builder, emitters[function](*vectors))

    def __array_ufunc__(self, function: Any, _: Any, *inputs: Any, **options: Any) -> "_Traced":
        return self.__array_function__(function, None, inputs, options)


@instruction()
def operate(builder: Any, operator: Any, data: Any, out: Any, a: Any, b: Any, length: Any) -> None:
    """data[out:] = OPERATORS[operator](data[a:], data[b:]), for `length` values."""
    done = builder.append_basic_block()
    switch = builder.switch(operator, done)
    for index, row in enumerate(OPERATORS):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(index, builder.block)
        with cgutils.for_range_slice(builder, I64(0), length, I64(BLOCK)) as (at, _):
            inputs = [_Traced(builder, _load(builder, data, builder.add(x, at))) for x in (a, b)[: row.arity]]
            _store(builder, data, builder.add(out, at), row.function(*inputs).vector)
        builder.branch(done)
    builder.position_at_end(done)


@instruction()
def make_keys(
    builder: Any, bits: Any, start: Any, tags: Any, keys: Any, length: Any, stride: Any, least: Any
) -> None:
    """keys = bits[start:] << 1 | tags; least = the lane-wise minimum of every `stride` keys."""
    minimum = cgutils.alloca_once_value(builder, _splat(builder, I32(-1), BLOCK))
    with cgutils.for_range_slice(builder, I64(0), length, I64(BLOCK)) as (at, _):
        value = _load(builder, bits, builder.add(start, at))
        key = builder.or_(builder.add(value, value), _load(builder, tags, at))
        _store(builder, keys, at, key)
        with builder.if_then(builder.icmp_unsigned("<", at, stride)):
            builder.store(_call(builder, "umin", builder.load(minimum), key), minimum)
    _store(builder, least, I64(0), builder.load(minimum))


@instruction(types.int64)
def compress(builder: Any, keys: Any, length: Any, limit: Any, out: Any) -> Any:
    """Copy the keys up to `limit` to the front of `out`, and count them."""
    lanes = 16
    count = cgutils.alloca_once_value(builder, I64(0))
    limits = _splat(builder, builder.trunc(limit, I32), lanes)
    with cgutils.for_range_slice(builder, I64(0), length, I64(BLOCK)) as (at, _):
        for offset in range(0, BLOCK, lanes):
            key = _load(builder, keys, builder.add(at, I64(offset)), lanes)
            wanted = builder.icmp_unsigned("<=", key, limits)
            packed = _call(builder, "experimental.vector.compress", key, wanted, key.type(ir.Undefined))
            _store(builder, out, builder.load(count), packed)
            found = builder.ctpop(builder.zext(builder.bitcast(wanted, ir.IntType(lanes)), I64))
            builder.store(builder.add(builder.load(count), found), count)
    return builder.load(count)


def _network(builder: Any, vector: Any, stages: list[int]) -> Any:
    """Run a sorting network whose stage `m` puts lanes i and i ^ m in order."""
    for mask in stages:
        partner = _shuffle(builder, vector, vector, [i ^ mask for i in range(BLOCK)])
        low, high = _call(builder, "umin", vector, partner), _call(builder, "umax", vector, partner)
        vector = _shuffle(builder, low, high, [i if i < i ^ mask else BLOCK + i for i in range(BLOCK)])
    return vector


def _halvings(size: int) -> list[int]:
    return [size >> shift for shift in range(1, size.bit_length())]


@instruction()
def sort_block(builder: Any, keys: Any, at: Any) -> None:
    """Bitonic sort of one block."""
    stages = [m for half in reversed(_halvings(BLOCK)) for m in (2 * half - 1, *_halvings(half))]
    _store(builder, keys, at, _network(builder, _load(builder, keys, at), stages))


@instruction()
def merge_block(builder: Any, keys: Any, at: Any) -> None:
    """Sort a block that is already bitonic."""
    _store(builder, keys, at, _network(builder, _load(builder, keys, at), _halvings(BLOCK)))


def _exchange(builder: Any, keys: Any, low: Any, high: Any, lanes: list[int]) -> None:
    a, b = _load(builder, keys, low), _load(builder, keys, high)
    b = _shuffle(builder, b, b, lanes)
    _store(builder, keys, low, _call(builder, "umin", a, b))
    _store(builder, keys, high, _call(builder, "umax", a, b))


@instruction()
def exchange(builder: Any, keys: Any, low: Any, high: Any) -> None:
    """Move the smaller key of each lane of two blocks to `low`, and the larger to `high`."""
    _exchange(builder, keys, low, high, list(range(BLOCK)))


@instruction()
def exchange_mirrored(builder: Any, keys: Any, low: Any, high: Any) -> None:
    """The same with block `high` read backwards."""
    _exchange(builder, keys, low, high, list(reversed(range(BLOCK))))


@instruction()
def fill_block(builder: Any, keys: Any, at: Any, key: Any) -> None:
    _store(builder, keys, at, _splat(builder, builder.trunc(key, I32), BLOCK))


@instruction()
def add_tags(builder: Any, keys: Any, at: Any, hits: Any, start: Any) -> None:
    """hits[start + at:] += keys[at:] & 1, for one block."""
    tags = builder.and_(_load(builder, keys, at), _splat(builder, I32(1), BLOCK))
    place = builder.add(start, at)
    _store(builder, hits, place, builder.add(_load(builder, hits, place), tags))
