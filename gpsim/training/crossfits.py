"""What a fitted decision rule learns from: kernels, and the votes of formulas on rows that they never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.cluster.workers import Shared
from gpsim.data.splits import Split
from gpsim.model.decision.ridge import Kernels
from gpsim.model.decision.rule import HeldOut
from gpsim.model.decision.voting import VOTES, support
from gpsim.model.leaves import scale
from gpsim.model.model import Model
from gpsim.model.settings import Settings
from gpsim.training.costs import CROSSFITS
from gpsim.training.problems import SplitProblems
from gpsim.training.sets import TrainingSet


class Crossfit(NamedTuple):
    """A training without some rows. Its votes on those show what votes on new items are worth."""

    problems: SplitProblems
    reference_classes: np.ndarray
    rows: np.ndarray  # The rows left out, as positions in the sample.
    distances: Shared[np.ndarray]  # From them to this training's references.


class RuleBasis(NamedTuple):
    """What a fitted rule needs that no setting of the evolution changes."""

    crossfits: list[Crossfit]
    kernels: Shared[Kernels]

    def held_out(self, classes: list[Any], voters: Sequence[Model]) -> HeldOut:
        """Let each crossfit's model vote on the rows that it left out."""
        if len(voters) < CROSSFITS - 1:  # Too few rows could be left out to judge the votes by.
            return HeldOut(self.kernels.value)
        rows, votes = [], []
        for crossfit, voter in zip(self.crossfits, voters, strict=True):
            block = crossfit.distances.value[crossfit.problems.layers(voter.settings)]
            neighbours = voter.neighbourhood(scale(block, voter.scales)).neighbours
            shares = np.zeros((len(VOTES), len(crossfit.rows), len(classes)))
            shares[..., list(map(classes.index, voter.formulas))] = support(neighbours)
            rows.append(crossfit.rows)
            votes.append(shares)
        return HeldOut(self.kernels.value, np.concatenate(rows), np.hstack(votes))


def crossfits(data: TrainingSet, settings: Settings) -> Iterator[Crossfit]:
    """Yield a training for each part of the sample that can be left out."""
    rows = data.learners[data.sample]
    splitter = replace(settings.splitter, test=0, folds=CROSSFITS)
    marks = np.full(len(rows), "")
    for part in range(CROSSFITS):
        split = splitter.split(data.labels[rows], data.groups[rows], data.twins[rows], marks, part)
        held = split.search(len(rows))
        inner = data.changed(split=Split(rows[split.train], rows[split.validation], rows[held]))
        try:
            inner.classes()
        except InputError:  # Too few rows or groups are left to learn from.
            continue
        if len(held):
            block = Shared(data.distances.block(rows[held], inner.references))
            yield Crossfit(SplitProblems(inner, settings.leaves), inner.reference_classes, held, block)
