"""The operator table, which drives evolution, evaluation, parsing and printing.

Each function is plain NumPy, and the kernel compiles that very function. An operator must keep
non-negative values non-negative, because the kernel ranks floats by their bits.
"""

from collections.abc import Callable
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

# A tree as plain data, in prefix order: i stands for leaf i, and ~i for OPERATORS[i].
Tree = tuple[int, ...]
