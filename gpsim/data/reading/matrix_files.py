"""Arrays of numbers from users' files: .npy, .npz, .mat and tables."""

from pathlib import Path

import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.errors import unknown
from gpsim.core.files import require_file
from gpsim.data.reading.columns import Expected
from gpsim.data.reading.delimited import read_delimited, read_notes
from gpsim.data.reading.disk import OnDisk
from gpsim.data.reading.matlab import is_matlab, read_matlab
from gpsim.data.reading.matrix import Matrix
from gpsim.data.reading.npz import is_npz, read_npz, read_npz_columns
from gpsim.data.reading.sheets import is_workbook
from gpsim.data.reading.tables import Table


def has_parts(path: Path) -> bool:
    """Tell whether FILE:NAME may name a variable or a sheet."""
    return has_variables(path) or is_workbook(path)


def has_variables(path: Path) -> bool:
    """Tell whether a file may hold several named arrays."""
    return is_matlab(path) or is_npz(path)


def read_variables(path: Path, variable: str | None = None) -> dict[str, Matrix]:
    """Return the arrays of a .mat or .npz file, by name."""
    return read_matlab(path) if is_matlab(path) else read_npz(path, variable)


def read_matrix(path: Path, variable: str | None, expected: Expected) -> Matrix:
    """Return the one matrix of a file, or that of the named variable or sheet."""
    require_file(path)
    if has_variables(path):
        arrays = read_variables(path, variable)
        if variable is None and len(arrays) > 1:
            raise InputError(
                f"{path} holds the arrays {', '.join(arrays)}. Name one, as in {path}:{next(iter(arrays))}."
            )
        variable = variable or next(iter(arrays))
        if variable not in arrays:
            raise unknown(f"full numeric array in {path} named", variable, arrays)
        return arrays[variable]
    if path.suffix.lower() in (".pkl", ".pt"):
        raise InputError(f"{path} is in a format that gpsim does not read. Save it as .npy, .mat or CSV.")
    if variable is not None and not has_parts(path):
        raise InputError(
            f"{path} is not a workbook, .mat or .npz, so it has no {variable!r}. Remove ':{variable}'."
        )
    return _read_npy(path) if path.suffix.lower() == ".npy" else read_delimited(path, variable, expected)


def read_row_notes(path: Path, variable: str | None, expected: Expected) -> tuple[Matrix, Table] | None:
    """Return the rows of a file of features, and the columns that may name their patients or their split."""
    require_file(path)
    if is_npz(path):
        matrix = read_matrix(path, variable, expected)
        height = len(matrix.values)
        columns = read_npz_columns(path)
        notes = [(header, cells) for header, cells in columns.items() if len(cells) == height]
        notes = [(header, cells) for header, cells in notes if cells != matrix.rows]
        return matrix, Table(list(range(1, height + 1)), {}, notes)
    if path.suffix.lower() in (".npy", ".mat", ".pkl", ".pt") or (variable and not has_parts(path)):
        return None
    return read_notes(path, variable, expected)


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
