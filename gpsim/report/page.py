"""What all reports share: the templates, and pictures that live in the page."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from descriptors import InputError, sha256
from gpsim.core.pictures import SIDE, picture
from gpsim.core.threads import in_threads
from gpsim.core.version import __version__
from gpsim.data.reading.items import Image


def render(template: str, **context: Any) -> str:
    """Return the page of a template that extends base.html. Whatever is not `Markup` is escaped."""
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


def thumbnails(images: Iterable[Image], workers: int | None = None) -> dict[Image, str | None]:
    """Return a picture of each image, or None where its file has moved or changed."""
    from descriptors.loading import load_image

    def thumbnail(image: Image) -> str | None:
        with suppress(InputError, OSError):
            if not image.digest or image.digest == sha256(Path(image.path)):
                return picture(load_image(Path(image.path), least=3 * SIDE // 4))
        return None

    images = list(dict.fromkeys(images))
    return dict(zip(images, in_threads(thumbnail, images, workers), strict=True))
