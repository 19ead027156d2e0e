"""Classifying what `gpsim classify` is given."""

from collections.abc import Sequence
from pathlib import Path

from gpsim.arrays import block_from
from gpsim.imports import Import
from gpsim.inputs import read_inputs
from gpsim.model import Model
from gpsim.predictions import Predictions


def classify(
    model: Model, inputs: Sequence[Path], files: Sequence[Import] = (), workers: int | None = None
) -> Predictions:
    ids, _, values, _ = read_inputs(model, inputs, files, workers)
    predicted, scores = model.decide(*block_from(model, values), workers)
    return Predictions(ids, list(map(str, predicted.tolist())), scores.tolist(), model.settings.decision)
