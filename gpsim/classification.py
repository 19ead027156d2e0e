"""Classifying what `gpsim classify` is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpsim import explanation
from gpsim.arrays import block_from
from gpsim.imports import Import
from gpsim.inputs import read_inputs
from gpsim.model import Model
from gpsim.predictions import Predictions


def classify(
    model: Model, inputs: Sequence[Path], files: Sequence[Import] = (), workers: int | None = None
) -> Predictions:
    items = read_inputs(model, inputs, files, workers)
    predicted, scores = model.decide(*block_from(model, items.values), workers)
    return Predictions(
        items.ids, list(map(str, predicted.tolist())), scores.tolist(), model.settings.decision
    )


def explain(
    model: Model, inputs: Sequence[Path], files: Sequence[Import] = (), workers: int | None = None
) -> list[dict[str, Any]]:
    items = read_inputs(model, inputs, files, workers)
    block, _ = block_from(model, items.values)
    return [
        {"id": name, **explanation.explain(model, np.asarray(block(slice(row, row + 1))))}
        for row, name in enumerate(items.ids)
    ]
