"""Arrays of numbers from users' files: .npy, .mat of any version, and delimited text."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from descriptors import InputError
from gpsim import hdf5
from gpsim.errors import unknown
from gpsim.files import read_text, require_file
from gpsim.tables import DELIMITERS, KNOWN, TITLE_ROWS, column_names, split_rows, unguard

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
MATLAB_NUMBERS = re.compile(rb"double|single|logical|u?int\d+")


class Grid(NamedTuple):
    place: str  # For messages: the file, and the variable in it.
    values: np.ndarray
    rows: list[str] | None = None  # Ids, where the file has them.
    columns: list[str] | None = None


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def read_grid(
    path: Path, variable: str | None, ids: Collection[str], shape: tuple[int | None, Collection[int]]
) -> Grid:
    """Read a 2-D array. The expected `ids`, height and widths tell numeric ids in text from data."""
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
    if variable is not None:
        raise InputError(
            f"{path} is not a .mat file, so it has no variable {variable!r}. Remove ':{variable}'."
        )
    if path.suffix.lower() != ".npy":
        return _read_delimited(path, set(ids), *shape)
    with hdf5.reading(path), path.open("rb") as file:
        values = np.lib.format.read_array(file, allow_pickle=False)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2):
        raise InputError(
            f"{path} holds {values.dtype} in the shape {values.shape}. Save one 2-D array of numbers per file."
        )
    return Grid(str(path), values[:, None] if values.ndim == 1 else values)


def read_matlab(path: Path) -> dict[str, Grid]:
    """Every full 2-D array of real numbers, scalars aside."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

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
            try:
                found = loadmat(path)
            except MatReadError as error:
                raise ValueError(error) from None
    arrays = {
        name: Grid(f"{path}:{name}", values)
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


def _read_delimited(path: Path, ids: set[str], height: int | None, widths: Collection[int]) -> Grid:
    lines = ["" if line.startswith("# ") else line for line in read_text(path).split("\n")]
    filled = [number for number, line in enumerate(lines) if line.strip(DELIMITERS + '"')]
    if not filled:
        raise InputError(f"{path} is empty. Check that it is the right file.")

    def split(number: int, delimiter: str) -> list[str]:
        text = lines[number].replace("\t", " ") if delimiter == " " else lines[number]
        return next(split_rows(path, text, delimiter), (0, []))[1]

    def fit(delimiter: str) -> tuple[bool, bool]:
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in split(filled[len(filled) // 2], delimiter)]
        return len(numbers) > 1 and all(numbers[1:]), len(numbers) > 1 and any(numbers)

    delimiter = max(DELIMITERS, key=fit)
    sample = split(filled[len(filled) // 2], delimiter)
    numeric = [i for i, cell in enumerate(sample) if NUMBER.fullmatch(cell)]
    # Titles and the header come before the first row that has numbers where the others do.
    top = [split(number, delimiter) for number in filled[:TITLE_ROWS]]
    first = next((i for i, cells in enumerate(top) if _is_data(cells, numeric)), None)
    if first is None:
        raise InputError(
            f"{path} has no rows of numbers. Save it as .npy, .mat, or text with a row per item."
        )
    if len(filled) - first != height and _is_numeric_header(
        top[first], ids, len(filled) - first - 1 == height
    ):
        first += 1
    header = top[first - 1] if first else []
    header = [""] + header if len(header) == len(sample) - 1 > 1 else header  # As R writes it.
    if len(header) != len(sample):
        header = []
    names = column_names(header)

    if described := [i for i, name in enumerate(names) if name in ("id", "path")]:
        id_column = min(described, key=names.__getitem__)
    elif names[:1] == [""] or (0 not in numeric and not (names and KNOWN.fullmatch(names[0]))):
        id_column = 0
    elif len(sample) > 1 and len(sample) not in widths and ids:
        leading = {split(number, delimiter)[0] for number in filled[first:]}
        id_column = (
            0 if len(leading) == len(filled) - first and ids <= leading or len(sample) - 1 in widths else None
        )
    else:
        id_column = None
    # A label or group column among features would leak.
    skipped = {
        i
        for i, name in enumerate(names)
        if KNOWN.fullmatch(name) and name != "score" and header[i] not in ids
    }
    kept = [i for i in range(len(sample)) if i != id_column and i not in skipped]

    values, rows = np.empty((len(filled) - first, len(kept))), []
    doubt, settled = "", False
    for row, number in enumerate(filled[first:]):
        cells = split(number, delimiter)
        cells += [""] * (len(names) - len(cells))
        if len(cells) != len(sample):
            raise InputError(
                f"{path}, line {number + 1}: {len(cells)} cells where others have {len(sample)}. Mend or remove it."
            )
        numbers = [cells[i] for i in kept]
        if delimiter != "," and "," in lines[number] or '"' in lines[number]:
            commas = [cell for cell in numbers if "," in cell]
            doubt = doubt or next((f"line {number + 1}: {cell!r}" for cell in commas), "")
            settled = settled or not all(map(THOUSANDS.fullmatch, commas))
            numbers = [cell.replace(",", ".") for cell in numbers]
        try:
            values[row] = numbers
        except ValueError:
            i = next(i for i in kept if not NUMBER.fullmatch(cells[i]))
            raise InputError(
                f"{path}, line {number + 1}, column {i + 1}: {cells[i]!r} is not a number. Mend or remove it."
            ) from None
        rows.append(unguard(cells[id_column or 0]))
    if doubt and not settled:
        raise InputError(
            f"{path}, {doubt} could hold a decimal comma or thousands. Save it with decimal points only."
        )
    return Grid(
        str(path),
        values,
        None if id_column is None or not any(rows) else rows,
        [unguard(header[i]) for i in kept] if header else None,
    )


def _is_data(cells: Sequence[str], numeric: list[int]) -> bool:
    if column_names(cells[:1]) in (["id"], ["path"]) or not numeric or len(cells) <= numeric[-1] // 2:
        return False
    return 2 * sum(bool(NUMBER.fullmatch(cells[i])) for i in numeric if i < len(cells)) >= len(numeric)


def _is_numeric_header(cells: list[str], ids: set[str], one_row_over: bool) -> bool:
    """Whether a row of numbers is a list of ids, or the 0, 1, 2, … that pandas writes."""
    names = cells[1:] if not cells[0] else cells
    counts = names == [str(i) for i in range(len(names))]
    return (counts and (one_row_over or not cells[0])) or (
        len(set(names)) == len(names) and len(ids) > 1 and ids <= set(names)
    )
