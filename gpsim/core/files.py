"""This module reads text, and writes files and folders so that a crash loses nothing."""

import glob
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from descriptors import InputError
from gpsim.core.layout import optional_files

BLOCK = 2**18


def require_file(path: Path) -> None:
    """Raise `InputError` unless the path is a file."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file."""
    return "".join(read_blocks(path))


def read_blocks(path: Path, opener: Callable[..., Any] = open) -> Iterator[str]:
    """Yield the text of a UTF-8 file in blocks of whole lines, each of about `BLOCK` characters.

    A packed file needs its own `opener`, such as `gzip.open`.
    """
    require_file(path)
    with suppress(UnicodeDecodeError), opener(path, "rt", encoding="utf-8-sig") as file:
        while "\0" not in (block := file.read(BLOCK) + file.readline()):
            if not block:
                return
            yield block
    raise InputError(
        f"{path} is not UTF-8 text. Unpack it if it is an archive; save a spreadsheet as 'CSV UTF-8'."
    )


def check_target(path: Path, force: bool, markers: Sequence[str] = ()) -> None:
    """Refuse an output that is taken or cannot be written, before any work is spent on it.

    With `markers` the output is a folder, which gpsim knows for its own by files that match them.
    """
    with _naming_failures(path):
        _check_free(path, force, markers)
        target = path.resolve()
        # The folders that lead to it may not exist yet, and are not made before there is a result.
        home = next(folder for folder in _new_draft(target).parents if folder.exists())
        probe = home / _new_draft(target).name
        try:
            probe.write_bytes(b"?")
        finally:
            _remove(probe)


def _check_free(path: Path, force: bool, markers: Sequence[str]) -> None:
    """Refuse an output that holds anything, unless `force` is set and it may be replaced."""
    if not path.exists():
        return
    if not (path.is_dir() if markers else path.is_file()):
        raise InputError(
            f"{path} exists and is not a {'folder' if markers else 'file'}. Choose another name."
        )
    if markers:
        if path.samefile("."):
            raise InputError(f"{path} is the current folder. Name a new folder inside it.")
        drafts = _drafts(path, path.resolve().name)
        if not set(path.iterdir()).difference(drafts):
            return
        # A writer that was killed may have taken a marker away, but then its drafts are left.
        was_cut_short = any(draft.suffix == ".old" for draft in drafts)
        if not was_cut_short and not all(any(path.glob(marker)) for marker in markers):
            raise InputError(
                f"{path} holds other files than this command writes. Choose a new or empty folder."
            )
    elif not path.stat().st_size:
        return
    if not force:
        raise InputError(
            f"{path} already exists. Choose another name, or replace it with --force (force=True in Python)."
        )


def check_not_input(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of the inputs. Even --force must not replace what a command reads."""
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of this command's inputs. Choose another name for the output.")


@contextmanager
def writing(path: Path, force: bool, markers: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a hidden draft of a file or a folder, which takes the place of `path` only once it is whole."""
    with _naming_failures(path):
        _check_free(path, force, markers)
        target = path.resolve()
        draft = _new_draft(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if markers:
                draft.mkdir()
            else:
                draft.touch()
            yield draft
            for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
            _check_free(path, force, markers)
            if markers and target.exists():
                _replace_contents(draft, target, markers)
            else:
                draft.replace(target)
        finally:
            _remove(draft)
    for abandoned in [*_drafts(target.parent, target.name), *_drafts(target, target.name)]:
        _remove(abandoned)


def write_text(path: Path, text: str, force: bool = True) -> None:
    """Write a UTF-8 file, which appears only once it is whole."""
    with writing(path, force) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    """Turn a failure to write into an `InputError` that names the path."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {cause}. Check the free space and the permissions.") from None


def _new_draft(target: Path) -> Path:
    """Name a draft. That of an existing folder lies inside it, as its parent may be on another disk."""
    home = target if target.is_dir() else target.parent
    return home / f".{target.name}.{secrets.token_hex(4)}.draft"


def _drafts(folder: Path, name: str) -> list[Path]:
    """Return the drafts of `name` in a folder, with the old files that were set aside for them."""
    stem = f".{glob.escape(name)}.{'?' * 8}"
    return [*folder.glob(f"{stem}.draft"), *folder.glob(f"{stem}.draft.old")]


def _replace_contents(draft: Path, target: Path, markers: Sequence[str]) -> None:
    """Exchange gpsim's own files in a folder, and touch neither the folder nor the user's files in it.

    All the old files leave before a new one comes, so a kill never leaves a mix of two runs.
    After a failure or Ctrl-C, the old files are put back.
    """
    new = {file.relative_to(draft) for file in draft.rglob("*") if file.is_file()}
    _check_places(target, new)
    old = {name for name in new | optional_files(target) if (target / name).is_file()}

    def importance(name: Path) -> tuple[Any, ...]:
        """Sort first what the folder is known by, and last the pages that are known by its report."""
        return str(name) != markers[0], str(name) not in markers, len(name.parts), name

    aside = draft.with_name(f"{draft.name}.old")
    leaving = [(target / name, aside / name) for name in sorted(old, key=importance, reverse=True)]
    coming = [(draft / name, target / name) for name in sorted(new, key=importance)]
    begun = []
    try:
        aside.mkdir()
        for source, destination in leaving + coming:
            begun.append((source, destination))
            destination.parent.mkdir(parents=True, exist_ok=True)
            _move(source, destination, linger=source == target / markers[0])
    except BaseException:
        for source, destination in reversed(begun):
            if destination.exists():
                destination.replace(source)
        _remove(aside)
        raise
    _remove(aside)


def _check_places(target: Path, names: Iterable[Path]) -> None:
    """Refuse a folder in which something of the user's stands in the way of these files."""
    for name in names:
        if (target / name).is_dir():
            raise InputError(f"{target / name} is a folder, where gpsim writes a file. Rename it.")
        for folder in (target / parent for parent in name.parents[:-1]):
            if folder.is_symlink() or folder.is_file():
                raise InputError(f"{folder} is a link or a file, where gpsim writes a folder. Rename it.")


def _move(source: Path, destination: Path, linger: bool) -> None:
    """Move a file. With `linger` it keeps its old name too, so that a folder is never without its model."""
    if linger:
        with suppress(OSError):  # Not every file system has hard links.
            destination.hardlink_to(source)
            return
    source.replace(destination)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)
