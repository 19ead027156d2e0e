"""Plain classifiers on the same rows as a model, to say what its formulas are worth."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gpsim.data import SAMPLE, SLAB, Data
from gpsim.decision import vote
from gpsim.formula import Formula
from gpsim.learning import Fit, kernels_of, train
from gpsim.metrics import compare
from gpsim.model import Model, leaves
from gpsim.problems import Problems
from gpsim.ridge import Kernels
from gpsim.settings import PRESETS, Settings, make_settings
from gpsim.stack import fit_stack
from gpsim.threads import spans
from gpsim.work import Work

KS = 1, 3, 5, 7, 9, 15
POWERS, WIDTHS, COSTS = (
    (1, 2),
    (1.0, 0.3, 3.0),
    (100, 3),
)  # The SVM's. With no validation rows, the first of each.

Baseline = tuple[
    tuple[str, str], np.ndarray
]  # Its name and decision rule, and its classes for the test rows.


def rivals(data: Data, settings: Settings, problems: Problems) -> list[Baseline]:
    """The baselines that need no formula, and so can be fitted while the workers evolve."""
    if not (data.labels[data.split.test] != "").any():
        return []
    # Formulas that get no weight only name the classes.
    formulas = dict.fromkeys(problems.classes, Formula((data.views[0].name,)))
    model = Model(settings, data.views, problems.scales, formulas, {}, data.reference_codes[0])
    found = [*_neighbours(data, model), _svm(data, model)]
    return (
        found
        if settings.decision == "stack"
        else [*found, _kernels(data, model, kernels_of(data, model.scales))]
    )


def judge(
    data: Data, fit: Fit, predicted: np.ndarray, found: list[Baseline], work: Work
) -> list[dict[str, Any]]:
    """Each baseline's test accuracy, and how it compares with the model's `predicted` classes."""
    truth, groups = data.labels[data.split.test], data.groups[data.split.test]
    if not (known := truth != "").any():
        return []
    found = [
        *found,
        *_votes(data, fit.model, work),
        *([_kernels(data, fit.model, fit.kernels)] if fit.kernels else []),
    ]
    return [
        {
            "method": name,
            "decision": rule,
            **compare((predicted == truth)[known], (theirs == truth)[known], groups[known]),
        }
        for (name, rule), theirs in found
    ]


def _votes(data: Data, model: Model, work: Work) -> Iterator[Baseline]:
    own, paper = model.settings, model
    plain = replace(data, refit=False)
    settings = make_settings("paper", {"k": min(3, len(data.split.train)), "seed": own.seed})
    # A run of the paper's method, at whatever size, is its own baseline.
    if any(getattr(own, key) != getattr(settings, key) for key in PRESETS["default"]):
        work.progress.total += plain.size.seconds(settings)
        paper = train(plain, settings, work).model
    yield ("the paper's method", "vote"), plain.decide(paper, 1)[0]
    if model.stack:
        yield ("these formulas alone", "vote"), data.decide(model.using("vote"), 1)[0]


def _kernels(data: Data, model: Model, kernels: Kernels) -> Baseline:
    stacked = replace(model, stack=fit_stack(kernels, data.reference_codes)).using("stack")
    return ("stack without formulas", "stack"), data.decide(stacked, 1)[0]


def _neighbours(data: Data, model: Model) -> Iterator[Baseline]:
    """kNN on each descriptor and on their mean, with the k that does best on the validation rows."""
    train, validation, test = data.split
    formulas = {f"{name} alone": Formula((name,)) for name in model.names}
    formulas["mean distance"] = Formula.parse(" + ".join(map(str, formulas.values())))
    ks, classes = [k for k in KS if k <= len(train)], np.array(list(model.formulas))
    plain = replace(model, formulas=formulas, settings=model.settings.model_copy(update={"k": ks[-1]}))

    def search(queries: np.ndarray, references: np.ndarray) -> Callable[[int, int], np.ndarray]:
        finder, found = replace(plain, reference_classes=data.codes(references)[0]), []
        for span in spans(len(queries), SLAB):
            found.append(finder.neighbours(data.distances(queries[span], references)))
        return lambda i, k: classes[vote(np.concatenate(found)[:, [i], :k], len(classes))[0]]

    yield ("commonest class", "none"), classes[[np.bincount(model.reference_classes).argmax()] * len(test)]
    tuning, final = search(validation, train), search(test, data.references)
    for i, name in enumerate(formulas):
        k = max(ks, key=lambda k: (tuning(i, k) == data.labels[validation]).sum()) if len(validation) else 1
        yield (name, "kNN"), final(i, k)


def _svm(data: Data, model: Model) -> Baseline:
    """On exp(−width · mean of the distances, or of their squares), tuned on the validation rows."""
    from sklearn.svm import SVC

    references, everything = data.references, np.arange(len(data.ids))
    means = np.empty((len(POWERS), len(everything), len(references)), np.float32)
    for span in spans(len(everything), SLAB):
        block = leaves(data.distances(everything[span], references), model.scales).clip(max=1e6)
        means[:, span] = [(block**power).mean(axis=0) for power in POWERS]

    def predict(rows: np.ndarray, queries: np.ndarray, which: int, width: float, cost: float) -> np.ndarray:
        columns = np.searchsorted(references, rows)
        known, new = (np.exp(-width * means[which, part].take(columns, axis=1)) for part in (rows, queries))
        machine = SVC(C=cost, kernel="precomputed", max_iter=10**6)
        return machine.fit((known + known.T) / 2, data.codes(rows)[0]).predict(
            new
        )  # Asymmetry would stall it.

    train, validation = (rows[:: len(rows) // SAMPLE + 1] for rows in data.split[:2])
    tunings, truth = list(product(range(len(POWERS)), WIDTHS, COSTS)), data.codes(validation)[0]
    if len(validation) and len(set(data.labels[train])) > 1:
        tunings.sort(key=lambda tuning: -(predict(train, validation, *tuning) == truth).sum())
    return ("kernel SVM", "SVM"), np.array(list(model.formulas))[
        predict(references, data.split.test, *tunings[0])
    ]
