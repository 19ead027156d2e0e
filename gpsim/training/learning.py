"""From a split to a whole model: formulas, and for the stack, kernels and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from descriptors import InputError
from descriptors.arrays import State
from gpsim.cluster.work import Work
from gpsim.cluster.workers import Shared
from gpsim.core.threads import SLAB, spans
from gpsim.data.splits import Split, make_split, unit_codes
from gpsim.formulas.formula import Formula
from gpsim.model.decision.nystrom import fit_low_rank
from gpsim.model.decision.ridge import Kernels, fit_kernels
from gpsim.model.decision.stack import VOTES, Stack, fit_stack
from gpsim.model.decision.voting import support
from gpsim.model.model import Model, landmarks, leaves
from gpsim.model.ranges import measure_range, sizes_of, spaced
from gpsim.model.settings import Settings
from gpsim.training.anatomy import candidates, importance
from gpsim.training.data import CROSSFITS, Data, check_k
from gpsim.training.problems import Problems
from gpsim.training.records import Outcome, Record, evolve


class Fit(NamedTuple):
    model: Model
    outcomes: dict[Any, Outcome]
    seconds: float  # That its evolutions would take alone, on one core.
    kernels: Kernels | None = None


class Crossfit(NamedTuple):
    """A training without some rows. Its votes on those show what votes on new items are worth."""

    problems: Problems
    classes: np.ndarray  # Of its references.
    rows: np.ndarray  # The rows left out, as positions in the sample.
    distances: Shared[np.ndarray]  # From them to this training's references.


class Basis(NamedTuple):
    """What a stack needs that no setting of the evolution changes."""

    crossfits: list[Crossfit]
    kernels: Shared[Kernels]


def train(data: Data, settings: Settings, work: Work, problems: Problems | None = None) -> Fit:
    """A model that can be saved."""
    check_k(settings, data.size.train)
    rows, everything = data.references, np.arange(len(data.ids))
    problems = problems or Problems(data)
    problems.warn()
    if settings.decision == "stack":
        crossed = list(crossfits(data, settings))
        records, kernels = work.together(
            partial(_evolve, problems, crossed, settings, work), partial(kernels_of, data, problems.scales)
        )
        basis = Basis(crossed, Shared(kernels))
    else:
        records, kernels, basis = _evolve(problems, [], settings, work), None, None
    fit = _select(problems, data.reference_classes, basis, records, settings)
    widths = rows, np.delete(everything, data.split.test), everything
    model = replace(
        fit.model,
        importance=importance(problems, fit.model.formulas),
        candidates=candidates(problems, fit.outcomes),
        reference_ids=[data.ids[row] for row in rows],
        reference_images=[data.images[row] for row in rows if data.images],
        fingerprints=_fingerprints(data, problems.scales),
        columns={len(among): np.searchsorted(among, rows) for among in widths},
        vectors={view.name: data.vectors(view.name)[rows] for view in data.views if view.metric},
        states=data.states(),
        signature=data.distances(rows[:1], rows)[:, 0],
    )
    return fit._replace(model=replace(model, ranges=_ranges(data, model)), kernels=kernels)


def _ranges(data: Data, model: Model) -> dict[str, State]:
    references, ranges = data.references, {}
    units, some = unit_codes(data.groups[references], data.identical[references]), spaced(len(references))
    for layer, view in enumerate(model.views):
        if view.is_imported:
            scaled = data.distances(references[some], references, [layer])[0] / model.scales[layer]
            sizes = sizes_of(model.vectors[view.name], model.states.get(view.name)) if view.metric else None
            ranges[view.name] = measure_range(view, scaled, units[some, None] == units, sizes)
    return ranges


def kernels_of(data: Data, scales: np.ndarray, layers: Sequence[int] | None = None) -> Kernels:
    """Over some of the descriptors, or all."""
    scaled = data.leaves(scales, layers)
    if not data.is_large:
        return fit_kernels(scaled, data.learner_codes, data.sample)
    references = np.searchsorted(data.learners, data.references)
    return fit_low_rank(scaled, data.learner_codes, references, data.sample, data.threads)


def _fingerprints(data: Data, scales: np.ndarray) -> np.ndarray:
    rows, marks = np.union1d(*data.split[:2]), data.references[landmarks(len(data.references))]
    blocks = (data.distances(rows[span], marks) for span in spans(len(rows), 16 * SLAB))
    return np.vstack([leaves(block, scales).mean(axis=0) for block in blocks])


def crossfits(data: Data, settings: Settings) -> Iterator[Crossfit]:
    rows, marks = data.learners[data.sample], np.full(len(data.sample), "")
    labels, groups, identical = data.labels[rows], data.groups[rows], data.identical[rows]
    for part in range(CROSSFITS):
        split = make_split(
            labels, groups, identical, marks, settings.model_copy(update={"test": 0}), part, CROSSFITS
        )
        held = split.search(len(rows))
        inner = replace(data, split=Split(rows[split.train], rows[split.validation], rows[held]))
        try:
            inner.classes()
        except InputError:  # Too few rows or groups are left to learn from.
            continue
        if len(held):
            block = Shared(data.distances(rows[held], inner.references))
            yield Crossfit(Problems(inner), inner.reference_classes, held, block)


def fit_variants(
    problems: Problems, classes: np.ndarray, basis: Basis | None, variants: Sequence[Settings], work: Work
) -> list[Fit]:
    """Models for settings that share their evolutions. Of the references they know only the `classes`."""
    longest = max(variants, key=lambda settings: settings.generations)
    records = _evolve(problems, basis.crossfits if basis else [], longest, work)
    return [_select(problems, classes, basis, records, settings) for settings in variants]


def _evolve(
    problems: Problems, crossed: list[Crossfit], settings: Settings, work: Work
) -> list[list[Record]]:
    return evolve([problems, *(crossfit.problems for crossfit in crossed)], settings, work)


def _select(
    problems: Problems,
    classes: np.ndarray,
    basis: Basis | None,
    records: list[list[Record]],
    settings: Settings,
) -> Fit:
    fit = _assemble(problems, classes, records[0], settings)
    if not basis or settings.decision != "stack":
        return fit
    voters = [
        _assemble(crossfit.problems, crossfit.classes, own, settings)
        for crossfit, own in zip(basis.crossfits, records[1:], strict=True)
    ]
    stack = _weigh(problems, basis, [voter.model for voter in voters])
    seconds = fit.seconds + sum(voter.seconds for voter in voters)
    return Fit(replace(fit.model, stack=stack), fit.outcomes, seconds)


def _assemble(problems: Problems, classes: np.ndarray, records: list[Record], settings: Settings) -> Fit:
    layers = problems.layers(settings)
    views = [problems.views[i] for i in layers]
    names = [view.name for view in views]
    outcomes = {
        label: record.select(settings, training.size, validation.size)
        for label, record, training, validation in zip(
            problems.classes, records, problems.training, problems.validation, strict=True
        )
    }
    model = Model(
        settings,
        views,
        problems.scales[layers],
        {label: Formula.from_tree(outcome.tree, names) for label, outcome in outcomes.items()},
        {label: outcome.fitness for label, outcome in outcomes.items()},
        classes,
    )
    return Fit(model, outcomes, sum(sum(record.seconds[: settings.generations]) for record in records))


def _weigh(problems: Problems, basis: Basis, voters: list[Model]) -> Stack:
    rows, votes = [], []
    for crossfit, voter in zip(basis.crossfits, voters, strict=True):
        block = crossfit.distances.value[problems.layers(voter.settings)]
        found = np.zeros((len(VOTES), len(crossfit.rows), len(problems.classes)))
        found[..., list(map(problems.classes.index, voter.formulas))] = support(
            voter.neighbours(leaves(block, voter.scales))
        )
        rows.append(crossfit.rows)
        votes.append(found)
    if len(rows) < CROSSFITS - 1:  # Too few rows could be left out to judge the votes by.
        return fit_stack(basis.kernels.value)
    return fit_stack(basis.kernels.value, np.concatenate(rows), np.hstack(votes))
