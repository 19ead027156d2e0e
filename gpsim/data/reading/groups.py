"""Joining what columns and folders say about patients into one group for each item."""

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
from gpsim.data.reading.roles import Roles, find_header, header_key, is_patient, is_person
from gpsim.data.reading.tables import SPREADSHEET_ERRORS, Column

# What people write for a patient who is not known, as `header_key` spells it.
PLACEHOLDERS = {
    *("na", "nan", "none", "null", "nil", "unknown", "unk", "missing", "notavailable", "notapplicable"),
    *("anon", "anonymous", "anonymized", "anonymised", "unspecified", "undefined", "tbd"),
}
NAMED, PERSON, RECORD = range(3)


class Link(NamedTuple):
    """A value for each item. Items that share a value belong together."""

    source: str  # In words that follow "from".
    name: str  # What a value is called.
    cells: list[str]
    kind: int  # NAMED as the group by the user, or taken for a PERSON, or for a RECORD such as a study.


def column_links(columns: Sequence[Column], roles: Roles, where: str = "") -> list[Link]:
    """Return a link for each column that the user names as the group, else for each with a usual header."""
    headers = [header for header, _ in columns]
    named = {find_header(wanted, headers) for wanted in roles.get("group", ())}
    links = []
    for i, (header, cells) in enumerate(columns):
        if i in named or ("group" not in roles and header_key(header) == "group"):
            kind = NAMED
        elif "group" not in roles and is_patient(header):
            kind = PERSON if is_person(header) else RECORD
        else:
            continue
        # A column `case` or `study` with two values tells cases from controls, or one cohort from another.
        if kind == RECORD and header_key(header) in ("case", "study") and len(set(cells)) <= 2:
            continue
        links.append(Link(f"the column {header!r}{where}", header, cells, kind))
    return links


def grouped(items: Items, links: Sequence[Link]) -> Items:
    """Return the items with their groups: those that share a value in any link are one group."""
    links = sorted((link for link in links if any(link.cells)), key=lambda link: link.kind)
    if len(links) == 1 and header_key(links[0].name) == "group":
        # Here `NA` may be a site's name, and no other column can be chained through it.
        return replace(items, groups=links[0].cells, group_sources=[links[0].source])
    links = [link._replace(cells=_without_placeholders(link.cells)) for link in links]
    varied = [link for link in links if link.kind == NAMED or len(set(link.cells)) > 1]
    units, used = np.arange(len(items.ids)), list[Link]()
    for link in varied or links[:1]:
        values = codes(cell_key(cell) or row for row, cell in enumerate(link.cells))
        joined = unit_codes(units, values)
        if link.kind == RECORD and used and _is_counter(used, units, values, joined):
            log.info(f"No groups come from {link.source}, whose values repeat from patient to patient.")
        elif any(link.cells):
            units = joined
            used.append(link)
    return replace(items, groups=_names(used, units), group_sources=[link.source for link in used])


def _without_placeholders(cells: list[str]) -> list[str]:
    unknown = {
        cell
        for cell in set(cells)
        if header_key(cell) in PLACEHOLDERS
        or cell in SPREADSHEET_ERRORS
        or cell_key(cell) == "-1"
        or not any(map(str.isalnum, cell))
    }
    return ["" if cell in unknown else cell for cell in cells]


def _is_counter(used: list[Link], units: np.ndarray, values: np.ndarray, joined: np.ndarray) -> bool:
    """Tell whether values such as lesion 1, 2, 3 recur in so many patients as to chain most of them."""
    known = np.any([np.array(link.cells) != "" for link in used], axis=0)
    patients = len(set(units[known].tolist()))

    def most_patients(labels: np.ndarray) -> int:
        pairs = set(zip(labels[known].tolist(), units[known].tolist(), strict=True))
        return max(Counter(label for label, _ in pairs).values())

    return patients > 1 and most_patients(values) >= min(3, patients) and 2 * most_patients(joined) > patients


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
