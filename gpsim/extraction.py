"""Descriptors for many images on all cores, keeping finished chunks for a rerun."""

import hashlib
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from pickle import PicklingError
from typing import NamedTuple

import numpy as np

from descriptors import InputError, brief
from descriptors.contract import BUILT_IN, Descriptor
from descriptors.distances import Vectors
from descriptors.extraction import describe, join
from descriptors.loading import load_image
from gpsim import __version__, hdf5
from gpsim.cluster.settings import Cluster
from gpsim.errors import some
from gpsim.progress import log, track
from gpsim.threads import in_threads

CHUNK, CHUNK_BYTES = 64, 1 << 24
SECONDS_PER_IMAGE = 0.007  # Roughly; used only to tell whether starting workers pays.

Chunk = tuple[list[str], dict[str, Vectors]]  # A key for each image, and the images' vectors.


class File(NamedTuple):
    key: str
    path: Path
    content: bytes | None = None  # For a worker that may not see the path.


def check_present(paths: Sequence[Path]) -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"These images do not exist: {some(missing)}. Correct their paths, "
            "which in a table are relative to it."
        )


def digests(paths: Sequence[Path]) -> list[str]:
    """Of each file's content, by which a later `index` knows that it is unchanged."""

    def digest(path: Path) -> str:
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return ""  # Extraction names it, along with all the other unreadable files.

    check_present(paths)
    return list(map(digest, paths))


def extract(
    paths: Sequence[Path], descriptors: Sequence[Descriptor], cluster: Cluster, parts: Path | None = None
) -> dict[str, Vectors]:
    """Vectors with a row per path. Chunks are saved in the folder `parts`, and those found there are used."""
    check_present(paths)
    names = [descriptor.name for descriptor in descriptors]
    recipe = [(d.name, d.n_features, d.version) for d in descriptors]
    keys = [_key(path, recipe) for path in paths]
    if any(d.origin != BUILT_IN and not d.version for d in descriptors):
        parts = None  # Nothing would tell whether the plug-in was edited between two tries.
    chunks = _saved(parts, names) if parts else []
    done = {key for saved, _ in chunks for key in saved}
    todo = [item for item in dict(zip(keys, paths, strict=True)).items() if item[0] not in done]
    if reused := len(done.intersection(keys)):
        log.info(f"Reusing the vectors of {reused} images from {parts}.")
    tasks, faults = _chunks(todo), list[str]()
    with closing(_results(descriptors, tasks, cluster)) as results:
        for chunk, errors in track(results, "Describing images", map(len, tasks)) if tasks[1:] else results:
            faults += errors
            if chunk:
                chunks.append(chunk)
                if parts and len(tasks) > 1:
                    _save(parts, chunk)
    if faults:
        more = [f"And {len(faults) - 20} more."] if len(faults) > 20 else []
        kept = [f"The finished work is kept in {parts} for the next try."] if parts and parts.exists() else []
        raise InputError("\n".join(faults[:20] + more + kept))
    rows = {key: row for row, key in enumerate(key for saved, _ in chunks for key in saved)}
    order = np.array([rows[key] for key in keys])
    return {name: join([vectors.pop(name) for _, vectors in chunks])[order] for name in names}


def _chunks(todo: list[tuple[str, Path]]) -> list[list[File]]:
    tasks, size = list[list[File]](), 0
    for key, path in todo:
        if not tasks or len(tasks[-1]) == CHUNK or size > CHUNK_BYTES:
            tasks.append([])
            size = 0
        tasks[-1].append(File(key, path))
        size += path.stat().st_size
    return tasks


def _results(
    descriptors: Sequence[Descriptor], tasks: list[list[File]], cluster: Cluster
) -> Generator[tuple[Chunk | None, list[str]], None, None]:
    work, seconds = partial(_describe, descriptors), sum(map(len, tasks)) * SECONDS_PER_IMAGE
    # Threads start at once but share the GIL, so a long job gets processes.
    if cluster.is_local and min(cluster.processes(seconds), Cluster().processes(seconds)) == 1:
        yield from in_threads(work, tasks, cluster.threads)
        return
    with cluster.connect(seconds) as workers:
        read = ([File(key, path, path.read_bytes()) for key, path, _ in task] for task in tasks)
        try:
            yield from workers.map(work, read if workers.remote else tasks)
        except (ImportError, PicklingError, TypeError) as error:
            if not (plugins := [d.name for d in descriptors if d.origin != BUILT_IN]):
                raise
            raise InputError(
                f"The plug-ins {some(plugins)} cannot be sent to the workers ({brief(error)}). "
                "Define them in a module that every worker can import, or use --workers 1."
            ) from error


def _describe(descriptors: Sequence[Descriptor], task: list[File]) -> tuple[Chunk | None, list[str]]:
    """A chunk or, if it has unreadable images, what is wrong with each."""
    images, errors = [], []
    for file in task:
        try:
            images.append(load_image(file.path, file.content))
        except InputError as error:
            errors.append(str(error))
    if errors:
        return None, errors
    return ([file.key for file in task], describe(images, descriptors, [file.path for file in task])), []


def _key(path: Path, recipe: object) -> str:
    """Changes with the file and with what is computed from it."""
    stat = path.stat()
    facts = str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, recipe, __version__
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
