"""Labelled items with their split, whether from a store or from arrays, and what training on them costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core import limits
from gpsim.core.config import Conflict
from gpsim.core.errors import some
from gpsim.core.threads import SLAB
from gpsim.data.reading.items import Image
from gpsim.data.splits import Split, is_one_group_each, stratified, unit_codes
from gpsim.data.views import View
from gpsim.model.decision.nystrom import add_doubtful
from gpsim.model.decision.ridge import Leaves
from gpsim.model.metrics import measure
from gpsim.model.model import Model, leaves
from gpsim.model.settings import Settings

SAMPLE = 2000  # Rows, at most, on which the stack's kernels are tuned and its weights fitted.
CROSSFITS = 3
# Rough costs, which decide only how work is cut up and how many workers start.
SECONDS_PER_TREE, SECONDS_PER_PAIR = 5e-6, 3e-10


def generation_seconds(settings: Settings, n_pairs: int, n_classes: int = 1) -> float:
    return settings.population * (n_classes * SECONDS_PER_TREE + n_pairs * SECONDS_PER_PAIR)


class Size(NamedTuple):
    classes: int
    train: int
    references: int

    def seconds(self, settings: Settings) -> float:
        """Of all the evolutions that a model needs, on one core."""
        inner = int(min(self.references, SAMPLE) * (1 - 1 / CROSSFITS) * (1 - settings.validation))
        sizes = [self.train, *[inner] * CROSSFITS * (settings.decision == "stack")]
        return settings.generations * sum(generation_seconds(settings, n * n, self.classes) for n in sizes)


@dataclass(frozen=True)
class Data:
    views: list[View]
    ids: Sequence[str]
    labels: np.ndarray
    groups: np.ndarray  # Integer codes.
    identical: np.ndarray  # The same for items that no descriptor tells apart, and for copies.
    split: Split
    refit: bool  # Whether validation rows are references too.
    # Rows, columns and optionally some descriptors → (descriptor, row, column).
    distances: Callable[..., np.ndarray]
    vectors: Callable[[str], Any]  # Name → a row for each item.
    states: Callable[[], dict[str, Any]] = dict  # Of the fitted descriptors.
    fold: int = 0  # Random streams are named by seed, fold and class, and a single run has one fold.
    images: Sequence[Image] = ()
    threads: int | None = 1  # For what stays in this process.

    @property
    def is_large(self) -> bool:
        return len(self.split.train) + len(self.split.validation) > limits.LARGE

    @cached_property
    def drawn(self) -> Split:
        """The rows that evolve and select formulas: all, or of a large collection a sample."""
        train, validation, test = self.split
        if not self.is_large:
            return self.split
        share = limits.REFERENCES / 2 / (len(train) + len(validation))
        train, validation = (stratified(rows, self.labels, share * len(rows)) for rows in (train, validation))
        return Split(train, validation, test)

    def judged(self, rows: np.ndarray) -> np.ndarray:
        """Those that have a label, or of a great many a sample, for figures that compare methods."""
        rows = rows[self.labels[rows] != ""]
        most = limits.JUDGED if self.is_large else limits.LARGE
        return np.sort(np.random.default_rng(0).permutation(rows)[:most])

    def classes(self) -> list[Any]:
        """Those of the training rows, in the order of their first row, if they can be learned."""
        train = self.drawn.train
        labels = self.labels[train].tolist()
        classes = list(dict.fromkeys(labels))
        if len(classes) < 2:
            found = f"only 1 class, {some(classes)}" if classes else "no labels"
            raise InputError(
                f"The training rows have {found}. Give two classes or more, "
                "by subfolders, a label column or --labels."
            )
        if is_one_group_each(self.labels[train], self.groups[train]):
            raise InputError(
                "Each class's training rows are all of one group, and a query never meets its own group, so "
                "every formula would score 0. Let a group be one patient or source, not a whole class: "
                "'gpsim index --column group=HEADER' chooses the column, and an empty HEADER means none. "
                "If there are very few, add groups, or keep all for training with --set test=0."
            )
        return classes

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Two rows: positions in `classes` or -1, then groups."""
        position = {
            label: code for code, label in enumerate(dict.fromkeys(self.labels[self.drawn.train].tolist()))
        }
        return np.array(
            [[position.get(label, -1) for label in self.labels[rows].tolist()], self.groups[rows]], np.int64
        )

    def _learning(self, split: Split) -> np.ndarray:
        train, validation, _ = split
        return np.union1d(train, validation[self.codes(validation)[0] >= 0]) if self.refit else train

    @cached_property
    def learners(self) -> np.ndarray:
        """The rows that the kernels learn from: the references, and in a large collection the rest."""
        return self._learning(self.split)

    @cached_property
    def references(self) -> np.ndarray:
        """Of a large collection: the drawn rows, and as many again where those leave the class in doubt."""
        if not self.is_large:
            return self.learners
        rows = self._learning(self.drawn)
        means = self.distances(rows[:: len(rows) // SLAB + 1], rows).mean(axis=(1, 2), dtype=np.float64)
        scaled = self.leaves(np.where(means > 0, means, 1).astype(np.float32))
        drawn = np.searchsorted(self.learners, rows)
        found = add_doubtful(scaled, len(self.views), self.learner_codes[0], drawn, limits.REFERENCES)
        return self.learners[found]

    def leaves(self, scales: np.ndarray, layers: Sequence[int] | None = None) -> Leaves:
        """Between positions among the learners, over some of the descriptors or all."""
        rows, chosen = self.learners, np.arange(len(scales)) if layers is None else np.array(layers)

        def scaled(a: np.ndarray, b: np.ndarray, some: np.ndarray | None) -> np.ndarray:
            own = chosen if some is None else chosen[some]
            return leaves(self.distances(rows[a], rows[b], own), scales[own])

        return scaled

    @cached_property
    def learner_codes(self) -> np.ndarray:
        """Their classes, and the sets that are held out together: groups, joined by identical items."""
        rows = self.learners
        return np.array([self.codes(rows)[0], unit_codes(self.groups[rows], self.identical[rows])])

    @cached_property
    def reference_classes(self) -> np.ndarray:
        return self.codes(self.references)[0]

    @cached_property
    def sample(self) -> np.ndarray:
        """Positions among the learners, the same for every seed."""
        return np.sort(np.random.default_rng(0).permutation(len(self.learners))[:SAMPLE])

    def require_memory(self, settings: Settings, held: int = 0) -> None:
        """`held` bytes of vectors come on top of the blocks of the evolution and the kernels' matrices."""
        (train, validation, _), count, layers = self.drawn, self.size.references, len(self.views)
        size = held + 4 * layers * len(train) * (len(train) + len(validation))
        if settings.decision == "stack":
            size += 12 * count**2
        limits.require_memory(size, "This training", "Name fewer descriptors in --set descriptors=NAME,NAME")

    @property
    def size(self) -> Size:
        count = min(len(self.learners), limits.REFERENCES) if self.is_large else len(self.learners)
        return Size(len(self.classes()), len(self.drawn.train), count)

    def decide(
        self, model: Model, threads: int | None = None, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For some rows, or the test rows."""
        test, references = self.split.test if rows is None else rows, self.references
        return model.decide(lambda span: self.distances(test[span], references), len(test), threads)

    def measure(self, predicted: Sequence[str] | np.ndarray) -> dict[str, Any]:
        """The figures of predictions for the test rows, over those that have a label."""
        is_labelled = self.labels[self.split.test] != ""
        rows = self.split.test[is_labelled]
        return measure(
            self.labels[rows].tolist(), np.asarray(predicted)[is_labelled].tolist(), self.groups[rows]
        )


def check_k(settings: Settings, n_references: int) -> None:
    if settings.k > n_references:
        raise Conflict(
            f"k is {settings.k}, but there are only {n_references} training rows to be neighbours. Lower k."
        )
