"""Items from a folder of images, whose subfolders may be splits, classes and patients."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from descriptors import InputError
from descriptors.loading import IMAGE_SUFFIXES, is_image
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.reading.groups import RECORD, Link
from gpsim.data.reading.items import Items
from gpsim.data.reading.roles import MARKS, PERSON, Roles, header_key, split_mark

LITTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
SOURCE = "the folders inside each class"
TABLE = "list the images in a table with the columns path, label, group and split"

# Folders that only hold things, and say nothing about them.
_is_container = re.compile(r"(?i)(jpeg)?images?|imgs?|data(set)?|files|dicom|png|jpe?g|tiff?").fullmatch
_is_masks = re.compile(
    r"(?!with|no|un)(\w*masks?|seg|segmentations?|labels|annotations|groundtruth|gt)"
).fullmatch
_MASK_ENDING = re.compile(r"(?i)[ _-](mask|seg|segmentation)([ _-]?\d+)?$")
_is_person = re.compile(rf"(?i)({PERSON}|sub|pat|pt)[ _-]?(id)?[ _-]?\d").match
_is_numbered_person = re.compile(r"(?i)(p|case)[ _-]?\d+").fullmatch
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

Trail = list[str]  # The folders above one image that have no meaning yet, outermost first.


def read_folder(folder: Path, roles: Roles, has_labels: bool = False) -> tuple[Items, list[Link]]:
    """Return a folder's images, and the link that their patients' folders make, if there are any.

    With `has_labels`, the labels come from a file, so the folders need not be classes.
    """
    names = [path.relative_to(folder).as_posix() for path in _find_images(folder)]
    masks = _paired_masks(names)
    ids = [name for name in names if name not in masks]
    trails = [_without_repeats(name.split("/")[:-1]) for name in ids]
    _unwrap(trails)
    marks = _take_splits(folder, ids, trails) if "split" not in roles else []
    for mark in set(marks):
        _unwrap(
            [trail for trail, own in zip(trails, marks, strict=True) if own == mark], containers_only=True
        )
    _unwrap(trails)

    if "label" not in roles and not has_labels:
        _check_classes(folder, trails, roles)
    if has_labels and all(_is_patient(trail[0]) for trail in trails if trail):
        labels = [""] * len(ids)
    else:
        labels = [trail.pop(0) if trail else "" for trail in trails]

    if "split" not in roles:  # Otherwise an inner folder may be a class, and one may be called 'mask'.
        masks |= _inner_masks(ids, labels, trails)
    rows = [row for row, name in enumerate(ids) if name not in masks]
    if len(rows) < len(names):
        log.warning(f"Left out of {folder}, as they are masks: {some(sorted(masks), 3)}.")

    def kept(cells: list) -> list:
        return [cells[row] for row in rows]

    blank = [""] * len(rows)
    splits = {"split": kept(marks)} if marks else {}
    paths = [folder / name for name in kept(ids)]
    items = Items(folder, kept(ids), blank if "label" in roles else kept(labels), blank, splits, paths)
    patients = _patients(kept(labels), kept(trails)) if "group" not in roles else []
    return items, [Link(SOURCE, "folder", patients, RECORD)] if any(patients) else []


def _find_images(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    def wanted(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in LITTER

    images, others, homes = list[Path](), list[Path](), dict[Path, Path]()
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


def _names_masks(folder: str) -> bool:
    return bool(_is_masks(header_key(folder)))


def _paired_masks(names: Sequence[str]) -> set[str]:
    """Return the files in `masks/` beside `images/`, and those named `x_mask.png` beside `x.png`."""
    folders = {parent for name in {name.rpartition("/")[0] for name in names} for parent in _lineage(name)}
    with_images = {folder.parent for folder in folders if _is_container(folder.name)}
    of_masks = tuple(f"{f.as_posix()}/" for f in folders if f.parent in with_images and _names_masks(f.name))
    stems = {name: name.rpartition(".")[0] for name in names}
    known = set(stems.values())

    def is_twin(stem: str) -> bool:
        ending = _MASK_ENDING.search(stem)
        return bool(ending and stem[: ending.start()] in known)

    return {name for name, stem in stems.items() if name.startswith(of_masks) or is_twin(stem)}


def _inner_masks(ids: list[str], labels: list[str], trails: list[Trail]) -> set[str]:
    """Return the files in a folder of masks inside a class that also has other images."""
    is_mask = [any(map(_names_masks, trail)) for trail in trails]
    with_images = {label for label, own in zip(labels, is_mask, strict=True) if not own}
    return {
        name for name, label, own in zip(ids, labels, is_mask, strict=True) if own and label in with_images
    }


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
        if not _is_container(name):
            holds_patients = all(map(_is_patient, inner))
            holds_images = all(len(trail) == 2 and _is_container(trail[1]) for trail in trails)
            if containers_only or "" in inner or split_mark(name) or holds_patients or holds_images:
                return
        for trail in trails:
            del trail[0]


def _is_patient(folder: str) -> bool:
    return bool(_is_person(folder) or _is_numbered_person(folder))


def _mark_within(folder: str) -> str:
    """Return the part of a split that is one word of a name, as in `seg_train` and `val2017`."""
    marks = {MARKS[word] for word in map(str.lower, _WORD.findall(folder)) if word in MARKS}
    return split_mark(folder) or (marks.pop() if len(marks) == 1 else "")


def _take_splits(folder: Path, ids: list[str], trails: list[Trail]) -> list[str]:
    """Remove the level of folders that is a split, at any depth, and return each image's mark."""
    for depth in range(max(map(len, trails))):
        names = [trail[depth] if depth < len(trail) else "" for trail in trails]
        marks = {name: _mark_within(name) for name in sorted(set(names))}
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
        if strays := [name for name, own in zip(ids, names, strict=True) if not marks[own]]:
            raise InputError(
                f"The folders {some(marked)} in {folder} seem to be a split, but these images are in none of "
                f"them: {some(strays, 3)}. Move them, or if those folders are no split, pass --column split=."
            )
        if len(parts) < len(marked) > len(plain):
            raise InputError(
                f"The folders {some(marked)} in {folder} could be classes or parts of a split. Arrange them "
                f"as train/CLASS and test/CLASS, or {TABLE}. If they are classes, pass --column split=."
            )
        if depth > 0:
            _check_no_classes_inside(folder, trails, depth)
        log.info(f"The split is taken from the folders {some(marked)}.")
        for trail in trails:
            del trail[depth]
        return [marks[name] for name in names]
    return []


