"""Similarity search: the items nearest to a query, under the formula of its class."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.errors import some
from gpsim.core.names import folded
from gpsim.core.progress import log
from gpsim.core.threads import in_threads
from gpsim.data.codes import codes, group_codes, unit_codes
from gpsim.data.distances import ArrayDistances, Distances
from gpsim.data.reading.items import locate
from gpsim.data.records import ResultTable
from gpsim.data.store import Store
from gpsim.data.views import View
from gpsim.model.arrays import QueryDistances, check_kinds, vectors_from
from gpsim.model.inputs import Inputs, NewItems, from_store, open_inputs
from gpsim.model.leaves import scale
from gpsim.model.model import Model
from gpsim.model.parts import landmarks
from gpsim.model.ranges import spaced

if TYPE_CHECKING:
    from pandas import DataFrame

HIT_COLUMNS = "query", "formula", "rank", "id", "label", "value"
DEPTH = 10_000  # Ranks that average precision counts, and that a TREC run lists.
COPY = 1e-4  # Of the mean distance. Items nearer than this under every descriptor are the same.


class Ranking(NamedTuple):
    """The items nearest to one query, and how good that order is."""

    query: int  # Its row among the queries.
    formula: Any  # The class whose formula ranked.
    seen: bool  # Whether the query helped to train the model. Only stores and labelled queries are checked.
    rows: np.ndarray  # The nearest items.
    values: np.ndarray
    relevant: np.ndarray  # All items of the query's class. Empty if the query is not scored.
    average_precision: float
    precision: float


@dataclass(frozen=True, repr=False)
class Search:
    """The items nearest to each query, as `search` gives them.

    Attributes
    ----------
    hits : list of dict
        A row for each query and rank, which `to_frame` gives as a data frame.
    metrics : dict
        The mean average precision and the precision at k, over the queries that have a label.

    Examples
    --------
    >>> list(gpsim.search("run", "images/red/red.0.png").to_frame().columns)
    ['query', 'formula', 'rank', 'id', 'label', 'value']
    """

    queries: Inputs
    items: Inputs
    k: int
    rankings: list[Ranking]

    @property
    def scored(self) -> list[Ranking]:
        """These rankings are of queries that are new to the model, and whose class some items have."""
        return [ranking for ranking in self.rankings if len(ranking.relevant)]

    @property
    def metrics(self) -> dict[str, Any]:
        scored = self.scored
        return {
            "k": self.k,
            "scored": len(scored),
            "map": fmean(ranking.average_precision for ranking in scored) if scored else None,
            "precision_at_k": fmean(ranking.precision for ranking in scored) if scored else None,
        }

    @property
    def hits(self) -> list[dict[str, Any]]:
        return self.table().records()

    def table(self) -> ResultTable:
        """Return a row for each query and rank."""
        rows = []
        for ranking in self.rankings:
            query = self.queries.ids[ranking.query]
            for rank, (row, value) in enumerate(zip(ranking.rows[: self.k], ranking.values, strict=False), 1):
                number = float(str(value)) if np.isfinite(value) else None  # With a float32's digits.
                rows.append(
                    (query, ranking.formula, rank, self.items.ids[row], self.items.labels[row], number)
                )
        return ResultTable(HIT_COLUMNS, rows)

    def to_frame(self) -> "DataFrame":
        """Return a data frame with the columns of `gpsim search`."""
        return self.table().to_frame()

    def __repr__(self) -> str:
        return f"<gpsim search: {len(self.rankings)} queries among {len(self.items.ids)} items>"

    def _repr_html_(self) -> str:
        headline = f"{len(self.rankings)} queries among {len(self.items.ids)} items"
        if self.scored:
            headline += f", with a mean average precision of {self.metrics['map']:.1%}"
        table = self.to_frame().to_html(index=False, max_rows=30)
        return f"<p><strong>gpsim search</strong>: {headline}</p>{table}"


def search(
    model: Model,
    new: NewItems,
    within: Path | None = None,
    k: int = 10,
    label: object = None,
    workers: int | None = None,
    whole: bool = False,
) -> Search:
    """Rank the references, or the items of the store `within`, for each query.

    With `whole`, rankings keep the ranks that are scored, in place of the k nearest.
    """
    named = None if label is None else model.label(label)
    with ExitStack() as stack:
        store = stack.enter_context(Store(within)) if within else None
        items = _items_of(model, store) if store else _references(model)
        queries = _read_queries(model, new, items if store else None, workers)
        distances = QueryDistances(model, queries.values)
        count = distances.n_queries
        check_kinds(model, {name: queries.values[name][spaced(count)] for name in model.ranges})
        to_items = _ArchiveDistances(store, model, queries, items) if store else None
        rank = _Ranker(model, queries, items, k, whole)
        is_store = any(map(hdf5.is_hdf5, new.paths))
        was_seen = _recogniser(model) if is_store or any(queries.labels) else None

        def work(rows: np.ndarray) -> list[Ranking]:
            block = distances.block(rows)
            scaled = scale(block, model.scales)
            seen = was_seen(scaled) if was_seen else np.zeros(len(rows), bool)
            formulas = [named] * len(rows)
            if named is None:
                formulas = model.decide(ArrayDistances(model.views, block))[0].tolist()
            if to_items:
                scaled = scale(to_items.block(rows), model.scales)
            leaves = model.leaves.apply(scaled)
            return list(map(rank, rows.tolist(), formulas, seen.tolist(), leaves.swapaxes(0, 1)))

        rankings = list(chain(*in_threads(work, model.batches(count), workers)))
    unseen = [ranking for ranking in rankings if not ranking.seen]
    if is_store and 0 < len(unseen) < count:
        log.info(f"Leaving out the queries that trained the model ({count - len(unseen)}).")
        rankings = unseen
    return Search(queries, items, k, rankings)


class _Ranker:
    """This ranks the items for a query, and scores that if the query has a label and is new to the model."""

    def __init__(self, model: Model, queries: Inputs, items: Inputs, k: int, whole: bool) -> None:
        self._model = model
        self._labels = queries.labels
        self._k = k
        self._whole = whole
        if any(queries.labels):
            count = len(queries.labels)
            classes = codes(map(folded, [*queries.labels, *items.labels]))
            self._query_classes, self._classes = np.split(classes, [count])
            groups = group_codes([*queries.groups, *items.groups])
            self._query_groups, self._groups = np.split(groups, [count])
            self._is_labelled = np.array(items.labels) != ""

    def __call__(self, query: int, formula: Any, seen: bool, leaves: np.ndarray) -> Ranking:
        k = self._k
        depth = max(k, DEPTH)
        listed, values = self._model.ranked(formula, leaves)
        scored_rows = listed
        relevant = np.empty(0, int)
        if self._labels[query] and not seen:
            # A scored query meets neither its own group nor that of any copy of itself.
            related = np.append(self._groups[leaves.max(axis=0) < COPY], self._query_groups[query])
            listed = listed[~np.isin(self._groups, related)[listed]]
            # An item without a label is neither right nor wrong.
            scored_rows = listed[self._is_labelled[listed]]
            relevant = scored_rows[self._classes[scored_rows] == self._query_classes[query]]
        ranks = 1 + np.flatnonzero(np.isin(scored_rows[:depth], relevant, kind="table"))
        precisions = np.arange(1, len(ranks) + 1) / ranks

        rows = listed[:k]
        if self._whole:
            rows = scored_rows[:depth] if len(relevant) else listed[:depth]
        return Ranking(
            query,
            formula,
            seen,
            rows=rows.astype(np.int32),  # Every query keeps its own, so these are small copies.
            values=values[rows[:k]],
            relevant=relevant.astype(np.int32),
            average_precision=float(precisions.sum() / max(len(relevant), 1)),
            precision=np.count_nonzero(ranks <= k) / k,
        )


def _recogniser(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that tells from scaled distances which queries helped to train the model."""
    from scipy.spatial import KDTree

    tree = KDTree(np.nan_to_num(model.fingerprints))
    columns = landmarks(len(model.reference_ids))

    def was_seen(scaled: np.ndarray) -> np.ndarray:
        gaps, _ = tree.query(np.nan_to_num(scaled[..., columns].mean(axis=0)), p=np.inf)
        return gaps < COPY / 10

    return was_seen


