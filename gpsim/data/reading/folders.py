"""Items from a folder of images, whose subfolders may be splits, classes and patients."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from descriptors import InputError
from descriptors.loading import IMAGE_SUFFIXES, is_image
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.reading.folder_names import (
    are_categories,
    is_batch,
    is_container,
    is_masks,
    is_patient,
    is_person,
    is_site,
    recurs,
)
from gpsim.data.reading.groups import NAMED, Link
from gpsim.data.reading.items import Items
from gpsim.data.reading.patient_folders import Trail, patient_links
from gpsim.data.reading.roles import Roles, mark_within, split_mark

LITTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
TABLE = "list the images in a table with the columns path, label, group and split"

_MASK_ENDING = re.compile(r"(?i)[ _-](mask|seg|segmentation)([ _-]?\d+)?$")


def read_folder(folder: Path, roles: Roles, has_labels: bool = False) -> tuple[Items, list[Link]]:
    """Return a folder's images, and the links that their patients' folders make.

    A folder's `roles` name levels, of which "1" is the outermost. With `has_labels`, the labels come from a
    file, so the folders need not be classes.
    """
    names = [path.relative_to(folder).as_posix() for path in _find_images(folder)]
    masks = _paired_masks(names)
    ids = [name for name in names if name not in masks]
    trails, named = _take_levels(folder, ids, roles)
    _unwrap(trails)

    marks = []
    if "split" not in roles:
        marks = _take_splits(folder, ids, trails, finds_classes="label" not in roles)
    elif roles["split"]:
        marks = _named_marks(folder, named[roles["split"][0]])
    for part in set(marks):
        inside = [trail for trail, mark in zip(trails, marks, strict=True) if mark == part]
        _unwrap(inside, containers_only=True)
    _unwrap(trails)

    if roles.get("label"):
        labels = named[roles["label"][0]]
    elif has_labels and all(is_patient(trail[0]) for trail in trails if trail):
        labels = [""] * len(ids)
    else:
        if "label" not in roles and not has_labels:
            _check_classes(folder, ids, trails, roles)
        labels = [trail.pop(0) if trail else "" for trail in trails]

    if marks or "split" not in roles:  # Otherwise an inner folder may be a class that is called 'mask'.
        masks |= _inner_masks(ids, labels, trails)
    rows = [row for row, name in enumerate(ids) if name not in masks]
    if len(rows) < len(names):
        log.warning(f"Left out of {folder}, as they are masks: {some(sorted(masks), 3)}.")

    def kept(cells: list) -> list:
        return [cells[row] for row in rows]

    blank = [""] * len(rows)
    items = Items(
        folder,
        ids=kept(ids),
        labels=kept(labels) if roles.get("label") or "label" not in roles else blank,
        groups=blank,
        splits={"split": kept(marks)} if marks else {},
        paths=[folder / name for name in kept(ids)],
    )
    if "group" not in roles:
        return items, patient_links(kept(labels), kept(trails))
    return items, [Link(f"the folders at level {n}", n, kept(named[n]), NAMED) for n in roles["group"]]


def _take_levels(folder: Path, ids: list[str], roles: Roles) -> tuple[list[Trail], dict[str, list[str]]]:
    """Return each image's folders that have no role yet, and by level those that the user gave one."""
    trails = [name.split("/")[:-1] for name in ids]
    named = {}
    for role, levels in roles.items():
        if len(levels) > 1 and role != "group":
            raise InputError(f"The levels {some(levels)} of {folder} are all named as the {role}. Name one.")
        for level in levels:
            depth = int(level) - 1
            if lacking := [name for name in ids if not 0 <= depth < name.count("/")]:
                raise InputError(
                    f"In {folder}, these images have no folder at level {level} to be their {role}: "
                    f"{some(lacking, 3)}. Move them, or name another level. The outermost is 1."
                )
            named[level] = [trail[depth] for trail in trails]
    taken = set(map(int, named))
    free = ([name for level, name in enumerate(trail, 1) if level not in taken] for trail in trails)
    return list(map(_without_repeats, free)), named


