"""The paper's two-stage SVMs: one against the rest, then a vote of the positive labels' pairs."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.special import expit

from descriptors.arrays import State
from gpsim.annotate.methods.method import Pairs, Target, Verdict
from gpsim.annotate.settings import AnnotationSettings

# Of squared distances, dot products and gamma. With gamma = 1 / 2σ², 2 · gamma · x·y is the product of x / σ.
KERNELS: dict[str, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    "svm-linear": lambda squared, dot, gamma: dot,
    "svm-rbf": lambda squared, dot, gamma: np.exp(-gamma * squared),
    "svm-quadratic": lambda squared, dot, gamma: (2 * gamma * dot + 1) ** 2,
    "svm-polynomial": lambda squared, dot, gamma: (2 * gamma * dot + 1) ** 3,
    "svm-sigmoid": lambda squared, dot, gamma: np.tanh(2 * gamma * dot - 1),
}


def seconds(settings: AnnotationSettings, n_cases: int, n_values: int) -> float:
    return 0.01 + 2e-7 * n_cases**2


def fit(pairs: Pairs, target: Target, settings: AnnotationSettings) -> State:
    """Each machine is a column: a coefficient for each case, then an intercept."""
    from sklearn.svm import SVC, SVR

    gamma = settings.gamma or _gamma(pairs.squared, settings.scale)
    kernel, values = _kernel(pairs, target, settings, gamma)[target.rows], target.values

    def machine(model: SVC | SVR, mask: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        rows, column = np.flatnonzero(mask), np.zeros(len(mask) + 1)
        if np.ptp(wanted[rows]) == 0:  # A label that every answer has.
            column[-1] = 1
        else:
            model.fit(kernel[np.ix_(rows, rows)], wanted[rows])
            column[rows[model.support_]], column[-1] = model.dual_coef_[0], model.intercept_[0]
        return column

    everyone, options = np.ones(len(values), bool), {"kernel": "precomputed", "C": settings.cost}
    if target.is_number:
        scores = (values[:, 0] - values.mean()) / values.std()
        column = values.std() * machine(SVR(**options), everyone, scores)
        column[-1] += values.mean()
        machines = [column]
    else:
        machines = [machine(SVC(**options), everyone, own) for own in values.T]
        if not target.is_multiple:
            machines += [machine(SVC(**options), a + b > 0, a) for a, b in combinations(values.T, 2)]
    return {"gamma": np.array(gamma), "machines": np.array(machines).T}


def judge(state: State, pairs: Pairs, target: Target, settings: AnnotationSettings) -> Verdict:
    kernel, count = _kernel(pairs, target, settings, float(state["gamma"])), len(target.labels)
    margins = np.einsum("qr,rm->qm", kernel, state["machines"][:-1]) + state["machines"][-1]
    remoteness = pairs.squared[:, target.rows]
    if target.is_number:
        return Verdict(margins, np.isfinite(margins), remoteness)
    positive, scores = margins[:, :count] > 0, expit(margins[:, :count])
    if target.is_multiple:
        return Verdict(scores, positive, remoteness)
    votes = np.zeros(positive.shape, int)
    for (a, b), margin in zip(combinations(range(count), 2), margins.T[count:], strict=True):
        both = positive[:, a] & positive[:, b]
        votes[:, a] += both & (margin > 0)
        votes[:, b] += both & (margin <= 0)
    chosen = positive & (votes == votes.max(axis=1, keepdims=True))
    return Verdict(scores / np.maximum(scores.sum(axis=1, keepdims=True), 1), chosen, remoteness)


def _gamma(squared: np.ndarray, scale: float) -> float:
    """Scale 1 is the median distance between different training cases."""
    return 1 / (2 * scale**2 * (float(np.median(squared[squared > 0])) if squared.any() else 1))


def _kernel(pairs: Pairs, target: Target, settings: AnnotationSettings, gamma: float) -> np.ndarray:
    squared = pairs.squared[:, target.rows]
    lengths = [np.square(table).sum(axis=1) for table in (pairs.queries, pairs.references[target.rows])]
    return KERNELS[settings.method](squared, (np.add.outer(*lengths) - squared) / 2, gamma)
