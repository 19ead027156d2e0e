"""What a model knows about the machine that trained it.

People share model files, so those hold no absolute path. The paths lie beside the model, in the run folder.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gpsim import hdf5
from gpsim.files import read_text
from gpsim.layout import PATHS_FILE
from gpsim.reading.items import Image
from gpsim.views import View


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
        found = Whereabouts(
            content["ids"], [Image(*image) for image in content["images"]], content["weights"]
        )
    return found if found.ids == ids or portable_ids(found.ids) == ids else None


def portable_ids(ids: list[str]) -> list[str]:
    """Cut ids that are absolute paths down to the fewest last parts that still tell them apart."""
    parts = {name: PureWindowsPath(name).parts[1:] for name in ids if _is_absolute(name)}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        cut = ["/".join(parts[name][-depth:]) if name in parts else name for name in ids]
        if len(set(cut)) == len(ids):
            return cut
    # Only their drives tell these apart, or a relative id has taken the name.
    return [
        f"{row + 1}/{'/'.join(parts[name][-1:])}" if name in parts else name for row, name in enumerate(ids)
    ]


def portable_view(view: View) -> View:
    """Name a folder of weights by its last part, so that it is looked for in the current folder."""
    if view.weights and _is_absolute(view.weights):
        return replace(view, weights=f"./{PureWindowsPath(view.weights).name}")
    return view


def _is_absolute(name: str) -> bool:
    return name.startswith(("/", "\\")) or name[1:3] in (":/", ":\\")
