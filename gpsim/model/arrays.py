"""Distances to a model's references, from the arrays that Python callers give."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from descriptors import InputError
from descriptors.arrays import ragged
from gpsim.core.errors import some, unknown
from gpsim.data.distances import ArrayDistances, Distances
from gpsim.data.reading.items import locate
from gpsim.data.reading.matrix import Matrix, is_numbering
from gpsim.data.views import SCALED, View
from gpsim.model.parts import ModelParts
from gpsim.model.ranges import check_kind, spaced


def layer(name: str, values: np.ndarray) -> Matrix:
    return Matrix(f"X, in descriptor {name},", values)


def as_distances(X: Any, names: Sequence[str]) -> np.ndarray:
    """Return checked float32 distances (query, item, descriptor). A 2-D array is one descriptor."""
    X = np.asarray(X)
    X = X[..., None] if X.ndim == 2 else X
    if X.ndim != 3 or X.shape[2] != len(names) or not X.size:
        raise InputError(
            f"X has the shape {X.shape}. Give distances shaped (queries, items, {len(names)}), "
            f"with the descriptors {', '.join(names)} along the last axis."
        )
    with np.errstate(over="ignore"):
        values = X.astype(np.float32, copy=False)
    # As integers, finite floats without a sign are exactly those below infinity: one pass checks all.
    if values.view(np.uint32).max() < np.float32("inf").view(np.uint32):
        return values
    return np.dstack([layer(name, X[..., i]).distances() for i, name in enumerate(names)])


def reference_columns(references: list[str], by_width: dict[int, np.ndarray], matrix: Matrix) -> np.ndarray:
    """Return the references' columns: by id where the header has ids, else by position."""
    header, width = matrix.columns or [], matrix.values.shape[1]
    if matrix.names_items(references) and not (is_numbering(header) and min(locate(references, header)) < 0):
        columns = matrix.order(header, references)
        if is_numbering(header) and not np.array_equal(columns, by_width.get(width, columns)):
            raise InputError(
                f"The header of {matrix.place} counts {some(header, 3)}, which could be ids or mere "
                "positions. Remove it, and put the columns in the order of the items that training was given."
            )
        return columns
    matrix.check_header_counts(references)
    if width not in by_width:
        hint = " Transpose it." if len(matrix.values) in by_width else ""
        raise InputError(
            f"{matrix.place} has {width} columns, but needs {' or '.join(map(str, sorted(by_width)))}: "
            f"one for each reference, or for each item that training was given, in that order.{hint}"
        )
    return by_width[width]


def _header(X: Any) -> list[str]:
    """Return a data frame's column names."""
    return list(map(str, getattr(X, "columns", ())))


def distances_of(model: ModelParts, X: Any) -> Distances:
    """Return the distances to the references for what `Model.predict` takes."""
    columns_of = partial(reference_columns, model.reference_ids, model.columns)
    if not isinstance(X, Mapping) and np.ndim(X) < 3 and model.views[0].columns is not None:
        X = _cut_table(model, X)
    if not isinstance(X, Mapping):
        array = as_distances(X, model.names)
        columns = columns_of(Matrix("X", array[..., 0], None, _header(X)))
        distances = ArrayDistances(model.views, array.transpose(2, 0, 1)).part(references=columns)
        sample = distances.block(range(len(array))[spaced(len(array))])
        check_kinds(model, dict(zip(model.names, sample, strict=True)))
        return distances
    values = {}
    for view in model.views:
        if view.name not in X:
            raise InputError(f"X lacks the descriptor {view.name!r}. Give all of {', '.join(model.names)}.")
        given = X[view.name]
        if view.fitted not in (None, SCALED):
            given = _inputs(model, view, given)
        elif not view.metric:
            matrix = as_distances(given, [view.name])[..., 0]
            given = matrix[:, columns_of(Matrix(f"X[{view.name!r}]", matrix, None, _header(given)))]
        elif not hasattr(given, "tocsr"):
            order = view.feature_order(_header(given), "X")
            given = layer(view.name, np.atleast_2d(given)[:, order]).finite()
        values[view.name] = given
    distances = QueryDistances(model, values)
    check_kinds(model, {name: values[name][spaced(distances.n_queries)] for name in model.ranges})
    return distances


def check_kinds(model: ModelParts, samples: Mapping[str, Any]) -> None:
    """Refuse imported values that are plainly not what training had, by a sample of the new rows."""
    for view in model.views:
        if known := model.ranges.get(view.name):
            vectors = _vectors(model, view, samples[view.name])
            check_kind(view, known, vectors, model.states.get(view.name))


