"""Classifying what `gpsim classify` is given."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from descriptors.contract import Descriptor
from gpsim.cluster.settings import Cluster
from gpsim.cluster.workers import Shared
from gpsim.core.progress import Progress
from gpsim.core.threads import SLAB, spans
from gpsim.data.indexing.tasks import Task, chunked, describe_chunk, refusal, spread, survey
from gpsim.data.reading.imports import Import
from gpsim.data.reading.roles import UNLABELLED, Roles
from gpsim.model import explanation
from gpsim.model.arrays import QueryDistances, check_kinds
from gpsim.model.inputs import Source, open_inputs
from gpsim.model.model import Model
from gpsim.model.predictions import Predictions
from gpsim.model.ranges import ROWS


def classify(
    model: Model,
    inputs: Sequence[Path],
    files: Sequence[Import],
    cluster: Cluster,
    roles: Roles | None = None,
) -> Predictions:
    """Items pass in batches, and only their ids and results stay in memory."""
    predicted, scores, faults = list[str](), list[float](), list[str]()
    names = {label: str(label) for label in model.formulas}  # One string for all items of a class.
    with _checked_inputs(model, inputs, files, roles) as source:
        ids, work = source.items.ids, partial(_decide, Shared(model), source.descriptors)
        progress = Progress(len(ids) * (len(ids) > SLAB))
        with (
            closing(spread(work, _tasks(source), len(ids), source.descriptors, cluster)) as results,
            progress.shown(lambda: "Classifying"),
        ):
            for classes, own, errors in results:
                predicted += map(names.__getitem__, classes)
                scores += own
                faults += errors
                progress.advance(len(classes))
    if faults:
        raise refusal(faults)
    return Predictions(ids, predicted, scores, model.settings.decision)


@contextmanager
def _checked_inputs(
    model: Model, inputs: Sequence[Path], files: Sequence[Import], roles: Roles | None
) -> Iterator[Source]:
    with open_inputs(model, inputs, files, {**(roles or {}), **UNLABELLED}) as source:
        # The first rows serve as the sample, since some files give no others without all those between.
        check_kinds(model, {name: source.given[name](slice(ROWS)) for name in model.ranges})
        yield source


def _tasks(source: Source) -> Iterator[Task]:
    def given(span: slice) -> dict[str, Any]:
        return {name: values(span) for name, values in source.given.items()}

    if not source.descriptors:
        yield from (Task([], given(span)) for span in spans(len(source.items.ids), SLAB))
        return
    survey(subjects := source.items.subjects)
    start = 0
    for jobs in chunked(zip(source.items.ids, subjects, strict=True)):
        yield Task(jobs, given(slice(start, start := start + len(jobs))))


def _decide(
    model: Shared[Model], descriptors: Sequence[Descriptor], task: Task
) -> tuple[list, list[float], list[str]]:
    """Classes and scores, or else what is wrong with each file that cannot be read."""
    chunk, errors = describe_chunk(descriptors, task) if descriptors else (([], {}), [])
    if not chunk:
        return [], [], errors
    classes, scores = model.value.decide(QueryDistances(model.value, chunk[1] | (task.given or {})))
    return classes.tolist(), scores.tolist(), []


def explain(
    model: Model,
    inputs: Sequence[Path],
    files: Sequence[Import] = (),
    workers: int | None = None,
    roles: Roles | None = None,
) -> list[dict[str, Any]]:
    with _checked_inputs(model, inputs, files, roles) as source:
        items = source.read(workers)
    distances = QueryDistances(model, items.values)
    return [
        {"id": name, **explanation.explain(model, distances.block([row]))}
        for row, name in enumerate(items.ids)
    ]