def _items_of(model: Model, store: Store) -> Inputs:
    """Return the store's items, with each set of near copies as one group, which its queries do not meet."""
    items = from_store(model, store).read()
    units = unit_codes(group_codes(items.groups), store.copies).tolist()
    names = {unit: group for unit, group in zip(units, items.groups, strict=True) if group}
    return items._replace(groups=[names.get(unit, f"copies of {store.path} {unit}") for unit in units])


def _references(model: Model) -> Inputs:
    labels = list(map(str, model.reference_labels))
    return Inputs(model.reference_ids, labels, [""] * len(labels), model.reference_images, {})


def _read_queries(model: Model, new: NewItems, archive: Inputs | None, workers: int | None) -> Inputs:
    """Return the queries. Names that are not files are ids in the store that is searched."""
    if not archive or not new.paths or any(path.exists() for path in new.paths):
        with open_inputs(model, new) as unread:
            return unread.read(workers)
    rows = locate([path.as_posix() for path in new.paths], archive.ids)
    if lost := [path for path, row in zip(new.paths, rows, strict=True) if row < 0]:
        raise InputError(f"{some(lost)}: there is no such file, and no such id in the store. Check the name.")
    return archive.take(rows)


class _ArchiveDistances(Distances):
    """The distances from the queries to every item of a store."""

    def __init__(self, store: Store, model: Model, queries: Inputs, items: Inputs) -> None:
        super().__init__(model.views, len(queries.ids), len(store))
        self._store = store
        self._queries = vectors_from(model, queries.values)
        self._items = vectors_from(model, items.values)
        self._rows = locate(queries.ids, items.ids)
        self._stored = {view.name for view in model.views if self._is_stored(view)}
        matrices = [view.name for view in model.views if not view.metric]
        if lacking := [name for name in matrices if name not in self._stored]:
            raise InputError(
                f"{some(lacking)} came as matrices, and {store.path} does not hold the queries' rows of "
                "them. Index the queries into that store and name them by id, or leave out --in."
            )

    def _is_stored(self, view: View) -> bool:
        """Tell whether the store has the queries' rows. Ids prove little, so the values must agree too."""
        if view.fitted or (self._rows < 0).any() or self._store.views[view.name].metric != view.metric:
            return False
        given = self._queries[view.name]
        stored = self._items[view.name][self._rows]
        return given.shape == stored.shape and not (given != stored).sum()

    def _layer(self, layer: int, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
        view = self.views[layer]
        if view.name in self._stored:
            return self._store.distances(self._rows[queries], references, [view.name])[0]
        return view.compare(self._queries[view.name][queries], self._items[view.name])[:, references]
