"""Arrays of numbers from users' files: .npy, .mat of any version, delimited text and workbooks."""

import os
import re
import struct
from pathlib import Path

import h5py
import numpy as np

from descriptors import InputError
from gpsim import hdf5
from gpsim.errors import unknown
from gpsim.files import require_file
from gpsim.reading.columns import Expected
from gpsim.reading.delimited import read_delimited
from gpsim.reading.matrix import Matrix
from gpsim.reading.sheets import is_workbook

MATLAB_NUMBERS = re.compile(rb"double|single|logical|u?int\d+")
MATLAB_TYPES = {*range(1, 19)} - {8, 10, 11}
MATLAB_ARRAY, MATLAB_COMPRESSED = 14, 15


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def has_parts(path: Path) -> bool:
    """Whether FILE:NAME may name a variable or a sheet."""
    return is_matlab(path) or is_workbook(path)


def read_matrix(path: Path, variable: str | None, expected: Expected) -> Matrix:
    require_file(path)
    if is_matlab(path):
        arrays = read_matlab(path)
        if variable is None and len(arrays) > 1:
            raise InputError(
                f"{path} holds the arrays {', '.join(arrays)}. Name one, as in {path}:{next(iter(arrays))}."
            )
        variable = variable or next(iter(arrays))
        if variable not in arrays:
            raise unknown(f"full numeric array in {path} named", variable, arrays)
        return arrays[variable]
    if variable is not None and not has_parts(path):
        raise InputError(
            f"{path} is not a .mat file or a workbook, so it has no {variable!r}. Remove ':{variable}'."
        )
    if path.suffix.lower() != ".npy":
        return read_delimited(path, variable, expected)
    with hdf5.reading(path):  # Mapped first, so that a shape which the file cannot hold takes no memory.
        values = np.array(np.lib.format.open_memmap(path, "r"))
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"{path} holds {values.dtype} in the shape {values.shape}. "
            "Save one 2-D array of numbers per file."
        )
    return Matrix(str(path), values[:, None] if values.ndim == 1 else values)


def read_matlab(path: Path) -> dict[str, Matrix]:
    """Every full 2-D array of real numbers, scalars aside."""
    from scipy.io import loadmat

    require_file(path)
    with hdf5.reading(path):
        if h5py.is_hdf5(path):  # Version 7.3, which lays arrays out transposed.
            with hdf5.open_file(path) as file:
                found = {
                    name: node[()].T
                    for name, node in file.items()
                    if isinstance(node, h5py.Dataset)
                    and MATLAB_NUMBERS.fullmatch(np.bytes_(node.attrs.get("MATLAB_class", "double")))
                }
        else:
            _check_tags(path)
            try:
                found = loadmat(path)
            except MemoryError:
                raise InputError(
                    f"{path} is damaged, or does not fit in memory. Save the arrays again, one to a file."
                ) from None
    arrays = {
        name: Matrix(f"{path}:{name}", values)
        for name, values in found.items()
        if isinstance(values, np.ndarray)
        and values.dtype.kind in "biuf"
        and values.ndim == 2
        and values.size > 1
    }
    if not arrays:
        raise InputError(
            f"{path} holds no full 2-D array of numbers. Save yours as a variable of its own, with full()."
        )
    return arrays


def _check_tags(path: Path) -> None:
    """SciPy kills the process on an element of an unknown type. Compressed ones are not looked into."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])  # Version 4 has no such mark.
        while order and len(tag := file.read(8)) == 8:
            word, size = struct.unpack(f"{order}2I", tag)
            is_packed, kind = divmod(word, 1 << 16)  # Up to four bytes may lie in the tag itself.
            if kind not in MATLAB_TYPES:
                raise ValueError(f"an element has the unknown type {kind}")
            if not is_packed and kind != MATLAB_ARRAY:  # An array's own elements follow its tag.
                file.seek(size if kind == MATLAB_COMPRESSED else size + -size % 8, os.SEEK_CUR)
