"""What a class's formula rests on, and which others could take its place."""

from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

from gpsim.formulas.formula import Formula, bind
from gpsim.formulas.objectives import Objective
from gpsim.formulas.operators import pack
from gpsim.model.parts import Candidate
from gpsim.training.problems import SplitProblems
from gpsim.training.records import Selection


def importance(
    problems: SplitProblems, objective: Objective, formulas: Mapping[Any, Formula]
) -> dict[Any, dict[str, float]]:
    """Return, by class, the training fitness lost when a descriptor is held at its mean, the most first."""
    variants = {label: [whole, *map(whole.without, whole.descriptors)] for label, whole in formulas.items()}
    # Bound together, because they share one numbering of the constants.
    trees = iter(bind(list(chain(*variants.values())), [view.name for view in problems.views])[0])
    by_class = {}
    for label, formula in formulas.items():
        queries = problems.training[problems.classes.index(label)]
        whole, *without = queries.fitness(objective, list(islice(trees, len(variants[label]))))
        losses = zip(formula.descriptors, (whole - fitness for fitness in without), strict=True)
        by_class[label] = dict(sorted(losses, key=lambda loss: -loss[1]))
    return by_class


def candidates(
    problems: SplitProblems, objective: Objective, selections: Mapping[Any, Selection]
) -> dict[Any, list[Candidate]]:
    """Return, by class and size, the choice and each kept tree or lone leaf that beats all smaller ones."""
    return {
        label: _front(problems, code, objective, selection)
        for code, (label, selection) in enumerate(selections.items())
    }


def _front(problems: SplitProblems, code: int, objective: Objective, selection: Selection) -> list[Candidate]:
    names = [view.name for view in problems.views]
    singles = [pack([leaf]) for leaf in range(len(names))]
    training = dict(zip(singles, problems.training[code].fitness(objective, singles), strict=True))
    training.update(entry for generation in selection.history for entry in generation.kept)
    validation = dict(selection.validation)
    if problems.validation[code].size:
        validation.update(zip(singles, problems.validation[code].fitness(objective, singles), strict=True))
    merits = {tree: selection.merit(training[tree], validation.get(tree, 0)) for tree in training}
    front, best = [], -1.0
    for tree in sorted(merits, key=lambda tree: (len(tree), -merits[tree], tree != selection.tree)):
        if merits[tree] > best or tree == selection.tree:
            front.append(Candidate(Formula.from_tree(tree, names), training[tree], validation.get(tree)))
            best = max(best, merits[tree])
    return front