def _check_no_classes_inside(folder: Path, trails: list[Trail], depth: int) -> None:
    """Refuse A/train/B and A/test/B, where either of A and B could be the class."""
    pairs = {tuple(trail[depth : depth + 2]) for trail in trails if len(trail) > depth + 1}
    counts = Counter(name for _, name in pairs if not (_is_container(name) or _names_masks(name)))
    words = sorted(name for name, count in counts.items() if count > 1 and not re.search(r"\d", name))
    if len(words) > 1:
        outer = sorted({trail[0] for trail in trails})
        raise InputError(
            f"In {folder}, the classes could be {some(outer, 3)} or {some(words, 3)}, which lie inside the "
            f"split's folders. Arrange them as train/CLASS and test/CLASS, or {TABLE}."
        )


def _check_classes(folder: Path, trails: list[Trail], roles: Roles) -> None:
    """Refuse outer folders that are more likely to hold the classes than to be them."""
    nested = [trail for trail in trails if len(trail) > 1 and not _is_container(trail[1])]
    outer, inner = (sorted({trail[depth] for trail in nested}) for depth in (0, 1))
    if holders := list(filter(_is_container, outer)):
        beside = sorted({trail[0] if trail else "." for trail in trails} - {holders[0]})
        raise InputError(
            f"In {folder}, the folder {holders[0]!r} could be a class or hold the classes, as there are also "
            f"images in {some(beside)}. Give the folder that holds the classes, or {TABLE}."
        )
    recurs = len({tuple(trail[:2]) for trail in nested}) > len(inner)
    if "group" not in roles and recurs and all(map(_is_person, outer)):
        raise InputError(
            f"In {folder}, the classes could be {some(outer, 3)} or the folders inside them, "
            f"{some(inner, 3)}. Arrange them as CLASS/PATIENT, or {TABLE}. "
            "If the outer folders are the classes, pass --column group=."
        )


def _patients(labels: list[str], trails: list[Trail]) -> list[str]:
    """Return each image's patient: the folder named as one, else the outermost that could be one.

    A name is one patient under every class. If it is really two, they only share a side of each split.
    """
    trails = [[name for name in trail if not _is_container(name)] for trail in trails]
    levels = [
        {(label, trail[depth]) for label, trail in zip(labels, trails, strict=True) if depth < len(trail)}
        for depth in range(max(map(len, trails)))
    ]
    named = [depth for depth, level in enumerate(levels) if all(_is_person(name) for _, name in level)]
    possible = [depth for depth, level in enumerate(levels) if _could_be_patients(level)]
    if not (depths := named or possible):
        return []
    first = min(depths + possible)
    return [trail[: depths[0] + 1][-1] if first < len(trail) else "" for trail in trails]


def _could_be_patients(level: set[tuple[str, str]]) -> bool:
    """Rule out a lone folder in each class, and a pair of words such as `left` and `right`."""
    names = {name for _, name in level}
    if any(map(_is_patient, names)):
        return True
    if len(level) == len({label for label, _ in level}):
        return False
    return len(names) > 2 or any(char.isdigit() for name in names for char in name)


def apart_where_renumbered(items: Items, link: Link) -> Link:
    """Tell folder 1 of one split from folder 1 of another, where each split numbers its own from the start.

    Splits with the very same folders look like one set of patients whose images were dealt out.
    """
    marks = [mark or "train" for mark in items.splits.get("split", [""] * len(items.ids))]
    by_split, by_class = defaultdict(set), defaultdict(set)
    for name, mark, label in zip(link.cells, marks, items.labels, strict=True):
        if name:
            by_split[mark].add(name)
            by_class[mark, label].add(name)
    sides = list(by_split.values())
    if len(sides) < 2 or not set.intersection(*sides) or all(side == sides[0] for side in sides):
        return link
    if min(map(len, sides)) < 2 or not (_count_up(sides) or _count_up(by_class.values())):
        return link
    log.info(f"Each split of {items.origin} numbers its folders anew, so they are taken as other patients.")
    return link._replace(
        cells=[name and f"{mark}/{name}" for name, mark in zip(link.cells, marks, strict=True)]
    )


def _count_up(sets: Iterable[set[str]]) -> bool:
    """Tell whether the names in each set are numbered from 0 or 1 without a gap."""
    for names in sets:
        numbers = sorted(int("".join(re.findall(r"[0-9]", name)) or -1) for name in names)
        if numbers not in (list(range(len(names))), list(range(1, len(names) + 1))):
            return False
    return True
