"""Descriptors for many images or CT cases on all cores, keeping finished chunks for a rerun."""

import hashlib
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from descriptors import InputError, sha256
from descriptors.contract import BUILT_IN, Descriptor
from descriptors.distances import Vectors
from descriptors.extraction import join
from descriptors.volume.case import Case
from gpsim.cluster.settings import Cluster
from gpsim.core import hdf5
from gpsim.core.progress import log, track
from gpsim.core.version import __version__
from gpsim.data.indexing.tasks import (
    Chunk,
    Subject,
    Task,
    check_present,
    chunked,
    describe_chunk,
    files_of,
    refusal,
    spread,
    survey,
)


def _noun(subjects: Sequence[Subject]) -> str:
    return "cases" if isinstance(subjects[0], Case) else "images"


def digests(subjects: Sequence[Subject]) -> list[str]:
    """Of each one's content, by which a later `index` knows that it is unchanged."""

    def digest(subject: Subject) -> str:
        if isinstance(subject, Case):
            contents = [*map(digest, subject.files())]
            facts: tuple = [*subject.paths], subject.box, subject.lesion_label, contents
            if subject.choices:  # Only then, as stores hold the digests of cases without any.
                facts += (subject.choices,)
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
    results = spread(partial(describe_chunk, descriptors), tasks, len(todo), descriptors, cluster)
    title, sizes = f"Describing {_noun(subjects)}", (len(task.jobs) for task in tasks)
    with closing(results):
        for chunk, errors in track(results, title, sizes) if len(tasks) > 1 else results:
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


def _key(subject: Subject, recipe: object) -> str:
    """Changes with the files and with what is computed from them."""
    stats = [(str(path.absolute()), path.stat()) for path in files_of(subject)]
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
            vectors = {name: hdf5.read_vectors(file["vectors"][name]) for name in names}
            chunks.append((hdf5.read_texts(file["keys"]), vectors))
    return chunks


def discard(parts: Path) -> None:
    """Remove the saved chunks, and nothing else."""
    for path in [*parts.glob("*.part"), *parts.glob(".*.part.*.draft")]:
        path.unlink()
    with suppress(OSError):
        parts.rmdir()
