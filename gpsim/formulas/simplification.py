"""Shorter formulas that rank the same.

Values are never negative, but may be 0, and x / 0 is 1. So x / x is 1, yet (x * y) / y is not x.
"""

from collections import Counter
from contextlib import suppress
from functools import partial, reduce
from math import sqrt

import numpy as np

from gpsim.formulas.formula import Formula
from gpsim.formulas.operators import ADD, DIVIDE, MULTIPLY, SQRT, Operator

Sum = dict[tuple[Formula, ...], float]  # Each term's sorted factors, and its coefficient, which is above 0.
ONE: Sum = {(): 1.0}
SMALLEST, LARGEST = 1e-30, 1e30  # Of a coefficient. Past these, float32 would not do as the algebra says.


def simplify(formula: Formula) -> Formula:
    with suppress(OverflowError):
        while True:
            size, tidied = len(formula), _core(_build(_rank_only(formula.fold(_leaf, _operate))))
            formula = min(formula, tidied, key=lambda own: (len(own), len(str(own))))
            if len(formula) == size:
                break
    return formula


def _leaf(leaf: str | float) -> Sum:
    if isinstance(leaf, str):
        return {(Formula((leaf,)),): 1.0}
    return {(): leaf} if leaf else {}


def _operate(operator: Operator, operands: list[Sum]) -> Sum:
    a, b = operands[0], operands[-1]
    if operator is ADD:
        return a | {factors: a.get(factors, 0) + weight for factors, weight in b.items()}
    if operator is MULTIPLY:
        return _multiply(a, b)
    if operator is DIVIDE and (a == b or not b):
        return ONE
    if operator is DIVIDE and b == ONE:
        return a
    if not any(a) and not any(b):  # Constants.
        return _leaf(sqrt(a.get((), 0)) if operator is SQRT else a.get((), 0) / b[()])
    if operator is SQRT:
        factors, weight = _as_term(a)
        if weight == 1 and factors[::2] == factors[1::2]:  # A square: each factor comes twice.
            return reduce(_multiply, (factor.fold(_leaf, _operate) for factor in factors[::2]))
    return {(_apply(operator, *map(_build, operands)),): 1.0}


def _multiply(a: Sum, b: Sum) -> Sum:
    if not (a and b):
        return {}
    if ONE in (a, b):
        return b if a == ONE else a
    (left, x), (right, y) = _as_term(a), _as_term(b)
    counts = Counter(left + right)
    for factor, count in counts.items():
        if count > 1 and factor.nodes[0] is SQRT:  # sqrt(x) * sqrt(x) is x.
            counts[factor] -= 2
            radicand = Formula(factor.nodes[1:]).fold(_leaf, _operate)
            return _multiply({tuple(sorted(counts.elements(), key=_order)): x * y}, radicand)
    return {tuple(sorted(left + right, key=_order)): x * y}


def _as_term(terms: Sum) -> tuple[tuple[Formula, ...], float]:
    return next(iter(terms.items())) if len(terms) == 1 else ((_build(terms),), 1.0)


def _order(formula: Formula) -> tuple[int, str]:
    return len(formula), str(formula)


def _apply(operator: Operator, *operands: Formula) -> Formula:
    return Formula(sum((operand.nodes for operand in operands), (operator,)))


def _build(terms: Sum) -> Formula:
    def product(factors: tuple[Formula, ...], weight: float) -> Formula:
        if not SMALLEST < weight < LARGEST:
            raise OverflowError
        number = Formula((float(str(np.float32(weight))),))
        parts = factors if factors and weight == 1 else (number, *factors)
        return reduce(partial(_apply, MULTIPLY), parts)

    products = sorted((product(*term) for term in terms.items()), key=_order)
    return reduce(partial(_apply, ADD), products or [Formula((0.0,))])


def _rank_only(terms: Sum) -> Sum:
    """Without a constant term or a common coefficient."""
    terms = {factors: weight for factors, weight in terms.items() if factors} or terms
    return dict.fromkeys(terms, 1.0) if len(set(terms.values())) == 1 else terms


def _core(formula: Formula) -> Formula:
    """The smallest subtree with which the whole rises strictly, as x + sqrt(x) does with x."""

    def operate(
        operator: Operator, operands: list[tuple[Formula, Formula | None]]
    ) -> tuple[Formula, Formula]:
        whole = _apply(operator, *(part for part, _ in operands))
        cores = {core for _, core in operands if core}
        rises = len(cores) == 1 and not (operator is DIVIDE and operands[1][1])
        return whole, cores.pop() if rises else whole

    def leaf(node: str | float) -> tuple[Formula, Formula | None]:
        return Formula((node,)), Formula((node,)) if isinstance(node, str) else None

    return formula.fold(leaf, operate)[1] or formula
