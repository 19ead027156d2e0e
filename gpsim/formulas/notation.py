"""Formulas as maths, in LaTeX and MathML."""

import re
from collections.abc import Callable
from html import escape

from gpsim.core.text import shown
from gpsim.formulas.formula import TIGHTEST, Formula, node_name
from gpsim.formulas.operators import Operator

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"{\ttfamily\char34}"}
    | {"[": "{[}", "*": "{*}"}  # At the start of a row, these would be options of the line break before.
)


def latex_text(text: object) -> str:
    return shown(text).translate(_LATEX)


def latex(formula: Formula) -> str:
    def leaf(node: str | float) -> str:
        if isinstance(node, float):
            return re.sub(r"e\+?(.*)", lambda power: rf" \cdot 10^{{{int(power[1])}}}", node_name(node))
        # Notebooks would show the backslash of an underscore inside \text.
        return rf"\{'mathrm' if re.fullmatch('[A-Za-z0-9_]+', node) else 'text'}{{{latex_text(node)}}}"

    return _typeset(formula, leaf, lambda operator: operator.latex, lambda text: rf"\left({text}\right)")


def mathml(formula: Formula) -> str:
    def leaf(node: str | float) -> str:
        return "<{0}>{1}</{0}>".format("mn" if isinstance(node, float) else "mtext", escape(node_name(node)))

    def brackets(text: str) -> str:
        sign = "<mo>" if "<mfrac>" in text else '<mo stretchy="false">'  # Plain fonts stretch them too far.
        return f"<mrow>{sign}(</mo>{text}{sign})</mo></mrow>"

    content = _typeset(formula, leaf, lambda operator: operator.mathml, brackets)
    return f'<math displaystyle="true">{content}</math>'


def _typeset(
    formula: Formula,
    leaf: Callable[[str | float], str],
    template: Callable[[Operator], str],
    brackets: Callable[[str], str],
) -> str:
    def operate(operator: Operator, operands: list[tuple[str, int]]) -> tuple[str, int]:
        floor = 0 if operator.encloses else operator.precedence
        texts = tuple(brackets(text) if binds < floor else text for text, binds in operands)
        return template(operator) % texts, floor or TIGHTEST

    return formula.fold(lambda node: (leaf(node), TIGHTEST), operate)[0]
