"""`auto`: the experts' evidence, weighted by how it did on held-out training cases.

A label's logit is its bias plus Σ weight · evidence. Where labels have an order, experts also predict the
rating, and a label's evidence is that prediction times its own rating: the adjacent-category model.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from descriptors.arrays import State
from gpsim.annotate.folds import draw_folds
from gpsim.annotate.methods import experts
from gpsim.annotate.methods.experts import Lesson
from gpsim.annotate.methods.forest import neighbourhoods
from gpsim.annotate.methods.method import Pairs, Target, Verdict
from gpsim.annotate.settings import AnnotationSettings
from gpsim.model.decision.ridge import cross_entropy
from gpsim.model.decision.weights import Cost, Loss, fit_weights

INNER_FOLDS = 5
FEW = 100  # With fewer cases, the inner cross-validation is done twice.
EVENNESS = 10  # Pulls the weights together: few cases cannot tell which expert is best.
LOOSE = 0.05  # Keeps the weights and biases finite where the held-out cases are all right.
SMOOTHING = 0.1  # The prior's share in a forest's probabilities.


def seconds(settings: AnnotationSettings, n_cases: int, n_values: int) -> float:
    return 0.04 + 4e-7 * n_cases * n_values + 3e-6 * n_cases**2


def fit(pairs: Pairs, target: Target, settings: AnnotationSettings) -> State:
    """A row of weights and of biases for each part of the question."""
    lesson, found = _lesson(pairs, target), []
    table = lesson.table
    for values, ratings in _parts(target):
        rows, evidence = [], []
        for held in _inner_folds(values, target, settings.seed):
            inner = lesson._replace(table=table[~held], queries=table[held])
            evidence.append(_evidence(inner, values[~held], ratings, settings.seed)[0])
            rows += np.flatnonzero(held).tolist()
        learn = _weigh_numbers if target.is_number else _weigh_labels
        found.append(learn(np.concatenate(evidence, axis=1), values[rows], len(values) / len(rows)))
    return dict(zip(("weights", "biases"), map(np.array, zip(*found, strict=True)), strict=True))


def judge(state: State, pairs: Pairs, target: Target, settings: AnnotationSettings) -> Verdict:
    lesson, totals, nearness = _lesson(pairs, target), [], np.zeros(())
    for part, (values, ratings) in enumerate(_parts(target)):
        evidence, near = _evidence(lesson, values, ratings, settings.seed)
        totals.append(np.tensordot(state["weights"][part], evidence, 1) + state["biases"][part])
        nearness = nearness + near
    if target.is_number:
        scores = totals[0]
    elif target.is_multiple:
        scores = softmax(totals, axis=2)[..., 0].T
    else:
        scores = softmax(totals[0], axis=1)
    chosen = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    return Verdict(scores, chosen | (scores > 0.5), -nearness)


def _lesson(pairs: Pairs, target: Target) -> Lesson:
    (queries, references), families = pairs.normal, pairs.families
    if target.is_number:  # A measurement is often linear in a feature as it came.
        width = references.shape[1]
        queries, references = np.hstack([queries, pairs.queries]), np.hstack([references, pairs.references])
        families = families + [slice(family.start + width, family.stop + width) for family in families]
    return Lesson(references[target.rows], queries, families)


def _parts(target: Target) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Values and their ratings, if they have an order. Each of several labels is a yes/no question."""
    if target.is_multiple:
        yield from ((np.column_stack([own, 1 - own]), None) for own in target.values.T)
        return
    known = dict(zip(target.question.labels, target.question.ratings, strict=False))
    ratings = np.array([known.get(label) for label in target.labels], float)
    rated = np.isfinite(ratings)
    if len(set(ratings[rated])) < 3:
        yield target.values, None
    else:
        own = ratings[target.values.argmax(axis=1)]
        yield target.values, np.where(rated, (ratings - np.nanmean(own)) / np.nanstd(own), 0)


def _inner_folds(values: np.ndarray, target: Target, seed: int) -> Iterator[np.ndarray]:
    units = target.groups if np.ptp(target.groups) else np.arange(len(values))
    strata = values > np.median(values) if target.is_number else values.argmax(axis=1, keepdims=True)
    for repeat in range(1 + (len(values) < FEW)):
        folds = draw_folds(strata, units, INNER_FOLDS, seed, repeat)
        yield from (folds == fold for fold in np.unique(folds))


def _evidence(
    lesson: Lesson, values: np.ndarray, ratings: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """(expert, query, label), about in logits and 0 where nothing is known, and the forest's weights."""
    means = values.mean(axis=0)
    centred = values - means
    # With an order, the trees split on "above each rating", so that a near miss costs less than a far one.
    wanted = values if ratings is None else values @ (ratings[:, None] > ratings)
    chances = experts.promise(lesson, wanted - wanted.mean(axis=0))
    near = neighbourhoods(lesson.table, wanted, lesson.queries, chances, seed)
    found = experts.predictions(lesson, centred)
    if values.shape[1] == 1:
        return np.array([*found, near @ centred]), near
    prior = (values.sum(axis=0) + 0.5) / (len(values) + 0.5 * len(means))
    agreement = prior @ prior
    evidence = [scores / (agreement * (1 - agreement)) for scores in found]
    evidence.append(np.log((1 - SMOOTHING) * (near @ values) / prior + SMOOTHING))
    if ratings is not None:
        rating = centred @ ratings[:, None]
        evidence += [2 * scores * ratings for scores in (*experts.predictions(lesson, rating), near @ rating)]
    return np.array(evidence), near


def _weigh_labels(evidence: np.ndarray, values: np.ndarray, worth: float) -> tuple[np.ndarray, np.ndarray]:
    start = np.log(worth * values.sum(axis=0) + 0.5)
    return _weigh(evidence, lambda logits: cross_entropy(logits, worth * values), start)


def _weigh_numbers(evidence: np.ndarray, values: np.ndarray, worth: float) -> tuple[np.ndarray, np.ndarray]:
    """By a smoothed absolute error, since that is what numbers are judged by."""
    spread = abs(values - values.mean()).mean()

    def loss(estimates: np.ndarray) -> tuple[float, np.ndarray]:
        errors = estimates - values / spread
        lengths = np.hypot(errors, 0.01)
        return len(values) * worth * np.log(lengths.mean()), worth * errors / lengths / lengths.mean()

    weights, biases = _weigh(evidence / spread, loss, np.median(values, axis=0) / spread)
    return weights, biases * spread


def _weigh(evidence: np.ndarray, loss: Loss, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return non-negative weights, and biases that the prior holds near `offsets`."""
    even = np.full(len(evidence), 0.5 / len(evidence))
    weights, biases = fit_weights(evidence, loss, _add_prior, start=even, offsets=offsets)
    return weights, offsets + biases


def _add_prior(cost: Cost, weights: np.ndarray, biases: np.ndarray) -> Cost:
    """Add the weak priors that hold the weights near each other, and their sum and the biases near 0."""
    uneven = weights - weights.mean()
    penalty = EVENNESS * uneven @ uneven + (weights.sum() ** 2 + biases @ biases) * LOOSE
    return Cost(
        value=cost.value + penalty,
        by_weight=cost.by_weight + 2 * EVENNESS * uneven + 2 * LOOSE * weights.sum(),
        by_bias=cost.by_bias + 2 * LOOSE * biases,
    )
