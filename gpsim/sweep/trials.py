"""The trial of a sweep over formulas: one evolution per class, scored for every setting that shares it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from gpsim.cluster.work import Work
from gpsim.cluster.workers import HERE, Shared, Workers
from gpsim.decision.ridge import Kernels, fit_kernels
from gpsim.metrics import measure
from gpsim.model import Model, leaves
from gpsim.settings import Settings
from gpsim.sweep.grid import Run, Wanted
from gpsim.sweep.plan import Fold, Plan, envelope
from gpsim.threads import cores
from gpsim.training.data import Data
from gpsim.training.learning import Basis, crossfits, fit_variants, kernels_of
from gpsim.training.problems import Problems
from gpsim.training.records import evolution_name

Search = Shared[tuple[np.ndarray, list[str]]]  # The search rows' distances to the references, and labels.


@dataclass(frozen=True)
class Trial:
    runs: list[Run]
    variants: list[Settings]  # For each run.
    seconds: float
    problems: Problems
    basis: Basis | None
    search: Search

    @property
    def width(self) -> int:
        return len(self.problems.classes)

    @property
    def reads(self) -> list[str]:
        crossed = [crossfit.problems for crossfit in self.basis.crossfits] if self.basis else []
        return [evolution_name(problems, self.variants[0]) for problems in (self.problems, *crossed)]

    def __call__(self, work: Work) -> list[dict[str, Any]]:
        fits = fit_variants(self.problems, self.basis, self.variants, work)
        layers = self.problems.layers(self.variants[0])
        results = work.workers.call(_score, self.search, layers, [fit.model for fit in fits])
        return [figures | {"seconds": fit.seconds} for figures, fit in zip(results, fits, strict=True)]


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
                "search_rows": len(labels),
                "formula_size": fmean(map(len, model.formulas.values())),
            }
        )
    return results


def outline(
    plan: Plan, wanted: Wanted, folds: Sequence[Fold] = ()
) -> Iterator[tuple[Fold, list[Run], Settings]]:
    """Each trial's fold, its runs and settings that cost as much, with long trials first in each fold."""
    for fold in folds or plan.folds:
        own = [
            (group, whole)
            for group, whole in zip(plan.groups, plan.envelopes, strict=True)
            if (whole.validation, whole.refit) == (fold.validation, fold.refit)
        ]
        for group, whole in sorted(own, key=lambda entry: -plan.seconds(fold, entry[1])):
            for seed in range(len(plan.experiment.seeds)):
                runs = list(filter(wanted, (Run(fold.split, c, seed, fold.number) for c in group)))
                if len(runs) == len(group):
                    yield fold, runs, whole
                elif runs:
                    yield fold, runs, envelope([plan.settings(run.candidate) for run in runs])


def seconds(plan: Plan, wanted: Wanted) -> float:
    return sum(plan.seconds(fold, settings) for fold, _, settings in outline(plan, wanted))


def trials(plan: Plan, wanted: Wanted, workers: Workers = HERE) -> Iterator[Trial]:
    """A fold's distances are read when its turn comes, and freed when its trials end."""
    for fold, entries in groupby(outline(plan, wanted), lambda entry: entry[0]):
        data = plan.data(fold, min(workers.size, cores()))
        problems, rows = Problems(data), data.judged(data.split.search(len(data.ids)))
        problems.warn()
        search = Shared((data.distances(rows, data.references), data.labels[rows].tolist()))
        lacking = outline(plan, wanted, [fold])
        stacks = {settings.descriptors: settings for *_, settings in lacking if settings.decision == "stack"}
        bases = dict(zip(stacks, _bases(data, problems, list(stacks.values()), workers), strict=True))
        for _, runs, settings in entries:
            variants = [plan.settings(run.candidate, run.split, run.seed) for run in runs]
            basis = bases[settings.descriptors] if settings.decision == "stack" else None
            yield Trial(runs, variants, plan.seconds(fold, settings), problems, basis, search)


def _bases(data: Data, problems: Problems, subsets: list[Settings], workers: Workers) -> list[Basis]:
    """Kernels depend on the descriptors alone, so each subset's are fitted once for all its trials."""
    if not subsets:
        return []
    crossed, layers = list(crossfits(data, subsets[0])), map(problems.layers, subsets)
    if data.is_large:  # The workers do not have the rows.
        return [Basis(crossed, Shared(kernels_of(data, problems.scales, own))) for own in layers]
    block = Shared(leaves(data.distances(data.references, data.references), problems.scales))
    fit = partial(_kernels, block, data.reference_codes, data.sample)
    return [Basis(crossed, Shared(kernels)) for kernels in workers.map(fit, layers)]


def _kernels(block: Shared[np.ndarray], codes: np.ndarray, sample: np.ndarray, layers: list[int]) -> Kernels:
    def scaled(a: np.ndarray, b: np.ndarray, some: np.ndarray | None) -> np.ndarray:
        return np.array(
            [block.value[i][a][:, b] for i in (layers if some is None else np.take(layers, some))]
        )

    return fit_kernels(scaled, codes, sample)
