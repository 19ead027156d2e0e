"""A table's file as delimited text, whether it is that already, packed, a workbook or Parquet."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from descriptors import InputError, brief
from gpsim.core import hdf5
from gpsim.core.files import read_blocks, require_file
from gpsim.data.reading.npz import is_npz, read_npz_columns
from gpsim.data.reading.parquet import is_parquet, parquet_blocks

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

DELIMITERS = "\t;,| "
MAX_CELLS = 30_000_000  # Of a sheet, from its first filled cell to its last.

# Around a table that was copied from Markdown. A spreadsheet adds empty cells to that line.
_is_fence = re.compile(r" *(```|~~~)\w*[\t;,| ]*").fullmatch


@dataclass(frozen=True)
class Sheet:
    """Holds the text of one table: a whole file, or one sheet of a workbook."""

    name: str  # Empty for a text file.
    blocks: Callable[[], Iterable[str]]  # Its text, in whole lines. A workbook's row n is on line n.
    delimiters: str  # Those that it may be using.
    has_header: bool = False  # Whether the format itself says that the first line is the header.

    @cached_property
    def text(self) -> str:
        return "".join(self.blocks())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls")


def read_sheets(path: Path) -> list[Sheet]:
    """Return the visible sheets that hold anything, and at least one."""
    if is_workbook(path):
        return _read_workbook(path)
    if is_parquet(path):
        return [Sheet("", lambda: parquet_blocks(path), "\t", has_header=True)]
    if is_npz(path):
        return [Sheet("", [_npz_text(path)].copy, "\t", has_header=True)]
    if getattr(path, "is_frame", False):  # Its header may be numbers, such as wavelengths.
        return [Sheet("", lambda: read_blocks(path), ",", has_header=True)]
    read = _unpacked_blocks if path.suffix.lower() == ".gz" else read_blocks
    return [Sheet("", lambda: _unfenced(read(path)), DELIMITERS)]


def _read_workbook(path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    require_file(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            texts = {
                about.name: _text(book.get_sheet_by_name(about.name, load_merged_cells=True))
                for about in book.sheets_metadata
                if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
            }
    except (KeyboardInterrupt, SystemExit, PermissionError):
        raise
    except BaseException as error:  # A panic of the reader, which is in Rust, is not an Exception.
        raise InputError(
            f"Cannot read {path} as an Excel workbook ({brief(error)}). "
            "Save it again without a password, or as 'CSV UTF-8'."
        ) from None
    filled = {name: text for name, text in texts.items() if text.strip()} or {"": ""}
    return [Sheet(name, [text].copy, "\t") for name, text in filled.items()]


def _unpacked_blocks(path: Path) -> Iterator[str]:
    with hdf5.reading(path):
        yield from read_blocks(path, gzip.open)


def _npz_text(path: Path) -> str:
    columns = read_npz_columns(path)
    if len(set(map(len, columns.values()))) != 1:
        raise InputError(
            f"{path} is no table, which would have 1-D arrays of one length, such as id and label. "
            "Pass a matrix with --features or --distances."
        )
    return _tabbed([columns, *zip(*columns.values(), strict=True)])


def _unfenced(blocks: Iterable[str]) -> Iterator[str]:
    """Blank Markdown's fences, and the prose after a table that stands between two."""
    fences = 0
    is_quoted = False
    for block in blocks:
        is_after = fences > 0 and fences % 2 == 0
        if not (is_after or "```" in block or "~~~" in block):
            is_quoted ^= block.count('"') % 2 == 1
            yield block
            continue
        lines = block.split("\n")
        for i, line in enumerate(lines):
            if not is_quoted and _is_fence(line):  # In a quoted cell, it is part of a caption.
                fences += 1
                lines[i] = ""
            elif fences > 0 and fences % 2 == 0:
                lines[i] = ""
            else:
                is_quoted ^= line.count('"') % 2 == 1
        yield "\n".join(lines)


def _tabbed(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _text(sheet: "CalamineSheet") -> str:
    """Return a workbook's sheet as lines of cells between tabs."""
    if sheet.height * sheet.width > MAX_CELLS:
        raise ValueError(f"the sheet {sheet.name!r} spans over {MAX_CELLS:,} cells")
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges:
        # Only the first of merged cells holds the value, but people mean it for all.
        i, j = first_row - top, first_column - left
        if 0 <= i < sheet.height and 0 <= j < sheet.width:
            end = min(last_column - left + 1, sheet.width)
            for row in rows[i : last_row - top + 1]:
                row[j:end] = [rows[i][j]] * (end - j)
    return "\n" * top + _tabbed(map(_spell, row) for row in rows)


def _spell(value: object) -> str:
    """Return a cell as Excel's own CSV would have it, but with every digit."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return " ".join(str(getattr(value, "value", value)).splitlines())  # An error's value is its '#N/A'.
