"""What all reports share: the templates, and pictures that live in the page."""

import io
from base64 import b64encode
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from descriptors import InputError
from gpsim import __version__
from gpsim.threads import in_threads

SIDE = 96  # Of a thumbnail, in pixels.


def render(template: str, **context: Any) -> str:
    """The page for a template that extends base.html. Whatever is not `Markup` is escaped."""
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    environment.filters.update(percent=partial(_number, form=".1%"), decimals=_number)
    return environment


def _number(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)


def picture(pixels: np.ndarray, side: int = SIDE) -> str:
    """A data URL of RGB pixels, shrunk to fit a square. It carries none of a file's metadata."""
    from PIL import Image

    image, stream = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.BOX, None)
    image.save(stream, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{b64encode(stream.getvalue()).decode()}"


def thumbnails(paths: Iterable[str], workers: int | None = None) -> dict[str, str | None]:
    """A picture for each path, or None where the image has moved or cannot be read."""
    from descriptors.loading import load_image

    def thumbnail(path: str) -> str | None:
        try:
            return picture(load_image(Path(path)))
        except InputError:
            return None

    paths = list(filter(None, dict.fromkeys(paths)))
    return dict(zip(paths, in_threads(thumbnail, paths, workers), strict=True))
