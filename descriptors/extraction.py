"""Images in, a stack of vectors per descriptor out."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from descriptors.contract import Descriptor
from descriptors.distances import Vectors


def describe(images: Iterable[np.ndarray], descriptors: Sequence[Descriptor]) -> dict[str, Vectors]:
    """Each descriptor's vectors, a row per image. Runs on the calling thread, mostly without the GIL."""
    rows: dict[Descriptor, list] = {descriptor: [] for descriptor in descriptors}
    for image in images:
        for descriptor, found in rows.items():
            vector = descriptor.extract(image)
            found.append(_nonzeros(vector) if descriptor.sparse else vector)
    return {
        descriptor.name: (_sparse if descriptor.sparse else _dense)(found, descriptor.n_features)
        for descriptor, found in rows.items()
    }


def _nonzeros(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = np.flatnonzero(vector != 0).astype(np.int32)
    return vector[columns], columns


def _dense(rows: list[np.ndarray], width: int) -> Vectors:
    return np.array(rows, np.float32).reshape(len(rows), width)


def _sparse(rows: list[tuple[np.ndarray, np.ndarray]], width: int) -> Vectors:
    if not rows:
        return csr_array((0, width), dtype=np.float32)
    values, columns = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, values)], dtype=np.int32)
    return csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=(len(rows), width))
