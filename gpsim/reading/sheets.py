"""A table's file as delimited text, whether it is that already or an Excel workbook."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from descriptors import InputError, brief
from gpsim.files import read_blocks, require_file

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

DELIMITERS = "\t;,| "
MAX_CELLS = 30_000_000  # Of a sheet, from its first filled cell to its last.

_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # Around a table that was copied from Markdown.


@dataclass(frozen=True)
class Sheet:
    name: str  # Empty for a text file.
    blocks: Callable[[], Iterable[str]]  # Its text, in whole lines. A workbook's row n is on line n.
    delimiters: str  # Those that it may be using.

    @cached_property
    def text(self) -> str:
        return "".join(self.blocks())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls")


def read_sheets(path: Path) -> list[Sheet]:
    """The visible sheets that hold anything, and at least one."""
    if not is_workbook(path):
        return [Sheet("", lambda: map(_unfenced, read_blocks(path)), DELIMITERS)]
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


def _unfenced(text: str) -> str:
    return _FENCE.sub("", text) if "`" in text else text


def _text(sheet: "CalamineSheet") -> str:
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
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_spell, row) for row in rows)
    return "\n" * top + text.getvalue()


def _spell(value: object) -> str:
    """As Excel's own CSV would have it, but with every digit."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return " ".join(str(getattr(value, "value", value)).splitlines())  # An error's value is its '#N/A'.
