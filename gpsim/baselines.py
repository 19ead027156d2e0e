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
from gpsim.settings import ROWS, make_settings
from gpsim.stack import fit_stack
from gpsim.threads import spans
from gpsim.work import Work

KS = 1, 3, 5, 7, 9, 15
POWERS, WIDTHS, COSTS = (
    (1, 2),
    (1.0, 0.3, 3.0),
    (100, 3),
)  # The SVM's. With no validation rows, the first of each.
WITHOUT_FORMULAS = "stack without formulas"

Method = tuple[str, str]  # Its name and its decision rule.


def baselines(data: Data, fit: Fit, predicted: np.ndarray, work: Work) -> list[dict[str, Any]]:
    """Each one's test accuracy, and how it compares with the model's `predicted` classes."""
    labelled = data.labels[data.split.test] != ""
    if not labelled.any():
        return []
    data = replace(data, split=data.split._replace(test=data.split.test[labelled]))
    truth, groups = data.labels[data.split.test], data.groups[data.split.test]
    return [
        {
            "method": name,
            "decision": decision,
            **compare(predicted[labelled] == truth, theirs == truth, groups),
        }
        for (name, decision), theirs in _predictions(data, fit, work)
    ]


def _predictions(data: Data, fit: Fit, work: Work) -> Iterator[tuple[Method, np.ndarray]]:
    model, own = fit.model, fit.model.settings
    classes, test = np.array(list(model.formulas)), data.split.test
    yield ("commonest class", "none"), classes[[np.bincount(model.reference_classes).argmax()] * len(test)]
    yield from _neighbours(data, model)
    yield ("kernel SVM", "SVM"), _svm(data, model)

    paper = make_settings(
        "paper", {"k": min(3, len(data.split.train)), "seed": own.seed, "descriptors": own.descriptors}
    )
    if own.model_dump(exclude=set(ROWS)) == paper.model_dump(exclude=set(ROWS)):
        yield ("the paper's method", "vote"), data.decide(model)[0]
    else:
        plain = replace(data, refit=False)
        work.progress.total += plain.size.seconds(paper)
        yield ("the paper's method", "vote"), plain.decide(train(plain, paper, work).model)[0]
    if model.stack:
        yield ("these formulas alone", "vote"), data.decide(model.using("vote"))[0]
    kernels = fit.kernels or kernels_of(data, model.scales)
    stacked = replace(model, stack=fit_stack(kernels, data.reference_codes))
    yield (WITHOUT_FORMULAS, "stack"), data.decide(stacked.using("stack"))[0]


def _neighbours(data: Data, model: Model) -> Iterator[tuple[Method, np.ndarray]]:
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

    tuning, final = search(validation, train), search(test, data.references)
    for i, name in enumerate(formulas):
        k = max(ks, key=lambda k: (tuning(i, k) == data.labels[validation]).sum()) if len(validation) else 1
        yield (name, "kNN"), final(i, k)


def _svm(data: Data, model: Model) -> np.ndarray:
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
    return np.array(list(model.formulas))[codes]
