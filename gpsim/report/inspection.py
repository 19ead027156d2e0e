"""What `gpsim inspect` says about a model, a run, a sweep or a store, as plain data."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.files import read_text
from gpsim.core.layout import METRICS_FILE, is_sweep, model_file, parts_folder, run_folder
from gpsim.data.reading.items import Items
from gpsim.data.store import Store
from gpsim.model.model import Model, load_model


def inspect(path: Path, labels: Sequence[str] = ()) -> dict[str, Any]:
    """Of a model, only the classes that `labels` name, if any."""
    if not path.exists() and parts_folder(path).is_dir():
        raise InputError(f"{path} is not finished. If its command has stopped, run it again to go on.")
    if is_sweep(path):
        from gpsim.sweeps.status import read_status

        status = read_status(path)
        return inspect(run_folder(path), labels) | status if status["state"] == "finished" else status
    with hdf5.open_own(model_file(path), "model", "annotator", "store") as file:
        kind = hdf5.kind_of(file)
    if kind == "store":
        with Store(path) as store:
            return _describe_store(store)
    if kind == "annotator":
        facts = _describe_annotator(path)
    else:
        facts = describe_model(load_model(path, vectors=False), labels)
    if (path / METRICS_FILE).exists():
        with hdf5.reading(path / METRICS_FILE):
            facts["metrics"] = json.loads(read_text(path / METRICS_FILE))
    return facts


def describe_model(model: Model, labels: Sequence[str] = ()) -> dict[str, Any]:
    classes = list(dict.fromkeys(map(model.label, labels))) or sorted(model.formulas)
    return {
        "kind": "model",
        "classes": classes,
        "formulas": {str(label): str(model.formulas[label]) for label in classes},
        "simplified": {str(label): str(model.formulas[label].simplified()) for label in classes},
        "sizes": {str(label): len(model.formulas[label]) for label in classes},
        "ffp4": {str(label): model.fitness[label][0] for label in classes},
        "validation_ffp4": {str(label): model.fitness[label][1] for label in classes},
        "importance": {str(label): model.importance[label] for label in classes},
        "candidates": {
            str(label): [
                {"formula": str(formula), "ffp4": fitness, "validation_ffp4": validated, "size": len(formula)}
                for formula, fitness, validated in model.candidates[label]
            ]
            for label in classes
        },
        "scales": dict(zip(model.names, model.scales.tolist(), strict=True)),
        "weights": model.rule.named_weights(model.names),
        "settings": model.settings.model_dump(),
        "references": model.reference_ids,
    }


def _describe_annotator(path: Path) -> dict[str, Any]:
    from gpsim.annotate import model

    return model.load_model(path).describe()


def _describe_store(store: Store) -> dict[str, Any]:
    items, twins = store.items, defaultdict[int, list[str]](list)
    for name, first in zip(items.ids, store.identical.tolist(), strict=True):
        twins[first].append(name)
    return {
        "kind": "store",
        "items": len(store),
        "classes": dict(sorted(Counter(filter(None, items.labels)).items())),
        "unlabelled": items.labels.count(""),
        "splits": {name: _parts(items, name) for name in items.splits},
        "descriptors": {
            view.name: {"source": view.source, "metric": view.metric} for view in store.views.values()
        },
        "duplicates": len(store) - len(twins),
        "identical": [ids for ids in twins.values() if len(ids) > 1],
    }


def _parts(items: Items, split: str) -> dict[str, int]:
    """Rows with no label count as test rows, unless no row has one, as in a store of CT cases."""
    marks = items.marks(split).tolist() if any(items.labels) else items.splits[split]
    return dict(Counter(mark or "train" for mark in marks))
