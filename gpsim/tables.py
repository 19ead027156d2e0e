"""Text tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from descriptors import InputError
from gpsim.files import read_text

DELIMITERS = "\t;,| "
KNOWN = re.compile(r"id|path|label|group|split(_\d+)?|text|predicted|score|decision")
SYNONYMS = {"class": "label", "figure_id": "id"}  # As ImageCLEF names them.
TITLE_ROWS = 30
# What a spreadsheet would run as a formula, after any quote marks that already guard it.
ACTIVE = re.compile(r"(?![-+]\d+(\.\d+)?$)'*[-+=@\t\r]")


@dataclass(frozen=True)
class Table:
    lines: list[int]  # The line of the file that each row came from.
    columns: dict[str, list[str]]  # Only those that gpsim knows, in lower case.


def split_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line number, and without its trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a quote mark left open."
        ) from None


def column_names(header: Sequence[str]) -> list[str]:
    names = [cell.lower() for cell in header]
    return [name if SYNONYMS.get(name, name) in names else SYNONYMS[name] for name in names]


def read_table(path: Path, headerless: Sequence[str] = ()) -> Table:
    """Read a table by its header. A file without one has the columns `headerless`, if they are given."""
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).")
    starts = {
        delimiter: list(islice(split_rows(path, text, delimiter), TITLE_ROWS)) for delimiter in DELIMITERS
    }
    # The header is the row with the most known names. A title may mention some, so spaces count least.
    known, _, line, _, delimiter, names = max(
        (
            (
                len(set(filter(KNOWN.fullmatch, names))) * (d != " " or all(map(KNOWN.fullmatch, names))),
                len(names),
                -line,
                -DELIMITERS.index(d),
                d,
                names,
            )
            for d, rows in starts.items()
            for line, cells in rows
            for names in [column_names(cells)]
        ),
        default=(0, 0, 0, 0, ",", []),
    )
    if not known or (headerless and known < 2):
        if not headerless:
            raise InputError(f"{path} has no header. Name the columns in its first row, as in 'path,label'.")
        line, names = 0, list(headerless)
        delimiter = max(
            DELIMITERS, key=lambda d: sum(2 <= len(cells) <= len(names) for _, cells in starts[d])
        )
    rows = [row for row in split_rows(path, text, delimiter) if row[0] > -line]
    if not rows:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    for number, cells in rows:
        if len(cells) > len(names) and (not line or len(cells) > _width(text, -line, delimiter)):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells for the columns {', '.join(names)}. "
                f"Put double quotes around any cell that contains {delimiter!r}."
            )
    columns: dict[str, list[str]] = {}
    for i, name in enumerate(names):
        if name in columns:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")
        if KNOWN.fullmatch(name):
            columns[name] = [unguard(cells[i]) if i < len(cells) else "" for _, cells in rows]
            for (number, _), cell in zip(rows, columns[name], strict=True):
                if "\n" in cell and name != "text":
                    raise InputError(
                        f"{path}: the {name} that ends on line {number} spans lines. Close its quote mark."
                    )
    return Table([number for number, _ in rows], columns)


def _width(text: str, line: int, delimiter: str) -> int:
    """The number of cells in a header, those without a name too."""
    return text.split("\n", line)[line - 1].count(delimiter) + 1


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([f"'{x}" if isinstance(x, str) and ACTIVE.match(x) else x for x in row] for row in rows)
    return text.getvalue()


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and ACTIVE.match(cell[1:]) else cell
