"""Descriptors for many images or CT cases on all cores, keeping finished chunks for a rerun."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from pickle import PicklingError
from typing import Any, NamedTuple, TypeVar

import numpy as np

from descriptors import InputError, brief, sha256
from descriptors.contract import BUILT_IN, Descriptor
from descriptors.distances import Vectors
from descriptors.extraction import describe, join
from descriptors.loading import has_more_pages, load_image
from descriptors.volume.case import Case
from descriptors.volume.scan import Scan, load_scan, load_sent
from gpsim import __version__, hdf5
from gpsim.cluster.settings import Cluster
from gpsim.errors import some
from gpsim.progress import log, track
from gpsim.threads import in_threads, one_blas_thread

CHUNK, CHUNK_CASES, CHUNK_BYTES = 64, 8, 1 << 24
SECONDS_PER_IMAGE = 0.007  # Roughly; used only to tell whether starting workers pays.
SECONDS_PER_CASE = 0.1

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


def _files(subject: Subject) -> list[Path]:
    return subject.files() if isinstance(subject, Case) else [subject]


def _noun(subjects: Sequence[Subject]) -> str:
    return "cases" if isinstance(subjects[0], Case) else "images"


def check_present(subjects: Sequence[Subject]) -> None:
    missing = [
        f"{path} (case {subject.id})" if isinstance(subject, Case) else path
        for subject in subjects
        for path in _files(subject)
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


def digests(subjects: Sequence[Subject]) -> list[str]:
    """Of each one's content, by which a later `index` knows that it is unchanged."""

    def digest(subject: Subject) -> str:
        if isinstance(subject, Case):
            facts = [*subject.paths], subject.box, subject.lesion_label, [*map(digest, subject.files())]
            return hashlib.sha256(repr(facts).encode()).hexdigest()
        with suppress(OSError):
            return sha256(subject)
        return ""  # Extraction names it, along with all the other unreadable files.

    check_present(subjects)
    return list(map(digest, subjects))


def extract(
    subjects: Sequence[Subject],
    descriptors: Sequence[Descriptor],
    cluster: Cluster,
    parts: Path | None = None,
) -> dict[str, Vectors]:
    """Vectors with a row for each. Chunks are saved in the folder `parts`, and those found there are used."""
    survey(subjects)
    names = [descriptor.name for descriptor in descriptors]
    recipe = [(d.name, d.n_features, d.version) for d in descriptors]
    keys = [_key(subject, recipe) for subject in subjects]
    if any(d.origin != BUILT_IN and not d.version for d in descriptors):
        parts = None  # Nothing would tell whether the plug-in was edited between two tries.
    chunks = _saved(parts, names) if parts else []
    done = {key for saved, _ in chunks for key in saved}
    todo = [item for item in dict(zip(keys, subjects, strict=True)).items() if item[0] not in done]
    if reused := len(done.intersection(keys)):
        log.info(f"Reusing the vectors of {reused} {_noun(subjects)} from {parts}.")
    tasks, faults = list(map(Task, chunked(todo))), list[str]()
    with closing(
        spread(partial(describe_chunk, descriptors), tasks, len(todo), descriptors, cluster)
    ) as results:
        title = f"Describing {_noun(subjects)}"
        for chunk, errors in track(results, title, (len(t.jobs) for t in tasks)) if tasks[1:] else results:
            faults += errors
            if chunk:
                chunks.append(chunk)
                if parts and len(tasks) > 1:
                    _save(parts, chunk)
    if faults:
        kept = [f"The finished work is kept in {parts} for the next try."] if parts and parts.exists() else []
        raise refusal(faults, *kept)
    rows = {key: row for row, key in enumerate(key for saved, _ in chunks for key in saved)}
    order = np.array([rows[key] for key in keys])
    return {name: join([vectors.pop(name) for _, vectors in chunks])[order] for name in names}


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
        size += sum(path.stat().st_size for path in _files(subject))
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
    each = SECONDS_PER_CASE if any(d.source == "volume" for d in descriptors) else SECONDS_PER_IMAGE
    seconds = count * each * bool(descriptors)
    # Threads start at once but share the GIL, so a long extraction gets processes.
    if cluster.is_local and min(cluster.processes(seconds), Cluster().processes(seconds)) == 1:
        with one_blas_thread():  # As on a worker. Its own threads would only fight these.
            yield from in_threads(work, tasks, cluster.threads if count > 1 else 1)
        return
    with cluster.connect(seconds) as workers:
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


def _with_contents(job: Job) -> Job:
    subject = job.subject.moved(Path.absolute) if isinstance(job.subject, Case) else job.subject
    return Job(job.key, subject, {str(path): path.read_bytes() for path in _files(subject)})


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


def _key(subject: Subject, recipe: object) -> str:
    """Changes with the files and with what is computed from them."""
    stats = [(str(path.absolute()), path.stat()) for path in _files(subject)]
    files = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    facts = files, subject.to_json() if isinstance(subject, Case) else None, recipe, __version__
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _save(parts: Path, chunk: Chunk) -> None:
    keys, vectors = chunk
    with hdf5.create(parts / f"{keys[0]}.part", "part", force=True) as file:
        hdf5.write_texts(file, "keys", keys)
        for name, block in vectors.items():
            hdf5.write_vectors(file.require_group("vectors"), name, block)


def _saved(parts: Path, names: list[str]) -> list[Chunk]:
    chunks = []
    for path in sorted(parts.glob("*.part")):
        # A chunk that is damaged, or of other descriptors, is simply computed again.
        with suppress(InputError), hdf5.open_own(path, "part") as file, hdf5.reading(path):
            chunks.append(
                (
                    hdf5.read_texts(file["keys"]),
                    {name: hdf5.read_vectors(file["vectors"][name]) for name in names},
                )
            )
    return chunks


def discard(parts: Path) -> None:
    """Remove the saved chunks, and nothing else."""
    for path in [*parts.glob("*.part"), *parts.glob(".*.part.*.draft")]:
        path.unlink()
    with suppress(OSError):
        parts.rmdir()
