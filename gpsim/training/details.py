"""What a run's report needs beyond its results: how to repeat it, and which images to show."""

import platform
import shlex
from importlib.metadata import version
from typing import Any

import numpy as np

from gpsim.core.version import __version__
from gpsim.data.store import Store
from gpsim.model.model import Model, leaves
from gpsim.model.predictions import Predictions
from gpsim.model.settings import PRESETS, Settings, make_settings
from gpsim.training.data import Data

LIBRARIES = "numpy", "scipy", "numba", "deap", "scikit-learn"
MISTAKES, NEIGHBOURS = 12, 3


def details(store: Store, data: Data, model: Model, predictions: Predictions) -> dict[str, Any]:
    path = str(store.path.absolute())
    return {
        "command": shlex.join(["gpsim", "train", path, "-o", "rerun", *_options(model.settings)]),
        "store": path,
        "store_sha256": store.digest,
        "versions": {"gpsim": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        "mistakes": _mistakes(data, model, predictions),
        "groups": {data.ids[row]: int(data.groups[row]) for row in data.split.test},
        "images": {data.ids[row]: data.images[row] for row in data.split.test if data.images},
    }


def _options(settings: Settings) -> list[str]:
    """The shortest way to name these settings on the command line."""

    def options(preset: str) -> list[str]:
        usual, words = make_settings(preset, {}), ["--preset", preset]
        for key, value in settings:
            if value != getattr(usual, key):
                words += ["--set", f"{key}={','.join(value) if isinstance(value, tuple) else value}"]
        return words

    return min(map(options, PRESETS), key=len)


def _mistakes(data: Data, model: Model, predictions: Predictions) -> dict[str, list[str]]:
    """The most confident, with their nearest references under the rule that decided."""
    test, truth = data.split.test, data.labels[data.split.test]
    wrong = np.flatnonzero((truth != "") & (truth != np.array(predictions.predicted, str)))
    worst = sorted(wrong.tolist(), key=lambda i: -predictions.scores[i])[:MISTAKES]
    scaled = leaves(data.distances(test[worst], data.references), model.scales)
    found = {}
    for i, own in zip(worst, scaled.swapaxes(0, 1), strict=True):
        if model.stack:
            rows, _ = model.stack.ranked(own)
        else:
            rows, _ = model.ranked(predictions.predicted[i], own)
        found[predictions.ids[i]] = [model.reference_ids[row] for row in rows[:NEIGHBOURS]]
    return found
