"""Images and CT cases in chunks, described on threads or on workers."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from pickle import PicklingError
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np

from descriptors import InputError, brief
from descriptors.contract import BUILT_IN, Descriptor
from descriptors.distances import Vectors
from descriptors.extraction import describe
from descriptors.loading import has_more_pages, load_image
from descriptors.volume.case import Case
from descriptors.volume.scan import Scan, load_scan, load_sent
from gpsim.cluster.settings import Cluster
from gpsim.cluster.starting import start_workers
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.core.threads import in_threads, one_blas_thread

CHUNK, CHUNK_CASES, CHUNK_BYTES = 64, 8, 1 << 24
# Roughly; used only to tell whether starting workers pays. A case also costs by the size of its files.
SECONDS_PER_IMAGE, SECONDS_PER_CASE, SECONDS_PER_BYTE = 0.007, 0.03, 4e-8

R = TypeVar("R")
Subject = Path | Case  # An image file, or a CT case.
Chunk = tuple[list[str], dict[str, Vectors]]  # A key for each image, and the images' vectors.


class Job(NamedTuple):
    key: str
    subject: Subject
    contents: dict[str, bytes] | None = None  # By path, for a worker that may not see the files.


class Task(NamedTuple):
    jobs: list[Job]
    given: dict[str, Any] | None = None  # The same items' values that need no extraction.


def files_of(subject: Subject) -> list[Path]:
    return subject.files() if isinstance(subject, Case) else [subject]


def _size(subject: Subject) -> int:
    return sum(path.stat().st_size for path in files_of(subject))


def check_present(subjects: Sequence[Subject]) -> None:
    missing = [
        f"{path} (case {subject.id})" if isinstance(subject, Case) else path
        for subject in subjects
        for path in files_of(subject)
        if not path.is_file()
    ]
    if missing:
        raise InputError(
            f"These images do not exist: {some(missing)}. Correct their paths, "
            "which in a table are relative to it."
        )


def survey(subjects: Sequence[Subject]) -> None:
    """What can be said of the files before any is decoded."""
    check_present(subjects)
    if paged := [subject for subject in subjects if isinstance(subject, Path) and has_more_pages(subject)]:
        log.warning(f"Only the first page or frame is described of {some(paged)}. Split a file to use all.")


def refusal(faults: list[str], *more: str) -> InputError:
    rest = [f"And {len(faults) - 20} more."] if len(faults) > 20 else []
    return InputError("\n".join([*faults[:20], *rest, *more]))


def chunked(todo: Iterable[tuple[str, Subject]]) -> Iterator[list[Job]]:
    task, size = list[Job](), 0
    for key, subject in todo:
        if len(task) == (CHUNK_CASES if isinstance(subject, Case) else CHUNK) or size > CHUNK_BYTES:
            yield task
            task, size = [], 0
        task.append(Job(key, subject))
        size += _size(subject)
    if task:
        yield task


def spread(
    work: Callable[[Task], R],
    tasks: Iterable[Task],
    count: int,
    descriptors: Sequence[Descriptor],
    cluster: Cluster,
) -> Generator[R, None, None]:
    """The results of tasks with `count` items in all, in order. Few tasks are drawn ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, 1))
    sample = [_seconds(job.subject) for task in first for job in task.jobs]
    tasks, seconds = chain(first, tasks), count * fmean(sample or [0])
    # Threads start at once but share the GIL, so a long extraction gets processes.
    if cluster.is_local and min(cluster.processes(seconds), Cluster().processes(seconds), count) <= 1:
        with one_blas_thread():  # As on a worker. Its own threads would only fight these.
            yield from in_threads(work, tasks, cluster.threads if count > 1 else 1)
        return
    with start_workers(cluster, seconds) as workers:
        read = (task._replace(jobs=list(map(_with_contents, task.jobs))) for task in tasks)
        try:
            yield from workers.map(work, read if workers.remote else tasks)
        except (ImportError, PicklingError, TypeError) as error:
            if not (plugins := [d.name for d in descriptors if d.origin != BUILT_IN]):
                raise
            raise InputError(
                f"The plug-ins {some(plugins)} cannot be sent to the workers ({brief(error)}). "
                "Define them in a module that every worker can import, or use --workers 1."
            ) from error


def _seconds(subject: Subject) -> float:
    if isinstance(subject, Case):
        return SECONDS_PER_CASE + SECONDS_PER_BYTE * _size(subject)
    return SECONDS_PER_IMAGE


def _with_contents(job: Job) -> Job:
    subject = job.subject.moved(Path.absolute) if isinstance(job.subject, Case) else job.subject
    return Job(job.key, subject, {str(path): path.read_bytes() for path in files_of(subject)})


def describe_chunk(descriptors: Sequence[Descriptor], task: Task) -> tuple[Chunk | None, list[str]]:
    """A chunk or, if some of it is unreadable, what is wrong with each."""
    errors, jobs = [], task.jobs

    def readable() -> Iterator[np.ndarray | Scan]:
        for job in jobs:
            try:
                yield _load(job)
            except InputError as error:
                errors.append(str(error))

    # Scans are too large to hold a chunk of. Images are small, and errors name them by their position.
    loaded = readable() if isinstance(jobs[0].subject, Case) else list(readable())
    vectors = {} if errors else describe(loaded, descriptors, [job.subject for job in jobs])
    return (None if errors else ([job.key for job in jobs], vectors)), errors


def _load(job: Job) -> np.ndarray | Scan:
    _, subject, contents = job
    if isinstance(subject, Case):
        return load_sent(subject, contents) if contents else load_scan(subject)
    return load_image(subject, contents[str(subject)] if contents else None)