def _inputs(model: ModelParts, view: View, given: Any) -> np.ndarray:
    """Check and return what a fitted descriptor makes its vectors from."""
    if view.features:
        values = np.atleast_2d(np.asarray(given, np.float32))[:, view.feature_order(_header(given), "X")]
        if values.shape[1:] != (len(view.features),):
            raise InputError(
                f"X[{view.name!r}] has the shape {values.shape}. Give rows of {len(view.features)}."
            )
        return values
    entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if view.source == "text":
        sound, wanted = all(isinstance(entry, str) for entry in entries), "strings, with '' for no text"
    else:
        width = model.states[view.name]["codebook"].shape[1]
        form = np.uint8, (width,)
        sound = all(isinstance(e, np.ndarray) and (e.dtype, e.shape[1:]) == form for e in entries)
        wanted = f"uint8 arrays of keypoints, each with {width} columns"
    if not sound:
        raise InputError(f"X[{view.name!r}] is not what the descriptor takes. Give a list of {wanted}.")
    return ragged(entries)


def _cut_table(model: ModelParts, X: Any) -> dict[str, Any]:
    """Return each view's part of an estimator's table: by name where both have names, else by position."""
    if hasattr(X, "columns") and model.views[0].features:
        return {view.name: X for view in model.views}
    table, width = np.atleast_2d(X), model.views[0].table_width
    if table.shape[1] != width:
        raise InputError(f"X has {table.shape[1]} columns. Give the {width} that training had.")
    return {view.name: table[:, view.columns] for view in model.views}


def vectors_from(model: ModelParts, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return each descriptor's vectors, made from its inputs if it is fitted. A matrix's rows stay."""
    values = {view.name: _vectors(model, view, values[view.name]) for view in model.views}
    counts = {name: given.shape[0] for name, given in values.items()}
    if len(set(counts.values())) > 1:
        raise InputError(
            f"The descriptors have different numbers of rows: {counts}. Give each a row per new item."
        )
    return values


def _vectors(model: ModelParts, view: View, given: Any) -> Any:
    if view.fitted:
        state = model.states[view.name]
        _check_width(view, given, state.get("width"))
        given = view.method.transform(state, given)
    if view.name in model.vectors:
        _check_width(view, given, model.vectors[view.name].shape[1])
    return given


def _check_width(view: View, given: Any, width: Any) -> None:
    if width is not None and given.shape[1] != width:
        raise InputError(
            f"The descriptor {view.name!r} has {given.shape[1]} values per item here, and {width} in the "
            "model. Give the same features as in training, as a 2-D table with a row for each item."
        )


class QueryDistances(Distances):
    """The distances from new items to a model's references, from what `vectors_from` takes."""

    def __init__(self, model: ModelParts, values: Mapping[str, Any]) -> None:
        self.values = vectors_from(model, values)
        super().__init__(model.views, self.values[model.names[0]].shape[0], len(model.reference_classes))
        self._reference_vectors = model.vectors

    def _layer(self, layer: int, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
        view = self.views[layer]
        distances = self.values[view.name][queries]
        if view.metric:
            distances = view.compare(distances, self._reference_vectors[view.name])
        # Decisions need all the references, and that should cost no copy.
        is_all = np.array_equal(references, np.arange(self.n_references))
        return distances if is_all else distances[:, references]


def positions(owner: str, columns: Any, header: list[str], width: int) -> list[int]:
    """Return the columns of an estimator's table that positions, a slice or column names stand for."""
    if not isinstance(columns, slice):
        columns = np.atleast_1d(np.asarray(columns, object)).tolist()
        for column in columns:
            if isinstance(column, str) and not header:
                raise InputError(
                    f"The {owner} names the column {column!r}, but X has no column names. Give a "
                    "data frame (in a Pipeline, with set_output(transform='pandas')), or use positions."
                )
            if isinstance(column, str) and column not in header:
                raise unknown(f"column for the {owner} named", column, header)
        columns = [header.index(column) if isinstance(column, str) else column for column in columns]
    try:
        chosen = np.arange(width)[columns].tolist()
    except (IndexError, TypeError):
        chosen = []
    if not chosen:
        raise InputError(f"The {owner} has the columns {columns}. Choose from X's {width}.")
    return chosen
