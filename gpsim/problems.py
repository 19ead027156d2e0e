"""From labelled items and their split to each class's fitness problems."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from descriptors import InputError
from gpsim.cluster.workers import HERE, Shared, Workers
from gpsim.config import Conflict
from gpsim.errors import some
from gpsim.fitness import Problem, ffp4, hits
from gpsim.metrics import measure
from gpsim.model import leaves
from gpsim.operators import Tree, pack
from gpsim.progress import log
from gpsim.settings import Settings
from gpsim.splits import Split
from gpsim.threads import spans
from gpsim.views import View

# Rough costs, which decide only how work is cut up and how many workers start.
SECONDS_PER_TREE, SECONDS_PER_PAIR = 5e-6, 3e-10
BLOCK_PAIRS, MOST_BLOCKS = 1 << 16, 64  # A class's queries travel in blocks, the least that a worker scores.
SLAB = 256  # Rows read at a time.


def generation_seconds(settings: Settings, n_pairs: int, n_classes: int = 1) -> float:
    return settings.population * (n_classes * SECONDS_PER_TREE + n_pairs * SECONDS_PER_PAIR)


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
    fold: int = 0  # Random streams are named by seed, fold and class, and a single run has one fold.
    states: Callable[[], dict[str, Any]] = dict  # Of the fitted descriptors.

    def classes(self) -> list[Any]:
        """Those of the training rows, in the order of their first row, if they can be learned."""
        train = self.split.train
        labels = self.labels[train].tolist()
        classes = list(dict.fromkeys(labels))
        if len(classes) < 2:
            found = f"only 1 class, {some(classes)}" if classes else "no labels"
            raise InputError(
                f"The training rows have {found}. Give two classes or more, "
                "by subfolders, a label column or --labels."
            )
        if len(set(zip(labels, self.groups[train].tolist(), strict=True))) == len(classes) < len(train):
            raise InputError(
                "Each class's training rows are all of one group, and a query never meets its own group, so "
                "every formula would score 0. Let a group be one patient or source, not a whole class."
            )
        return classes

    def seconds(self, settings: Settings) -> float:
        return settings.generations * generation_seconds(
            settings, len(self.split.train) ** 2, len(self.classes())
        )

    def measure(self, predicted: Sequence[str] | np.ndarray) -> dict[str, Any]:
        """The figures of predictions for the test rows, over those that have a label."""
        truth = self.labels[self.split.test]
        return measure(truth[truth != ""].tolist(), np.asarray(predicted)[truth != ""].tolist())


def check_k(settings: Settings, n_references: int) -> None:
    if settings.k > n_references:
        raise Conflict(
            f"k is {settings.k}, but there are only {n_references} training rows to be neighbours. Lower k."
        )


class Queries(NamedTuple):
    """One class's rows against all training rows."""

    blocks: list[Shared[Problem]]
    size: int
    depth: int  # The class's number of training rows.
    layers: dict[int, int]  # Renames a tree's leaves to their layers in the blocks.

    def over(self, layers: Sequence[int]) -> Self:
        """For trees over some of the descriptors. The blocks stay as they are, and so travel only once."""
        return self._replace(layers=str.maketrans(pack(range(len(layers))), pack(layers)))

    def ffp4(self, trees: Sequence[Tree], workers: Workers = HERE, parts: int = 1) -> list[float]:
        trees = [tree.translate(self.layers) for tree in trees] if self.layers else trees
        tasks = [workers.submit(_hits, self.blocks[i::parts], trees, self.depth) for i in range(parts)]
        return ffp4(reduce(np.add, [task.result() for task in tasks]), self.size)


def _hits(blocks: list[Shared[Problem]], trees: Sequence[Tree], depth: int) -> np.ndarray:
    return hits([block.value for block in blocks], trees, depth)


class Problems:
    """The scales of one split, and each class's training and validation queries. Reads no test row."""

    def __init__(self, data: Data, constants: Sequence[float] = ()) -> None:
        train, validation, _ = data.split
        self.views, self.fold, self.classes = data.views, data.fold, data.classes()
        self.name = hashlib.sha256(
            repr((train.tolist(), validation.tolist(), data.fold)).encode()
        ).hexdigest()
        self.codes = self._codes(data, train)
        blocks = [self._read(data, rows) for rows in (train, validation)]
        sums = sum(block.distances.sum(axis=(1, 2), dtype=np.float64) for own in blocks[0] for block in own)
        means = np.divide(sums, len(train) ** 2).astype(np.float32)
        self.scales = np.where(means > 0, means, np.float32(1))
        depths = np.bincount(self.codes[0]).tolist()
        self.training, self.validation = (
            [self._scaled(own, depth, constants) for own, depth in zip(part, depths, strict=True)]
            for part in blocks
        )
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

    def layers(self, settings: Settings) -> list[int]:
        """The positions of the descriptors that the settings use."""
        return [i for i, view in enumerate(self.views) if view.name in (settings.descriptors or [view.name])]

    def _codes(self, data: Data, rows: np.ndarray) -> np.ndarray:
        position = {label: code for code, label in enumerate(self.classes)}
        return np.array(
            [[position.get(label, -1) for label in data.labels[rows].tolist()], data.groups[rows]], np.int64
        )

    def _read(self, data: Data, rows: np.ndarray) -> list[list[Problem]]:
        """Each class's blocks, filled in one pass over the rows."""
        train, codes = data.split.train, self._codes(data, rows)
        classes, targets = list[list[Problem]](), dict[int, np.ndarray]()
        for code in range(len(self.classes)):
            own = np.flatnonzero(codes[0] == code)
            classes.append([])
            for span in spans(len(own), 1 + max(BLOCK_PAIRS // len(train), len(own) // MOST_BLOCKS)):
                block = np.empty((len(self.views), len(own[span]), len(train)), np.float32)
                classes[-1].append(Problem(block, codes.take(own[span], axis=1), self.codes))
                targets.update(zip(own[span].tolist(), block.swapaxes(0, 1), strict=True))
        for span in spans(len(rows), SLAB):
            for i, row in enumerate(data.distances(rows[span], train).swapaxes(0, 1), span.start):
                if i in targets:
                    targets[i][:] = row
        return classes

    def _scaled(self, blocks: list[Problem], depth: int, constants: Sequence[float]) -> Queries:
        for i, block in enumerate(blocks):  # In place, so that the raw blocks are freed one by one.
            blocks[i] = replace(block, distances=leaves(block.distances, self.scales, constants))
        return Queries(list(map(Shared, blocks)), sum(block.queries.shape[1] for block in blocks), depth, {})
