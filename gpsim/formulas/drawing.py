"""Formulas drawn as trees."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from gpsim.core.svg import BLUE, FAINT, drawing, tag, text, width_of
from gpsim.core.text import shown
from gpsim.formulas.formula import Formula, node_name
from gpsim.formulas.notation import mathml
from gpsim.formulas.operators import Operator

LEVEL, BOX, GAP = 36, 22, 8  # In pixels.
SIGNS = {"*": "×", "/": "÷", "sqrt": "√"}


def tree(formula: Formula) -> Markup:
    return drawing(*_layout(formula))


def forest(formulas: Mapping[Any, Formula]) -> Markup:
    """One tree under the other, each below its class."""
    parts, widest, top = [], 0.0, 0.0
    for label, formula in formulas.items():
        width, height, shapes = _layout(formula)
        parts.append(text(GAP, top + BOX, shown(label), "start", font_weight="bold"))
        parts.append(tag("g", *shapes, transform=f"translate(0 {top + LEVEL})"))
        widest, top = max(widest, width, 1.2 * width_of(shown(label)) + 2 * GAP), top + LEVEL + height
    return drawing(widest, top, parts)


def formula_html(formula: Formula) -> Markup:
    return tag("div", tag("p", Markup(mathml(formula))), tree(formula))


def formulas_html(formulas: Mapping[Any, Formula]) -> Markup:
    rows = []
    for label in sorted(formulas):
        cell = tag("td", formula_html(formulas[label].simplified()), style="text-align: left")
        rows.append(tag("tr", tag("th", label), cell))
    return tag("table", tag("caption", "Each class's formula, simplified"), *rows)


def _layout(formula: Formula) -> tuple[float, float, list[Markup]]:
    """Leaves stand side by side, and each operator midway above its operands."""
    nodes, parents = formula.nodes, formula.parents()
    xs, ys, right = [0.0] * len(nodes), list[float](), float(GAP)
    for i, node in enumerate(nodes):
        ys.append(ys[parents[i]] + LEVEL if i else GAP + BOX / 2)
        if not isinstance(node, Operator):
            xs[i], right = right + _width(node) / 2, right + _width(node) + GAP
    for i in range(len(nodes) - 1, 0, -1):
        if isinstance(parent := nodes[parents[i]], Operator):
            xs[parents[i]] += xs[i] / parent.arity
    edges = "".join(f"M{xs[p]:.1f} {ys[p]}L{xs[i]:.1f} {ys[i]}" for i, p in enumerate(parents) if i)
    shapes = [tag("path", d=edges, stroke=FAINT)]
    for node, x, y in zip(nodes, xs, ys, strict=True):
        if isinstance(node, Operator):
            shapes.append(tag("circle", cx=x, cy=y, r=BOX / 2, fill="white", stroke=FAINT))
            shapes.append(text(x, y, SIGNS.get(node.symbol, node.symbol)))
        else:
            box = {"x": x - _width(node) / 2, "y": y - BOX / 2, "width": _width(node), "height": BOX}
            shapes += [tag("rect", **box, rx=4, fill="#e6f1f8", stroke=BLUE), text(x, y, node_name(node))]
    return right, max(ys) + BOX / 2 + GAP, shapes


def _width(leaf: str | float) -> float:
    return max(BOX, width_of(node_name(leaf)) + 10)
