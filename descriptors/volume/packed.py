"""The checksum of compressed NRRD and MetaImage data. ITK ignores it, and reads garbled voxels as sound."""

import re
import zlib
from pathlib import Path

from descriptors.volume.case import HEADER_BYTES, files_of

_END = re.compile(rb"^(ElementDataFile *=.*|\r?)\n", re.MULTILINE)
_PACKED = re.compile(rb"^(encoding: *gz|CompressedData *= *T)", re.MULTILINE | re.IGNORECASE)
_SKIPS = re.compile(rb"^(line ?skip:|HeaderSize *=) *-?[1-9]", re.MULTILINE | re.IGNORECASE)
_CHUNK = 1 << 16


def read_header(path: Path) -> bytes:
    """Return the lines that come before the voxels."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    end = _END.search(start)
    return start[: end.end()] if end else start


def check_sum(path: Path, header: bytes, most: int) -> None:
    """Inflate the data up to its checksum, or up to `most` bytes."""
    data = files_of(path)[-1]
    if not _PACKED.search(header) or _SKIPS.search(header):
        return
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either gzip or zlib.
    with data.open("rb") as file:
        file.seek(len(header) if data == path else 0)
        while most >= 0 and not stream.eof:
            if not (chunk := file.read(_CHUNK)):
                raise EOFError("its compressed data has no end")
            most -= len(stream.decompress(chunk))
