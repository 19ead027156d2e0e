"""Numbers in delimited text, with or without titles, a header and a column of ids."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.files import read_text
from gpsim.matrix import Matrix, is_numbering
from gpsim.tables import DELIMITERS, TITLE_ROWS, column_names, split_rows, unguard

is_number = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE).fullmatch
is_thousands = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch
# Columns that would leak as features: the class, and row numbers, which often follow it.
is_index = re.compile(r"|id|path|index|level_\d|unnamed: \d+|.+[_ .]id").fullmatch
is_annotation = re.compile(r"label|group|split(_\d+)?|text").fullmatch

Line = tuple[int, str]  # With its number in the file.


class Expected(NamedTuple):
    """What is known beforehand, which tells ids that are numbers from data."""

    ids: Collection[str]
    height: int | None
    widths: Collection[int]  # Empty for a feature table.


def read_delimited(path: Path, expected: Expected) -> Matrix:
    filled = [line for line in enumerate(read_text(path).split("\n"), 1) if line[1].strip(DELIMITERS + '"')]
    lines = [line for line in filled if not line[1].startswith("# ")]
    if not lines:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    _, sample = lines[len(lines) * 3 // 4]  # Far from both titles and footers.
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(_cells(sample, delimiter)))
    typical = _cells(sample, delimiter)
    lines = lines[_count_titles(path, lines, delimiter, typical, expected) :]

    above = [text for number, text in filled[:TITLE_ROWS] if number < lines[0][0]]
    header = _cells(above[-1].removeprefix("# "), delimiter) if above else []  # NumPy writes '# a,b'.
    if len(header) == len(typical) - 1 > 1 and not is_number(typical[0]):  # R leaves out the corner.
        header = ["", *header]
    elif len(header) < len(typical) or (len(header) > len(typical) and delimiter == " "):
        header = []
    width = max(len(typical), len(header))

    id_column, ids = _find_ids(header, [text for _, text in lines], delimiter, width, expected)
    names = dict(enumerate(column_names(header)))
    skipped = {i for i, name in names.items() if is_index(name) or is_annotation(name)}
    kept = [i for i in range(width) if i != id_column and (i not in skipped or header[i] in expected.ids)]
    if not kept:
        raise InputError(f"{path} has no columns of data. Check that it is the right file.")
    values = _numbers(path, lines, delimiter, width, kept)
    headed = id_column is not None and names.get(id_column, "").endswith(("id", "path"))
    columns = [unguard(header[i]) for i in kept] if header else None
    return Matrix(str(path), values, ids, columns, may_count=not headed and is_numbering(ids or ()))


def _cells(text: str, delimiter: str) -> list[str]:
    return next(split_rows(text.replace("\t", " ") if delimiter == " " else text, delimiter), (0, []))[1]


def _fit(cells: list[str]) -> tuple[bool, bool]:
    """How well a delimiter suits a row: all numbers after a possible id, or at least some."""
    numbers = [bool(is_number(cell)) for cell in cells]
    return len(cells) > 1 and all(numbers[1:]), any(numbers)


def _count_titles(
    path: Path, lines: list[Line], delimiter: str, typical: list[str], expected: Expected
) -> int:
    """The number of lines above the data, the header included."""
    numeric = [i for i, cell in enumerate(typical) if is_number(cell)]
    for count, (number, text) in enumerate(lines[:TITLE_ROWS]):
        cells = _cells(text, delimiter)
        matches = sum(bool(is_number(cells[i])) for i in numeric if i < len(cells))
        if not matches or 2 * matches < len(numeric) or cells[0].lower() in ("id", "path"):
            continue
        # A header may be numbers too: ids, or the 0, 1, 2, … that pandas writes.
        names, below = cells if cells[0] else cells[1:], len(lines) - count - 1
        if not below or below + 1 == expected.height:
            return count
        if len(set(names)) == len(names) > 1 and expected.ids and set(expected.ids) <= set(names):
            return count + 1
        if names[0] != "0" or not is_numbering(names):
            return count
        if cells[0] and expected.height is None and all(map(str.isdigit, typical)):
            raise InputError(
                f"{path}, line {number} could be a header or data. Give a table of ids with the file."
            )
        return count + 1
    raise InputError(f"{path} has no rows of numbers. Save it as .npy, .mat, or text with a row per item.")


def _find_ids(
    header: list[str], rows: list[str], delimiter: str, width: int, expected: Expected
) -> tuple[int | None, list[str] | None]:
    """The column that names or numbers the rows, and its cells spelled as the items' ids are."""
    names = column_names(header)
    spellings = {_integer(name): name for name in expected.ids}

    def column(i: int) -> list[str]:
        # Most often the first is all that is needed, and splitting a large matrix twice is slow.
        starts = [row if i or '"' in row else row.lstrip(" ").partition(delimiter)[0] for row in rows]
        cells = [unguard("".join(_cells(start, delimiter)[i : i + 1])) for start in starts]
        counted = list(map(_integer, cells))
        if is_numbering(counted) and not (spellings and spellings.keys() <= set(counted)):
            return counted  # Mere row numbers.
        return [cell if cell in expected.ids else spellings.get(_integer(cell), cell) for cell in cells]

    for name in ("id", "path"):
        if name in names:
            return names.index(name), column(names.index(name))
    indexes = [i for i, name in enumerate(names) if is_index(name) and header[i] not in expected.ids]
    first = (
        [0] if width > 1 and not (names and is_annotation(names[0]) and header[0] not in expected.ids) else []
    )
    columns = {i: column(i) for i in (*first, *indexes)}
    if first and 2 * sum(map(bool, map(is_number, columns[0]))) < len(rows) and any(columns[0]):
        return 0, columns[0]
    if first and not names and width in expected.widths:
        return None, None
    distinct = {i: cells for i, cells in columns.items() if len(set(cells)) == len(cells)}
    for i, cells in sorted(distinct.items(), key=lambda entry: is_numbering(entry[1])):
        matches = (
            2 * sum(cell in expected.ids for cell in cells) > len(expected.ids)
            and width not in expected.widths
        )
        one_over = width - 1 in expected.widths and all(map(str.isdigit, cells))
        if i in indexes or matches or one_over or (not names and len(cells) > 2 and is_numbering(cells)):
            return i, cells
    return None, None


