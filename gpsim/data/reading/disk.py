"""Arrays that stay on disk, so that memory does not grow with their rows."""

import weakref
from collections.abc import Callable, Iterable
from tempfile import TemporaryFile, gettempdir
from typing import Self

import numpy as np

from descriptors import InputError


class OnDisk:
    """Stands for a 2-D array whose rows are read as they are asked for."""

    def __init__(self, shape: tuple[int, int], read: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape = shape
        self._read = read

    @classmethod
    def mapping(cls, shape: tuple[int, int], mapped: Callable[[], np.ndarray]) -> Self:
        """Return an array that maps its file anew for each read, as a lasting map keeps every page."""
        return cls(shape, lambda rows: np.asarray(mapped().reshape(shape)[rows]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._read(rows)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._read(np.arange(len(self))), dtype)


def spooled(place: str, width: int, rows: Iterable[np.ndarray]) -> OnDisk:
    """Return rows of float64, kept in a temporary file that lasts as long as the result."""

    def mapped() -> np.ndarray:
        return np.memmap(file, float, "r")

    file = TemporaryFile()  # noqa: SIM115
    weakref.finalize(mapped, file.raw.close)  # Not `file.close`, which would try a failed write again.
    try:
        file.writelines(row.data for row in rows)
        file.flush()
    except OSError as error:
        raise InputError(
            f"Cannot copy the numbers of {place} to {gettempdir()}: {error.strerror}. "
            "Free some space there, or set TMPDIR to another folder."
        ) from None
    return OnDisk.mapping((mapped().size // width, width), mapped)
