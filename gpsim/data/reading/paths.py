"""The files that a table names, also where it was written on Windows or macOS."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

from descriptors.loading import IMAGE_SUFFIXES
from gpsim.core.names import folded
from gpsim.core.progress import log


def find_files(table: Path, cells: Sequence[str]) -> list[Path]:
    """Return a path for each cell, relative to the table. One that leads nowhere stays as it is written."""
    listing = cache(_listing)

    def find(name: str) -> Path:
        return _respell(table.parent / name, listing)

    names = [cell.replace("\\", "/") for cell in cells]
    if root := _foreign_root(names, find):
        log.info(f"Looking in {table.parent} for the files that {table} has in {root}")
        names = [name.removeprefix(root) for name in names]
    return list(map(find, names))


def finds_images(table: Path, cells: Sequence[str]) -> bool:
    """Tell whether any of a sample of the cells names a file, as a path from the table's folder."""
    sample = [cell for cell in cells[:: len(cells) // 20 + 1] if cell]
    return any(_exists(path) and path.is_file() for path in find_files(table, sample))


def _foreign_root(names: list[str], find: Callable[[str], Path]) -> str:
    """Return the part of paths such as C:/study/ct/1.png that the table's folder stands for here.

    It is one for the whole table, so that two paths never lead to one file.
    """
    first = next((name for name in names if name[1:3] == ":/" or name[:2] == "//"), "")
    if first and not _exists(find(first)):
        for end in range(len(PureWindowsPath(first).drive), len(first)):
            if first[end] == "/" and _exists(find(first[end:].lstrip("/"))):
                return first[: end + 1]
    return ""


def _respell(path: Path, listing: Callable[[Path], dict[str, list[str]]]) -> Path:
    """Return the path as it is spelled on this disk.

    Other systems do not tell letter cases apart, or the two encodings of an accent. Data sets also
    name their images without the extension.
    """
    if _exists(path):
        return path
    spelled = Path(path.anchor)
    for part in path.relative_to(spelled).parts:
        names = listing(spelled).get(folded(part), [])
        if len(names) == 1:
            spelled /= names[0]
        elif _exists(spelled / part):
            spelled /= part
        else:
            return path
    return spelled


def _listing(folder: Path) -> dict[str, list[str]]:
    """Return a folder's entries by their folded names, and its images also by their stems."""
    names: dict[str, list[str]] = {}
    stems: dict[str, list[str]] = {}
    with suppress(OSError):
        for entry in folder.iterdir():
            names.setdefault(folded(entry.name), []).append(entry.name)
            if entry.suffix.lower() in IMAGE_SUFFIXES:
                stems.setdefault(folded(entry.stem), []).append(entry.name)
    return stems | names


def _exists(path: Path) -> bool:
    with suppress(OSError):  # A name that is too long, for one.
        return path.exists()
    return False
