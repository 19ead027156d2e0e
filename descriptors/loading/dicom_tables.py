"""DICOM's lookup tables: for modality, values of interest, presentation and palettes.

pydicom's own functions index a table with the type of its entries, which scrambles a long table of bytes.
"""

from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

_COLOURS = "Red", "Green", "Blue"


class LookupTable(NamedTuple):
    entries: np.ndarray
    first: int  # The value that maps to the first entry.
    top: int  # The largest value that an entry could have.

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Look the values up. Those beyond either end of the table get the entry at that end."""
        positions = np.nan_to_num(np.round(values.astype(np.float64)) - self.first)
        return self.entries[positions.clip(0, len(self.entries) - 1).astype(np.intp)]


def first_table(holder: Dataset, sequence: str, data: Dataset, signed: bool) -> LookupTable | None:
    """Return the first table of a sequence in `holder`, which is the file's `data` or a part of it.

    `signed` says whether the values to look up can be negative.
    """
    items = holder.get(sequence)
    if not items or "LUTData" not in items[0]:
        return None
    count, first, bits = _descriptor(items[0].LUTDescriptor, signed)
    entries = _entries(items[0].LUTData, count, data)
    # Some files declare 8 bits for entries that fill 16.
    return LookupTable(entries, first, 2 ** max(bits, int(entries.max()).bit_length()) - 1)


def palette(data: Dataset) -> LookupTable:
    """Return the table from stored values to red, green and blue."""
    count, first, _ = _descriptor(data.RedPaletteColorLookupTableDescriptor, data.PixelRepresentation == 1)
    if "RedPaletteColorLookupTableData" in data:
        colours = [data[f"{colour}PaletteColorLookupTableData"].value for colour in _COLOURS]
        entries = np.column_stack([_entries(colour, count, data) for colour in colours])
    else:  # The palette is stored in segments, which pydicom expands.
        entries = apply_color_lut(first + np.arange(count), data)[:, :3]
    # The declared depth is no guide: writers put 8-bit entries in either half of a 16-bit word.
    return LookupTable(entries, first, 255 if entries.max() < 256 else 65535)


def _descriptor(numbers: Any, signed: bool) -> tuple[int, int, int]:
    """Return the number of entries, the first value mapped, and the bits of an entry.

    The file need not say which of these 16-bit numbers have a sign.
    """
    if isinstance(numbers, bytes):
        numbers = np.frombuffer(numbers, "<u2")
    count, first, bits = map(int, numbers)
    if signed and first >= 2**15:
        first -= 2**16
    return count % 2**16 or 2**16, first, bits


def _entries(content: Any, count: int, data: Dataset) -> np.ndarray:
    """Return a table's entries, which are a word each or are packed two to a word."""
    if isinstance(content, bytes):
        words = np.frombuffer(content, "<u2" if data.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    else:
        words = np.atleast_1d(content)
    words = words.astype("<u2")
    entries = words.view(np.uint8) if len(words) == (count + 1) // 2 < count else words
    return entries[:count]
