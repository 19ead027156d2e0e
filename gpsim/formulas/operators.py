"""The operator table, which drives evolution, evaluation, parsing, printing and the exports.

Each function is plain NumPy: the kernel compiles that very function, and the Python export quotes it.
An operator must keep non-negative values non-negative, because the kernel ranks floats by their bits.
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
    latex: str  # This and the next have a %s for each operand.
    mathml: str
    precedence: int = 0  # Of an infix operator; 0 for one that is written as a call.
    commutes: bool = False
    encloses: bool = False  # Whether, as maths, it needs no brackets inside or around it.


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a * b


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(b == 0, 1, a / b)


def sqrt(a: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(a))


OPERATORS = ADD, MULTIPLY, DIVIDE, SQRT = (
    Operator("+", 2, add, "%s + %s", "%s<mo>+</mo>%s", 1, commutes=True),
    Operator("*", 2, multiply, r"%s \cdot %s", "%s<mo>·</mo>%s", 2, commutes=True),
    Operator(
        "/", 2, divide, r"\frac{%s}{%s}", "<mfrac><mrow>%s</mrow><mrow>%s</mrow></mfrac>", 2, encloses=True
    ),
    Operator("sqrt", 1, sqrt, r"\sqrt{%s}", "<msqrt>%s</msqrt>", encloses=True),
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
