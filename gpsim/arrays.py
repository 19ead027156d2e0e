"""Blocks of distances from the arrays that Python callers give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from descriptors import InputError
from gpsim import imports
from gpsim.model import Block, Model


def as_distances(X: Any, names: Sequence[str]) -> np.ndarray:
    """Checked float32 distances (query, item, descriptor). A 2-D array is one descriptor."""
    X = np.asarray(X)
    X = X[..., None] if X.ndim == 2 else X
    if X.ndim != 3 or X.shape[2] != len(names) or not X.size:
        raise InputError(
            f"X has the shape {X.shape}. Give distances shaped (queries, items, {len(names)}), "
            f"with the descriptors {', '.join(names)} along the last axis."
        )
    # As integers, finite floats without a sign are exactly those below infinity: one pass checks all.
    if X.dtype == np.float32 and X.view(np.uint32).max() < np.float32("inf").view(np.uint32):
        return X
    result = np.empty(X.shape, np.float32)
    with np.errstate(over="ignore"):
        result[...] = X
    if not (result.min() >= 0 and result.max() < np.inf):
        for i, name in enumerate(names):
            imports.check_finite(f"X, in descriptor {name},", X[..., i], None, None)
            result[..., i] = imports.distances(
                f"Negative values in data: X, in descriptor {name},", X[..., i], None, None
            )
    return result


def take(X: np.ndarray, rows: np.ndarray | slice, columns: np.ndarray) -> np.ndarray:
    """A block (descriptor, query, reference) of what `as_distances` returns."""
    return X[rows].take(columns, axis=1).transpose(2, 0, 1)


def reference_columns(model: Model, width: int, place: str) -> np.ndarray:
    if width not in model.columns:
        raise InputError(
            f"{place} has {width} columns, but needs {' or '.join(map(str, sorted(model.columns)))}: "
            "one for each reference, or for each item that training was given, in that order."
        )
    return model.columns[width]


def block_of(model: Model, X: Any) -> tuple[Block, int]:
    """The block for `Model.predict`'s input, and the number of queries."""
    if not isinstance(X, Mapping) and np.ndim(X) == 2 and model.views[0].columns is not None:
        table = np.asarray(X)
        if table.shape[1] != model.views[0].table_width:
            raise InputError(
                f"X has {table.shape[1]} columns. Give the {model.views[0].table_width} that training had."
            )
        X = {view.name: table[:, view.columns] for view in model.views}
    if not isinstance(X, Mapping):
        distances = as_distances(X, model.names)
        columns = reference_columns(model, distances.shape[1], "X")
        return lambda span: take(distances, span, columns), len(distances)

    values = {}
    for view in model.views:
        if view.name not in X:
            raise InputError(f"X lacks the descriptor {view.name!r}. Give all of {', '.join(model.names)}.")
        given = X[view.name]
        if not view.metric:
            distances = as_distances(given, [view.name])[..., 0]
            given = distances[:, reference_columns(model, distances.shape[1], f"X[{view.name!r}]")]
        elif not hasattr(given, "tocsr"):
            given = np.atleast_2d(given)
            imports.check_finite(f"X, in descriptor {view.name},", given, None, None)
        values[view.name] = given
    return block_from(model, values)


def block_from(model: Model, values: Mapping[str, Any]) -> tuple[Block, int]:
    """The block for each descriptor's vectors or, where it has none, its distances to the references."""
    counts = {name: given.shape[0] for name, given in values.items()}
    if len(set(counts.values())) > 1:
        raise InputError(
            f"The descriptors have different numbers of rows: {counts}. Give each a row per new item."
        )
    for name, references in model.vectors.items():
        if values[name].shape[1] != references.shape[1]:
            raise InputError(
                f"The descriptor {name!r} has {values[name].shape[1]} values per item here, and "
                f"{references.shape[1]} in the model. Give the same features as in training."
            )

    def block(span: slice) -> list[np.ndarray]:
        return [
            model.compare(v, values[v.name][span]) if v.metric else values[v.name][span] for v in model.views
        ]

    return block, max(counts.values())
