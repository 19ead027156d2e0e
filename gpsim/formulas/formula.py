"""Formulas as people read and write them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from descriptors import InputError
from gpsim.core.errors import unknown
from gpsim.formulas.operators import DIVIDE, OPERATORS, Operator, Tree, pack, unpack

T = TypeVar("T")

MAX_NODES = 2**18  # Above a full tree of the greatest height that the settings allow.
SYMBOLS = {operator.symbol: operator for operator in OPERATORS}
NAME = r"[^\W\d]\w*"
TOKEN = re.compile(
    rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|`(?P<quoted>[^`]+)`|(?P<name>{NAME})|\S"
)
READABLE = 2000  # Nodes. Longer formulas are not simplified or printed as trees, which can take n² steps.
TIGHTEST = 1 + max(operator.precedence for operator in OPERATORS)


@dataclass(frozen=True, repr=False)
class Formula:
    """A tree over descriptor names, such as `bic * sqrt(las + htd)`. Smaller means nearer."""

    nodes: tuple[Operator | str | float, ...]  # In prefix order.

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `str` prints. A name that is not a plain word goes in backticks."""
        nodes = list(islice(_postfix(text), MAX_NODES + 1))
        if len(nodes) > MAX_NODES:
            raise InputError(
                f"The formula {text[:40]!r}… has over {MAX_NODES:,} names, numbers and operators. Shorten it."
            )
        return cls(tuple(_prefix(nodes)))

    @classmethod
    def from_tree(cls, tree: Tree, names: Sequence[str]) -> Self:
        return cls(tuple(names[code] if code >= 0 else OPERATORS[~code] for code in unpack(tree)))

    @property
    def descriptors(self) -> list[str]:
        return list(dict.fromkeys(node for node in self.nodes if isinstance(node, str)))

    def __len__(self) -> int:
        return len(self.nodes)

    def __call__(self, distances: Mapping[str, ArrayLike]) -> np.ndarray:
        """The formula's values, from the scaled distances of each descriptor."""
        self.check(list(distances))

        def leaf(node: str | float) -> np.ndarray:
            return np.asarray(distances[node] if isinstance(node, str) else node, np.float32)

        with np.errstate(all="ignore"):
            return self.fold(leaf, lambda operator, operands: operator.function(*operands))

    def __str__(self) -> str:
        return self.fold(lambda leaf: (_print_leaf(leaf), TIGHTEST), _print_operation)[0]

    def __repr__(self) -> str:
        return f"Formula.parse({str(self)!r})"

    def __reduce__(self) -> tuple[Callable[[str], Self], tuple[str]]:
        return type(self).parse, (str(self),)  # For joblib and copy.

    def _repr_latex_(self) -> str:
        from gpsim.formulas.notation import latex

        return f"${latex(self)}$"

    def _repr_html_(self) -> str:
        from gpsim.formulas.drawing import formula_html

        return formula_html(self)

    def simplified(self) -> "Formula":
        """A formula that is no longer, and ranks the same apart from rounding and overflow."""
        from gpsim.formulas.simplification import simplify

        return simplify(self) if len(self) <= READABLE else self

    def without(self, name: str) -> "Formula":
        """With that descriptor at its mean. It is written x / x, so the kernel needs no layer for a 1."""
        parts = ((DIVIDE, node, node) if node == name else (node,) for node in self.nodes)
        return Formula(tuple(chain.from_iterable(parts)))

    def parents(self) -> list[int]:
        """The position of each node's parent, and -1 for the root."""
        parents, open_places = [], [-1]
        for i, node in enumerate(self.nodes):
            parents.append(open_places.pop())
            open_places += [i] * (node.arity if isinstance(node, Operator) else 0)
        return parents

    def check(self, names: Sequence[str]) -> None:
        for name in self.descriptors:
            if name not in names:
                raise unknown("descriptor", name, names)

    def fold(self, leaf: Callable[[str | float], T], operation: Callable[[Operator, list[T]], T]) -> T:
        """Combine the tree from the leaves up."""
        stack: list[T] = []
        for node in reversed(self.nodes):
            if isinstance(node, Operator):
                stack.append(operation(node, [stack.pop() for _ in range(node.arity)]))
            else:
                stack.append(leaf(node))
        return stack[0]


