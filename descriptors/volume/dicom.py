"""DICOM files as frames: single pictures, each of which knows where it lies in the patient."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import iter_pixels

from descriptors import InputError, brief
from descriptors.loading import dicom_codecs
from descriptors.loading.picture import Unreadable
from descriptors.volume.case import files_of
from descriptors.volume.stored import damaged

_PREAMBLE = 128
_AXIAL = 1, 0, 0, 0, 1, 0

# Few scanners follow the standard to the letter, and pydicom's remarks on that name no file.
warnings.filterwarnings("ignore", module=r"pydicom\.")


class File(NamedTuple):
    path: Path
    data: Dataset  # Empty if not even its header can be read. Its pixels stay on the disk until asked for.


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong. pydicom raises errors of many types, and only on access."""
    try:
        yield
    except Unreadable as error:
        cause, remedy = error.args
        raise InputError(f"{path} cannot be read, as {cause}. {remedy}") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise damaged(path, brief(error)) from None


def is_dicom(path: Path) -> bool:
    """Tell whether a file starts as DICOM does, or ends before it could say otherwise."""
    with path.open("rb") as file:
        start = file.read(_PREAMBLE + 4)
    if start[_PREAMBLE:] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0"):  # Old files have no preamble.
        return True
    return len(start) < _PREAMBLE + 4 and b"DICM".startswith(start.lstrip(b"\0"))


def read_files(path: Path) -> list[File]:
    """Return the headers of one DICOM file, or of all those in a folder."""
    files = []
    for file in filter(is_dicom, files_of(path)):
        try:
            with parsing(file):
                files.append(File(file, dcmread(file, force=True, defer_size=1024)))
        except InputError:  # That matters only if the file belongs to what is wanted.
            files.append(File(file, Dataset()))
    return files


@dataclass(frozen=True, eq=False)
class Frame:
    """A single slice's file, or one frame of a multi-frame file. Vectors are (z, y, x), as in `Grid`."""

    file: File
    index: int

    def group(self, name: str) -> Dataset:
        """Return a functional group: the frame's own, else the shared one, else the file's top level."""
        data = self.file.data
        own = (data.get("PerFrameFunctionalGroupsSequence") or [])[self.index : self.index + 1]
        for groups in (*own, *(data.get("SharedFunctionalGroupsSequence") or [])):
            if group := groups.get(name):
                return group[0]
        return data

    def get(self, group: str, keyword: str) -> Any:
        """Return an attribute from its functional group or from the top level, or None if it is empty."""
        for holder in self.group(group), self.file.data:
            if (value := holder.get(keyword)) not in (None, ""):
                return value
        return None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.file.data.Rows), int(self.file.data.Columns)

    @cached_property
    def axes(self) -> np.ndarray:
        """Unit vectors along the normal, down a column and along a row."""
        cosines = self.get("PlaneOrientationSequence", "ImageOrientationPatient") or _AXIAL
        along, down = np.array(cosines, float).reshape(2, 3)
        # The cosines are rounded, so they are made square. Doing it as ITK does gives the same last digits.
        normal = _unit(np.cross(along, down))
        along = _unit(np.cross(down, normal))
        return np.array([normal, np.cross(normal, along), along])[:, ::-1]

    @cached_property
    def pixel_spacing(self) -> np.ndarray | None:
        """Millimetres between rows and between columns."""
        spacing = self.get("PixelMeasuresSequence", "PixelSpacing")
        spacing = spacing or self.file.data.get("NominalScannedPixelSpacing")
        return np.array(spacing, float).reshape(2) if spacing and all(spacing) else None

    @property
    def declared_step(self) -> float:
        """Millimetres to the next slice by the header, or 0. The slices' positions have the last word."""
        step = self.get("PixelMeasuresSequence", "SpacingBetweenSlices")
        return abs(float(step or self.get("PixelMeasuresSequence", "SliceThickness") or 0))

    @cached_property
    def position(self) -> np.ndarray | None:
        """The centre of the first pixel."""
        position = self.get("PlanePositionSequence", "ImagePositionPatient")
        if not position:
            return None
        first = np.array(position, float).reshape(3)[::-1]
        if not self.index or "PerFrameFunctionalGroupsSequence" in self.file.data:
            return first
        # A plain multi-frame file gives only its first frame's position, and the step to the next.
        step = self.get("PixelMeasuresSequence", "SpacingBetweenSlices")
        return first + self.index * float(step) * self.axes[0] if step else None


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector * (1 / math.sqrt(sum(vector * vector)))


def frames_of(file: File) -> list[Frame]:
    count = int(file.data.get("NumberOfFrames") or 1)
    described = len(file.data.get("PerFrameFunctionalGroupsSequence") or [])
    if described not in (0, count) or count > file.path.stat().st_size:
        raise damaged(file.path, f"it has {count} frames, but describes {described}")
    return [Frame(file, index) for index in range(count)]


def decode(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Yield each frame's stored values."""
    for path, run in groupby(frames, lambda frame: frame.file.path):
        indices = [frame.index for frame in run]
        with parsing(path):
            data = dcmread(path, force=True)  # Anew, so that the headers do not keep all the pixels.
            if not data.file_meta.get("TransferSyntaxUID"):
                is_implicit = data.original_encoding[0]
                syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
                data.file_meta.TransferSyntaxUID = syntax
            syntax = data.file_meta.TransferSyntaxUID
            if data.BitsAllocated == 1 and not syntax.is_encapsulated:
                yield from (_bits(data, index) for index in indices)
            else:
                yield from iter_pixels(data, indices=indices, decoding_plugin=dicom_codecs.plugin(syntax))


def _bits(data: Dataset, index: int) -> np.ndarray:
    """Unpack one frame of single bits. It may start within a byte, which pydicom 3.0 overlooks."""
    length = data.Rows * data.Columns
    first, skipped = divmod(index * length, 8)
    content = np.frombuffer(data.PixelData, np.uint8)[first : first + length // 8 + 2]
    return np.unpackbits(content, bitorder="little")[skipped : skipped + length].reshape(
        data.Rows, data.Columns
    )
