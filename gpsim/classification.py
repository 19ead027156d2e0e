"""Classifying what `gpsim classify` is given: images, tables, stores and imported files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from descriptors import InputError
from descriptors.loading import IMAGE_SUFFIXES
from descriptors.registry import resolve
from gpsim import hdf5, imports
from gpsim.arrays import block_from, reference_columns
from gpsim.errors import some, unknown
from gpsim.extraction import extract
from gpsim.grids import Grid
from gpsim.imports import Import
from gpsim.items import check_ids, locate
from gpsim.model import Model
from gpsim.predictions import Predictions
from gpsim.sources import from_folder, from_table, row_numbers
from gpsim.store import Store
from gpsim.views import View


def classify(
    model: Model, inputs: Sequence[Path], files: Sequence[Import] = (), workers: int | None = None
) -> Predictions:
    """Classify the items of all inputs, in order. Imported files have a row for each of those items."""
    if any(map(hdf5.is_hdf5, inputs)):
        if len(inputs) > 1 or files:
            raise InputError(
                "A store is classified on its own. Run the command once for it, and once for the rest."
            )
        with Store(inputs[0]) as store:
            ids, values = (
                store.items.ids,
                {view.name: _from_store(model, view, store) for view in model.views},
            )
    else:
        ids, values = _from_files(model, inputs, files, workers)
    predicted, scores = model.decide(*block_from(model, values), workers)
    return Predictions(
        ids, [str(label) for label in predicted.tolist()], scores.tolist(), model.settings.decision
    )


def _from_store(model: Model, view: View, store: Store) -> Any:
    own = store.views.get(view.name)
    if not own or (own.source == "image") != (view.source == "image") or bool(own.metric) < bool(view.metric):
        raise InputError(
            f"{store.path} lacks the model's descriptor {view.name!r} ({view.source}). Index it as the training store was."
        )
    if view.metric:
        return store.vectors(view.name)
    references = locate(model.reference_ids, store.items.ids)
    block = store.distances(np.arange(len(store)), references, [view.name])[0]
    mean = block[references].mean(dtype=np.float64) or 1
    # Ids alone prove little: any two tables may number their rows alike.
    if (references < 0).any() or not np.isclose(
        mean, model.scales[model.names.index(view.name)], rtol=1e-3, atol=0
    ):
        raise InputError(
            f"{store.path} does not hold the model's references with their {view.name!r} distances. Index the new items "
            f"together with the training items, or pass their distances to those with --{view.source} {view.name}=FILE."
        )
    return block


def _from_files(
    model: Model, inputs: Sequence[Path], files: Sequence[Import], workers: int | None
) -> tuple[list[str], dict[str, Any]]:
    ids, paths = list[str](), list[Path]()
    for path in inputs:
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir():
            ids.append(str(path))
            paths.append(path)
        else:
            items = from_folder(path) if path.is_dir() else from_table(path)
            ids += (
                [f"{path}/{name}" for name in items.ids] if path.is_dir() and len(inputs) > 1 else items.ids
            )
            paths += items.paths
    check_ids("The input", ids)

    views = {view.name: view for view in model.views if view.source != "image"}
    values: dict[str, Any] = {}
    for file in files:
        known, widths = (ids, []) if file.source == "features" else (model.reference_ids, list(model.columns))
        for name, grid in file.grids(known, len(ids) or None, widths):
            if name not in views:
                raise unknown("imported descriptor in the model named", name, views)
            if (
                name in values
                or file.source != views[name].source
                or file.metric not in (None, views[name].metric)
            ):
                raise InputError(
                    f"Give {name!r} once, and as the model had it: --{views[name].source} {name}=FILE."
                )
            ids = ids or grid.rows or row_numbers(len(grid.values))
            values[name] = (
                imports.features(grid, ids)
                if views[name].metric
                else _to_references(model, views[name], grid, ids)
            )
    if lacking := [f"--{view.source} {name}=FILE" for name, view in views.items() if name not in values]:
        raise InputError(
            f"The model was trained on imported data. Give the new items' with {' '.join(lacking)}, or give a store."
        )
    if wanted := [view.name for view in model.views if view.source == "image"]:
        if not paths or len(paths) != len(ids):
            raise InputError(
                f"The model needs each item's image, for {some(wanted)}. Give images, a folder, or a table with a path column."
            )
        values.update(extract(paths, resolve(wanted), workers))
    return ids, values


def _to_references(model: Model, view: View, grid: Grid, ids: list[str]) -> np.ndarray:
    height, width = grid.values.shape
    references = model.reference_ids
    if (
        grid.columns
        and (locate(references, grid.columns) >= 0).any()
        and grid.columns != [str(i) for i in range(width)]
    ):
        columns = imports.order(grid.place, grid.columns, width, references)
    else:
        columns = reference_columns(model, width, grid.place)
    values = grid.values[np.ix_(imports.order(grid.place, grid.rows, height, ids), columns)]
    imports.check_finite(grid.place, values, ids, references)
    if view.source == "distances":
        return imports.distances(grid.place, values, ids, references)
    if view.self_similarity is None:
        raise InputError(
            f"The similarity {view.name!r} of an item to itself varies, and {grid.place} does not give it for the "
            "new items. Index them together with the training items, and classify that store."
        )
    return imports.from_similarities(grid.place, values, view.self_similarity, ids, references)
