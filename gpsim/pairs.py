"""The distances between all pairs of a collection's vectors."""

import numpy as np

from descriptors.distances import Vectors, pairwise
from gpsim.matrix import Matrix
from gpsim.progress import track
from gpsim.threads import in_threads, spans
from gpsim.views import View


def all_pairs(vectors: Vectors, view: View, workers: int | None) -> np.ndarray:
    """The symmetric matrix, with each pair computed once."""
    count = vectors.shape[0]
    matrix = np.empty((count, count), np.float32)

    def fill(span: slice) -> None:
        block = pairwise(vectors[span], vectors[: span.stop], str(view.metric))
        matrix[span, : span.stop], matrix[: span.stop, span] = block, block.T

    tasks = spans(count, 64)[::-1]  # The longest first.
    list(track(in_threads(fill, tasks, workers), f"Distances for {view.name}", (s.stop for s in tasks)))
    return Matrix(f"The {view.metric} distance of {view.name}", matrix).finite()
