"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from descriptors import InputError
from gpsim.errors import some
from gpsim.files import writing
from gpsim.progress import log
from gpsim.reading.numerals import is_quantity
from gpsim.reading.sheets import Sheet, read_sheets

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
Known = Callable[[str], object]  # Whether a column of this lower-case name has a meaning.


class Table(NamedTuple):
    lines: list[int]  # The line of the file that each row came from.
    columns: dict[str, list[str]]  # Only those that gpsim knows, in lower case.
    others: list[tuple[str, list[str]]]  # The rest, each under its name as written.


class Header(NamedTuple):
    known: int  # How many of its names have a meaning.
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
    """Read a table by its header. A file without one has the columns `headerless`, if they are given.

    Of a workbook's sheets with the most known names, this reads the one with the `title`, or the first.
    """
    sheets = read_sheets(path)
    sheet, header = max(
        ((sheet, _find_header(sheet, headerless, is_known)) for sheet in sheets),
        key=lambda pair: (pair[1].known, bool(title) and title in str(pair[0].name).lower()),
    )
    if not header.cells:
        raise InputError(
            f"{path} has no header with the names that gpsim needs. Head its columns as in {example!r}."
        )
    if unread := [other.name for other in sheets if other is not sheet]:
        log.warning(f"Reading the sheet {sheet.name!r} of {path}, and not {some(unread)}.")
    names = column_names(header.cells)
    for name, count in Counter(filter(is_known, names)).items():
        if count > 1:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")
    known = {name: i for i, name in enumerate(names) if is_known(name)}
    rows = [
        (number, cells)
        for number, cells in _body(path, sheet.text, header)
        # Files that were joined end to end repeat their header.
        if not (header.line and len(known) > 1 and all(cells[i] == header.cells[i] for i in known.values()))
    ]
    if not rows:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    check_no_totals(path, rows)
    lines = [number for number, _ in rows]
    columns = [[unguard(cells[i]) for _, cells in rows] for i in range(len(names))]
    for name, i in known.items():
        if name != "text":
            _check_cells(path, name, zip(lines, columns[i], strict=True))
    unknown = [i for i, name in enumerate(names) if name and name not in known]
    others = [(unguard(header.cells[i]), columns[i]) for i in unknown]
    return Table(lines, {name: columns[i] for name, i in known.items()}, others)


def _find_header(sheet: Sheet, headerless: Sequence[str], is_known: Known) -> Header:
    """The row with the most known names. Without a header, a class may be called 'text', but not 'id'."""
    tops = {d: list(islice(split_rows(sheet.text, d), TITLE_ROWS)) for d in sheet.delimiters}
    plain = max(tops, key=lambda d: sum(2 <= len(cells) <= len(headerless) for _, cells in tops[d]))
    is_split = 2 * sum(len(cells) > 1 for _, cells in tops[plain]) >= len(tops[plain])
    best = Header(0, plain, 0, list(headerless) if is_split else [])
    for delimiter, rows in tops.items():
        for line, cells in rows:
            names = column_names(cells)
            known = len(set(filter(is_known, names)))
            is_prose = delimiter == " " and known < len(names)  # A title may mention columns.
            is_data = bool(headerless) and known == 1 and "id" not in names
            if known > best.known and not (is_prose or is_data):
                best = Header(known, delimiter, line, cells)
    return best


def _body(path: Path, text: str, header: Header) -> Iterator[Row]:
    """The rows under the header, each with at least a cell for every name."""
    lines, delimiter, width, previous = text.split("\n"), header.delimiter, len(header.cells), 0
    if header.line:  # Columns without a name count too.
        width = max(width, len(next(csv.reader([lines[header.line - 1]], delimiter=delimiter))))
    for number, cells in split_rows(text, delimiter):
        own, previous = lines[previous:number], number
        if number <= header.line:
            continue
        if len(own) > 1 and not _quotes_close(own, delimiter):
            raise InputError(
                f"{path}: a cell runs over several lines, from line {number - len(own) + 1} to {number}. "
                "Close its quote mark."
            )
        if len(cells) > width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells for the columns {some(header.cells, 12)}. "
                f"Put double quotes around any cell that contains {delimiter!r}."
            )
        yield number, cells + [""] * (len(header.cells) - len(cells))


def _quotes_close(lines: list[str], delimiter: str) -> bool:
    """If not, a stray quote mark has swallowed the rows under it."""
    try:
        rows = [line for line in lines if line.strip(delimiter + " ")]
        reader = csv.reader(rows, delimiter=delimiter, skipinitialspace=True, strict=True)
        return len(rows) < 2 or any(list(reader))
    except csv.Error:
        return False


def _check_cells(path: Path, name: str, cells: Iterable[tuple[int, str]]) -> None:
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
    """Under a spreadsheet's data there are often sums or means, which would pass for one more row of it."""
    for line, cells in rows[-FOOTER_ROWS:]:
        name, *figures = [cell for cell in cells if cell] or [""]
        sums_up = is_summary(name) and figures and all(map(is_quantity, figures))
        if sums_up and sum(name in other for _, other in rows) == 1:
            raise InputError(
                f"{place}, line {line}: {name!r} seems to sum up the rows above it. "
                "Remove that line, or rename it if it is data."
            )


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """Each row that is not empty, without its trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def column_names(header: Sequence[str]) -> list[str]:
    """In lower case, and with 'Split 2' as split_2."""
    names = [re.sub(r"\b[ -]\b", "_", cell.lower()) for cell in header]
    return [SYNONYMS[name] if name in SYNONYMS and SYNONYMS[name] not in names else name for name in names]


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    _write(text, header, rows)
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Replace the file, without holding its text in memory."""
    with writing(path, force=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        _write(file, header, rows)


def _write(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([f"'{x}" if isinstance(x, str) and is_active(x) else x for x in row] for row in rows)


def read_records(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a file that gpsim itself wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        for record in csv.DictReader(file):
            yield {name: unguard(cell) for name, cell in record.items()}


def unguard(cell: str) -> str:
    """Undo what `format_csv` does to text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and is_active(cell[1:]) else cell
