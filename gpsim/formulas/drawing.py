"""Formulas are drawn here as trees, in SVG."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from gpsim.core.svg import BLUE, FAINT, drawing, tag, text, width_of
from gpsim.core.text import shown
from gpsim.formulas.expression import Expression, Node, node_name
from gpsim.formulas.notation import mathml
from gpsim.formulas.operators import Operator

# These are in pixels.
LEVEL = 36  # From a node down to its operands.
BOX = 22  # The height of a node, and its least width.
GAP = 8


def tree(formula: Expression) -> Markup:
    """Return a drawing of one formula."""
    return drawing(*_layout(formula))


def forest(formulas: Mapping[Any, Expression]) -> Markup:
    """Return a drawing of one tree under the other, each below the name of its class."""
    parts = []
    widest = top = 0.0
    for label, formula in formulas.items():
        width, height, shapes = _layout(formula)
        parts.append(text(GAP, top + BOX, shown(label), anchor="start", font_weight="bold"))
        parts.append(tag("g", *shapes, transform=f"translate(0 {top + LEVEL})"))
        widest = max(widest, width, 1.2 * width_of(shown(label)) + 2 * GAP)
        top += LEVEL + height
    return drawing(widest, top, parts)


def formula_html(formula: Expression) -> Markup:
    """Return a formula as maths above its tree."""
    return tag("div", tag("p", Markup(mathml(formula))), tree(formula))


def formulas_html(simplified: Mapping[Any, Expression]) -> Markup:
    """Return a table of each class's simplified formula."""
    rows = []
    for label in sorted(simplified):
        cell = tag("td", formula_html(simplified[label]), style="text-align: left")
        rows.append(tag("tr", tag("th", label), cell))
    return tag("table", tag("caption", "Each class's formula, simplified"), *rows)


def _layout(formula: Expression) -> tuple[float, float, list[Markup]]:
    """Return the width, the height and the shapes of a tree."""
    parents = formula.parents()
    xs, width = _columns(formula.nodes, parents)
    ys = [GAP + BOX / 2]
    edges = []
    for child, parent in enumerate(parents[1:], start=1):
        ys.append(ys[parent] + LEVEL)
        edges.append(f"M{xs[parent]:.1f} {ys[parent]}L{xs[child]:.1f} {ys[child]}")
    shapes = [tag("path", d="".join(edges), stroke=FAINT)]
    for node, x, y in zip(formula.nodes, xs, ys, strict=True):
        shapes += [_outline(node, x, y), text(x, y, _caption(node))]
    return width, max(ys) + BOX / 2 + GAP, shapes


def _columns(nodes: tuple[Node, ...], parents: list[int]) -> tuple[list[float], float]:
    """Return the x of each node's centre, and the width of the tree.

    Leaves stand side by side, and each operator midway above its operands.
    """
    xs = [0.0] * len(nodes)
    right = float(GAP)
    room = {-1: 0.0}  # A leaf takes the room of the widest node above it, so that no two nodes overlap.
    for position, node in enumerate(nodes):
        room[position] = max(_width(node), room[parents[position]])
        if not isinstance(node, Operator):
            xs[position] = right + room[position] / 2
            right = right + room[position] + GAP
    for child in reversed(range(1, len(nodes))):
        if isinstance(operator := nodes[parents[child]], Operator):
            xs[parents[child]] += xs[child] / operator.arity
    return xs, right


def _outline(node: Node, x: float, y: float) -> Markup:
    width = _width(node)
    box = {"x": x - width / 2, "y": y - BOX / 2, "width": width, "height": BOX}
    if not isinstance(node, Operator):
        return tag("rect", **box, rx=4, fill="#e6f1f8", stroke=BLUE)
    if width > BOX:
        return tag("rect", **box, rx=BOX / 2, fill="white", stroke=FAINT)
    return tag("circle", cx=x, cy=y, r=BOX / 2, fill="white", stroke=FAINT)


def _caption(node: Node) -> str:
    if isinstance(node, Operator) and node.sign:
        return node.sign
    return node_name(node)


def _width(node: Node) -> float:
    return max(BOX, width_of(_caption(node)) + 10)
