"""What a class's formula rests on, and which others could take its place."""

from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

from gpsim.formulas.formula import Formula, bind
from gpsim.formulas.operators import pack
from gpsim.model.model import Candidate
from gpsim.training.problems import Problems, Queries
from gpsim.training.records import Outcome


def importance(problems: Problems, formulas: Mapping[Any, Formula]) -> dict[Any, dict[str, float]]:
    """By class, the training fitness lost when a descriptor is held at its mean, the most first."""
    variants = {label: [whole, *map(whole.without, whole.descriptors)] for label, whole in formulas.items()}
    # Bound together, because they share one numbering of the constants.
    trees = iter(bind(list(chain(*variants.values())), [view.name for view in problems.views])[0])
    result = {}
    for label, own in variants.items():
        queries = problems.training[problems.classes.index(label)]
        whole, *rest = queries.ffp4(list(islice(trees, len(own))))
        losses = zip(formulas[label].descriptors, (whole - fitness for fitness in rest), strict=True)
        result[label] = dict(sorted(losses, key=lambda loss: -loss[1]))
    return result


def candidates(problems: Problems, outcomes: Mapping[Any, Outcome]) -> dict[Any, list[Candidate]]:
    """By class and size, the choice and each kept tree or lone descriptor that beats all smaller ones."""
    names = [view.name for view in problems.views]
    classes = zip(outcomes.items(), problems.training, problems.validation, strict=True)
    return {label: _front(outcome, own, held, names) for (label, outcome), own, held in classes}


def _front(outcome: Outcome, own: Queries, held: Queries, names: list[str]) -> list[Candidate]:
    singles = [pack([leaf]) for leaf in range(len(names))]
    training = dict(zip(singles, own.ffp4(singles), strict=True))
    training.update(entry for generation in outcome.history for entry in generation.kept)
    validation = dict(outcome.validation)
    if held.size:
        validation.update(zip(singles, held.ffp4(singles), strict=True))
    merits = {tree: outcome.merit(training[tree], validation.get(tree, 0)) for tree in training}
    front, best = [], -1.0
    for tree in sorted(merits, key=lambda tree: (len(tree), -merits[tree], tree != outcome.tree)):
        if merits[tree] > best or tree == outcome.tree:
            front.append(Candidate(Formula.from_tree(tree, names), training[tree], validation.get(tree)))
            best = max(best, merits[tree])
    return front
