"""Arrays that stay on disk, so that memory does not grow with their rows."""

import weakref
from collections.abc import Callable, Iterable
from tempfile import TemporaryFile, gettempdir
from typing import Self

import numpy as np

from descriptors import InputError


class OnDisk:
    """A 2-D array whose rows are read as they are asked for."""

    def __init__(self, shape: tuple[int, int], read: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self._read = shape, read

    @classmethod
    def mapping(cls, shape: tuple[int, int], mapped: Callable[[], np.ndarray]) -> Self:
        """The file is mapped anew for each read, as a map that lasted would keep every page that it met."""
        return cls(shape, lambda rows: np.asarray(mapped().reshape(shape)[rows]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._read(rows)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._read(np.arange(len(self))), dtype)


def spooled(place: str, width: int, rows: Iterable[np.ndarray]) -> OnDisk:
    """Rows of float64, in a temporary file that lasts as long as the result."""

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
