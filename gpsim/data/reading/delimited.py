"""Numbers in any table, with or without titles, a header and a column of ids."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some, unknown
from gpsim.core.progress import log
from gpsim.data.reading.columns import ID_NAMES, ColumnRoles, Expected
from gpsim.data.reading.disk import spooled
from gpsim.data.reading.groups import repeats_ids
from gpsim.data.reading.matrix import Matrix, is_numbering
from gpsim.data.reading.numerals import is_number, read_numbers
from gpsim.data.reading.roles import USUAL, header_key
from gpsim.data.reading.sheets import DELIMITERS, Sheet, read_sheets
from gpsim.data.reading.tables import (
    FOOTER_ROWS,
    TITLE_ROWS,
    Row,
    Table,
    check_no_totals,
    column_names,
    split_rows,
    unguard,
)

# A line, which runs on while a cell's quotes are open. Splitting all cells at once would take much memory.
_RECORD = re.compile(r'(?:[^"\n]++|(?<![^\t;,|\n])"(?:[^"]++|"")*+"(?![^\t;,|\n])|")*+\n?')
_is_unit = re.compile(r"(?i)|-|%|\[.*]|\(.*\)|[cmµ]?m\^?[23²³]?|ml|hu|px|a\.u\.").fullmatch

Line = tuple[int, str]  # With its number in the file.


class _Layout:
    """Knows where a sheet's header and rows are. Only a few lines of the text are held at a time."""

    def __init__(
        self, path: Path, sheet_name: str | None, expected: Expected, top_only: bool = False
    ) -> None:
        """With `top_only`, the sheet's end is not sought, which is enough to find a header of words."""
        self.sheet = sheet = _choose(path, read_sheets(path), sheet_name)
        self.place = place = f"{path}:{sheet.name}" if sheet.name else str(path)
        if not (top := _top(sheet)):
            raise InputError(f"{place} is empty. Check that it is the right file.")
        delimiter, typical = _typical(top, sheet.delimiters)
        last = deque(enumerate(top if top_only else _uncommented(sheet), 1), FOOTER_ROWS)
        height, _ = last[-1]
        if sheet.has_header and len(top) > 1:
            start, _ = top[1]
        else:
            start, _ = top[_count_titles(place, top, height, delimiter, typical, expected)]
        above = deque(takewhile(lambda line: line[0] < start, _lines(sheet)), 2 * TITLE_ROWS)
        header, self._unread = _find_header(list(above), delimiter, typical)
        if expected.height is None:  # Otherwise only the rows of the items are taken.
            check_no_totals(place, [(n, _cells(text, delimiter)) for _, (n, text) in last if n >= start])

        self.delimiter = delimiter
        self.header = header
        self._start = start
        self.width = max(len(typical), len(header))
        self.columns = ColumnRoles(header, _padded(typical, self.width), expected)
        # Files that were joined end to end repeat their header.
        self._repeats = {
            text for _, text in above if _cells(text, delimiter) == header and not all(map(is_number, header))
        }

    def lines(self) -> Iterator[Line]:
        """Yield the lines of data, reading the text anew."""
        yield from self._unread
        for number, text in _uncommented(self.sheet):
            if number >= self._start and text not in self._repeats:
                yield number, text

    def find_ids(self, cells: dict[int, list[str]]) -> tuple[int, list[str]] | tuple[None, None]:
        """Return the column of ids and its cells, of which none may be empty."""
        id_column = self.columns.find_ids(cells)
        _, ids = id_column
        if ids and "" in ids:
            number, _ = next(islice(self.lines(), ids.index(""), None))
            raise InputError(f"{self.place}, line {number}: the id is empty. Fill it in.")
        return id_column

    def heads_ids(self, column: int | None) -> bool:
        """Tell whether the header, or the user, calls this column the ids."""
        if column is None or not self.header:
            return False
        return self.columns.names[column].endswith(ID_NAMES) or column in self.columns.named("id")


