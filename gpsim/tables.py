"""Text tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from descriptors import InputError
from gpsim.files import read_text, writing

DELIMITERS = "\t;,| "
TITLE_ROWS = 30  # As far down as a header is looked for.
SYNONYMS = {"class": "label", "figure_id": "id"}  # As ImageCLEF names them.

is_usual = re.compile(r"id|path|label|group|split(_\d+)?|text|predicted|score|decision").fullmatch
# What a spreadsheet would run as a formula, after any quote marks that already guard it.
is_active = re.compile(r"(?![-+]\d+(\.\d+)?$)'*[-+=@\t\r]").match

csv.field_size_limit(2**31 - 1)  # A line of a large matrix is one cell until its delimiter is known.

Row = tuple[int, list[str]]  # Its line number and its cells.
Known = Callable[[str], object]  # Whether a column of this lower-case name has a meaning.


class Table(NamedTuple):
    lines: list[int]  # The line of the file that each row came from.
    columns: dict[str, list[str]]  # Only those that gpsim knows, in lower case.
    others: list[tuple[str, list[str]]]  # The rest, each under its name as written.


def read_table(path: Path, headerless: Sequence[str] = (), is_known: Known = is_usual) -> Table:
    """Read a table by its header. A file without one has the columns `headerless`, if they are given."""
    text = read_text(path)
    tops = {delimiter: list(islice(split_rows(text, delimiter), TITLE_ROWS)) for delimiter in DELIMITERS}
    if header := _find_header(tops, 2 if headerless else 1, is_known):
        delimiter, line, written = header
        width = text.split("\n", line)[line - 1].count(delimiter) + 1  # Columns without a name too.
    elif headerless:
        delimiter = max(tops, key=lambda d: sum(2 <= len(cells) <= len(headerless) for _, cells in tops[d]))
        line, written, width = 0, list(headerless), len(headerless)
    else:
        raise InputError(
            f"{path} has no header that names an id, path or label column. Add one, as in 'path,label'."
        )

    names, rows = column_names(written), [row for row in split_rows(text, delimiter) if row[0] > line]
    if not rows:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    for name in filter(is_known, names):
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")
    known = {name: i for i, name in enumerate(names) if is_known(name)}
    for number, cells in rows:
        if len(cells) > width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells for the columns {', '.join(names)}. "
                f"Put double quotes around any cell that contains {delimiter!r}."
            )
        cells += [""] * (width - len(cells))
        if any("\n" in cells[i] for name, i in known.items() if name != "text"):
            raise InputError(
                f"{path}: a cell runs over several lines, up to line {number}. Close its quote mark."
            )
    columns = [[unguard(cells[i]) for _, cells in rows] for i in range(len(names))]
    return Table(
        [number for number, _ in rows],
        {name: columns[i] for name, i in known.items()},
        [(unguard(written[i]), columns[i]) for i, name in enumerate(names) if name and name not in known],
    )


def _find_header(
    tops: dict[str, list[Row]], least: int, is_known: Known
) -> tuple[str, int, list[str]] | None:
    """The delimiter, line and cells of the row with the most known names."""
    best, header = least - 1, None
    for delimiter, rows in tops.items():
        for line, cells in rows:
            names = column_names(cells)
            known = len(set(filter(is_known, names)))
            is_prose = delimiter == " " and known < len(names)  # A title may mention columns.
            if known > best and not is_prose:
                best, header = known, (delimiter, line, cells)
    return header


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
    names = [cell.lower() for cell in header]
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


def unguard(cell: str) -> str:
    """Undo what `format_csv` does to text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and is_active(cell[1:]) else cell
