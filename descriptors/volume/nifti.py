"""Ways around two weaknesses of ITK's NIfTI reader."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp

DAMAGE = EOFError, gzip.BadGzipFile, zlib.error
_SMALL = 1 << 21


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def unpacked_if_small(path: Path) -> Iterator[Path]:
    """ITK inflates a file's start anew for each look at its header, which is most of a crop's time."""
    if _is_packed(path):
        with gzip.open(path) as stream:
            content = stream.read(_SMALL)
        if len(content) < _SMALL:
            handle, name = mkstemp(".nii")
            try:
                with os.fdopen(handle, "wb") as copy:
                    copy.write(content)
                yield Path(name)
            finally:
                Path(name).unlink()
            return
    yield path


def check_length(path: Path, needed: int) -> None:
    """ITK reads a truncated or garbled file without a word, and makes up voxels."""
    length = path.stat().st_size
    if _is_packed(path):
        with gzip.open(path) as stream:
            length = stream.seek(needed)
            stream.read(1 << 20)  # On to the end, where the checksum is.
    if length < needed:
        raise EOFError(f"it has {length:,} of {needed:,} bytes")
