"""The trial of a sweep over formulas: one evolution per class, scored for every setting that shares it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from gpsim.cluster.workers import Shared
from gpsim.metrics import measure
from gpsim.model import Model
from gpsim.problems import Problems
from gpsim.settings import Settings
from gpsim.sweep.plan import Fold, Plan, Run
from gpsim.training import assemble, evolution_name, evolve
from gpsim.work import Work

Wanted = Callable[[Run], bool]
Search = Shared[tuple[np.ndarray, list[str]]]  # The search rows' distances to the training rows, and labels.


@dataclass(frozen=True)
class Trial:
    runs: list[Run]
    variants: list[Settings]  # For each run. The first has the most generations.
    seconds: float
    problems: Problems
    search: Search

    @property
    def width(self) -> int:
        return len(self.problems.classes)

    @property
    def reads(self) -> str:
        return evolution_name(self.problems, self.variants[0])

    def __call__(self, work: Work) -> list[dict[str, Any]]:
        records, models = evolve(self.problems, self.variants[0], work), []
        for generations, variants in groupby(self.variants, lambda settings: settings.generations):
            outcomes = [record.select(generations) for record in records]
            models += [assemble(self.problems, settings, outcomes) for settings in variants]
        return work.workers.call(_score, self.search, self.problems.layers(self.variants[0]), models)


def _score(search: Search, layers: list[int], models: list[Model]) -> list[dict[str, Any]]:
    distances, labels = search.value
    results = []
    for model in models:
        predicted, _ = model.decide(lambda span: [distances[layer, span] for layer in layers], len(labels))
        figures = measure(labels, predicted.tolist())
        results.append(
            {
                "decision": model.settings.decision,
                "search_accuracy": figures["accuracy"],
                "search_balanced_accuracy": figures["balanced_accuracy"],
                "formula_size": fmean(map(len, model.formulas.values())),
            }
        )
    return results


def outline(plan: Plan, wanted: Wanted) -> Iterator[tuple[Fold, list[Run], Settings]]:
    """Each trial's fold, its runs and its longest settings, with long trials first in each fold."""

    def generations(candidate: int) -> int:
        return plan.values(candidate).get("generations", 0)

    groups = [sorted(group, key=generations, reverse=True) for group in plan.groups]
    for fold in plan.folds:
        own = [
            group
            for group in groups
            if plan.values(group[0]).get("validation", fold.validation) == fold.validation
        ]
        for group in sorted(own, key=lambda group: -plan.seconds(fold, plan.settings(group[0]))):
            for seed in range(len(plan.experiment.seeds)):
                if runs := list(filter(wanted, (Run(fold.split, c, seed, fold.number) for c in group))):
                    yield fold, runs, plan.settings(runs[0].candidate, fold.split, seed)


def seconds(plan: Plan, wanted: Wanted) -> float:
    return sum(plan.seconds(fold, longest) for fold, _, longest in outline(plan, wanted))


def trials(plan: Plan, wanted: Wanted) -> Iterator[Trial]:
    """A fold's distances are read when its turn comes, and freed when its trials end."""
    for fold, entries in groupby(outline(plan, wanted), lambda entry: entry[0]):
        data = plan.data(fold)
        rows = data.split.search(len(data.ids))
        problems, search = (
            Problems(data),
            Shared((data.distances(rows, data.split.train), data.labels[rows].tolist())),
        )
        for _, runs, longest in entries:
            variants = [longest, *(plan.settings(run.candidate, run.split, run.seed) for run in runs[1:])]
            yield Trial(runs, variants, plan.seconds(fold, longest), problems, search)
