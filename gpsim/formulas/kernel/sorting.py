"""Unsigned 32-bit keys are sorted by a bitonic network, in which no branch depends on the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from descriptors.jit import inner
from descriptors.simd import BLOCK, I32, Code, instruction

LANES = range(BLOCK)


@inner
def sort(keys: np.ndarray, count: int, wanted: int) -> None:
    """Put the `wanted` smallest of keys[:count] first, in order. Their last block must be padded high."""
    for at in range(0, count, BLOCK):
        sort_block(keys, at)
    run = BLOCK
    while run < count:  # Merge pairs of sorted runs. Blocks past the end count as infinite.
        for low in range(0, count, BLOCK):
            high = low ^ (2 * run - BLOCK)
            if low < high < count:
                _exchange_mirrored(keys, low, high)
        gap = run // 2
        while gap >= BLOCK:
            for low in range(0, count - gap, BLOCK):
                if not low & gap:
                    _exchange(keys, low, low + gap)
            gap //= 2
        run *= 2
        for at in range(0, count if run < count else min(count, wanted), BLOCK):
            _merge_block(keys, at)


def _halvings(size: int) -> list[int]:
    return [size >> shift for shift in range(1, size.bit_length())]


def _network(code: Code, vector: Any, stages: list[int], wires: Sequence[int]) -> Any:
    """Lane i carries wires[i], and stage m puts each pair of wires w and w ^ m in order."""
    for mask in stages:
        partner = code.shuffle([wires.index(wire ^ mask) for wire in wires], vector)
        low, high = code.llvm("umin", vector, partner), code.llvm("umax", vector, partner)
        vector = code.shuffle([i + BLOCK * (wire > wire ^ mask) for i, wire in enumerate(wires)], low, high)
    return code.shuffle(map(wires.index, LANES), vector)


@instruction()
def sort_block(code: Code, keys: Any, at: Any) -> None:
    stages = [mask for half in reversed(_halvings(BLOCK)) for mask in (2 * half - 1, *_halvings(half))]
    # Most stages pair near wires. Those go in different registers, where they meet with no shuffle.
    wires = [lane % 16 * 4 + lane // 16 for lane in LANES]
    code.write(keys, at, _network(code, code.read(keys, at), stages, wires))


@instruction()
def _merge_block(code: Code, keys: Any, at: Any) -> None:
    """Sort a block that is already bitonic."""
    code.write(keys, at, _network(code, code.read(keys, at), _halvings(BLOCK), LANES))


def _order(code: Code, keys: Any, low: Any, high: Any, lanes: Sequence[int]) -> None:
    a, b = code.read(keys, low), code.shuffle(lanes, code.read(keys, high))
    code.write(keys, low, code.llvm("umin", a, b))
    code.write(keys, high, code.llvm("umax", a, b))


@instruction()
def _exchange(code: Code, keys: Any, low: Any, high: Any) -> None:
    """Move the smaller key of each lane of two blocks to `low`, and the larger to `high`."""
    _order(code, keys, low, high, LANES)


@instruction()
def _exchange_mirrored(code: Code, keys: Any, low: Any, high: Any) -> None:
    """Do as `_exchange` with block `high` turned round.

    It stays so: a bitonic block is bitonic backwards too.
    """
    _order(code, keys, low, high, LANES[::-1])


@instruction()
def fill_block(code: Code, keys: Any, at: Any, key: Any) -> None:
    code.write(keys, at, code.splat(code.trunc(key, I32)))
