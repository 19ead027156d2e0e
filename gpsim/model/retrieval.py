"""Similarity search: the items nearest to a query, under the formula of its class."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.errors import some
from gpsim.core.names import folded
from gpsim.core.progress import log
from gpsim.core.threads import in_threads
from gpsim.data.reading.imports import Import
from gpsim.data.reading.items import locate
from gpsim.data.reading.roles import Roles
from gpsim.data.splits import codes, group_codes, unit_codes
from gpsim.data.store import Store
from gpsim.data.views import View
from gpsim.model.arrays import block_from, check_kinds, vectors_from
from gpsim.model.inputs import Inputs, from_store, read_inputs
from gpsim.model.model import Block, Model, landmarks, leaves
from gpsim.model.ranges import spaced

DEPTH = 10_000  # Ranks that average precision counts, and that a TREC run lists.
COPY = 1e-4  # Of the mean distance. Items nearer than this under every descriptor are the same.


class Ranking(NamedTuple):
    query: int
    formula: Any  # The class whose formula ranked.
    seen: bool  # Whether the query helped to train the model. Only stores and labelled queries are checked.
    rows: np.ndarray  # The nearest items.
    values: np.ndarray
    relevant: np.ndarray  # All items of the query's class. Empty if the query is not scored.
    average_precision: float
    precision: float


@dataclass(frozen=True, repr=False)
class Search:
    queries: Inputs
    items: Inputs
    k: int
    rankings: list[Ranking]

    @property
    def scored(self) -> list[Ranking]:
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
        """A row for each query and rank."""
        return [
            {
                "query": self.queries.ids[ranking.query],
                "formula": ranking.formula,
                "rank": rank,
                "id": self.items.ids[row],
                "label": self.items.labels[row],
                "value": float(str(value)) if np.isfinite(value) else None,  # With a float32's digits.
            }
            for ranking in self.rankings
            for rank, (row, value) in enumerate(zip(ranking.rows[: self.k], ranking.values, strict=False), 1)
        ]

    def __repr__(self) -> str:
        return f"<gpsim search: {len(self.rankings)} queries among {len(self.items.ids)} items>"


def search(
    model: Model,
    inputs: Sequence[Path],
    within: Path | None = None,
    k: int = 10,
    label: object = None,
    files: Sequence[Import] = (),
    workers: int | None = None,
    whole: bool = False,
    roles: Roles | None = None,
) -> Search:
    """With `whole`, rankings keep the ranks that are scored, in place of the k nearest."""
    if k < 1:
        raise InputError(f"k is {k}. Ask for 1 item or more.")
    named = None if label is None else model.label(label)
    with ExitStack() as stack:
        store = stack.enter_context(Store(within)) if within else None
        items = _items_of(model, store) if store else _references(model)
        queries = _read_queries(model, inputs, files, workers, items if store else None, roles)
        block, count = block_from(model, queries.values)
        check_kinds(model, {name: queries.values[name][spaced(count)] for name in model.ranges})
        among = _distances_in(store, model, queries, items) if store else None
        rank = _Ranker(model, queries, items, k, whole)
        is_store = any(map(hdf5.is_hdf5, inputs))
        was_seen = _recogniser(model) if is_store or any(queries.labels) else None

        def work(span: slice) -> list[Ranking]:
            distances, rows = np.asarray(block(span)), range(count)[span]
            scaled = leaves(distances, model.scales)
            seen = was_seen(scaled) if was_seen else np.zeros(len(rows), bool)
            formulas = [named] * len(rows)
            if named is None:
                formulas = model.decide(lambda part: distances[:, part], len(rows))[0].tolist()
            scaled = leaves(among(span), model.scales) if among else scaled
            return list(map(rank, rows, formulas, seen.tolist(), scaled.swapaxes(0, 1)))

        rankings = list(chain(*in_threads(work, model.batches(count), workers)))
    if is_store and 0 < len(new := [ranking for ranking in rankings if not ranking.seen]) < count:
        log.info(f"Leaving out the queries that trained the model ({count - len(new)}).")
        rankings = new
    return Search(queries, items, k, rankings)


class _Ranker:
    """Ranks the items for a query, and scores that if the query has a label and is new to the model."""

    def __init__(self, model: Model, queries: Inputs, items: Inputs, k: int, whole: bool) -> None:
        self._model, self._labels, self._k, self._whole = model, queries.labels, k, whole
        if any(queries.labels):
            count, labels = len(queries.labels), map(folded, [*queries.labels, *items.labels])
            self._query_classes, self._classes = np.split(codes(labels), [count])
            groups = group_codes([*queries.groups, *items.groups])
            self._query_groups, self._groups = np.split(groups, [count])
            self._labelled = np.array(items.labels) != ""

    def __call__(self, query: int, formula: Any, seen: bool, scaled: np.ndarray) -> Ranking:
        k, depth = self._k, max(self._k, DEPTH)
        listed, values = self._model.ranked(formula, scaled)
        judged, relevant = listed, np.empty(0, int)
        if self._labels[query] and not seen:
            # A scored query meets neither its own group nor that of any copy of itself.
            own = np.append(self._groups[scaled.max(axis=0) < COPY], self._query_groups[query])
            listed = listed[~np.isin(self._groups, own)[listed]]
            judged = listed[self._labelled[listed]]  # An item without a label is neither right nor wrong.
            relevant = judged[self._classes[judged] == self._query_classes[query]]
        ranks = 1 + np.flatnonzero(np.isin(judged[:depth], relevant, kind="table"))
        average = (np.arange(1, len(ranks) + 1) / ranks).sum() / max(len(relevant), 1)
        figures = float(average), np.count_nonzero(ranks <= k) / k
        rows = (judged if len(relevant) else listed)[:depth] if self._whole else listed[:k]
        rows, relevant = rows.astype(np.int32), relevant.astype(np.int32)  # Every query keeps its own.
        return Ranking(query, formula, seen, rows, values[rows[:k]], relevant, *figures)


def _recogniser(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """Tells from their `leaves` which queries helped to train the model."""
    from scipy.spatial import KDTree

    tree, marks = KDTree(np.nan_to_num(model.fingerprints)), landmarks(len(model.reference_ids))
    return lambda scaled: tree.query(np.nan_to_num(scaled[..., marks].mean(axis=0)), p=np.inf)[0] < COPY / 10


def _items_of(model: Model, store: Store) -> Inputs:
    """Return the store's items, with each set of near copies as one group, which its queries do not meet."""
    items = from_store(model, store).read()
    units = unit_codes(group_codes(items.groups), store.copies).tolist()
    names = {unit: group for unit, group in zip(units, items.groups, strict=True) if group}
    return items._replace(groups=[names.get(unit, f"copies of {store.path} {unit}") for unit in units])


