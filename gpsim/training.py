"""From distances and labels to a model: scale, evolve each class, and select on validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim import evolution
from gpsim.cluster import on_workers, worth_starting
from gpsim.errors import some
from gpsim.evolution import Generation
from gpsim.fitness import Problem
from gpsim.formula import Formula
from gpsim.model import Model, leaves
from gpsim.operators import Tree
from gpsim.progress import log, track
from gpsim.settings import Settings
from gpsim.splits import Split
from gpsim.views import View

# Rough costs, used only to tell whether starting workers pays.
SECONDS_PER_TREE, SECONDS_PER_PAIR = 5e-6, 3e-10
FOLD = 0  # Random streams are named by seed, fold and class, and a single run has one fold.


@dataclass(frozen=True)
class Data:
    """Labelled items, whether from a store or from arrays."""

    views: list[View]
    ids: Sequence[str]
    labels: np.ndarray
    groups: np.ndarray  # Integer codes.
    split: Split
    distances: Callable[[np.ndarray, np.ndarray], np.ndarray]  # Rows, columns → (descriptor, row, column).
    vectors: Callable[[str], Any]  # Name → a row for each item.


class Problems:
    """The scales of one split, and each class's training and validation problems. Reads no test row."""

    def __init__(self, data: Data, constants: Sequence[float] = ()) -> None:
        train, validation, _ = data.split
        self.classes: list[Any] = list(dict.fromkeys(data.labels[train].tolist()))
        if len(self.classes) < 2:
            found = f"only 1 class, {some(self.classes)}" if self.classes else "no labels"
            raise InputError(
                f"The training rows have {found}. Give two classes or more, "
                "by subfolders, a label column or --labels."
            )
        position = {label: code for code, label in enumerate(self.classes)}
        self.codes, self._held_codes = (
            np.array(
                [[position.get(label, -1) for label in data.labels[rows].tolist()], data.groups[rows]],
                np.int64,
            )
            for rows in (train, validation)
        )
        if np.unique(self.codes, axis=1).shape[1] == len(self.classes) < len(train):
            raise InputError(
                "Each class's training rows are all of one group, and a query never meets its own group, so "
                "every formula would score 0. Let a group be one patient or source, not a whole class."
            )
        self._distances = np.ascontiguousarray(data.distances(train, train), np.float32)
        self._held = data.distances(validation, train)
        means = np.array([layer.mean(dtype=np.float64) for layer in self._distances], np.float32)
        self.scales = np.where(means > 0, means, np.float32(1))
        self._constants = constants
        if flat := [view.name for view, mean in zip(data.views, means, strict=True) if not mean > 0]:
            log.warning(
                "These descriptors tell no training items apart, as all their distances are zero: "
                f"{some(flat)}."
            )
        if strays := set(data.labels[validation].tolist()) - set(self.classes):
            log.warning(
                "These classes have validation rows but no training rows, so they get no formula: "
                f"{some(sorted(strays))}."
            )

    def of(self, code: int) -> tuple[int, Problem, Problem | None]:
        """A class's code, its training problem, and its validation problem if it has such rows."""
        held = self._problem(self._held, self._held_codes, code) if code in self._held_codes[0] else None
        return code, self._problem(self._distances, self.codes, code), held

    def _problem(self, distances: np.ndarray, codes: np.ndarray, code: int) -> Problem:
        own = codes[0] == code
        return Problem(leaves(distances[:, own], self.scales, self._constants), codes[:, own], self.codes)


class Outcome(NamedTuple):
    """One class's evolution."""

    tree: Tree
    fitness: tuple[float, float | None]
    history: list[Generation]
    validation: dict[Tree, float]  # Of every kept tree; empty for a class with no validation rows.


def train(data: Data, settings: Settings, workers: int | None) -> tuple[Model, dict[Any, Outcome]]:
    """With `workers` None, as many start as the length of the job repays."""
    problems, (rows, _, test) = Problems(data), data.split
    classes = problems.classes
    if settings.k > len(rows):
        raise InputError(
            f"k is {settings.k}, but there are only {len(rows)} training rows to be neighbours. Lower k."
        )
    sizes = np.bincount(problems.codes[0])
    seconds_each = len(classes) * SECONDS_PER_TREE + len(rows) ** 2 * SECONDS_PER_PAIR
    workers = workers or worth_starting(settings.population * settings.generations * seconds_each)
    order = np.argsort(-sizes, kind="stable").tolist()  # Large classes first, so that workers end together.
    results = on_workers(partial(_evolve, settings), map(problems.of, order), min(workers, len(classes)))
    by_code = dict(zip(order, track(results, "Evolving formulas", sizes[order].tolist()), strict=True))
    outcomes = {label: by_code[code] for code, label in enumerate(classes)}

    names = [view.name for view in data.views]
    everything = np.arange(len(data.ids))
    model = Model(
        settings,
        data.views,
        problems.scales,
        {label: Formula.from_tree(outcome.tree, names) for label, outcome in outcomes.items()},
        {label: outcome.fitness for label, outcome in outcomes.items()},
        [data.ids[row] for row in rows],
        problems.codes[0],
        {
            len(among): np.searchsorted(among, rows)
            for among in (rows, np.delete(everything, test), everything)
        },
        {view.name: data.vectors(view.name)[rows] for view in data.views if view.metric},
    )
    return model, outcomes


def _evolve(settings: Settings, task: tuple[int, Problem, Problem | None]) -> Outcome:
    code, problem, held = task
    history = evolution.advance(
        evolution.start(settings.seed, FOLD, code), problem, settings, settings.generations
    ).history
    kept = dict(entry for generation in history for entry in generation.kept)
    validation = dict(zip(kept, held.ffp4(list(kept)), strict=True)) if held else {}
    # With no validation rows, training fitness is all there is to go by.
    best = max(kept, key=lambda tree: ((validation or kept)[tree], -len(tree)))
    return Outcome(best, (kept[best], validation.get(best)), history, validation)
