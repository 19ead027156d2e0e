"""The distances among a collection's vectors."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from gpsim.core.progress import track
from gpsim.core.threads import SLAB, in_threads, spans
from gpsim.data.reading.matrix import Matrix
from gpsim.data.splits import codes
from gpsim.data.views import View

if TYPE_CHECKING:
    from descriptors.distances import Vectors

GATHERED = 4096  # References whose vectors are copied at a time.


def all_pairs(
    vectors: "Vectors", view: View, workers: int | None, known: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """The symmetric matrix, with each pair computed once. `known` is some rows, and their own matrix."""
    count = vectors.shape[0]
    matrix = np.empty((count, count), np.float32)
    done = len(known[0]) if known else 0
    if known:  # The known rows go first for now, so that what remains is the foot of a triangle.
        order = np.concatenate([known[0], np.delete(np.arange(count), known[0])])
        vectors, matrix[:done, :done] = vectors[order], known[1]

    def fill(span: slice) -> None:
        block = view.compare(vectors[span], vectors[: span.stop])
        matrix[span, : span.stop], matrix[: span.stop, span] = block, block.T

    # The longest first.
    tasks = [slice(done + span.start, done + span.stop) for span in spans(count - done, 64)][::-1]
    list(track(in_threads(fill, tasks, workers), f"Distances for {view.name}", (s.stop for s in tasks)))
    if known:
        matrix = matrix[np.ix_(*[np.argsort(order)] * 2)]
    return Matrix(f"The {view.metric} distance of {view.name}", matrix).finite()


def between(vectors: "Vectors", view: View, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The block of that matrix for some rows and columns."""
    block, own = np.empty((len(queries), len(references)), np.float32), vectors[queries]
    for span in spans(len(references), GATHERED):
        block[:, span] = view.compare(own, vectors[references[span]])
    return block if view.fitted else Matrix(f"The {view.metric} distance of {view.name}", block).finite()


def fill(
    compute: Callable[[View, np.ndarray, np.ndarray], np.ndarray],
    views: Sequence[View],
    threads: int | None,
    queries: np.ndarray,
    references: np.ndarray,
    layers: Sequence[int] | np.ndarray | None = None,
) -> np.ndarray:
    """A block (descriptor, query, reference) of some views or all. `compute` gives one view's part of it."""
    views = views if layers is None else [views[i] for i in layers]
    block = np.empty((len(views), len(queries), len(references)), np.float32)

    def work(task: tuple[int, slice]) -> None:
        block[task] = compute(views[task[0]], queries[task[1]], references)

    list(in_threads(work, list(product(range(len(views)), spans(len(queries), SLAB))), threads))
    return block


def same_rows(vectors: "Vectors") -> np.ndarray:
    """A code for each row, which equal rows share. Adding 0 turns the -0 of a rounded value into 0."""
    if isinstance(vectors, np.ndarray):
        rows = ((row + 0).tobytes() for row in vectors)
    else:
        parts = (np.split(part, vectors.indptr[1:-1]) for part in (vectors.indices, vectors.data))
        rows = (columns.tobytes() + values.tobytes() for columns, values in zip(*parts, strict=True))
    return codes(hashlib.sha1(row, usedforsecurity=False).digest() for row in rows)
