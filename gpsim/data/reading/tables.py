"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TextIO

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.files import writing
from gpsim.core.progress import log
from gpsim.data.reading.numerals import is_quantity
from gpsim.data.reading.sheets import Sheet, read_sheets

TITLE_ROWS = 30  # As far down as a header is looked for.
FOOTER_ROWS = 5  # As far up as totals are.
SYNONYMS = {"class": "label", "figure_id": "id"}  # As ImageCLEF names them.
KEYS = "id", "path", "question"  # The columns that say what a row is about.
SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!"}

is_usual = re.compile(r"id|path|label|group|split(_\d+)?|text|predicted|score|decision").fullmatch
is_summary = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?").fullmatch
# What a spreadsheet would run as a formula, after any quote marks that already guard it.
is_active = re.compile(r"(?![-+]\d+(\.\d+)?$)'*[-+=@\t\r]").match

csv.field_size_limit(2**31 - 1)  # A line of a large matrix is one cell until its delimiter is known.

Row = tuple[int, list[str]]  # Its line number and its cells.
TextColumn = tuple[str, list[str]]  # Its header as written, and its cells.
Known = Callable[[str], object]  # Whether a column of this lower-case name has a meaning.


class Table(NamedTuple):
    """Holds the cells of a table, column by column."""

    lines: list[int]  # The line of the file that each row came from.
    columns: dict[str, list[str]]  # Only those that gpsim knows, in lower case.
    others: list[TextColumn]  # The rest.


class Header(NamedTuple):
    """Holds a row that may be the header, with the delimiter that splits it so."""

    known: tuple[int, int]  # How many of its names have a meaning, with the hints and without.
    delimiter: str
    line: int  # 0 where the file has none.
    cells: list[str]


def read_table(
    path: Path,
    headerless: Sequence[str] = (),
    is_known: Known = is_usual,
    example: str = "path,label",
    title: str = "",
) -> Table:
    """Read a table by its header. A file without one has the columns `headerless`, if they are given."""
    advice = f"Head its columns as in {example!r}."
    lines, columns = read_columns(
        path, headerless, is_known, is_hint=lambda _: False, advice=advice, title=title
    )
    names = column_names([header for header, _ in columns])
    check_once(path, filter(is_known, names))
    table = Table(lines, {}, [])
    for name, (header, cells) in zip(names, columns, strict=True):
        if is_known(name):
            table.columns[name] = cells
            if name != "text":
                check_cells(path, name, zip(lines, cells, strict=True))
        elif name:
            table.others.append((header, cells))
    return table


def read_columns(
    path: Path, headerless: Sequence[str], is_known: Known, is_hint: Known, advice: str, title: str = ""
) -> tuple[list[int], list[TextColumn]]:
    """Return the line of each row, and all the columns.

    The header is the row with the most names that are known, or that hint at a meaning. Of a workbook's
    sheets with equally good headers, this reads the one with the `title`, or the first.
    """
    sheets = read_sheets(path)
    sheet, header = max(
        ((sheet, _find_header(sheet, headerless, is_known, is_hint)) for sheet in sheets),
        key=lambda pair: (pair[1].known, bool(title) and title in str(pair[0].name).lower()),
    )
    if not header.cells:
        raise InputError(f"{path} has no header with the names that gpsim needs. {advice}")
    if unread := [other.name for other in sheets if other is not sheet]:
        log.warning(f"Reading the sheet {sheet.name!r} of {path}, and not {some(unread)}.")
    names = column_names(header.cells)
    known = [i for i, name in enumerate(names) if is_known(name) or is_hint(name)]

    # Files that were joined end to end repeat their header.
    compared = itemgetter(*(known if len(known) > 1 else range(len(names))))
    repeated = compared(header.cells) if header.line else None
    rows = [(line, cells) for line, cells in _body(path, sheet.text, header) if compared(cells) != repeated]
    if not rows:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    check_no_totals(path, rows)
    columns = [
        (unguard(name), [unguard(cells[i]) for _, cells in rows]) for i, name in enumerate(header.cells)
    ]
    return [line for line, _ in rows], columns