def read_delimited(path: Path, sheet_name: str | None, expected: Expected) -> Matrix:
    """Return a table's numbers, with the ids of its rows and the names of its columns if it has them."""
    layout = _Layout(path, sheet_name, expected)
    place = layout.place
    header = layout.header
    cells = _some_columns(layout.lines(), layout.delimiter, layout.columns.doubtful())
    id_column, ids = layout.find_ids(cells)
    if not (kept := layout.columns.data(cells, id_column)):
        raise InputError(f"{place} has no columns of numbers. Check that it is the right file.")
    called = [f"{i + 1} ({header[i]!r})" if header else str(i + 1) for i in kept]
    numbers = read_numbers(place, _rows(place, layout.lines(), layout.delimiter, layout.width, kept), called)
    values = spooled(place, len(kept), numbers)

    others = sorted(set(range(layout.width)) - {id_column, *kept})
    others.sort(key=lambda i: i < len(header) and header_key(header[i]) not in USUAL["label"])
    if named := [(header and header[i]) or f"column {i + 1}" for i in others if any(cells.get(i, "x"))]:
        log.warning(f"Left out of {place}, as they are no measurements: {some(named, 8)}.")
    headed = layout.heads_ids(id_column)
    if id_column is not None and header and header[id_column] and not headed:
        log.info(f"The ids of {place} are taken from its column {header[id_column]!r}.")
    names = [unguard(header[i]) for i in kept] if header else None
    return Matrix(place, values, ids, names, may_count=not headed and is_numbering(ids or ()))


def read_notes(path: Path, sheet_name: str | None, expected: Expected) -> tuple[Matrix, Table] | None:
    """Return a table's rows without their numbers, and any columns of patients, splits and classes."""
    layout = _Layout(path, sheet_name, expected, top_only=True)
    notes = layout.columns.notes()
    if "id" in layout.columns.names:  # Only rows that go by position need their classes to be compared.
        notes = [i for i in notes if i not in layout.columns.outcomes]
    if not notes:
        return None
    doubtful = layout.columns.doubtful()
    cells = _some_columns(layout.lines(), layout.delimiter, sorted({*doubtful, *notes}))
    id_column, ids = layout.find_ids({i: cells[i] for i in doubtful})
    unclaimed = layout.columns.identifiers - layout.columns.patients - layout.columns.annotations
    notes = [i for i in notes if i not in unclaimed or repeats_ids(layout.header[i], cells[i])]
    lines = [number for number, _ in layout.lines()]
    may_count = not layout.heads_ids(id_column) and is_numbering(ids or ())
    rows = Matrix(layout.place, np.empty((len(lines), 0)), ids, may_count=may_count)
    return rows, Table(lines, {}, [(unguard(layout.header[i]), cells[i]) for i in notes])


def _choose(path: Path, sheets: list[Sheet], name: str | None) -> Sheet:
    """Return the sheet of this name, else the only one that holds numbers."""
    if name is not None:
        if not (named := [sheet for sheet in sheets if sheet.name == name]):
            raise unknown(f"sheet in {path} named", name, (sheet.name for sheet in sheets))
        return named[0]
    if len(sheets) > 1:
        sheets = list(filter(_has_numbers, sheets)) or sheets[:1]
    if len(sheets) > 1:
        raise InputError(
            f"{path} has numbers on the sheets {some(sheet.name for sheet in sheets)}. "
            f"Name one, as in {path}:{sheets[0].name}."
        )
    return sheets[0]


def _has_numbers(sheet: Sheet) -> bool:
    _, cells = _typical(_top(sheet), sheet.delimiters)
    return any(map(is_number, cells))


def _lines(sheet: Sheet) -> Iterator[Line]:
    """Yield the lines that hold anything. A block waits for the next, as a quoted cell may run on."""
    number = 1
    text = ""
    for block in chain(sheet.blocks(), [""]):
        start, end = 0, len(text)
        text += block
        while start < end:
            line = text[start : text.find("\n", start) + 1 or None]
            if '"' in line:
                line = next(_RECORD.finditer(text, start))[0]
            if line.strip(DELIMITERS + '"\n').strip():
                yield number, line.removesuffix("\n")
            start += len(line)
            number += line.count("\n")
        text = text[start:]


def _uncommented(sheet: Sheet) -> Iterator[Line]:
    return (line for line in _lines(sheet) if not line[1].startswith("# "))


def _top(sheet: Sheet) -> list[Line]:
    return list(islice(_uncommented(sheet), 4 * TITLE_ROWS))