def _references(model: Model) -> Inputs:
    labels = list(map(str, model.reference_labels))
    return Inputs(model.reference_ids, labels, [""] * len(labels), model.reference_images, {})


def _read_queries(
    model: Model,
    inputs: Sequence[Path],
    files: Sequence[Import],
    workers: int | None,
    items: Inputs | None,
    roles: Roles | None,
) -> Inputs:
    """Names that are not files are ids in the store that is searched."""
    if not items or not inputs or any(path.exists() for path in inputs):
        return read_inputs(model, inputs, files, workers, roles)
    rows = locate([path.as_posix() for path in inputs], items.ids)
    if lost := [path for path, row in zip(inputs, rows, strict=True) if row < 0]:
        raise InputError(f"{some(lost)}: there is no such file, and no such id in the store. Check the name.")
    return items.take(rows)


def _distances_in(store: Store, model: Model, queries: Inputs, items: Inputs) -> Block:
    """From the queries to every item of the store."""
    ours, theirs = vectors_from(model, queries.values), vectors_from(model, items.values)
    rows, everything = locate(queries.ids, items.ids), np.arange(len(store))

    def is_held(view: View) -> bool:
        """Ids alone prove little, so the queries' vectors, or distances to the references, must agree too."""
        if view.fitted or (rows < 0).any() or store.views[view.name].metric != view.metric:
            return False
        own, other = ours[view.name], theirs[view.name][rows]
        return own.shape == other.shape and not (own != other).sum()

    held = [view.name for view in model.views if is_held(view)]
    if lacking := [view.name for view in model.views if not view.metric and view.name not in held]:
        raise InputError(
            f"{some(lacking)} came as matrices, and {store.path} does not hold the queries' rows of them. "
            "Index the queries into that store and name them by id, or leave out --in."
        )

    def layers(span: slice) -> Iterator[np.ndarray]:
        for view in model.views:
            if view.name in held:
                yield store.distances(rows[span], everything, [view.name])[0]
            else:
                yield view.compare(ours[view.name][span], theirs[view.name])

    return lambda span: list(layers(span))
