"""Reading text, and writing so that a crash loses nothing."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from descriptors import InputError
from gpsim.layout import case_pages

BLOCK = 2**18


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")


def read_text(path: Path) -> str:
    return "".join(read_blocks(path))


def read_blocks(path: Path) -> Iterator[str]:
    """The text, in whole lines of about `BLOCK` characters together."""
    require_file(path)
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8-sig") as file:
        while "\0" not in (block := file.read(BLOCK) + file.readline()):
            if not block:
                return
            yield block
    raise InputError(
        f"{path} is not UTF-8 text. Unpack it if it is an archive; save a spreadsheet as 'CSV UTF-8'."
    )


def check_target(path: Path, force: bool, markers: Sequence[str] = ()) -> None:
    """Refuse to write over something. `markers` mean a folder, which gpsim knows by files that match them."""
    if not path.exists():
        return
    if not (path.is_dir() if markers else path.is_file()):
        raise InputError(
            f"{path} exists and is not a {'folder' if markers else 'file'}. Choose another name."
        )
    if markers and path.samefile("."):
        raise InputError(f"{path} is the current folder. Name a new folder inside it.")
    if not (any(path.iterdir()) if markers else path.stat().st_size):
        return
    if not all(any(path.glob(marker)) for marker in markers):
        raise InputError(f"{path} holds other files than this command writes. Choose a new or empty folder.")
    if not force:
        raise InputError(
            f"{path} already exists. Choose another name, or replace it with --force (force=True in Python)."
        )


def check_not_input(output: Path, inputs: Iterable[Path | None]) -> None:
    """Even --force must not replace what the command reads."""
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of this command's inputs. Choose another name for the output.")


@contextmanager
def writing(path: Path, force: bool, markers: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only once it is whole."""
    check_target(path, force, markers)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.mkdir() if markers else draft.touch()
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        check_target(path, force, markers)
        if markers and target.exists():
            _replace_folder(draft, target)
        else:
            draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {cause}. Check the free space and the permissions.") from None
    finally:
        _remove(draft)
    for abandoned in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 8}.draft"):
        _remove(abandoned)


def write_text(path: Path, text: str, force: bool = True) -> None:
    with writing(path, force) as draft:
        draft.write_text(text, encoding="utf-8")


def _replace_folder(draft: Path, target: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside first."""
    pages = case_pages(target)
    for own in (target / entry.name for entry in draft.iterdir() if entry.is_dir()):
        if own.is_symlink() or own.is_file():
            raise InputError(f"{own} is a link or a file, where gpsim writes a folder. Rename it.")

    def replaced(folder: str, names: list[str]) -> list[str]:
        """Only what gpsim writes. The user's own notes and scans stay, at any depth."""
        places = (Path(folder, name).relative_to(target) for name in names)
        return [p.name for p in places if (draft / p).is_file() or p in pages]

    shutil.copytree(target, draft, symlinks=True, ignore=replaced, dirs_exist_ok=True)
    old = target.rename(draft.with_suffix(".old"))
    draft.rename(target)
    _remove(old)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()
