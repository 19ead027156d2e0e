"""CT cases from a table, and the descriptors that suit them. See docs/volumes.md."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from descriptors import InputError
from descriptors.contract import Descriptor
from descriptors.volume.case import ROLES, Case, Mask, Masks
from descriptors.volume.reading import SUFFIXES, is_volume
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.reading.numerals import integer
from gpsim.data.reading.paths import find_files
from gpsim.data.reading.tables import Table, column_names

BOX = "x0", "y0", "z0", "x1", "y1", "z1"
COLUMNS = frozenset([*ROLES, *BOX, "lesion_label"])
TABLE = "a table with the columns id, image, and lesion or x0,y0,z0,x1,y1,z1"

_DRIVE = re.compile(r"(?:[\\/]{2}[?.][\\/])?[A-Za-z]:[\\/]")  # As in C:/study, whose colon chooses nothing.
_MARK = re.compile("[:;]")


def take_cases(path: Path, table: Table) -> tuple[list[Case], Table]:
    """Return the cases, if it is a table of them, and the table without their columns."""
    others = list(zip(column_names([name for name, _ in table.others]), table.others, strict=True))
    case_columns = [(name, cells) for name, (_, cells) in others if name in COLUMNS]
    columns = dict(case_columns)
    if "path" in table.columns or "image" not in columns or len(columns) == 1:
        if scan := next(filter(is_volume, table.columns.get("path", []) + columns.get("image", [])), None):
            raise InputError(f"{path} lists CT volumes such as {scan}. For those, give {TABLE}.")
        return [], table
    if len(columns) < len(case_columns):
        raise InputError(f"{path} repeats one of the columns {some(columns, 11)}. Rename or remove one.")
    if "id" not in table.columns:
        raise InputError(
            f"{path} has no id column. Add one that names each case, or pass --column id=HEADER."
        )
    cases, files = (
        [],
        _find_masks(path, [cell for name, cells in case_columns if name in ROLES for cell in cells]),
    )
    for row, (line, name) in enumerate(zip(table.lines, table.columns["id"], strict=True)):
        try:
            cases.append(_case(name, {key: cells[row] for key, cells in case_columns if cells[row]}, files))
        except InputError as error:
            raise InputError(f"{path}, line {line}: case {name!r} {error}") from None
    return cases, table._replace(others=[other for name, other in others if name not in COLUMNS])


def _find_masks(table: Path, cells: Sequence[str]) -> dict[str, tuple[Mask, ...]]:
    """Return the files that each cell names, each with what is chosen in it."""
    parsed = {cell: _parse_cell(cell, table.parent) for cell in dict.fromkeys(cells)}
    names = list({name: None for entries in parsed.values() for name, _ in entries})
    files = dict(zip(names, find_files(table, names), strict=True))
    return {cell: tuple(Mask(files[name], choice) for name, choice in parsed[cell]) for cell in parsed}


def _parse_cell(cell: str, folder: Path) -> list[tuple[str, str]]:
    """Split `FILE:CHOICE;FILE` into pairs of a file's name and its choice, which may be empty."""
    entries = []
    while cell:
        name = _leading_file(cell, folder)
        choice, _, cell = cell[len(name) :].partition(";")
        if name:
            entries.append((name.strip(), choice.removeprefix(":").strip()))
        cell = cell.strip()
    return entries


def _leading_file(text: str, folder: Path) -> str:
    """Return the file name that a text starts with. A name may itself hold a colon or a semicolon."""
    drive = _DRIVE.match(text)
    ends = [mark.start() for mark in _MARK.finditer(text, drive.end() if drive else 0)]
    if not ends:
        return text
    names = [text[:end] for end in [*ends, len(text)]]
    for name in reversed(names):
        # Unlike Path.exists, this raises no error for a name that is too long.
        if name and os.path.exists(folder / name.strip().replace("\\", "/")):  # noqa: PTH110
            return name
    # The table may come from another system, and spell its paths otherwise than they are spelled here.
    return next((name for name in names if name.strip().lower().endswith(SUFFIXES)), names[0])