class Formulas(dict[Any, Formula]):
    """By class. A notebook shows them as maths and trees."""

    def _repr_html_(self) -> str:
        from gpsim.formulas.drawing import formulas_html

        return formulas_html(self)


def bind(formulas: Sequence[Formula], names: Sequence[str]) -> tuple[list[Tree], list[float]]:
    """Trees for the kernel, and the constants that are their leaves after the descriptors."""
    for formula in formulas:
        formula.check(names)
    constants = sorted({node for formula in formulas for node in formula.nodes if isinstance(node, float)})
    codes: dict[object, int] = {leaf: code for code, leaf in enumerate([*names, *constants])}
    codes.update({operator: ~i for i, operator in enumerate(OPERATORS)})
    return [pack(codes[node] for node in formula.nodes) for formula in formulas], constants


def node_name(node: Operator | str | float) -> str:
    if isinstance(node, Operator):
        return node.symbol
    return node if isinstance(node, str) else repr(node).removesuffix(".0")


def _print_leaf(leaf: str | float) -> str:
    if not isinstance(leaf, str):
        return node_name(leaf)
    return leaf if re.fullmatch(NAME, leaf) and leaf not in SYMBOLS else f"`{leaf}`"


def _print_operation(operator: Operator, operands: list[tuple[str, int]]) -> tuple[str, int]:
    if not operator.precedence:
        return f"{operator.symbol}({', '.join(text for text, _ in operands)})", TIGHTEST
    (left, left_binds), (right, right_binds) = operands
    left = f"({left})" if left_binds < operator.precedence else left
    # a + (b + c) keeps its brackets, because floats round differently without them.
    right = f"({right})" if right_binds <= operator.precedence else right
    return f"{left} {operator.symbol} {right}", operator.precedence


def _postfix(text: str) -> Iterator[Operator | str | float]:
    """The shunting-yard algorithm, which unlike recursion cannot run out of stack."""

    def fault(place: int, cause: str) -> InputError:
        return InputError(
            f"Cannot read the formula {text[:200]!r} at character {place + 1}: {cause}. Use descriptor names "
            f"(in `backticks` unless they are plain words), numbers, brackets and {' '.join(SYMBOLS)}."
        )

    waiting: list[Operator | None] = []  # None is an open bracket.
    expected = "operand"
    for token in TOKEN.finditer(text):
        word, operator = token[0], SYMBOLS.get(token[0])
        if word == "(" and expected != "operator":
            waiting.append(None)
            expected = "operand"
        elif expected == "operand" and operator and not operator.precedence:
            waiting.append(operator)
            expected = "bracket"
        elif expected == "operand" and token.lastgroup:
            if token["number"] and float(word) > float(np.finfo(np.float32).max):
                raise fault(token.start(), f"{word} is too large")
            yield float(word) if token["number"] else token[token.lastgroup]
            expected = "operator"
        elif expected == "operator" and (word == ")" or (operator and operator.precedence)):
            floor = operator.precedence if operator else 0
            while waiting and (last := waiting[-1]) and (last.precedence or TIGHTEST) >= floor:
                yield last
                waiting.pop()
            if operator:
                waiting.append(operator)
                expected = "operand"
            elif waiting:
                waiting.pop()
            else:
                raise fault(token.start(), "this bracket closes nothing")
        else:
            raise fault(token.start(), f"{word!r} stands where the next {expected} should")
    if expected != "operator" or None in waiting:
        raise fault(len(text), "a bracket is left open" if expected == "operator" else "it ends too soon")
    yield from filter(None, reversed(waiting))


def _prefix(postfix: list[Operator | str | float]) -> Iterator[Operator | str | float]:
    stack: list[tuple] = []
    for node in postfix:
        stack.append((node, *[stack.pop() for _ in range(node.arity if isinstance(node, Operator) else 0)]))
    while stack:
        node, *operands = stack.pop()
        yield node
        stack += operands
