"""The distances between all pairs of a collection's vectors."""

import numpy as np

from descriptors.distances import Vectors
from gpsim.matrix import Matrix
from gpsim.progress import track
from gpsim.threads import in_threads, spans
from gpsim.views import View


def all_pairs(
    vectors: Vectors, view: View, workers: int | None, known: tuple[np.ndarray, np.ndarray] | None = None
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
