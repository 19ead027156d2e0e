"""From labelled items and their split to each class's fitness problems."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from gpsim.cluster.workers import HERE, Shared, Workers
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.core.threads import SLAB, spans
from gpsim.formulas.formula import Formula, bind
from gpsim.formulas.operators import Tree, pack
from gpsim.model.model import leaves
from gpsim.model.settings import Settings
from gpsim.training.data import Data
from gpsim.training.fitness import Problem, ffp4, hits

BLOCK_PAIRS, MOST_BLOCKS = 1 << 16, 64  # A class's queries travel in blocks, the least that a worker scores.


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
        train, validation, _ = data.drawn
        self.views, self.fold, self.classes = data.views, data.fold, data.classes()
        self.name = hashlib.sha256(
            repr((train.tolist(), validation.tolist(), data.fold)).encode()
        ).hexdigest()
        self.codes = data.codes(train)
        blocks = [self._read(data, rows) for rows in (train, validation)]
        sums = sum(block.distances.sum(axis=(1, 2), dtype=np.float64) for own in blocks[0] for block in own)
        means = np.divide(sums, len(train) ** 2).astype(np.float32)
        self.scales = np.where(means > 0, means, np.float32(1))
        depths = np.bincount(self.codes[0]).tolist()
        self.training, self.validation = (
            [self._scaled(own, depth, constants) for own, depth in zip(part, depths, strict=True)]
            for part in blocks
        )
        self._flat = [view.name for view, mean in zip(data.views, means, strict=True) if not mean > 0]
        self._strays = sorted(set(data.labels[validation].tolist()) - set(self.classes))

    def warn(self) -> None:
        if self._flat:
            log.warning(
                "These descriptors tell no training items apart, as all their distances are zero: "
                f"{some(self._flat)}."
            )
        if self._strays:
            log.warning(
                "These classes have validation rows but no training rows, so they get no formula: "
                f"{some(self._strays)}."
            )

    def fitness(self, formulas: Mapping[Any, Formula]) -> dict[Any, tuple[float, float | None]]:
        """By class, in training and in validation. The formulas' constants must be this object's."""
        trees, result = bind(list(formulas.values()), [view.name for view in self.views])[0], {}
        for label, tree in zip(formulas, trees, strict=True):
            own, held = (part[self.classes.index(label)] for part in (self.training, self.validation))
            result[label] = own.ffp4([tree])[0], held.ffp4([tree])[0] if held.size else None
        return result

    def layers(self, settings: Settings) -> list[int]:
        """The positions of the descriptors that the settings use."""
        return [i for i, view in enumerate(self.views) if view.name in (settings.descriptors or [view.name])]

    def _read(self, data: Data, rows: np.ndarray) -> list[list[Problem]]:
        """Each class's blocks, filled in one pass over the rows."""
        train, codes = data.drawn.train, data.codes(rows)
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
