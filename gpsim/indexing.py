"""From items and imported files to a store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from descriptors import InputError
from descriptors.distances import Vectors
from descriptors.registry import resolve
from gpsim.cluster.settings import Cluster
from gpsim.errors import some
from gpsim.extraction import discard, extract
from gpsim.files import check_target
from gpsim.imports import Import
from gpsim.items import Items
from gpsim.layout import parts_folder
from gpsim.pairs import all_pairs
from gpsim.progress import log
from gpsim.store import Store, write_store
from gpsim.views import View, check_names

MAX_ITEMS = 20_000  # A matrix of this side takes 1.6 GB.


def index(
    items: Items,
    path: Path,
    cluster: Cluster,
    descriptors: Sequence[str] | None = None,
    files: Sequence[Import] = (),
    force: bool = False,
) -> None:
    """Write a store. Where the items have images, `descriptors` defaults to the default set."""
    check_target(path, force)
    if len(items.ids) > MAX_ITEMS:
        raise InputError(
            f"{items.origin} has {len(items.ids):,} items, and a store holds at most {MAX_ITEMS:,}. "
            "Index a sample."
        )
    chosen = resolve((["default"] if items.paths else []) if descriptors is None else descriptors)
    if not (items.paths if chosen else files):
        raise InputError(
            f"{items.origin} gives nothing to compare items by. Name descriptors and give it a path column, "
            "or pass --features, --distances or --similarities."
        )
    # Imports go first, so that a wrong one stops the job before the slow part.
    imported = [entry for file in files for entry in file.load(items)]
    check_names([descriptor.name for descriptor in chosen] + [view.name for view, _ in imported])
    parts = parts_folder(path)
    vectors = extract(items.paths, chosen, cluster, parts) if chosen else {}
    entries = [(View(d.name, "image", d.metric), vectors[d.name]) for d in chosen] + imported

    def with_distances() -> Iterator[tuple[View, Vectors | None, np.ndarray]]:
        for view, values in entries:
            yield (
                (view, values, all_pairs(values, view, cluster.threads))
                if view.metric
                else (view, None, values)
            )

    write_store(path, items, with_distances(), force)
    discard(parts)
    with Store(path) as store:
        _report(store)


def _report(store: Store) -> None:
    ids, labels = store.items.ids, store.items.labels
    clashes = [
        f"{ids[first]} ({labels[first]}) = {ids[row]} ({labels[row]})"
        for row, first in enumerate(store.identical)
        if labels[row] and labels[first] and labels[row] != labels[first]
    ]
    if clashes:
        log.warning(f"Identical items have different labels: {some(clashes)}. Check those labels.")
    if unlabelled := [name for name, label in zip(ids, labels, strict=True) if not label]:
        log.warning(
            f"{len(unlabelled)} items have no label, so they will be classified but not scored: "
            f"{some(unlabelled, 3)}."
        )
    log.info(
        f"Wrote {store.path}: {len(ids)} items in {len(set(labels) - {''})} classes, "
        f"with {', '.join(store.views)}."
    )
