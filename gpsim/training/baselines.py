"""Plain classifiers on the same rows as a model, to say what its formulas are worth."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gpsim.cluster.work import Work
from gpsim.core import limits
from gpsim.core.threads import SLAB, one_blas_thread, spans
from gpsim.formulas.formula import Formula
from gpsim.model.decision.ridge import Kernels, ordinary, powered
from gpsim.model.decision.stack import fit_stack
from gpsim.model.decision.voting import vote
from gpsim.model.metrics import compare
from gpsim.model.model import Model, leaves
from gpsim.model.ranges import spaced
from gpsim.model.settings import PRESETS, Settings, make_settings
from gpsim.training.data import SAMPLE, Data
from gpsim.training.learning import Fit, fit_variants, kernels_of
from gpsim.training.problems import Problems

PAPER = "the paper's method", "vote"
KS = 1, 3, 5, 7, 9, 15
# The SVM's choices. With no validation rows, it takes the first of each.
POWERS, WIDTHS, COSTS = (1, 2), (1.0, 0.3, 3.0), (100, 3)

# Its name and decision rule, and its classes for the test rows.
Baseline = tuple[tuple[str, str], np.ndarray]


def seconds(data: Data, settings: Settings) -> float:
    """Of the evolution that they need."""
    is_evolved = len(data.judged(data.split.test)) and not _is_paper(settings)
    return data.size.seconds(_paper(data, settings)) if is_evolved else 0


def rivals(data: Data, settings: Settings, problems: Problems, work: Work) -> list[Baseline]:
    """The baselines that need nothing of the model, and so can be fitted while it trains."""
    if not len(test := data.judged(data.split.test)):
        return []
    scales = _robust_scales(data, problems.scales)
    found = [*_neighbours(data, test, settings, scales), _svm(data, test, scales)]
    if settings.decision != "stack":  # Otherwise the model's own kernels serve.
        found.append(_kernels(data, test, problems.scales, kernels_of(data, problems.scales)))
    if not _is_paper(settings):
        plain = replace(data, refit=False) if data.refit else data
        (fit,) = fit_variants(problems, plain.reference_classes, None, [_paper(data, settings)], work)
        found.append((PAPER, plain.decide(fit.model, 1, test)[0]))
    return found


def judge(data: Data, fit: Fit, predicted: np.ndarray, found: list[Baseline]) -> list[dict[str, Any]]:
    """Each baseline's test accuracy, and how it compares with the model's `predicted` classes."""
    if not len(test := data.judged(data.split.test)):
        return []
    predicted, truth = predicted[np.searchsorted(data.split.test, test)], data.labels[test]
    model, found = fit.model, list(found)
    if _is_paper(model.settings):
        found.append((PAPER, predicted))
    if fit.kernels:
        found.append((("these formulas alone", "vote"), data.decide(model.using("vote"), 1, test)[0]))
        found.append(_kernels(data, test, model.scales, fit.kernels))
    return [
        {"method": name, "decision": rule, **compare(predicted == truth, theirs == truth, data.groups[test])}
        for (name, rule), theirs in found
    ]


def _robust_scales(data: Data, scales: np.ndarray) -> np.ndarray:
    """Return the mean distances, without any wild ones that would hide a descriptor from a baseline."""
    rows = data.drawn.train[spaced(len(data.drawn.train))]
    means = np.array([layer.mean(where=ordinary(layer)) for layer in data.distances(rows, rows)])
    return np.where((means > 0) & (means < scales / 2), means, scales)


def _paper(data: Data, settings: Settings) -> Settings:
    return make_settings("paper", {"k": min(3, len(data.split.train)), "seed": settings.seed})


def _is_paper(settings: Settings) -> bool:
    """A run of the paper's method, at whatever size, is its own baseline."""
    return all(getattr(settings, key) == getattr(Settings(), key) for key in PRESETS["default"])


def _slabs(data: Data, scales: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    height = SLAB if len(rows) <= limits.LARGE else SLAB // 4
    return (leaves(data.distances(queries[span], rows), scales) for span in spans(len(queries), height))


def _kernels(data: Data, test: np.ndarray, scales: np.ndarray, kernels: Kernels) -> Baseline:
    stack = fit_stack(kernels)
    with one_blas_thread():
        odds = [stack.probabilities(slab) for slab in _slabs(data, scales, test, data.references)]
    return ("stack without formulas", "stack"), np.array(data.classes())[np.vstack(odds).argmax(axis=1)]


def _neighbours(data: Data, test: np.ndarray, settings: Settings, scales: np.ndarray) -> Iterator[Baseline]:
    """kNN on each descriptor and on their mean, with the k that does best on the validation rows."""
    train, validation = data.split.train, data.drawn.validation
    formulas = {f"{view.name} alone": Formula((view.name,)) for view in data.views}
    formulas["mean distance"] = Formula.parse(" + ".join(map(str, formulas.values())))
    ks, classes = [k for k in KS if k <= len(train)], np.array(data.classes())

    def search(queries: np.ndarray, references: np.ndarray) -> Callable[[int, int], np.ndarray]:
        widest = settings.model_copy(update={"k": ks[-1]})
        finder = Model(widest, data.views, scales, formulas, {}, data.codes(references)[0])
        found = list(map(finder.neighbours, _slabs(data, scales, queries, references)))
        return lambda i, k: classes[
            vote(np.concatenate([part[:, [i], :k] for part in found]), len(classes))[0]
        ]

    yield ("commonest class", "none"), classes[[np.bincount(data.learner_codes[0]).argmax()] * len(test)]
    tuning, final = search(validation, train), search(test, data.learners)
    for i, name in enumerate(formulas):
        k = max(ks, key=lambda k: (tuning(i, k) == data.labels[validation]).sum()) if len(validation) else 1
        yield (name, "kNN"), final(i, k)


def _svm(data: Data, test: np.ndarray, scales: np.ndarray) -> Baseline:
    """On exp(−width · mean of the distances, or of their squares), tuned on the validation rows."""
    from sklearn.svm import SVC

    references = data.references
    everything = np.unique(np.concatenate([references, data.drawn.validation, test]))
    means = np.empty((len(POWERS), len(everything), len(references)), np.float32)
    for span in spans(len(everything), SLAB):
        slab = leaves(data.distances(everything[span], references), scales)
        means[:, span] = [powered(slab, np.full(len(slab), power)).mean(axis=0) for power in POWERS]

    def predict(rows: np.ndarray, queries: np.ndarray, which: int, width: float, cost: float) -> np.ndarray:
        columns, parts = references.searchsorted(rows), map(everything.searchsorted, (rows, queries))
        known, new = (np.exp(-width * means[which, part].take(columns, axis=1)) for part in parts)
        known = (known + known.T) / 2  # Asymmetry would stall it.
        return SVC(C=cost, kernel="precomputed", max_iter=10**6).fit(known, data.codes(rows)[0]).predict(new)

    train, validation = (rows[:: len(rows) // SAMPLE + 1] for rows in data.drawn[:2])
    tunings, truth = list(product(range(len(POWERS)), WIDTHS, COSTS)), data.codes(validation)[0]
    if len(validation) and len(set(data.labels[train])) > 1:
        tunings.sort(key=lambda tuning: -(predict(train, validation, *tuning) == truth).sum())
    return ("kernel SVM", "SVM"), np.array(data.classes())[predict(references, test, *tunings[0])]
