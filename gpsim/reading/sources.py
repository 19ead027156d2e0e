"""Items from what users point at: a table, a folder or an ImageCLEF download."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from descriptors import InputError
from descriptors.loading import IMAGE_SUFFIXES, is_image
from gpsim.errors import some
from gpsim.progress import log
from gpsim.reading.cases import take_cases
from gpsim.reading.columns import is_patient
from gpsim.reading.items import Items, check_ids, figure_id, locate, row_numbers
from gpsim.reading.paths import find_files
from gpsim.reading.tables import read_table

MARKS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
_SET = re.compile(r"(?i)[ _-]?(set|data|images)$")  # As in train_set.
LABEL_LINES = "id", "label"


def read_source(source: Path, labels: Path | None = None, test: Path | None = None) -> Items:
    """The items that `gpsim index` is given."""
    items = from_folder(source) if source.is_dir() else from_table(source)
    if labels and not source.is_dir():
        raise InputError(
            f"--labels goes with a folder of images, and {source} is a table. Give it a label column."
        )
    if test:
        if not (test.is_dir() and items.paths):
            raise InputError(
                f"--test {test} must be a folder of images, beside a source of images. Check the paths."
            )
        items = _add_test(items, from_folder(test))
    if labels:
        items = _relabel(items, from_table(labels, LABEL_LINES))
    items.check()
    return items


def from_table(path: Path, headerless: Sequence[str] = ()) -> Items:
    cases, table = take_cases(path, read_table(path, headerless))
    columns, blank = table.columns, [""] * len(table.lines)
    if table.others:
        log.info(f"Ignoring these columns of {path}: {some(name for name, _ in table.others)}.")
    if "group" not in columns and (like := [name for name, _ in table.others if is_patient(name)]):
        log.warning(f"Rename {like[0]!r} to group, or one patient's items may both train and be scored.")
    _warn_of_gaps(path, columns)
    splits = {name: cells for name, cells in columns.items() if name.startswith("split")}
    for name, cells in splits.items():
        for line, cell in zip(table.lines, cells, strict=True):
            if cell.lower() not in MARKS:
                raise InputError(
                    f"{path}, line {line}: the {name} is {cell!r}. Write train, validation or test."
                )
    return Items(
        path,
        columns.get("id") or columns.get("path") or row_numbers(len(blank)),
        [unicodedata.normalize("NFC", label) for label in columns.get("label", blank)],
        columns.get("group", blank),
        {name: [MARKS[cell.lower()] for cell in cells] for name, cells in splits.items()},
        find_files(path, columns.get("path", ())),
        columns.get("text", []),
        cases,
    )


def _warn_of_gaps(path: Path, columns: dict[str, list[str]]) -> None:
    for name in ("label", "group"):
        if count := columns.get(name, []).count("NA"):
            log.warning(f"{path} has the {name} 'NA' in {count} rows. If that means none, empty those cells.")
    if 0 < (count := (groups := columns.get("group", [])).count("")) < len(groups):
        log.warning(
            f"{count} rows of {path} have no group, so each stands alone. "
            "If they belong to the group above them, fill it in, or they may both train and be scored."
        )


def from_folder(folder: Path) -> Items:
    """Images in CLASS folders, in SPLIT/CLASS folders, or with no label at the top."""
    paths = _find_images(folder)
    ids = [path.relative_to(folder).as_posix() for path in paths]
    folders = [name.split("/")[:-1] for name in ids]
    splits = {}
    strays = [name for name in ids if "/" not in name or not _mark(name.partition("/")[0])]
    if strays and any(len(parts) > 1 and _mark(parts[0]) for parts in folders):
        raise InputError(
            f"{folder} seems to hold train, validation and test folders, but these images are in none of "
            f"them: {some(strays, 3)}. Move them, or rename their folder."
        )
    if not strays:
        splits["split"] = [_mark(parts.pop(0)) for parts in folders]
    labels = [parts[0] if parts else "" for parts in folders]
    return Items(folder, ids, labels, [""] * len(ids), splits, paths)


def _mark(folder: str) -> str:
    return MARKS.get(_SET.sub("", folder).lower(), "")


def _find_images(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    def wanted(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in LITTER

    images, others, seen = list[Path](), list[Path](), set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(
            name for name in folders if wanted(name) and Path(parent, name).resolve() not in seen
        )
        for path in (Path(parent, name) for name in sorted(filter(wanted, files))):
            (images if is_image(path) else others).append(path)
    if not images:
        raise InputError(f"{folder} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}). Check the path.")
    if garbled := [path for path in images if any("\ud800" <= char <= "\udfff" for char in str(path))]:
        raise InputError(f"These file names are not UTF-8: {some(garbled)}. Rename the files.")
    if others:
        log.warning(f"Left out, as they are not images: {some(others, 3)}.")
    return sorted(images, key=Path.as_posix)


def _add_test(items: Items, test: Items) -> Items:
    """Add a folder of test images, which may lie inside the folder that holds the rest."""
    inside = {path.resolve() for path in test.paths}
    rows = [row for row, path in enumerate(items.paths) if path.resolve() not in inside]

    def join(old: list, new: list) -> list:
        return [old[row] for row in rows] + new

    flat = not any("/" in name for name in test.ids)
    ids = [figure_id(name) if flat else f"{test.origin.resolve().name}/{name}" for name in test.ids]
    splits = items.splits or {"split": [""] * len(items.ids)}
    return Items(
        items.origin,
        join(items.ids, ids),
        join(items.labels, test.labels),
        join(items.groups, test.groups),
        {name: join(marks, ["test"] * len(test.ids)) for name, marks in splits.items()},
        join(items.paths, test.paths),
        join(items.texts, [""] * len(test.ids)) if items.texts else [],
    )


def _relabel(items: Items, table: Items) -> Items:
    """Give images their figure ids, and what a file of labels says about those."""
    check_ids(table.origin, table.ids)
    rows = locate(items.ids, table.ids).tolist()
    ids = list(map(figure_id, items.ids))
    check_ids(items.origin, ids)
    if lost := sorted(set(range(len(table.ids))) - set(rows)):
        raise InputError(
            f"{table.origin} labels {some(table.ids[row] for row in lost)}, "
            f"but {items.origin} has no such images. Add the images, or remove their lines."
        )

    def take(cells: list[str]) -> list[str]:
        return [cells[row] if row >= 0 else "" for row in rows]

    own = items.splits.get("split", [""] * len(ids))
    splits = {
        name: [mark or other for mark, other in zip(own, take(marks), strict=True)]
        for name, marks in table.splits.items()
    }
    return replace(
        items,
        ids=ids,
        labels=take(table.labels),
        groups=take(table.groups),
        splits=splits or items.splits,
        texts=take(table.texts) if table.texts else [],
    )
