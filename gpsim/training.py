"""From a split's problems to a model: evolve each class, and select on validation."""

import hashlib
import json
import zlib
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from gpsim import evolution
from gpsim.cluster.workers import HERE, Workers
from gpsim.evolution import Generation, State
from gpsim.formula import Formula
from gpsim.model import Model
from gpsim.operators import Tree
from gpsim.problems import Data, Problems, Queries, check_k, generation_seconds
from gpsim.settings import EVOLUTION, Settings
from gpsim.work import STEP_SECONDS, Work, run_jobs

PART_SECONDS = 0.04  # A smaller part of a generation would not repay its trip to a worker.


class Outcome(NamedTuple):
    """One class's choice."""

    tree: Tree
    fitness: tuple[float, float | None]
    history: list[Generation]
    validation: dict[Tree, float]


class Record(NamedTuple):
    """One class's evolution so far. It answers for every shorter one too."""

    state: State
    validation: dict[Tree, float]  # Of every kept tree; empty for a class with no validation rows.

    def select(self, generations: int) -> Outcome:
        history = self.state.history[:generations]
        kept = dict(entry for generation in history for entry in generation.kept)
        # With no validation rows, training fitness is all there is to go by.
        best = max(kept, key=lambda tree: ((self.validation or kept)[tree], -len(tree)))
        return Outcome(best, (kept[best], self.validation.get(best)), history, self.validation)

    def encode(self) -> bytes:
        return zlib.compress(json.dumps(self).encode(), 1)

    @classmethod
    def decode(cls, saved: bytes) -> Self:
        (stream, population, fitness, history), validation = json.loads(zlib.decompress(saved))
        history = [Generation(list(map(tuple, kept)), *figures) for kept, *figures in history]
        return cls(State(tuple(stream), population, fitness, history), validation)


@dataclass(frozen=True)
class _Evolution:
    """The job of bringing one class's record up to the generations of the settings."""

    name: str
    code: int
    record: Record
    training: Queries
    validation: Queries
    n_leaves: int
    settings: Settings
    each: float  # Seconds per generation.
    width = 1
    reads = None

    @property
    def seconds(self) -> float:
        return self.each * max(0, self.settings.generations - len(self.record.state.history))

    def __call__(self, work: Work) -> Record:
        job = self
        while job.seconds:
            step = min(round(job.seconds / self.each), ceil(STEP_SECONDS / self.each))
            # A class with more than one worker's share of what is left has its queries split.
            parts = min(ceil(job.seconds / work.share - 0.1), int(self.each / PART_SECONDS))
            if (parts := min(parts, work.workers.size, len(self.training.blocks))) > 1:
                record = job._advance(step, work.workers, parts)
            else:
                record = work.workers.call(job._advance, step)
            if work.saved:
                work.saved.save({(self.name, str(self.code)): record.encode()})
            work.progress.advance(step * self.each)
            job = replace(job, record=record)
        return job.record

    def _advance(self, generations: int, workers: Workers = HERE, parts: int = 1) -> Record:
        score, known = partial(self.training.ffp4, workers=workers, parts=parts), self.record.validation
        state = evolution.advance(self.record.state, score, self.n_leaves, self.settings, generations)
        kept = sorted(
            {tree for new in state.history[-generations:] for tree, _ in new.kept}.difference(known)
        )
        if kept and self.validation.size:
            known = known | dict(zip(kept, self.validation.ffp4(kept, workers), strict=True))
        return Record(state, known)


def evolution_name(problems: Problems, settings: Settings) -> str:
    """The same for all settings that share an evolution."""
    names = [problems.views[i].name for i in problems.layers(settings)]
    course = [names if key == "descriptors" else getattr(settings, key) for key in EVOLUTION]
    return hashlib.sha256(repr((problems.name, settings.seed, course)).encode()).hexdigest()[:32]


def evolve(problems: Problems, settings: Settings, work: Work) -> list[Record]:
    """Each class's record, with only the generations run that are not saved."""
    name, layers = evolution_name(problems, settings), problems.layers(settings)
    saved, jobs = work.saved.load(name) if work.saved else {}, []
    for code, queries in enumerate(zip(problems.training, problems.validation, strict=True)):
        training, validation = (q.over(layers) if len(layers) < len(problems.views) else q for q in queries)
        stream = settings.seed, problems.fold, code
        record = (
            Record.decode(saved[str(code)]) if str(code) in saved else Record(evolution.start(*stream), {})
        )
        each = generation_seconds(settings, training.size * problems.codes.shape[1])
        jobs.append(_Evolution(name, code, record, training, validation, len(layers), settings, each))
        work.progress.advance(each * settings.generations - jobs[-1].seconds)
    records = [job.record for job in jobs]
    # Large classes first, so that workers end together.
    for job, result in run_jobs(
        sorted((job for job in jobs if job.seconds), key=lambda job: -job.seconds), work
    ):
        if isinstance(result, Exception):
            raise result
        records[job.code] = result
    return records


def assemble(problems: Problems, settings: Settings, outcomes: list[Outcome]) -> Model:
    """A model that can decide from distances, but knows nothing else of its references."""
    layers, by_class = problems.layers(settings), dict(zip(problems.classes, outcomes, strict=True))
    views = [problems.views[i] for i in layers]
    names = [view.name for view in views]
    return Model(
        settings,
        views,
        problems.scales[layers],
        {label: Formula.from_tree(outcome.tree, names) for label, outcome in by_class.items()},
        {label: outcome.fitness for label, outcome in by_class.items()},
        problems.codes[0],
    )


def train(data: Data, settings: Settings, work: Work) -> tuple[Model, dict[Any, Outcome]]:
    rows, _, test = data.split
    check_k(settings, len(rows))
    problems, everything = Problems(data), np.arange(len(data.ids))
    outcomes = [record.select(settings.generations) for record in evolve(problems, settings, work)]
    model = replace(
        assemble(problems, settings, outcomes),
        reference_ids=[data.ids[row] for row in rows],
        columns={
            len(among): np.searchsorted(among, rows)
            for among in (rows, np.delete(everything, test), everything)
        },
        vectors={view.name: data.vectors(view.name)[rows] for view in data.views if view.metric},
        states=data.states(),
    )
    return model, dict(zip(problems.classes, outcomes, strict=True))
