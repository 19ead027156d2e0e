"""What a model knows about the machine that trained it.

People share model files, so those hold no absolute path. The paths lie beside the model, in the run folder.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gpsim.core import hdf5
from gpsim.core.files import read_text
from gpsim.core.layout import PATHS_FILE
from gpsim.data.reading.items import Image, is_absolute, portable_id
from gpsim.data.views import View


class Whereabouts(NamedTuple):
    ids: list[str]  # The references', in full.
    images: Sequence[Image]
    weights: dict[str, str]  # By the name of the embedding.

    def to_json(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)


def read_whereabouts(model_file: Path, ids: list[str]) -> Whereabouts | None:
    """Return what lies beside a model file, unless that is about other references than these."""
    path = model_file.with_name(PATHS_FILE)
    if not path.is_file():
        return None
    with hdf5.reading(path):
        content = json.loads(read_text(path))
        beside = Whereabouts(
            content["ids"], [Image(*image) for image in content["images"]], content["weights"]
        )
    return beside if list(map(portable_id, beside.ids)) == ids else None


def portable_view(view: View) -> View:
    """Name a folder of weights by its last part, so that it is looked for in the current folder."""
    if view.weights and is_absolute(view.weights):
        return replace(view, weights=f"./{PureWindowsPath(view.weights).name}")
    return view
