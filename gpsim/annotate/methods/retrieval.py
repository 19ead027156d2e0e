"""`retrieval` and `retrieval-select`: the nearest cases vote, by all features or by a question's own."""

import numpy as np
from scipy.spatial.distance import cdist

from descriptors.arrays import State
from gpsim.annotate.methods.method import Pairs, Target, Verdict
from gpsim.annotate.methods.voting import TOLERANCE, leading, shares, vote
from gpsim.annotate.settings import AnnotationSettings


def seconds(settings: AnnotationSettings, n_cases: int, n_values: int) -> float:
    return 1e-3 + 1e-8 * n_cases**2 * n_values * (settings.method == "retrieval-select")


def fit(pairs: Pairs, target: Target, settings: AnnotationSettings) -> State:
    if settings.method == "retrieval":
        return {}
    return {"features": np.array(select(pairs.references[target.rows], target, settings), np.int64)}


def judge(state: State, pairs: Pairs, target: Target, settings: AnnotationSettings) -> Verdict:
    if "features" not in state:
        return vote(pairs.squared[:, target.rows], target, settings.k)
    queries, references = pairs.queries[:, state["features"]], pairs.references[:, state["features"]]
    return vote(cdist(queries, references[target.rows], "sqeuclidean"), target, settings.k)


def select(table: np.ndarray, target: Target, settings: AnnotationSettings) -> list[int]:
    """Add the feature that most improves the vote on each case without its group, while one does."""
    table, k = np.ascontiguousarray(table, np.float32), min(settings.k, len(table))
    base = np.where(target.groups[:, None] == target.groups, np.inf, 0).astype(np.float32)
    chosen, least = list[int](), np.inf
    while len(chosen) < min(settings.max_features, table.shape[1]):
        errors = _errors(shares(base, table, table, target.values, k), target)
        errors[chosen] = np.inf
        if not errors.min() < least * (1 - TOLERANCE):
            break
        chosen.append(int(errors.argmin()))
        least, column = errors.min(), table[:, chosen[-1]]
        base += (column[:, None] - column) ** 2
    return chosen


def _errors(scores: np.ndarray, target: Target) -> np.ndarray:
    """For each feature, the number of wrong answers, or the total absolute error."""
    if target.is_number:
        return np.nansum(abs(scores[:, 0] - target.values), axis=0)
    chosen = leading(scores)
    right = (chosen == target.values[..., None].astype(bool)).all(axis=1)
    by_rule = target.answers == target.question.fallback(target.answers)
    return (~np.where(target.is_tied(chosen), by_rule[:, None], right)).sum(axis=0, dtype=float)
