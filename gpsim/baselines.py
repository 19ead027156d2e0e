"""Plain classifiers on the same rows as a model, to say what its formulas are worth."""

import numpy as np

from gpsim.decision import vote
from gpsim.formula import Formula, bind
from gpsim.kernel.program import compile_trees
from gpsim.kernel.ranking import nearest
from gpsim.model import QUERIES, leaves
from gpsim.problems import Data, Problems
from gpsim.threads import spans

KS = 1, 3, 5, 7, 9, 15


def baselines(data: Data) -> dict[tuple[str, str], np.ndarray]:
    """Predictions for the test rows, by name and decision rule. Each kNN picks its k on validation rows."""
    train, validation, test = data.split
    problems, names = Problems(data), [view.name for view in data.views]
    classes, codes = np.array(problems.classes), problems.codes[0]
    formulas = {f"{name} alone": Formula((name,)) for name in names}
    formulas["mean distance"] = Formula.parse(" + ".join(map(str, formulas.values())))
    program = compile_trees(bind(list(formulas.values()), names)[0], len(names))
    rows, ks = np.concatenate([validation, test]), [k for k in KS if k <= len(train)]
    blocks = (
        leaves(data.distances(rows[span], train), problems.scales) for span in spans(len(rows), 4 * QUERIES)
    )
    neighbours = codes[np.concatenate([nearest(program, block, ks[-1]) for block in blocks])]
    predictions = {("commonest class", "none"): classes[[np.bincount(codes).argmax()] * len(test)]}
    for i, name in enumerate(formulas):
        tries = [classes[vote(neighbours[:, [i], :k], len(classes))[0]] for k in ks]
        best = max(
            tries, key=lambda predicted: (predicted[: len(validation)] == data.labels[validation]).sum()
        )
        predictions[name, "kNN"] = best[len(validation) :]
    return predictions
