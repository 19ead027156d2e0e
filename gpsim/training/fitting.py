"""A collection as one split sees it, with its fitted descriptors fitted on the training rows only."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from descriptors.arrays import State
from gpsim.data.pairs import all_pairs, between, fill
from gpsim.data.views import SCALED, View
from gpsim.training.scaling import fit_scaling

if TYPE_CHECKING:
    from descriptors.distances import Vectors

Rows = Sequence[int] | np.ndarray

MATRIX_ITEMS = 5000  # Up to this many items, scaled features keep their matrix, as training reads it often.


class Collection(Protocol):
    """What does not depend on the split: a store, or the estimator's table."""

    @property
    def labels(self) -> np.ndarray: ...

    def vectors(self, name: str) -> "Vectors": ...

    def distances(self, queries: np.ndarray, references: np.ndarray, names: Sequence[str]) -> np.ndarray: ...


class _Fit(NamedTuple):
    state: State
    vectors: "Vectors"  # A row for each item of the collection.
    matrix: np.ndarray | None = None


class Fitted:
    """Fits each descriptor once, on first use. Several threads may share it."""

    def __init__(
        self, collection: Collection, views: Sequence[View], train_rows: Rows, threads: int | None = 1
    ) -> None:
        self._collection, self._views = collection, {view.name: view for view in views}
        self._threads = threads
        self._train = np.sort(np.asarray(train_rows, int))
        self._fits: dict[str, _Fit] = {}
        self._lock = threading.Lock()

    @property
    def states(self) -> dict[str, State]:
        """What a model needs to make vectors for new items."""
        return {name: self._fit(view).state for name, view in self._views.items() if view.fitted}

    def vectors(self, name: str) -> "Vectors":
        """A row for each item of the collection."""
        view = self._views[name]
        return self._fit(view).vectors if view.fitted else self._collection.vectors(name)

    def distances(self, queries: Rows, references: Rows, layers: Rows | None = None) -> np.ndarray:
        """A float32 block (descriptor, query, reference), for rows and descriptors given by their number."""
        queries, references = np.asarray(queries, int), np.asarray(references, int)
        return fill(self._compute, list(self._views.values()), self._threads, queries, references, layers)

    def _compute(self, view: View, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
        if not view.fitted:
            return self._collection.distances(queries, references, [view.name])[0]
        _, vectors, matrix = self._fit(view)
        if matrix is None:
            return between(vectors, view, queries, references)
        return matrix[queries].take(references, axis=1)

    def _fit(self, view: View) -> _Fit:
        with self._lock:
            if view.name not in self._fits:
                self._fits[view.name] = self._fit_anew(view)
            return self._fits[view.name]

    def _fit_anew(self, view: View) -> _Fit:
        inputs = self._collection.vectors(view.name)
        if view.fitted != SCALED:
            state = view.method.fit(inputs[self._train])
            return _Fit(state, view.method.transform(state, inputs))
        state = fit_scaling(inputs[self._train], self._collection.labels[self._train])
        state["width"] = np.array(inputs.shape[1])  # Columns may be dropped, and may have no names.
        vectors = view.method.transform(state, inputs)
        matrix = all_pairs(vectors, view, self._threads) if len(vectors) <= MATRIX_ITEMS else None
        return _Fit(state, vectors, matrix)
