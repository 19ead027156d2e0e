"""Users read, write and compute formulas through the classes here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpsim.core.arguments import wrong
from gpsim.core.errors import unknown
from gpsim.formulas.expression import Expression, Node
from gpsim.formulas.operators import DIVIDE, OPERATORS, Tree, pack, unpack
from gpsim.formulas.parsing import parse_nodes
from gpsim.formulas.simplification import simplify

READABLE = 2000  # Nodes. Longer formulas are not simplified or printed as trees, which can take n² steps.


@dataclass(frozen=True, repr=False)
class Formula(Expression):
    """A formula combines the distances of several descriptors into one, where smaller means nearer.

    `str` gives its text, `len` counts its nodes, and a notebook shows it as maths and as a tree.

    Parameters
    ----------
    nodes : tuple
        The operators, descriptor names and numbers, in prefix order. `Formula.parse` finds them in text.

    Examples
    --------
    >>> formula = Formula.parse("bic * sqrt(las + htd)")
    >>> len(formula), formula.descriptors
    (6, ['bic', 'las', 'htd'])
    >>> float(formula({"bic": 2, "las": 4, "htd": 5}))
    6.0
    """

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the formula that a text spells.

        Parameters
        ----------
        text : str
            Descriptor names, numbers, brackets and operators, as `str` prints them.
            A name that is not a plain word goes in backticks.

        Raises
        ------
        InputError
            If the text is not a formula. The message gives the place.

        Examples
        --------
        >>> print(Formula.parse("(`lbp 8%`*2)+bic"))
        `lbp 8%` * 2 + bic
        """
        if not isinstance(text, str):
            raise wrong("text", text, "a formula as text, such as 'bic + sqrt(lbp)'")
        return cls(parse_nodes(text))

    @classmethod
    def from_tree(cls, tree: Tree, names: Sequence[str]) -> Self:
        """Return the formula of a packed tree, whose leaf i is the descriptor `names[i]`."""
        return cls(tuple(names[code] if code >= 0 else OPERATORS[~code] for code in unpack(tree)))

    @property
    def descriptors(self) -> list[str]:
        """Return the names of the descriptors that the formula uses, in the order of their first use."""
        return list(dict.fromkeys(node for node in self.nodes if isinstance(node, str)))

    def __call__(self, distances: Mapping[str, ArrayLike]) -> np.ndarray:
        """Return the formula's values, in float32.

        Parameters
        ----------
        distances : mapping of str to array-like
            The scaled distances of each descriptor, in shapes that broadcast together.

        Examples
        --------
        >>> Formula.parse("a / b")({"a": [3, 3], "b": [2, 0]}).tolist()
        [1.5, 1.0]
        """
        self.check(list(distances))

        def leaf(node: str | float) -> np.ndarray:
            return np.asarray(distances[node] if isinstance(node, str) else node, np.float32)

        with np.errstate(all="ignore"):
            return self.fold(leaf, lambda operator, operands: operator.function(*operands))

    def simplified(self) -> "Formula":
        """Return a formula that is no longer, and ranks the same apart from rounding and overflow.

        Examples
        --------
        >>> Formula.parse("sqrt(a + (b + a))").simplified()
        Formula.parse('b + 2 * a')
        """
        if len(self) > READABLE:
            return self
        return Formula(simplify(self).nodes)

    def without(self, name: str) -> "Formula":
        """Return the formula with one descriptor held at its mean, which is 1 once it is scaled.

        Parameters
        ----------
        name : str
            The descriptor. It becomes x / x, so that the kernel needs no layer for a constant.

        Examples
        --------
        >>> print(Formula.parse("a + b").without("b"))
        a + b / b
        """
        nodes: list[Node] = []
        for node in self.nodes:
            nodes += [DIVIDE, node, node] if node == name else [node]
        return Formula(tuple(nodes))

    def check(self, names: Sequence[str]) -> None:
        """Raise `InputError` if the formula uses a descriptor that is not among `names`."""
        for name in self.descriptors:
            if name not in names:
                raise unknown("descriptor", name, names)

    def __repr__(self) -> str:
        return f"Formula.parse({str(self)!r})"

    def __reduce__(self) -> tuple[Callable[[str], Self], tuple[str]]:
        return type(self).parse, (str(self),)  # For joblib and copy.

    # Notation and drawing load only when a notebook asks, so that no command starts slower for them.
    def _repr_latex_(self) -> str:
        from gpsim.formulas.notation import latex

        return f"${latex(self)}$"

    def _repr_html_(self) -> str:
        from gpsim.formulas.drawing import formula_html

        return formula_html(self)


class Formulas(dict[Any, Formula]):
    """This dict holds the formula of each class. A notebook shows them simplified, as maths and trees."""

    def _repr_html_(self) -> str:
        from gpsim.formulas.drawing import formulas_html

        return formulas_html({label: formula.simplified() for label, formula in self.items()})


def bind(formulas: Sequence[Formula], names: Sequence[str]) -> tuple[list[Tree], list[float]]:
    """Return the formulas as trees for the kernel, and the constants that are its leaves after `names`."""
    for formula in formulas:
        formula.check(names)
    constants = sorted({node for formula in formulas for node in formula.nodes if isinstance(node, float)})
    codes: dict[object, int] = {leaf: code for code, leaf in enumerate([*names, *constants])}
    codes.update({operator: ~i for i, operator in enumerate(OPERATORS)})
    return [pack(codes[node] for node in formula.nodes) for formula in formulas], constants
