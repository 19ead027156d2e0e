"""What each column of a table of numbers is for: ids, data, or neither."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from gpsim.data.reading.items import locate
from gpsim.data.reading.matrix import is_numbering
from gpsim.data.reading.numerals import integer, is_number, is_quantity
from gpsim.data.reading.roles import (
    USUAL,
    Roles,
    find_header,
    header_key,
    is_flag,
    is_fold,
    is_identifier,
    is_inverse_difference,
    is_label_header,
    is_patient,
    may_identify,
    split_mark,
)
from gpsim.data.reading.tables import column_names

ID_NAMES = "id", "path"

# Columns that would leak as features: the class, and row numbers, which often follow it.
is_index = re.compile(
    r"|id|path|index|no\.|nr\.|#|(row|image|(number_)?object)_?number|level_\d|unnamed:[ _]\d+|.+[_.]id"
).fullmatch
_is_camel_id = re.compile(r".*[a-z]I[Dd]").fullmatch  # PatientID, but not centroid.
# The last are pyradiomics' and CellProfiler's notes on their own runs, of which a few are numbers.
is_annotation = re.compile(
    r"label|group|split(_\d+)?|text|(diagnostics|general_info|metadata)[_.].+|group_(index|number|length)"
).fullmatch


class Expected(NamedTuple):
    """Holds what is known of a table beforehand, which tells ids that are numbers from data."""

    ids: Collection[str]
    height: int | None
    widths: Collection[int]  # Empty for a feature table.
    roles: Roles | None = None
    # The headers that a model was trained on, which are data whatever they say.
    features: Collection[str] = ()


class IdEvidence(IntEnum):
    """Ranks the signs that a column holds the ids of the rows, from the weakest."""

    NONE = 0
    NUMBERING = 1
    DISTINCT_TEXT = 2
    KNOWN_IDS = 3
    PATH_HEADER = 4
    ID_HEADER = 5
    NAMED_BY_USER = 6


class ColumnRoles:
    """Sorts the columns of a table of numbers, by position. `typical` is a row of it, at full width."""

    def __init__(self, header: Sequence[str], typical: Sequence[str], expected: Expected) -> None:
        self.header = header
        self.typical = typical
        self.expected = expected
        self._roles = expected.roles or {}
        self.names = names = column_names(header)
        # An item may be called 'label' or 'index', and then heads a column of a matrix.
        self._headings = headings = {
            i: name
            for i, name in enumerate(names)
            if header[i] not in expected.ids and header[i] not in expected.features
        }
        self.indexes = {i for i, name in headings.items() if is_index(name) or _is_camel_id(header[i])}
        self.annotations = {i for i, name in headings.items() if is_annotation(name)}
        self.outcomes = {i for i, name in headings.items() if is_label_header(name)} | self.named("label")
        self.flags = {i for i, name in headings.items() if is_flag(name) or is_fold(header_key(name))}
        self.annotations |= self.outcomes | self.flags
        self.identifiers = {i for i in headings if may_identify(header[i])}
        self.annotations |= self.named("split", "text")
        self.patients = {i for i in headings if is_patient(header[i])} | self.named("group")
        # ImageJ heads the pictures' names so, and numbers them in the column Slice.
        self.titles = {i for i, name in headings.items() if name == "label" and expected.ids}
        self.slices = {i for i, name in headings.items() if name == "slice"}

    def named(self, *roles: str) -> set[int]:
        """Return the columns to which the user gave one of these roles."""
        wanted = [header for role in roles for header in self._roles.get(role, ())]
        return {i for header in wanted if (i := find_header(header, self.header)) is not None}

    def notes(self) -> list[int]:
        """Return the columns that may give a row's patient, its side of a split, or its class."""
        splits = {i for i, name in self._headings.items() if name.startswith("split") or name == "group"}
        usual = {i for i, name in self._headings.items() if header_key(name) in USUAL["split"]}
        marks = {i for i in self._headings if split_mark(self.typical[i])}
        sides = self.named("split") | (splits & self.annotations) | usual | marks | self.flags
        # The items' own ids say nothing new, and to look at them would take another pass over the file.
        ids = {i for i in self.identifiers if self.typical[i] in self.expected.ids}
        other_ids = {i for i in self.identifiers if i not in ids or is_number(self.typical[i])}
        return sorted(self.patients | other_ids | sides | self.outcomes)

    def doubtful(self) -> list[int]:
        """Return the columns that may hold ids or text, so that only their cells can tell."""
        words = {i for i, cell in enumerate(self.typical) if not is_quantity(cell)}
        named = {i for i, name in enumerate(self.names) if name in ID_NAMES}
        possible = {0} | self.indexes | self.patients | self.identifiers | words | named
        return sorted(possible - self.annotations | self.titles | self.named("id", "path"))

    def find_ids(self, cells: Mapping[int, list[str]]) -> tuple[int, list[str]] | tuple[None, None]:
        """Return the doubtful column that names or numbers the rows, and its cells, spelled as ids."""
        spelled = {i: self._spell(column) for i, column in cells.items()}
        ranks = {i: rank for i in cells if (rank := self._rank(i, spelled[i]))}
        if not ranks:
            return None, None
        best = max(ranks, key=lambda i: (ranks[i], not is_numbering(spelled[i])))
        return best, spelled[best]

    def data(self, cells: Mapping[int, list[str]], id_column: int | None) -> list[int]:
        """Return the columns of data. One number makes one, so that a typo is not taken for text."""
        texts = {
            i
            for i, column in cells.items()
            if not any(map(is_quantity, column)) and not all(map(is_number, column))
        }
        indexes = {i for i in self.indexes if not is_inverse_difference(self.header[i], cells.get(i, ()))}
        left_out = {id_column, *indexes, *self.annotations, *self.patients, *self.slices, *texts}
        left_out |= self.named("id", "path")
        left_out |= {i for i in self.identifiers & cells.keys() if is_identifier(self.header[i], cells[i])}
        return [i for i in range(len(self.typical)) if i not in left_out]

    def _rank(self, i: int, cells: list[str]) -> IdEvidence:
        """Return the strongest sign that a column holds the ids of the rows."""
        name = self.names[i] if self.names else None
        if i in self.named("id"):
            return IdEvidence.NAMED_BY_USER
        if name == "id" and "id" in self._roles and not self._roles["id"]:
            return IdEvidence.NONE  # The user wants the rows numbered.
        if name is not None and is_inverse_difference(self.header[i], cells):
            return IdEvidence.NONE
        if name == "id":
            return IdEvidence.ID_HEADER
        if name == "path" or i in self.named("path"):
            return IdEvidence.PATH_HEADER
        return self._rank_by_cells(i, cells)

    def _rank_by_cells(self, i: int, cells: list[str]) -> IdEvidence:
        """Return the strongest sign that a column holds the ids, where no header calls it so."""
        ids = self.expected.ids
        width = len(self.typical)
        distinct = set(cells) - {""}
        repeats = len(distinct) < len(cells)
        if width == 1 or (i in self.titles and (repeats or all(map(is_number, cells)))):
            return IdEvidence.NONE

        knows_items = 2 * sum(cell in ids for cell in distinct) > len(ids)
        is_text = 2 * sum(map(bool, map(is_number, cells))) < len(cells)
        if is_text and knows_items:
            return IdEvidence.KNOWN_IDS
        if is_text:
            # Text that differs from row to row may be misspelled ids. To go by position would hide that.
            return IdEvidence.DISTINCT_TEXT if 2 * len(distinct) > len(cells) else IdEvidence.NONE

        may_number = i == 0 or i in self.indexes or i in self.patients
        if repeats or not may_number or (self.names and "rank" in self.names[i]):
            return IdEvidence.NONE
        widths = self.expected.widths
        if knows_items and width not in widths:
            only_counts = is_numbering(cells) and not distinct.issuperset(ids)
            return IdEvidence.NUMBERING if only_counts else IdEvidence.KNOWN_IDS
        one_over = width - 1 in widths and all(map(str.isdigit, cells))
        counts = not self.names and width not in widths and len(cells) > 2 and is_numbering(cells)
        return IdEvidence.NUMBERING if i in self.indexes or one_over or counts else IdEvidence.NONE

    def _spell(self, cells: list[str]) -> list[str]:
        """Return a column's cells as the items' ids spell them, where they differ only as 7 and 007 do."""
        ids = self.expected.ids
        counted = list(map(integer, cells))
        if not any(map(is_number, cells)):
            return _without_regions(cells, ids)
        spellings = {integer(name): name for name in ids}
        if is_numbering(counted) and not (spellings and spellings.keys() <= set(counted)):
            return counted  # Mere row numbers.
        return [
            cell if cell in ids else spellings.get(n, cell) for cell, n in zip(cells, counted, strict=True)
        ]


def _without_regions(cells: list[str], ids: Collection[str]) -> list[str]:
    """Return the images that ImageJ's labels name, as in 'a.png:0012-0034' and 'stack.tif:a'."""
    if not any(":" in cell for cell in cells) or any(cell in ids for cell in cells if ":" in cell):
        return cells
    for position in (0, -1):
        names = [cell.split(":")[position] for cell in cells]
        if ids and (locate(list(ids), names) >= 0).all():
            return names
    return cells
