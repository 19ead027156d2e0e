"""The arrays in a .mat file of any version."""

import io
import os
import re
import struct
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.files import require_file
from gpsim.data.reading.disk import OnDisk
from gpsim.data.reading.matrix import Matrix

NUMBERS = re.compile(rb"double|single|logical|u?int\d+")
TYPES = {*range(1, 19)} - {8, 10, 11}
ARRAY, COMPRESSED = 14, 15


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def read_matlab(path: Path) -> dict[str, Matrix]:
    """Return every full 2-D array of real numbers, scalars aside."""
    require_file(path)
    with hdf5.reading(path):
        arrays = _read_hdf5(path) if h5py.is_hdf5(path) else _read_classic(path)
    if not arrays:
        raise InputError(
            f"{path} holds no full 2-D array of numbers. Save yours as a variable of its own, with full()."
        )
    return {name: Matrix(f"{path}:{name}", values) for name, values in arrays.items()}


def _is_table(values: Any) -> bool:
    is_full = isinstance(values, np.ndarray | h5py.Dataset)
    return is_full and values.dtype.kind in "biuf" and values.ndim == 2 and values.size > 1


def _read_hdf5(path: Path) -> dict[str, OnDisk]:
    """Return the arrays of a file of version 7.3, which lays them out transposed."""

    def on_disk(name: str, node: h5py.Dataset) -> OnDisk:
        band = node.chunks[1] if node.chunks else 1  # Rows that are packed together.

        @lru_cache(1)
        def bands(first: int, last: int) -> np.ndarray:
            with hdf5.reading(path), hdf5.open_file(path) as file:
                return file[name][:, first * band : (last + 1) * band].T

        def read(rows: np.ndarray) -> np.ndarray:
            first = rows.min() // band
            return bands(first, rows.max() // band)[rows - first * band]

        return OnDisk(node.shape[::-1], read)

    with hdf5.open_file(path) as file:
        return {
            name: on_disk(name, node)
            for name, node in file.items()
            if _is_table(node) and NUMBERS.fullmatch(np.bytes_(node.attrs.get("MATLAB_class", "double")))
        }


def _read_classic(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            if order := {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:]):  # Version 4 has no such mark.
                _check_elements(file, order)
        return {name: values for name, values in loadmat(path).items() if _is_table(values)}
    except MemoryError:
        raise InputError(
            f"{path} is damaged, or does not fit in memory. Save the arrays again, one to a file."
        ) from None


def _check_elements(file: BinaryIO, order: str) -> None:
    """Refuse an element of an unknown type, on which SciPy kills the process before any checksum."""
    while len(tag := file.read(8)) == 8:
        word, size = struct.unpack(f"{order}2I", tag)
        is_packed, kind = divmod(word, 1 << 16)  # Up to four bytes may lie in the tag itself.
        if kind not in TYPES:
            raise ValueError(f"an element has the unknown type {kind}")
        if kind == COMPRESSED:  # Not zlib.decompress, as MATLAB may leave out the stream's end.
            _check_elements(io.BytesIO(zlib.decompressobj().decompress(file.read(size))), order)
        elif not is_packed and kind != ARRAY:  # An array's own elements follow its tag.
            file.seek(size + -size % 8, os.SEEK_CUR)
