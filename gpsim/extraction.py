"""Descriptors for many images on all cores, keeping finished chunks for a rerun."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from descriptors import InputError
from descriptors.contract import Descriptor
from descriptors.distances import Vectors, stack
from descriptors.extraction import describe
from descriptors.loading import load_image
from gpsim import __version__, hdf5
from gpsim.cluster import on_workers, worth_starting
from gpsim.errors import some
from gpsim.progress import log, track
from gpsim.threads import in_threads, spans

CHUNK = 64
SECONDS_PER_IMAGE = 0.007  # Roughly; used only to tell whether starting workers pays.

Chunk = tuple[list[str], dict[str, Vectors]]  # A key for each image, and the images' vectors.


def check_present(paths: Sequence[Path]) -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"These images do not exist: {some(missing)}. Correct their paths, "
            "which in a table are relative to it."
        )


def extract(
    paths: Sequence[Path], descriptors: Sequence[Descriptor], workers: int | None, parts: Path | None = None
) -> dict[str, Vectors]:
    """Vectors with a row per path. Chunks are saved in the folder `parts`, and those found there are used."""
    check_present(paths)
    names = [descriptor.name for descriptor in descriptors]
    keys = [_key(path, names) for path in paths]
    chunks = _saved(parts, names) if parts else []
    done = {key for saved, _ in chunks for key in saved}
    todo = [item for item in dict(zip(keys, paths, strict=True)).items() if item[0] not in done]
    if reused := len(done.intersection(keys)):
        log.info(f"Reusing the vectors of {reused} images from {parts}.")
    tasks, faults = [todo[span] for span in spans(len(todo), CHUNK)], list[str]()
    # Threads start at once but share the GIL, so a long job gets processes.
    processes = min(workers or len(tasks), worth_starting(len(todo) * SECONDS_PER_IMAGE))
    work = partial(_describe, descriptors)
    results = on_workers(work, tasks, processes) if processes > 1 else in_threads(work, tasks, workers)
    for chunk, errors in track(results, "Describing images", map(len, tasks)) if len(tasks) > 1 else results:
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
    return {name: stack([vectors.pop(name) for _, vectors in chunks])[order] for name in names}


def _describe(
    descriptors: Sequence[Descriptor], task: list[tuple[str, Path]]
) -> tuple[Chunk | None, list[str]]:
    """A chunk or, if it has unreadable images, what is wrong with each."""
    images, errors = [], []
    for _, path in task:
        try:
            images.append(load_image(path))
        except InputError as error:
            errors.append(str(error))
    return (None, errors) if errors else (([key for key, _ in task], describe(images, descriptors)), [])


def _key(path: Path, names: list[str]) -> str:
    """Changes with the file and with what is computed from it."""
    stat = path.stat()
    facts = str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, names, __version__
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
