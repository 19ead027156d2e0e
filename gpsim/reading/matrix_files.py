"""Arrays of numbers from users' files: .npy, .mat, delimited text and workbooks."""

from pathlib import Path

import numpy as np

from descriptors import InputError
from gpsim import hdf5
from gpsim.errors import unknown
from gpsim.files import require_file
from gpsim.reading.columns import Expected
from gpsim.reading.delimited import read_delimited
from gpsim.reading.disk import OnDisk
from gpsim.reading.matlab import is_matlab, read_matlab
from gpsim.reading.matrix import Matrix
from gpsim.reading.sheets import is_workbook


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
    if path.suffix.lower() in (".npz", ".pkl", ".pt", ".parquet"):
        raise InputError(f"{path} is in a format that gpsim does not read. Save it as .npy, .mat or CSV.")
    if variable is not None and not has_parts(path):
        raise InputError(
            f"{path} is not a .mat file or a workbook, so it has no {variable!r}. Remove ':{variable}'."
        )
    return _read_npy(path) if path.suffix.lower() == ".npy" else read_delimited(path, variable, expected)


def _read_npy(path: Path) -> Matrix:
    def mapped() -> np.ndarray:
        with hdf5.reading(path):
            return np.lib.format.open_memmap(path, "r")

    values = mapped()
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"{path} holds {values.dtype} in the shape {values.shape}. "
            "Save one 2-D array of numbers per file."
        )
    return Matrix(str(path), OnDisk.mapping((len(values), values.size // len(values)), mapped))
