"""`gpsim index`, `classify` and `search` as Python functions, which see registered descriptors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from descriptors.registry import TEXT
from gpsim.cluster.settings import read_cluster
from gpsim.core.files import check_not_input
from gpsim.data.indexing import build
from gpsim.data.reading.imports import parse_imports
from gpsim.data.reading.roles import check_roles
from gpsim.data.reading.sources import read_source

if TYPE_CHECKING:
    from gpsim.model.model import Model
    from gpsim.model.predictions import Predictions
    from gpsim.model.retrieval import Search

Place = str | Path
Columns = Mapping[str, str | Sequence[str] | None]  # For each role its header or headers, or None for none.


def index(
    source: Place,
    output: Place,
    descriptors: str | Sequence[str] | None = None,
    *,
    labels: Place | None = None,
    test: Place | None = None,
    columns: Columns | None = None,
    features: Sequence[str] | None = None,
    distances: Sequence[str] | None = None,
    similarities: Sequence[str] | None = None,
    workers: int | None = None,
    cluster: Place | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> None:
    """Write a store, or add to one. The arguments are the command's options.

    `columns` gives the header for a role, as in `{"label": "grade", "group": ["MRN", "site"]}`.
    """
    names = descriptors.split(",") if isinstance(descriptors, str) else descriptors
    if names is not None:
        names = [name for name in names if name.strip().lower() not in ("", "none")]
    roles = check_roles(columns)
    files = parse_imports(features, distances, similarities, roles)
    labels, test, cluster = (Path(place) if place else None for place in (labels, test, cluster))
    needs_images = not files if names is None else any(name.strip().lower() != TEXT for name in names)
    items = read_source(Path(source), labels, test, roles, files, needs_images)
    scans = [path for case in items.cases for path in case.paths.values()]
    check_not_input(
        Path(output), [Path(source), labels, *items.paths, *scans, *(file.path for file in files)]
    )
    build.index(items, Path(output), read_cluster(cluster, workers, scheduler), names, files, force)


def classify(
    model: "Model | Place",
    *inputs: Place,
    columns: Columns | None = None,
    workers: int | None = None,
    cluster: Place | None = None,
    scheduler: str | None = None,
) -> "Predictions":
    """The predictions for images, folders, tables or a store."""
    from gpsim.model import classification

    place = read_cluster(Path(cluster) if cluster else None, workers, scheduler)
    return classification.classify(_loaded(model), list(map(Path, inputs)), (), place, check_roles(columns))


def explain(
    model: "Model | Place", *inputs: Place, columns: Columns | None = None, workers: int | None = None
) -> list[dict[str, Any]]:
    """What `classify --explain --json` prints."""
    from gpsim.model import classification

    return classification.explain(_loaded(model), list(map(Path, inputs)), (), workers, check_roles(columns))


def search(
    model: "Model | Place",
    *queries: Place,
    within: Place | None = None,
    k: int = 10,
    label: object = None,
    columns: Columns | None = None,
    workers: int | None = None,
) -> "Search":
    """The nearest references, or items of the store `within`. `label` names the class whose formula ranks."""
    from gpsim.model import retrieval

    store = Path(within) if within else None
    paths, roles = list(map(Path, queries)), check_roles(columns)
    return retrieval.search(_loaded(model), paths, store, k, label, (), workers, roles=roles)


def _loaded(model: "Model | Place") -> "Model":
    from gpsim import load_model

    return load_model(model) if isinstance(model, str | Path) else model