def _case(name: str, cells: dict[str, str], files: dict[str, tuple[Mask, ...]]) -> Case:
    masks = {role: files[cells[role]] for role in ROLES if role in cells and files[cells[role]]}
    if "image" not in masks:
        raise InputError("has no image. Fill it in.")
    if len(masks["image"]) > 1:
        raise InputError(f"has several images, {cells['image']}. Give one file or folder.")
    box = tuple(_whole(cells, key) for key in BOX if key in cells)
    if box and (lacking := [key for key in BOX if key not in cells]):
        raise InputError(f"has a box without {', '.join(lacking)}. Give all six numbers, or none.")
    for low, high, axis in zip(box[:3], box[3:], "xyz", strict=False):
        if low > high:
            raise InputError(f"has {axis}0 = {low} above {axis}1 = {high}. Give the lower corner first.")
    label = _whole(cells, "lesion_label") if "lesion_label" in cells else None
    if label == 0 or (label and "lesion" not in cells):
        raise InputError(
            f"has the lesion_label {label}. Give a value above 0, and a lesion mask that has it."
        )
    _check_distinct(masks, cells)
    ((image, series),) = masks.pop("image")
    roles = {role: _plain(given) for role, given in masks.items()}
    case = Case(name, image, box=box or None, lesion_label=label, series=series, **roles)
    if not case.parts:
        raise InputError("has no mask and no box. Give it a lesion, a box or a liver.")
    return case


def _check_distinct(masks: dict[str, tuple[Mask, ...]], cells: dict[str, str]) -> None:
    """Refuse one cell in two roles. A map of a liver and its tumours is both, which its values must show."""
    for role, other in combinations(masks, 2):
        is_map = (role, other) == ("lesion", "liver") and not any(mask.choice for mask in masks[role])
        if masks[role] == masks[other] and not is_map:
            remedy = (
                "Give each its own file" if role == "image" else "Choose each one's values, as in FILE:VALUE"
            )
            raise InputError(f"has {cells[role]} as both its {role} and its {other}. {remedy}.")


def _plain(masks: tuple[Mask, ...]) -> Masks:
    """Return one whole file as its path, as a case in Python has it."""
    return masks[0].path if len(masks) == 1 and not masks[0].choice else masks


def _whole(cells: dict[str, str], key: str) -> int:
    """Read a whole number, which pandas writes as 12.0 in a column with empty cells."""
    if not (number := re.fullmatch(r"([0-9]{1,9})(,0*)?", integer(cells[key]))):
        raise InputError(f"has the {key} {cells[key]!r}. Write a whole number from 0 up, or nothing.")
    return int(number[1])


def suited(descriptors: Sequence[Descriptor], cases: Sequence[Case], origin: Path) -> list[Descriptor]:
    """Return the descriptors without those that need a mask which no case has."""
    kept = [d for d in descriptors if any(case.parts.issuperset(d.needs) for case in cases)]
    if descriptors and not kept:
        raise InputError(
            f"No case in {origin} has the masks for {some(d.name for d in descriptors)}. "
            "Add them, or name other descriptors."
        )
    _warn_of_gaps(kept, cases, "A model that trains on them drops the features that need one.")
    return kept


def check_new_cases(descriptors: Sequence[Descriptor], cases: Sequence[Case]) -> None:
    if not cases:
        raise InputError(f"The model needs each item's CT scan. Give {TABLE}.")
    needs = [descriptor.needs for descriptor in descriptors if descriptor.needs]
    if needs and (bare := [case.id for case in cases if not _meets_any(case, needs)]):
        raise InputError(
            f"These cases have none of the masks that the model was trained on: {some(bare, 3)}. "
            "Give each the masks or the box that the training cases had."
        )
    _warn_of_gaps(descriptors, cases, "The features that need one are taken at their training mean.")


def _meets_any(case: Case, needs: Sequence[tuple[str, ...]]) -> bool:
    """Tell whether a case has the parts for any of the descriptors that have these needs."""
    from descriptors.volume.scan import load_scan

    parts = case.parts
    organs = parts - {"lesion", "lesions"}
    if organs and case.reads_a_map and not any(map(organs.issuperset, needs)):
        with suppress(InputError):  # Extraction names it, along with all the other unreadable cases.
            parts = set(load_scan(case).regions)  # All rests on the lesion, and a map may have none.
    return any(map(parts.issuperset, needs))


def _warn_of_gaps(descriptors: Sequence[Descriptor], cases: Sequence[Case], consequence: str) -> None:
    for part in sorted({part for d in descriptors for part in d.needs}):
        if lacking := [case.id for case in cases if part not in case.parts]:
            what = {"lesion": "lesion", "lesions": "lesion mask"}.get(part, f"{part} mask")
            log.warning(f"These cases have no {what}: {some(lacking, 3)}. {consequence}")
