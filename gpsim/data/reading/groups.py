"""Joining what columns and folders say about patients into one group for each item."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.names import cell_key
from gpsim.core.progress import log
from gpsim.data.codes import codes, unit_codes
from gpsim.data.reading.items import Items
from gpsim.data.reading.roles import Roles, find_header, header_key, is_identifier, is_patient, is_person
from gpsim.data.reading.tables import SPREADSHEET_ERRORS, TextColumn

# What people write for a patient who is not known, as `header_key` spells it.
PLACEHOLDERS = {
    *("na", "nan", "none", "null", "nil", "unknown", "unk", "missing", "notavailable", "notapplicable"),
    *("anon", "anonymous", "anonymized", "anonymised", "unspecified", "undefined", "tbd"),
}
NAMED, PERSON, RECORD = range(3)
FEWEST_SETS = 5  # Fewer values than these are sites, readers or arms, and not patients.
MOST_COHORTS = 10

_is_class_header = re.compile(r"\w*(label|class|category|diagnosis|target|fold|split)u?ids?").fullmatch
_PADDING = re.compile(r"(?<![\d.,])0+(?=\d)")


class Link(NamedTuple):
    """Holds a value for each item. Items that share a value belong together."""

    source: str  # In words that follow "from".
    name: str  # What a value is called.
    cells: list[str]
    kind: int  # NAMED as the group by the user, or taken for a PERSON, or for a RECORD such as a study.


def column_links(columns: Sequence[TextColumn], roles: Roles, where: str = "") -> list[Link]:
    """Return a link for each column that the user names as the group, else for each that seems to be one."""

    def link(column: TextColumn, kind: int) -> Link:
        header, cells = column
        return Link(f"the column {header!r}{where}", header, cells, kind)

    if "group" in roles:
        headers = [header for header, _ in columns]
        named = {find_header(wanted, headers) for wanted in roles["group"]}
        return [link(column, NAMED) for i, column in enumerate(columns) if i in named]
    links = []
    for column in columns:
        header, cells = column
        if header_key(header) == "group":
            links.append(link(column, NAMED))
        elif is_person(header):
            links.append(link(column, PERSON))
        elif is_patient(header) and not _names_cohorts(header, cells):
            links.append(link(column, RECORD))
    if all(other.kind == RECORD for other in links):
        unclaimed = [column for column in columns if not is_patient(column[0]) and repeats_ids(*column)]
        # The finest comes first, so that one which cuts across it, as readers do, is found out.
        unclaimed.sort(key=lambda column: len(set(column[1])), reverse=True)
        links += [link(column, RECORD) for column in unclaimed]
    return links


def repeats_ids(header: str, cells: list[str]) -> bool:
    """Tell whether a column holds ids that repeat in small sets, as those of patients do."""
    if not is_identifier(header, cells) or _is_class_header(header_key(header)):
        return False
    sizes = Counter(filter(None, _without_placeholders(cells))).values()
    return len(sizes) >= FEWEST_SETS and 1 < max(sizes) <= len(cells) / 3


def _names_cohorts(header: str, cells: list[str]) -> bool:
    """Tell whether a column `case` or `study` tells cases from controls, or one cohort from another."""
    values = set(cells)
    if header_key(header) == "study" and len(values) <= MOST_COHORTS:
        return len(values) <= 2 or not all(re.search(r"\d", value) for value in values if value)
    return header_key(header) == "case" and len(values) <= 2


def grouped(items: Items, links: Sequence[Link]) -> Items:
    """Return the items with their groups: those that share a value in any link are one group."""
    links = sorted((link for link in links if any(link.cells)), key=lambda link: link.kind)
    # In a lone `group` column, `NA` may be a site's name, and no other column can be chained through it.
    if not (len(links) == 1 and header_key(links[0].name) == "group"):
        links = [link._replace(cells=_without_placeholders(link.cells)) for link in links]
    varied = [link for link in links if link.kind == NAMED or len(set(link.cells)) > 1]
    units = np.arange(len(items.ids))
    used: list[Link] = []
    for link in varied or links[:1]:
        keys = {cell: _PADDING.sub("", cell_key(cell)) for cell in set(link.cells)}  # 007 is patient 7.
        values = codes(keys[cell] or row for row, cell in enumerate(link.cells))
        joined = unit_codes(units, values)
        if link.kind == RECORD and used and _spans_patients(used, units, values, joined):
            log.info(f"No groups come from {link.source}, whose values repeat from patient to patient.")
        elif any(link.cells):
            units = joined
            used.append(link)
    return replace(items, groups=_names(used, units), group_sources=[link.source for link in used])


def _without_placeholders(cells: list[str]) -> list[str]:
    """Return the cells with those emptied that stand for an unknown patient."""
    unknown = {
        cell
        for cell in set(cells)
        if header_key(cell) in PLACEHOLDERS
        or cell in SPREADSHEET_ERRORS
        or cell_key(cell) == "-1"
        or not any(map(str.isalnum, cell))
    }
    return ["" if cell in unknown else cell for cell in cells]


def _spans_patients(used: list[Link], units: np.ndarray, values: np.ndarray, joined: np.ndarray) -> bool:
    """Tell whether values recur in many patients, as lesion 1, 2, 3 and the names of cohorts do."""
    known = np.any([np.array(link.cells) != "" for link in used], axis=0)
    patients = len(set(units[known].tolist()))

    def patient_counts(labels: np.ndarray) -> list[int]:
        pairs = set(zip(labels[known].tolist(), units[known].tolist(), strict=True))
        return list(Counter(label for label, _ in pairs).values())

    if patients < 2 or max(patient_counts(values)) < min(3, patients):
        return False
    if 2 * max(patient_counts(joined)) > patients:
        return True
    # A study may have many lesions, but only a cohort has many people.
    in_crowds = sum(count for count in patient_counts(values) if count >= 3)
    return any(link.kind == PERSON for link in used) and 2 * in_crowds > patients


def _names(links: list[Link], units: np.ndarray) -> list[str]:
    """Name each group by its least value in the first link that has one, whatever the order of the rows."""
    names: dict[int, str] = {}
    for link in links:
        # Lesion 7 must not be taken for patient 7.
        prefix = "" if link is links[0] else f"{link.name} "
        for cell, unit in sorted(zip(link.cells, units.tolist(), strict=True)):
            if cell:
                names.setdefault(unit, prefix + cell)
    return [names.get(unit, "") for unit in units.tolist()]


def check_filled_down(place: object, link: Link) -> None:
    """Refuse a column that names each patient on the first of the patient's rows alone."""
    filled = [row for row, cell in enumerate(link.cells) if cell]
    if len(filled) < 2 or filled[0] > 0 or len({link.cells[row] for row in filled}) < len(filled):
        return
    above_gaps = sum(link.cells[row + 1 : row + 2] == [""] for row in filled)
    if above_gaps > 1 and 2 * above_gaps >= len(filled):
        raise InputError(
            f"{place}: each value of {link.source} stands once, above empty cells, as "
            f"{some(link.cells[:1])} does. If it holds for the rows under it, fill it in there, or they may "
            "both train and be scored. If not, pass --column group= to do without groups."
        )