def _cells(text: str, delimiter: str) -> list[str]:
    return next(split_rows(text.replace("\t", " ") if delimiter == " " else text, delimiter), (0, []))[1]


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _typical(lines: list[Line], delimiters: str) -> tuple[str, list[str]]:
    """Return the delimiter and the cells of a row that is far from both titles and footers."""
    _, sample = lines[len(lines) * 3 // 4] if lines else (0, "")

    def fit(delimiter: str) -> tuple[bool, bool]:
        """Tell whether it gives all numbers after a possible id, and whether at least some."""
        numbers = [bool(is_number(cell)) for cell in _cells(sample, delimiter)]
        return len(numbers) > 1 and all(numbers[1:]), any(numbers)

    delimiter = max(delimiters, key=fit)
    return delimiter, _cells(sample, delimiter)


def _count_titles(
    place: str, top: list[Line], height: int, delimiter: str, typical: list[str], expected: Expected
) -> int:
    """Return the number of lines above the data, the header included."""
    numeric = [i for i, cell in enumerate(typical) if is_number(cell)]
    for count, (number, text) in enumerate(top[:TITLE_ROWS]):
        cells = _cells(text, delimiter)
        # 1,234.5 is refused later, and must not pass for a title here.
        matches = sum(bool(is_number(cells[i].replace(",", ""))) for i in numeric if i < len(cells))
        if not matches or 2 * matches < len(numeric) or cells[0].lower() in ID_NAMES:
            continue
        # A header may be numbers too: ids, or the 0, 1, 2, … that pandas writes.
        names = cells if cells[0] else cells[1:]
        below = height - count - 1
        if not below or below + 1 == expected.height:
            return count
        if len(set(names)) == len(names) > 1 and expected.ids and set(expected.ids) <= set(names):
            return count + 1
        if names[0] != "0" or not is_numbering(names):
            return count
        if cells[0] and expected.height is None and all(map(str.isdigit, typical)):
            raise InputError(
                f"{place}, line {number} could be a header or data. Give a table of ids with the file."
            )
        return count + 1
    raise InputError(f"{place} has no rows of numbers. Save it as .npy, .mat, or text with a row per item.")


def _find_header(above: list[Line], delimiter: str, typical: list[str]) -> tuple[list[str], list[Line]]:
    """Return the header's cells, and any rows under it that have an id, and so are faulty data, not units."""
    rows = [_cells(text.removeprefix("# "), delimiter) for _, text in above]  # NumPy writes '# a,b'.
    for k in reversed(range(len(rows) - 1)):
        names = column_names(rows[k])
        if len(names) >= len(typical) and "id" in names and "id" not in column_names(rows[-1]):
            i = names.index("id")
            below = zip(above[k + 1 :], rows[k + 1 :], strict=True)
            return rows[k], [line for line, row in below if any(row[i : i + 1]) and line[1][:2] != "# "]
    if not any(rows[-1:]):
        return [], []
    are_units = 2 * sum(bool(_is_unit(cell)) for cell in rows[-1]) > len(rows[-1])
    k = -2 if are_units and len(rows) > 1 and len(rows[-2]) >= len(typical) else -1
    header = rows[k]
    _, text = above[k]
    if text.endswith((delimiter, '""')) and not any(map(is_number, typical[len(header) :])):
        header = _padded(header, len(typical))  # Ids or notes at the right, with no heading.
    if len(header) == len(typical) - 1 > 1 and not is_number(typical[0]):  # R leaves out the corner.
        return ["", *header], []
    fits = len(header) == len(typical) or (len(header) > len(typical) and delimiter != " ")
    return header if fits else [], []


def _some_columns(lines: Iterable[Line], delimiter: str, wanted: list[int]) -> dict[int, list[str]]:
    """Return the cells of some columns. Only those are split off, as a large matrix is slow to split."""
    count = max(wanted, default=0) + 1
    columns: dict[int, list[str]] = {i: [] for i in wanted}
    for _, text in lines:
        if '"' not in text:
            text = delimiter.join(text.split(None if delimiter == " " else delimiter, count)[:count])
        cells = _padded(_cells(text, delimiter), count)
        for i, column in columns.items():
            column.append(unguard(cells[i]))
    return columns


def _rows(place: str, lines: Iterable[Line], delimiter: str, width: int, kept: list[int]) -> Iterator[Row]:
    """Yield the kept cells of each line, and refuse a line with too few or too many."""
    for number, text in lines:
        cells = _cells(text, delimiter)
        if (
            len(cells) < width
            and delimiter != " "
            and len(next(csv.reader([text], delimiter=delimiter))) >= width
        ):
            cells = _padded(cells, width)  # Its last cells are there, but empty.
        if not kept[-1] < len(cells) <= width:
            raise InputError(
                f"{place}, line {number}: {len(cells)} cells where others have {width}. "
                "Give it a value in each column, or remove it."
            )
        yield number, cells if len(kept) == width else [cells[i] for i in kept]
