"""The arrays in a .npz file, as matrices or as the columns of a table."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.files import require_file
from gpsim.data.reading.matrix import Matrix
from gpsim.data.reading.numerals import is_number
from gpsim.data.reading.roles import ROLES, USUAL, header_key, is_label_header, is_patient

ID_KEYS = "id", "path", *USUAL["id"], *USUAL["path"], "name"


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def read_npz(path: Path, variable: str | None = None) -> dict[str, Matrix]:
    """Return the 2-D arrays of numbers. One of one dimension counts if it is named, or if it is alone."""
    arrays = _load(path)
    columns = _columns(arrays)
    matrices = {}
    for name, values in arrays.items():
        is_column = values.ndim == 1 and (name == variable or len(arrays) == 1)
        if values.dtype.kind in "biuf" and values.size > 1 and (values.ndim == 2 or is_column):
            rows = _row_ids(columns, len(values))
            matrices[name] = Matrix(f"{path}:{name}", values.reshape(len(values), -1), rows)
    if not matrices:
        raise InputError(f"{path} holds no 2-D array of numbers. Save yours with a row for each item.")
    return matrices


def read_npz_columns(path: Path) -> dict[str, list[str]]:
    """Return the cells of the 1-D arrays, by header."""
    return _columns(_load(path))


def _row_ids(columns: dict[str, list[str]], height: int) -> list[str] | None:
    """Return the array named as ids, else one of text that differs from row to row, else None."""
    by_key = {header_key(header): cells for header, cells in columns.items() if len(cells) == height}
    for key in ID_KEYS:
        if key in by_key:
            return by_key[key]
    # To go by position would hide that such names are in another order than the items.
    for key in sorted(by_key, key=is_patient):
        is_about_rows = not (is_label_header(key) or key.startswith(("feature", "col", *ROLES)))
        if is_about_rows and len(set(by_key[key])) == height and not any(map(is_number, by_key[key])):
            return by_key[key]
    return None


def _columns(arrays: dict[str, np.ndarray]) -> dict[str, list[str]]:
    def header(name: str) -> str:
        """Return an array's header. Arrays are named in the plural, or `y` as in scikit-learn."""
        if name in ("y", "Y") and not any(map(is_label_header, arrays)):
            return "label"
        single = name.removesuffix("s")
        return single if header_key(single) in (*ROLES, *ID_KEYS) or is_patient(single) else name

    def cells(values: np.ndarray) -> list[str]:
        if values.dtype.kind == "S":
            return [value.decode(errors="replace") for value in values.tolist()]
        return values.astype(str).tolist()

    return {header(name): cells(values) for name, values in arrays.items() if values.ndim == 1}


def _load(path: Path) -> dict[str, np.ndarray]:
    require_file(path)
    with hdf5.reading(path), np.load(path, allow_pickle=False) as file:
        if {"format", "shape", "data"} <= set(file.files):
            from scipy.sparse import load_npz

            return {path.stem: load_npz(path).toarray()}
        for name in file.files:
            if _holds_objects(path, name):
                raise InputError(
                    f"{path} holds Python objects in {name!r}, which are not safe to load. "
                    "Save that array as numbers or, with astype(str), as text."
                )
        return dict(file)


def _holds_objects(path: Path, name: str) -> bool:
    with ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        major, _ = np.lib.format.read_magic(member)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        _, _, dtype = read(member)
    return dtype.hasobject