def _integer(cell: str) -> str:
    """One spelling for 7, 007 and 7.000e+00. Anything else stays as it is."""
    whole = is_number(cell) and "," not in cell and float(cell).is_integer() and abs(float(cell)) < 2**53
    return str(int(float(cell))) if whole else cell


def _numbers(path: Path, lines: list[Line], delimiter: str, width: int, kept: list[int]) -> np.ndarray:
    values, commas = np.empty((len(lines), len(kept))), list[Line]()
    for row, (number, text) in enumerate(lines):
        cells = _cells(text, delimiter)
        if not kept[-1] < len(cells) <= width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells where others have {width}. Mend or remove it."
            )
        numbers = cells if len(kept) == width else [cells[i] for i in kept]
        if "," in "".join(numbers):  # Remember the cell that is surest to hold a decimal comma.
            found = [*commas, *((number, cell) for cell in numbers if "," in cell)]
            commas = [next((line for line in found if not is_thousands(line[1])), found[0])]
            numbers = [cell.replace(",", ".") for cell in numbers]
        try:
            values[row] = numbers
        except ValueError:
            i = next(i for i in kept if not is_number(cells[i]))
            raise InputError(
                f"{path}, line {number}, column {i + 1}: {cells[i]!r} is not a number. Mend or remove it."
            ) from None
    for number, cell in commas:
        if is_thousands(cell):
            raise InputError(
                f"{path}, line {number}: {cell!r} could be a decimal or thousands. "
                "Save it with decimal points only."
            )
    return values
