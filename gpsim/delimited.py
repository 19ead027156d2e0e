"""Numbers in delimited text, with or without titles, a header and a column of ids."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.files import read_text
from gpsim.tables import DELIMITERS, TITLE_ROWS, column_names, is_known, split_rows, unguard

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Line = tuple[int, str]  # With its number in the file.


class Expected(NamedTuple):
    """What is known beforehand, which tells ids that are numbers from data."""

    ids: Collection[str]
    height: int | None
    widths: Collection[int]  # Empty for a feature table.


def read_delimited(path: Path, expected: Expected) -> tuple[np.ndarray, list[str] | None, list[str] | None]:
    """The values, and the names of their rows and columns where the file has any."""
    lines = [
        (number, text)
        for number, text in enumerate(read_text(path).split("\n"), 1)
        if text.strip(DELIMITERS + '"') and not text.startswith("# ")
    ]
    if not lines:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    _, sample = lines[len(lines) * 3 // 4]  # Far from both titles and footers.
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(_cells(sample, delimiter)))
    model = _cells(sample, delimiter)
    header, first = _header(
        path, [_cells(text, delimiter) for _, text in lines[:TITLE_ROWS]], model, len(lines), expected
    )
    lines, width = lines[first:], max(len(model), len(header))

    leading = [text.lstrip(" ").partition(delimiter)[0].strip('" ') for _, text in lines]
    id_column = _id_column(header, leading, width, expected)
    # A label or group column would leak into the features.
    described = [i for i, name in enumerate(column_names(header)) if is_known(name) and name != "score"]
    kept = [i for i in range(width) if i != id_column and (i not in described or header[i] in expected.ids)]
    if not kept:
        raise InputError(f"{path} has no columns of data. Check that it is the right file.")

    values, ids, commas = np.empty((len(lines), len(kept))), [], list[Line]()
    for row, (number, text) in enumerate(lines):
        cells = _cells(text, delimiter)
        cells += [""] * (len(header) - len(cells))
        if len(cells) != width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells where others have {width}. Mend or remove it."
            )
        numbers = [cells[i] for i in kept]
        if "," in "".join(numbers):  # Keep the cell that is surest to hold a decimal comma.
            found = [*commas, *((number, cell) for cell in numbers if "," in cell)]
            commas = [next((line for line in found if not THOUSANDS.fullmatch(line[1])), found[0])]
            numbers = [cell.replace(",", ".") for cell in numbers]
        try:
            values[row] = numbers
        except ValueError:
            i = next(i for i in kept if not NUMBER.fullmatch(cells[i]))
            raise InputError(
                f"{path}, line {number}, column {i + 1}: {cells[i]!r} is not a number. Mend or remove it."
            ) from None
        ids.append("" if id_column is None else unguard(cells[id_column]))
    for number, cell in commas:
        if THOUSANDS.fullmatch(cell):
            raise InputError(
                f"{path}, line {number}: {cell!r} could be a decimal or thousands. "
                "Save it with decimal points only."
            )
    return values, ids if any(ids) else None, [unguard(header[i]) for i in kept] if header else None


def _cells(text: str, delimiter: str) -> list[str]:
    return next(split_rows(text.replace("\t", " ") if delimiter == " " else text, delimiter), (0, []))[1]


def _fit(cells: list[str]) -> tuple[bool, bool]:
    """How well a delimiter suits a row: all numbers after a possible id, or at least some."""
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    return len(cells) > 1 and all(numbers[1:]), any(numbers)


def _header(
    path: Path, top: list[list[str]], model: list[str], n_rows: int, expected: Expected
) -> tuple[list[str], int]:
    """The header, if any, and the number of rows above the data."""
    numeric = [i for i, cell in enumerate(model) if NUMBER.fullmatch(cell)]
    for first, cells in enumerate(top):
        matches = sum(bool(NUMBER.fullmatch(cells[i])) for i in numeric if i < len(cells))
        if matches and 2 * matches >= len(numeric) and cells[0].lower() not in ("id", "path"):
            if n_rows - first != expected.height and _is_header(cells, n_rows - first - 1, expected):
                first += 1
            break
    else:
        raise InputError(
            f"{path} has no rows of numbers. Save it as .npy, .mat, or text with a row per item."
        )
    header = top[first - 1] if first else []
    if len(header) == len(model) - 1 > 1:  # R gives the column of ids no cell in the header.
        header = ["", *header]
    return header if len(header) >= len(model) else [], first


def _is_header(cells: list[str], rows_below: int, expected: Expected) -> bool:
    """Whether a row of numbers is a list of ids, or the 0, 1, 2, … that pandas writes."""
    names = cells if cells[0] else cells[1:]
    counts = names == [str(i) for i in range(len(names))]
    lists_ids = len(set(names)) == len(names) > 1 and expected.ids and set(expected.ids) <= set(names)
    return bool(lists_ids) or (counts and (not cells[0] or rows_below == expected.height))


def _id_column(header: list[str], leading: list[str], width: int, expected: Expected) -> int | None:
    names = column_names(header)
    for name in ("id", "path"):
        if name in names:
            return names.index(name)
    if width == 1 or (names and is_known(names[0]) and header[0] not in expected.ids):
        return None
    if names[:1] == [""] or 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in leading) < len(leading):
        return 0
    if width in expected.widths or len(set(leading)) < len(leading):
        return None
    one_over = width - 1 in expected.widths and all(map(str.isdigit, leading))
    return 0 if one_over or (expected.ids and set(expected.ids) <= set(leading)) else None
