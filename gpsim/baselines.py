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
from gpsim.settings import PRESETS, make_settings
from gpsim.stack import fit_stack
from gpsim.threads import in_threads, spans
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


def baselines(
    data: Data, fit: Fit, predicted: np.ndarray, work: Work, threads: int | None
) -> list[dict[str, Any]]:
    """Each one's test accuracy, and how it compares with the model's `predicted` classes."""
    labelled = data.labels[data.split.test] != ""
    if not labelled.any():
        return []
    data = replace(data, split=data.split._replace(test=data.split.test[labelled]))
    truth, groups = data.labels[data.split.test], data.groups[data.split.test]
    families = (
        _neighbours(data, fit.model),
        _svm(data, fit.model),
        _votes(data, fit.model, work),
        _kernels(data, fit),
    )
    return [
        {
            "method": name,
            "decision": decision,
            **compare(predicted[labelled] == truth, theirs == truth, groups),
        }
        for family in in_threads(list, families, min(threads or 2, 2))  # Each holds matrices of its own.
        for (name, decision), theirs in family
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


def _kernels(data: Data, fit: Fit) -> Iterator[Baseline]:
    stack = fit_stack(fit.kernels or kernels_of(data, fit.model.scales), data.reference_codes)
    yield (
        ("stack without formulas", "stack"),
        data.decide(replace(fit.model, stack=stack).using("stack"), 1)[0],
    )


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


def _svm(data: Data, model: Model) -> Iterator[Baseline]:
    """On exp(−width · mean of the distances, or of their squares), tuned on the validation rows."""
    from sklearn.svm import SVC

    def means(queries: np.ndarray, references: np.ndarray, power: int) -> np.ndarray:
        blocks = (data.distances(queries[span], references) for span in spans(len(queries), SLAB))
        return np.vstack(
            [(leaves(block, model.scales).clip(max=1e6) ** power).mean(axis=0) for block in blocks]
        )

    def predict(
        known: np.ndarray, rows: np.ndarray, new: np.ndarray, width: float, cost: float
    ) -> np.ndarray:
        kernel = np.exp(-width * (known + known.T) / 2)  # On an asymmetric one, the solver never ends.
        machine = SVC(C=cost, kernel="precomputed", max_iter=10**6).fit(kernel, data.codes(rows)[0])
        return machine.predict(np.exp(-width * new))

    train, validation = (rows[:: len(rows) // SAMPLE + 1] for rows in data.split[:2])
    scores = {(POWERS[0], WIDTHS[0], COSTS[0]): 0}
    if len(validation) and len(set(data.labels[train])) > 1:
        for power in POWERS:
            known, new = means(train, train, power), means(validation, train, power)
            for tuning in product(WIDTHS, COSTS):
                scores[power, *tuning] = (
                    predict(known, train, new, *tuning) == data.codes(validation)[0]
                ).sum()
    (power, width, cost), rows = max(scores, key=scores.__getitem__), data.references
    codes = predict(means(rows, rows, power), rows, means(data.split.test, rows, power), width, cost)
    yield ("kernel SVM", "SVM"), np.array(list(model.formulas))[codes]