def _named_marks(folder: Path, names: list[str]) -> list[str]:
    """Return the part of the split that each folder names, at a level that the user says is the split."""
    marks = {name: mark_within(name) for name in sorted(set(names))}
    if unmarked := [name for name, mark in marks.items() if not mark]:
        raise InputError(
            f"In {folder}, the folders {some(unmarked)} name no part of a split. "
            "Call them train, validation or test, or name another level."
        )
    return [marks[name] for name in names]


def _level_of(name: str, ids: list[str]) -> int:
    """Return the level of a folder, as `--column` counts it."""
    trails = (path.split("/")[:-1] for path in ids)
    return next(trail.index(name) + 1 for trail in trails if name in trail)


def _find_images(folder: Path) -> list[Path]:
    """Return the images at any depth, sorted by path."""

    def fail(error: OSError) -> None:
        raise error

    def wanted(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in LITTER

    images: list[Path] = []
    others: list[Path] = []
    homes: dict[Path, Path] = {}  # The first name under which each real folder was met.
    for name, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        parent = Path(name)
        home = homes.setdefault(parent.resolve(), parent)
        if home in parent.parents:  # A link back to a folder above would never end.
            folders.clear()
            continue
        folders[:] = sorted(filter(wanted, folders))
        for path in (parent / file for file in sorted(filter(wanted, files))):
            if not is_image(path):
                others.append(path)
            elif home == parent:
                images.append(path)
            else:
                raise InputError(
                    f"{home} and {parent} are one folder, through a link, so its images would count twice. "
                    "Remove the link."
                )
    if not images:
        raise InputError(f"{folder} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}). Check the path.")
    if garbled := [path for path in images if any("\ud800" <= char <= "\udfff" for char in str(path))]:
        raise InputError(f"These file names are not UTF-8: {some(garbled)}. Rename the files.")
    if others:
        log.warning(f"Left out, as they are not images: {some(others, 3)}.")
    return sorted(images, key=Path.as_posix)


def _paired_masks(names: Sequence[str]) -> set[str]:
    """Return the files in `masks/` beside `images/`, and those named `x_mask.png` beside `x.png`."""
    folders = {parent for name in {name.rpartition("/")[0] for name in names} for parent in _lineage(name)}
    with_images = {folder.parent for folder in folders if is_container(folder.name)}
    of_masks = tuple(f"{f.as_posix()}/" for f in folders if f.parent in with_images and is_masks(f.name))
    stems = {name: name.rpartition(".")[0] for name in names}
    known = set(stems.values())

    def is_twin(stem: str) -> bool:
        ending = _MASK_ENDING.search(stem)
        return bool(ending and stem[: ending.start()] in known)

    return {name for name, stem in stems.items() if name.startswith(of_masks) or is_twin(stem)}


def _inner_masks(ids: list[str], labels: list[str], trails: list[Trail]) -> set[str]:
    """Return the files in a folder of masks inside a class that also has other images."""
    in_masks = [any(map(is_masks, trail)) for trail in trails]
    with_images = {label for label, is_mask in zip(labels, in_masks, strict=True) if not is_mask}
    rows = zip(ids, labels, in_masks, strict=True)
    return {name for name, label, is_mask in rows if is_mask and label in with_images}


def _lineage(folder: str) -> list[Path]:
    return [Path(folder), *Path(folder).parents]


def _without_repeats(trail: Trail) -> Trail:
    """Count `train/train` once, as unpacking an archive into a folder of its own name leaves it."""
    # Patient 1 of class 1 is no such repeat.
    return [name for i, name in enumerate(trail) if i == 0 or name != trail[i - 1] or name.isdigit()]


def _unwrap(trails: list[Trail], containers_only: bool = False) -> None:
    """Remove the outer folders that hold all the images, unless one is a split or the only class."""
    while all(trails) and len({trail[0] for trail in trails}) == 1:
        name = trails[0][0]
        inner = {trail[1] if len(trail) > 1 else "" for trail in trails}
        if not is_container(name):
            holds_patients = all(map(is_patient, inner))
            holds_images = all(len(trail) == 2 and is_container(trail[1]) for trail in trails)
            if containers_only or "" in inner or split_mark(name) or holds_patients or holds_images:
                return
        for trail in trails:
            del trail[0]


def _take_splits(folder: Path, ids: list[str], trails: list[Trail], finds_classes: bool) -> list[str]:
    """Remove the level of folders that is a split, at any depth, and return each image's mark."""
    for depth in range(max(map(len, trails))):
        names = [trail[depth] if depth < len(trail) else "" for trail in trails]
        marks = {name: mark_within(name) for name in sorted(set(names))}
        marked = [name for name, mark in marks.items() if mark]
        parts = {marks[name] for name in marked}
        plain = {name for name in marked if split_mark(name)}
        # One such folder among others may be a class of trains or of test tubes.
        is_split = (
            plain == marks.keys()
            or (len(parts) > 1 and ("train" in parts or len(plain) > 1))
            or (depth == 0 and any(len(trail) > 1 and trail[0] in plain for trail in trails))
        )
        if not is_split:
            continue
        if strays := [image for image, name in zip(ids, names, strict=True) if not marks[name]]:
            raise InputError(
                f"The folders {some(marked)} in {folder} seem to be a split, but these images are in none of "
                f"them: {some(strays, 3)}. Move them, or if those folders are no split, pass --column split=."
            )
        if len(parts) < len(marked) > len(plain):
            raise InputError(
                f"The folders {some(marked)} in {folder} could be classes or parts of a split. Arrange them "
                f"as train/CLASS and test/CLASS, or {TABLE}. If they are classes, pass --column split=."
            )
        if depth > 0 and finds_classes:
            _check_no_classes_inside(folder, ids, trails, depth)
        log.info(f"The split is taken from the folders {some(marked)}.")
        for trail in trails:
            del trail[depth]
        return [marks[name] for name in names]
    return []


def _check_no_classes_inside(folder: Path, ids: list[str], trails: list[Trail], depth: int) -> None:
    """Refuse A/train/B and A/test/B, where either of A and B could be the class."""
    pairs = {tuple(trail[depth : depth + 2]) for trail in trails if len(trail) > depth + 1}
    counts = Counter(name for _, name in pairs if not (is_container(name) or is_masks(name)))
    words = sorted(name for name, count in counts.items() if count > 1 and not re.search(r"\d", name))
    if len(words) > 1:
        raise _two_class_levels(folder, ids, sorted({trail[0] for trail in trails}), words)


def _check_classes(folder: Path, ids: list[str], trails: list[Trail], roles: Roles) -> None:
    """Refuse outer folders that are as likely to hold the classes as to be them."""
    nested = [trail for trail in trails if len(trail) > 1 and not is_container(trail[1])]
    outer = sorted({trail[0] for trail in nested})
    if holders := list(filter(is_container, outer)):
        beside = sorted({trail[0] if trail else "." for trail in trails} - {holders[0]})
        raise InputError(
            f"In {folder}, the folder {holders[0]!r} could be a class or hold the classes, as there are also "
            f"images in {some(beside)}. Give the folder that holds the classes, or {TABLE}."
        )
    level = {(trail[0], trail[1]) for trail in nested if not (is_masks(trail[1]) or is_batch(trail[1]))}
    inner = sorted({name for _, name in level})
    are_people = "group" not in roles and all(map(is_person, outer))
    are_holders = (are_people or all(map(is_site, outer))) and len(level) > len(inner)
    if are_holders or (are_categories(level) and not _are_views(nested)):
        raise _two_class_levels(folder, ids, outer, inner)


def _are_views(trails: list[Trail]) -> bool:
    """Tell whether the second level shows each patient in several ways, as in CLASS/T1|T2/PATIENT."""
    deep = [trail for trail in trails if len(trail) > 2]
    by_class = {(trail[0], trail[2]) for trail in deep}
    by_view = {(trail[1], trail[2]) for trail in deep}
    return recurs(by_view) and not recurs(by_class)


def _two_class_levels(folder: Path, ids: list[str], outer: list[str], inner: list[str]) -> InputError:
    """Return the refusal of a folder in which either of two levels could be the classes."""
    return InputError(
        f"In {folder}, the classes could be {some(outer, 3)} or {some(inner, 3)}, which lie inside those. "
        f"Name their level with --column label={_level_of(outer[0], ids)} or "
        f"--column label={_level_of(inner[0], ids)}, and that of any patients with --column group=LEVEL."
    )
