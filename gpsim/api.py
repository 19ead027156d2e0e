"""`gpsim index` and `gpsim classify` as Python functions, which see registered descriptors."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpsim import indexing
from gpsim.cluster.settings import read_cluster
from gpsim.files import check_not_input
from gpsim.imports import parse_imports
from gpsim.sources import read_source

if TYPE_CHECKING:
    from gpsim.model import Model
    from gpsim.predictions import Predictions

Place = str | Path


def index(
    source: Place,
    output: Place,
    descriptors: str | Sequence[str] | None = None,
    *,
    labels: Place | None = None,
    test: Place | None = None,
    features: Sequence[str] | None = None,
    distances: Sequence[str] | None = None,
    similarities: Sequence[str] | None = None,
    workers: int | None = None,
    cluster: Place | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> None:
    """Write a store, or add to one. The arguments are the command's options."""
    names = descriptors.split(",") if isinstance(descriptors, str) else descriptors
    if names is not None:
        names = [name for name in names if name.strip().lower() not in ("", "none")]
    files = parse_imports(features, distances, similarities)
    labels, test, cluster = (Path(place) if place else None for place in (labels, test, cluster))
    items = read_source(Path(source), labels, test)
    scans = [path for case in items.cases for path in case.paths.values()]
    check_not_input(
        Path(output), [Path(source), labels, *items.paths, *scans, *(file.path for file in files)]
    )
    indexing.index(items, Path(output), read_cluster(cluster, workers, scheduler), names, files, force)


def classify(model: "Model | Place", *inputs: Place, workers: int | None = None) -> "Predictions":
    """The predictions for images, folders, tables or a store."""
    from gpsim import classification, load_model

    model = load_model(model) if isinstance(model, str | Path) else model
    return classification.classify(model, list(map(Path, inputs)), (), workers)
