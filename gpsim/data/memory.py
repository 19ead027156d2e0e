"""Data in memory, in the form of files, so that it passes through the same readers as a file does."""

import io
import os
import stat
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, cast

import numpy as np

from gpsim.data.reading.columns import Expected
from gpsim.data.reading.imports import Import
from gpsim.data.reading.items import Items
from gpsim.data.reading.matrix import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class MemoryFile:
    """A file that has no path of its own, with as much of a path's interface as the readers use.

    It is named after the argument that it came from, so that is what messages call it.
    """

    name: str
    read_bytes: Callable[[], bytes]  # An image is encoded when it is read, so that no copies pile up.
    size: int
    suffix: str  # What tells the readers its kind.
    images: Mapping[int, Path] = field(default_factory=dict)  # By row, if it is a table that has some.
    copy: str = os.devnull  # What the system's `open` finds. Images are never opened that way.

    parent = Path()  # The paths in a table start from the current folder.

    @property
    def is_frame(self) -> bool:
        """Whether it is the CSV text of a data frame, whose first line is known to be the header."""
        return self.suffix == ".csv"

    def __str__(self) -> str:
        return self.name

    def __fspath__(self) -> str:
        return self.copy

    def exists(self) -> bool:
        return True

    def is_file(self) -> bool:
        return True

    def is_dir(self) -> bool:
        return False

    def samefile(self, other: object) -> bool:
        return self is other

    def stat(self) -> os.stat_result:
        no_device = -1
        return os.stat_result((stat.S_IFREG, id(self), no_device, 1, 0, 0, self.size, 0, 0, 0))

    def open(self, mode: str = "r", **options: Any) -> IO:
        stream = io.BytesIO(self.read_bytes())
        return stream if "b" in mode else io.TextIOWrapper(stream, **options)


def encoded_image(name: str, encode: Callable[[], bytes], size: int) -> Path:
    """Return an image file in memory. Its format is told from its content, whatever the suffix."""
    return cast("Path", MemoryFile(name, encode, size, ".tif"))


def table_file(name: str, text: str, images: Mapping[int, Path] | None = None) -> Path:
    """Return a file in memory that holds this CSV text. `images` stand in for the paths of their rows."""
    # The readers of tables open them by name, so the text waits in a private file while it is in use.
    with NamedTemporaryFile(delete=False) as copy:
        size = copy.write(text.encode())
    file = MemoryFile(name, Path(copy.name).read_bytes, size, ".csv", images or {}, copy.name)
    weakref.finalize(file, Path(copy.name).unlink, missing_ok=True)
    return cast("Path", file)


def with_images(items: Items, table: object) -> Items:
    """Return the items of a table, with any images in memory that came with it."""
    if not isinstance(table, MemoryFile) or not table.images:
        return items
    return replace(items, paths=[table.images.get(row, path) for row, path in enumerate(items.paths)])


def is_in_memory(file: object) -> bool:
    """Tell whether a file stands for data in memory, and so has no path that could be recorded."""
    return isinstance(file, MemoryFile)


@dataclass(frozen=True)
class ArrayImport(Import):
    """Features, distances or similarities that are an array already, with rows in the items' order."""

    values: np.ndarray = field(kw_only=True, compare=False)

    def read(self, expected: Expected) -> dict[str, Matrix]:
        return {str(self.name): Matrix(str(self.path), self.values)}

    def notes(self, items: Items) -> None:
        """Return nothing, since an array has no columns that could name patients or a split."""
