"""Numbers as people write them in tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse

import numpy as np

from descriptors import InputError

is_number = re.compile(r"(?ai)[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)").fullmatch
# Meant as a quantity, even if it cannot be read: 1,234.5, (0.7), <5, 12%, 3 mm.
is_quantity = re.compile(
    r"[-+−–(<>≤≥~$€£]{0,2} ?[.,]?\d([.,'\s]?\d)*+\.?([eE][-+]?\d+)?[-)%]?(\s\S{1,4})?"
).fullmatch
is_thousands = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch
MISSING = frozenset(["", "NA", "#N/A"])  # As pandas, R and Excel write it.
_BITS = {"0": 0, "false": 0, "1": 1, "true": 1}

NumberedCell = tuple[int, str]  # With the number of its line.


def integer(cell: str) -> str:
    """Return one spelling for 7, 007 and 7.000e+00. Anything else stays as it is."""
    whole = is_number(cell) and "," not in cell and float(cell).is_integer() and abs(float(cell)) < 2**53
    return str(int(float(cell))) if whole else cell


def bit(cell: str) -> int | None:
    """Return 1 or 0 for a cell that says yes or no in digits or as TRUE or FALSE, and else None."""
    return _BITS.get(integer(cell.lower().replace(",", ".")))


def read_numbers(
    place: str, rows: Iterable[tuple[int, list[str]]], columns: Sequence[str]
) -> Iterator[np.ndarray]:
    """Yield the numbers of each row, given with its line. `columns` are what messages call its cells."""
    comma: NumberedCell | None = None  # The cell that is surest to hold a decimal comma.
    point: NumberedCell | None = None
    for line, cells in rows:
        joined = "".join(cells)
        numbers = cells
        if "." in joined and not point:
            point = line, next(cell for cell in cells if "." in cell)
        if "," in joined:
            if not comma or is_thousands(comma[1]):
                marked = [cell for cell in cells if "," in cell]
                comma = line, next(filterfalse(is_thousands, marked), marked[0])
            numbers = [cell.replace(",", ".") for cell in cells]
        if not MISSING.isdisjoint(cells):
            numbers = ["nan" if number in MISSING else number for number in numbers]
        try:
            yield np.fromiter(map(float, numbers), float, len(numbers))
        except ValueError:
            i = next(i for i, cell in enumerate(cells) if not (is_number(cell) or cell in MISSING))
            raise InputError(
                f"{place}, line {line}, column {columns[i]}: {cells[i][:80]!r} is not a number. "
                "Write a plain one, as in -1234.5, or remove the column."
            ) from None
    if comma and is_thousands(comma[1]):
        raise InputError(
            f"{place}, line {comma[0]}: {comma[1]!r} could be a decimal or thousands. "
            "Save it with decimal points only."
        )
    if comma and point:
        raise InputError(
            f"{place} has {comma[1]!r} on line {comma[0]} and {point[1]!r} on line {point[0]}, so either "
            "mark could stand for thousands. Save it with decimal points only."
        )
