"""New items as a model needs them, from images, tables, stores and imported files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from descriptors import InputError
from descriptors.arrays import ragged
from descriptors.contract import Descriptor
from descriptors.loading import is_image
from descriptors.volume.case import Case
from gpsim.cluster.settings import Cluster
from gpsim.core import hdf5
from gpsim.core.errors import some, unknown
from gpsim.core.threads import SLAB, spans
from gpsim.data.indexing.extraction import extract
from gpsim.data.indexing.recipes import check_same, descriptor_of
from gpsim.data.reading.cases import check_new_cases
from gpsim.data.reading.columns import Expected
from gpsim.data.reading.imports import Import
from gpsim.data.reading.items import Image, Items, check_ids, locate, row_numbers
from gpsim.data.reading.matrix import Matrix
from gpsim.data.reading.roles import Roles
from gpsim.data.reading.sources import from_folder, from_table
from gpsim.data.store import Store
from gpsim.data.views import View
from gpsim.model.arrays import reference_columns

TEXT_TABLE = (
    "a table with a text column, whose cells may be empty. "
    "Or train a model without text, by naming the other descriptors in --set descriptors=NAME,NAME."
)


class Trained(Protocol):
    """What reading needs of a model. The last three matter only for imported matrices."""

    @property
    def views(self) -> list[View]: ...
    @property
    def reference_ids(self) -> list[str]: ...
    @property
    def columns(self) -> dict[int, np.ndarray]: ...
    @property
    def signature(self) -> np.ndarray: ...


class Inputs(NamedTuple):
    ids: list[str]
    labels: list[str]  # This and the next have an empty string where nothing is said.
    groups: list[str]
    images: Sequence[Image]  # Empty unless every item has one.
    values: dict[str, Any]  # By descriptor: vectors, inputs if it is fitted, or distances to the references.
    cases: Sequence[Case] = ()  # Empty unless every item is a CT case.

    def take(self, rows: np.ndarray) -> "Inputs":
        def part(column: Sequence) -> list:
            return [column[row] for row in rows] if column else []

        values = {name: values[rows] for name, values in self.values.items()}
        ids, labels, groups = part(self.ids), part(self.labels), part(self.groups)
        return Inputs(ids, labels, groups, part(self.images), values, part(self.cases))


Given = Callable[[slice], Any]  # One descriptor's values for some of the items.


class Source(NamedTuple):
    """Items whose values have not been read or extracted yet."""

    items: Items
    given: dict[str, Given]
    descriptors: Sequence[Descriptor] = ()  # Those that come from the items' images or scans.
    digests: Sequence[str] = ()  # Of those files, where a store has them.

    def read(self, workers: int | None = None) -> Inputs:
        items, values = self.items, {name: given(slice(None)) for name, given in self.given.items()}
        if self.descriptors:
            values |= extract(items.subjects, self.descriptors, Cluster(workers=workers))
        return Inputs(items.ids, items.labels, items.groups, items.images(self.digests), values, items.cases)


def read_inputs(
    model: Trained,
    inputs: Sequence[Path],
    files: Sequence[Import] = (),
    workers: int | None = None,
    roles: Roles | None = None,
) -> Inputs:
    with open_inputs(model, inputs, files, roles) as source:
        return source.read(workers)


@contextmanager
def open_inputs(
    model: Trained, inputs: Sequence[Path], files: Sequence[Import], roles: Roles | None = None
) -> Iterator[Source]:
    """The items of all inputs, in order. Imported files have a row for each of those items."""
    if not any(map(hdf5.is_hdf5, inputs)):
        yield _from_files(model, inputs, files, roles or {})
        return
    if len(inputs) > 1 or files:
        raise InputError("A store is read on its own. Run the command once for it, and once for the rest.")
    with Store(inputs[0]) as store:
        yield from_store(model, store)


def from_store(model: Trained, store: Store) -> Source:
    given = {view.name: _values_in(model, view, store) for view in model.views}
    return Source(store.items, given, digests=store.digests)


def _values_in(model: Trained, view: View, store: Store) -> Given:
    own = store.views.get(view.name)
    if view.source == "text" and not store.items.texts:
        raise InputError(f"The model needs text, and {store.path} has none. Index {TEXT_TABLE}")
    alike = own and (own.is_imported if view.is_imported else own.source == view.source)
    if not own or not alike or bool(own.metric) < bool(view.metric):
        raise InputError(
            f"{store.path} lacks the model's descriptor {view.name!r} ({view.source}). "
            "Index it as the training store was."
        )
    if not view.is_imported:
        check_same(view, own, "The model", store.path)
        return partial(store.vectors, view.name)
    if own.allows_gaps and not view.allows_gaps:
        raise InputError(
            f"{store.path} has missing values in {view.name!r}. Fill them in, and index it again."
        )
    if view.metric:
        order = view.feature_order(own.features, store.path)
        return lambda span: store.vectors(view.name, span)[:, order]
    references = locate(model.reference_ids, store.items.ids)
    first = store.distances(references[:1], references, [view.name])[0, 0]
    # Ids alone prove little: any two tables may number their rows alike.
    known = model.signature[model.views.index(view)]
    if (references < 0).any() or not np.allclose(first, known, 1e-3, 1e-3 * known.mean()):
        raise InputError(
            f"{store.path} does not hold the model's references with their {view.name!r} distances. "
            "Index the new items together with the training items, or pass their distances to those "
            f"with --{view.source} {view.name}=FILE."
        )
    return lambda span: store.distances(range(len(store))[span], references, [view.name])[0]


def _from_files(model: Trained, inputs: Sequence[Path], files: Sequence[Import], roles: Roles) -> Source:
    wanted = [view.name for view in model.views if view.source == "image"]
    parts = [_items_in(path, roles, bool(wanted), alone=len(inputs) == 1) for path in inputs]
    ids = [name for part in parts for name in part.ids]
    check_ids("The input", ids)
    ids, given = _imported(model, files, ids, inputs[0] if inputs else Path())

    def joined(name: str) -> list:
        """Nothing, unless every item has it."""
        cells = [cell for part in parts for cell in getattr(part, name)]
        return cells if len(cells) == len(ids) else []

    labels, groups = (joined(name) or [""] * len(ids) for name in ("labels", "groups"))
    items = Items(Path(), ids, labels, groups, {}, joined("paths"), joined("texts"), joined("cases"))
    for view in model.views:
        if view.source == "text":
            if not items.texts:
                raise InputError(f"The model needs each item's text. Give {TEXT_TABLE}")
            given[view.name] = ragged(items.texts).__getitem__
    if wanted and not items.paths:
        raise InputError(
            f"The model needs each item's image, for {some(wanted)}. "
            "Give images, a folder, or a table with a path column, which --column path=HEADER can name."
        )
    descriptors = [descriptor_of(view, "The model") for view in model.views if view.is_extracted]
    if descriptors and not wanted:
        check_new_cases(descriptors, items.cases)
    return Source(items, given, descriptors)


def _items_in(path: Path, roles: Roles, needs_images: bool, alone: bool) -> Items:
    if is_image(path):
        return Items(path, [str(path)], [""], [""], paths=[path])
    if path.suffix.lower() in (".npy", ".mat"):
        raise InputError(f"{path} is not an image or a table. Pass it with --features or --distances.")
    if not path.is_dir():
        return from_table(path, (), roles, needs_images)
    items = from_folder(path, roles)
    return items if alone else replace(items, ids=[f"{path}/{name}" for name in items.ids])


def _imported(
    model: Trained, files: Sequence[Import], ids: list[str], table: Path
) -> tuple[list[str], dict[str, Given]]:
    """The model's imported descriptors. With no ids, the first file names the items."""
    views = {view.name: view for view in model.views if view.is_imported}
    features = {name for view in views.values() for name in view.features or ()}
    given: dict[str, Given] = {}
    for file in files:
        known, widths = (ids, []) if file.source == "features" else (model.reference_ids, list(model.columns))
        expected = Expected(set(known), len(ids) or None, widths, features=features)
        for name, matrix in file.read(expected).items():
            if name not in views and file.is_bundle:
                continue
            if name not in views:
                raise unknown("imported descriptor in the model named", name, views)
            view = views[name]
            if file.source == view.source and file.metric not in (None, view.metric):
                raise InputError(f"The model compares {name!r} by {view.metric}. Remove ':{file.metric}'.")
            if name in given or file.source != view.source:
                raise InputError(f"Give {name!r} once, and as the model had it: --{view.source} {name}=FILE.")
            ids = ids or list(matrix.rows or row_numbers(len(matrix.values)))
            given[name] = _values_from(model, view, matrix, ids, file.rows_of(matrix, ids, table))
    if lacking := [f"--{view.source} {name}=FILE" for name, view in views.items() if name not in given]:
        raise InputError(
            f"The model was trained on imported data. Give the new items' with {' '.join(lacking)}, "
            "or give a store."
        )
    for values, span in product(given.values(), spans(len(ids), SLAB)):
        values(span)  # So that a wrong value is refused before the work starts.
    return ids, given


def _values_from(model: Trained, view: View, matrix: Matrix, ids: list[str], rows: np.ndarray) -> Given:
    if view.metric:
        order = view.feature_order(matrix.columns, matrix.place)
        return lambda span: matrix.by_rows(rows[span], ids[span]).finite(gaps=view.allows_gaps)[:, order]
    references, own = model.reference_ids, view.self_similarity
    columns = reference_columns(references, model.columns, matrix)
    if view.source == "similarities" and own is None:
        raise InputError(
            f"The similarity {view.name!r} of an item to itself varies, and {matrix.place} does not give it "
            "for the new items. Index them together with the training items, and classify that store."
        )

    def distances(span: slice) -> np.ndarray:
        part = matrix.by_rows(rows[span], ids[span]).by_columns(columns, references)
        return part.distances() if own is None else part.distances_below(own)

    return distances
