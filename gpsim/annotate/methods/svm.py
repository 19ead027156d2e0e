"""The paper's two-stage SVMs: one against the rest, then a vote of the positive labels' pairs."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import expit

from descriptors.arrays import State
from gpsim.annotate.methods.method import Method, Pairs, Target, Verdict
from gpsim.annotate.settings import AnnotationSettings

# From squared distances, dot products and gamma to a kernel's values.
KernelFunction = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def seconds(settings: AnnotationSettings, n_cases: int, n_values: int) -> float:
    return 0.01 + 2e-7 * n_cases**2


def fit(kernel: KernelFunction, pairs: Pairs, target: Target, settings: AnnotationSettings) -> State:
    """Return gamma and the machines. Each machine is a column: the cases' coefficients, then an intercept."""
    from sklearn.svm import SVC, SVR

    gamma = settings.gamma or _gamma(pairs.squared, settings.scale)
    gram = _kernel_values(kernel, pairs, target, gamma)[target.rows]
    values = target.values

    def machine(kind: type[SVC | SVR], mask: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(mask)
        column = np.zeros(len(mask) + 1)
        if np.ptp(wanted[rows]) == 0:  # A label that every answer has.
            column[-1] = 1
        else:
            model = kind(kernel="precomputed", C=settings.cost).fit(gram[np.ix_(rows, rows)], wanted[rows])
            column[rows[model.support_]] = model.dual_coef_[0]
            column[-1] = model.intercept_[0]
        return column

    all_cases = np.ones(len(values), bool)
    if target.is_number:
        standardised = (values[:, 0] - values.mean()) / values.std()
        column = values.std() * machine(SVR, all_cases, standardised)
        column[-1] += values.mean()
        machines = [column]
    else:
        machines = [machine(SVC, all_cases, has_label) for has_label in values.T]
        if not target.is_multiple:
            machines += [machine(SVC, a + b > 0, a) for a, b in combinations(values.T, 2)]
    return {"gamma": np.array(gamma), "machines": np.array(machines).T}


def judge(
    kernel: KernelFunction, state: State, pairs: Pairs, target: Target, settings: AnnotationSettings
) -> Verdict:
    """Choose the labels with a positive margin. Where only one may win, their pairs' machines vote."""
    similarities = _kernel_values(kernel, pairs, target, float(state["gamma"]))
    margins = np.einsum("qr,rm->qm", similarities, state["machines"][:-1]) + state["machines"][-1]
    remoteness = pairs.squared[:, target.rows]
    if target.is_number:
        return Verdict(margins, np.isfinite(margins), remoteness)

    n_labels = len(target.labels)
    positive = margins[:, :n_labels] > 0
    scores = expit(margins[:, :n_labels])
    if target.is_multiple:
        return Verdict(scores, positive, remoteness)

    votes = np.zeros(positive.shape, int)
    for (a, b), margin in zip(combinations(range(n_labels), 2), margins.T[n_labels:], strict=True):
        both = positive[:, a] & positive[:, b]
        votes[:, a] += both & (margin > 0)
        votes[:, b] += both & (margin <= 0)
    chosen = positive & (votes == votes.max(axis=1, keepdims=True))
    return Verdict(scores / np.maximum(scores.sum(axis=1, keepdims=True), 1), chosen, remoteness)


def _gamma(squared: np.ndarray, scale: float) -> float:
    """Return 1 / 2σ², where σ is `scale` times the median distance between different training cases."""
    median = float(np.median(squared[squared > 0])) if squared.any() else 1
    return 1 / (2 * scale**2 * median)


def _kernel_values(kernel: KernelFunction, pairs: Pairs, target: Target, gamma: float) -> np.ndarray:
    """Return the kernel between each query and each training case that has an answer."""
    squared = pairs.squared[:, target.rows]
    lengths = [np.square(table).sum(axis=1) for table in (pairs.queries, pairs.references[target.rows])]
    dot = (np.add.outer(*lengths) - squared) / 2
    return kernel(squared, dot, gamma)


def _method(kernel: KernelFunction) -> Method:
    return Method(fit=partial(fit, kernel), judge=partial(judge, kernel), seconds=seconds)


# With gamma = 1 / 2σ², 2 · gamma · x·y is the dot product of x / σ and y / σ.
LINEAR = _method(lambda squared, dot, gamma: dot)
RBF = _method(lambda squared, dot, gamma: np.exp(-gamma * squared))
QUADRATIC = _method(lambda squared, dot, gamma: (2 * gamma * dot + 1) ** 2)
POLYNOMIAL = _method(lambda squared, dot, gamma: (2 * gamma * dot + 1) ** 3)
SIGMOID = _method(lambda squared, dot, gamma: np.tanh(2 * gamma * dot - 1))