def check_once(path: Path, names: Iterable[str]) -> None:
    """Refuse two columns of one name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")


def _find_header(sheet: Sheet, headerless: Sequence[str], is_known: Known, is_hint: Known) -> Header:
    """Return the row with the most names that have a meaning."""
    tops = {d: list(islice(split_rows(sheet.text, d), TITLE_ROWS)) for d in sheet.delimiters}
    plain = max(tops, key=lambda d: sum(2 <= len(cells) <= len(headerless) for _, cells in tops[d]))
    is_split = 2 * sum(len(cells) > 1 for _, cells in tops[plain]) >= len(tops[plain])
    best = Header((0, 0), plain, 0, list(headerless) if is_split else [])
    for delimiter, rows in tops.items():
        for line, cells in rows:
            names = column_names(cells)
            known = set(filter(is_known, names))
            # Under the wrong delimiter, 'file,name' is one cell, and would pass for 'filename'.
            whole = [name for name in names if not set(name) & set(sheet.delimiters.strip(" "))]
            meant = known | set(filter(is_hint, whole))
            is_prose = delimiter == " " and len(meant) < len(names)  # A title may mention columns.
            is_title = len(cells) == 1 and not known and any(len(row) > 1 for _, row in rows)
            # In a file without a header, a class may be called 'text', but no item is called 'image'.
            heads_ids = "id" in names or (len(names) > 1 and names[0] in meant)
            is_data = len(cells) <= len(headerless) and len(meant) == 1 and not heads_ids
            if (len(meant), len(known)) > best.known and not (is_prose or is_title or is_data):
                best = Header((len(meant), len(known)), delimiter, line, cells)
    return best


def _body(path: Path, text: str, header: Header) -> Iterator[Row]:
    """Yield the rows under the header, each with at least a cell for every name."""
    lines = text.split("\n")
    delimiter = header.delimiter
    width = len(header.cells)
    if header.line:  # Columns without a name count too.
        width = max(width, len(next(csv.reader([lines[header.line - 1]], delimiter=delimiter))))
    previous = 0
    for number, cells in split_rows(text, delimiter):
        row_lines = lines[previous:number]
        previous = number
        if number <= header.line:
            continue
        if len(row_lines) > 1 and not _quotes_close(row_lines, delimiter):
            raise InputError(
                f"{path}: a cell runs over several lines, from line {number - len(row_lines) + 1} to "
                f"{number}. Close its quote mark."
            )
        if len(cells) > width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells for the columns {some(header.cells, 12)}. "
                f"Put double quotes around any cell that contains {delimiter!r}."
            )
        yield number, cells + [""] * (len(header.cells) - len(cells))


def _quotes_close(lines: list[str], delimiter: str) -> bool:
    """Tell whether a row's quotes close. If not, a stray one has swallowed the rows under it."""
    try:
        rows = [line for line in lines if line.strip(delimiter + " ")]
        reader = csv.reader(rows, delimiter=delimiter, skipinitialspace=True, strict=True)
        return len(rows) < 2 or any(list(reader))
    except csv.Error:
        return False


def check_cells(path: Path, name: str, cells: Iterable[tuple[int, str]]) -> None:
    """Refuse an empty key, an open quote mark and a spreadsheet's error."""
    for line, cell in cells:
        if not cell and name in KEYS:
            raise InputError(f"{path}, line {line}: the {name} is empty. Fill it in, or remove the line.")
        if "\n" in cell:
            raise InputError(
                f"{path}: a cell runs over several lines, up to line {line}. Close its quote mark."
            )
        if cell in SPREADSHEET_ERRORS:
            raise InputError(
                f"{path}, line {line}: the {name} is the spreadsheet error {cell}. Mend or empty the cell."
            )


def check_no_totals(place: object, rows: Sequence[Row]) -> None:
    """Refuse the sums or means under a spreadsheet's data, which would pass for one more row of it."""
    for line, cells in rows[-FOOTER_ROWS:]:
        name, *figures = [cell for cell in cells if cell] or [""]
        sums_up = is_summary(name) and figures and all(map(is_quantity, figures))
        if sums_up and sum(name in other for _, other in rows) == 1:
            raise InputError(
                f"{place}, line {line}: {name!r} seems to sum up the rows above it. "
                "Remove that line, or rename it if it is data."
            )


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yield each row that is not empty, without its trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def column_names(header: Sequence[str]) -> list[str]:
    """Return the headers in lower case, and with 'Split 2' as split_2."""
    names = [re.sub(r"\b[ -]\b", "_", cell.lower()) for cell in header]
    return [SYNONYMS[name] if name in SYNONYMS and SYNONYMS[name] not in names else name for name in names]


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a table as CSV in which no text can run as a formula."""
    text = io.StringIO()
    _write(text, header, rows)
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Replace the file, without holding its text in memory."""
    with writing(path, force=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        _write(file, header, rows)


def _write(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow([f"'{cell}" if isinstance(cell, str) and is_active(cell) else cell for cell in row])


def read_records(path: Path) -> Iterator[dict[str, str]]:
    """Yield the rows of a file that gpsim itself wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        for record in csv.DictReader(file):
            yield {unguard(name): unguard(cell) for name, cell in record.items()}


def unguard(cell: str) -> str:
    """Undo what `format_csv` does to text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and is_active(cell[1:]) else cell
