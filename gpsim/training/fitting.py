"""A store as one split sees it, with its fitted descriptors fitted on the training rows only."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from descriptors.arrays import State
from gpsim.pairs import between, fill
from gpsim.store import Store
from gpsim.views import View

if TYPE_CHECKING:
    from descriptors.distances import Vectors

Rows = Sequence[int] | np.ndarray


class _Fit(NamedTuple):
    state: State
    vectors: "Vectors"  # A row for each item of the store.


class Fitted:
    """Fits each descriptor once, on first use. Several threads may share it."""

    def __init__(
        self, store: Store, views: Sequence[View], train_rows: Rows, threads: int | None = 1
    ) -> None:
        self._store, self._views = store, {view.name: view for view in views}
        self._threads = threads
        self._train = np.sort(np.asarray(train_rows, int))
        self._fits: dict[str, _Fit] = {}
        self._lock = threading.Lock()

    @property
    def states(self) -> dict[str, State]:
        """What a model needs to make vectors for new items."""
        return {name: self._fit(view).state for name, view in self._views.items() if view.fitted}

    def vectors(self, name: str) -> "Vectors":
        """A row for each item of the store."""
        view = self._views[name]
        return self._fit(view).vectors if view.fitted else self._store.vectors(name)

    def distances(self, queries: Rows, references: Rows, layers: Rows | None = None) -> np.ndarray:
        """A float32 block (descriptor, query, reference), for rows and descriptors given by their number."""
        queries, references = np.asarray(queries, int), np.asarray(references, int)
        return fill(self._compute, list(self._views.values()), self._threads, queries, references, layers)

    def _compute(self, view: View, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
        if view.fitted:
            return between(self._fit(view).vectors, view, queries, references)
        return self._store.distances(queries, references, [view.name])[0]

    def _fit(self, view: View) -> _Fit:
        with self._lock:
            if view.name not in self._fits:
                inputs = self._store.vectors(view.name)
                state = view.method.fit(inputs[self._train])
                self._fits[view.name] = _Fit(state, view.method.transform(state, inputs))
            return self._fits[view.name]
