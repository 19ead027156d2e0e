"""The operator table, which drives evolution, evaluation, parsing and printing.

Each function is plain NumPy, and the kernel compiles that very function. An operator must keep
non-negative values non-negative, because the kernel ranks floats by their bits.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operator:
    symbol: str
    arity: int
    function: Callable[..., Any]
    precedence: int = 0  # Of an infix operator; 0 for one that is written as a call.
    commutes: bool = False


OPERATORS = (
    Operator("+", 2, lambda a, b: a + b, precedence=1, commutes=True),
    Operator("*", 2, lambda a, b: a * b, precedence=2, commutes=True),
    Operator("/", 2, lambda a, b: np.where(b == 0, 1, a / b), precedence=2),
    Operator("sqrt", 1, lambda a: np.sqrt(np.abs(a))),
)

# A tree as plain data: a character per node, in prefix order. Python joins, hashes and sorts strings
# several times as fast as tuples, which counts once the kernel is fast.
Tree = str
FIRST_LEAF = ord("A")  # So that JSON seldom has to escape a node.


def pack(codes: Iterable[int]) -> Tree:
    """The tree with these nodes, where i stands for leaf i and ~i for OPERATORS[i]."""
    return "".join([chr(code + FIRST_LEAF) for code in codes])


def unpack(tree: Tree) -> np.ndarray:
    return np.frombuffer(tree.encode("utf-32-le"), np.int32) - FIRST_LEAF
