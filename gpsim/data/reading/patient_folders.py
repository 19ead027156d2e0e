"""Which level of the folders inside each class is the patients."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.reading.folder_names import (
    Level,
    are_categories,
    is_batch,
    is_container,
    is_patient,
    is_person,
    is_site,
    patient_of,
    recurs,
)
from gpsim.data.reading.groups import RECORD, Link
from gpsim.data.reading.items import Items

SOURCE = "the folders inside each class"

Trail = list[str]  # The folders above one image that have no meaning yet, outermost first.


def patient_links(labels: list[str], trails: list[Trail]) -> list[Link]:
    """Return the link of the folders named as patients, else of the outermost that could be, else none.

    A name is one patient under every class. If it is really two, they only share a side of each split.
    """
    trails = [[name for name in trail if not is_container(name)] for trail in trails]
    levels = [
        {(label, trail[depth]) for label, trail in zip(labels, trails, strict=True) if depth < len(trail)}
        for depth in range(max(map(len, trails)))
    ]
    named = [depth for depth, level in enumerate(levels) if all(is_person(name) for _, name in level)]
    possible = [
        depth
        for depth, level in enumerate(levels)
        if _could_be_patients(level) and not _divides_patients(trails, levels, depth)
    ]
    if not (depths := named or possible):
        if levels and len(names := sorted({name for _, name in levels[0]})) > 1:
            log.info(
                f"No groups come from the folders {some(names, 3)}. "
                "If they are patients, name their level with --column group=LEVEL."
            )
        return []
    first = min(depths + possible)
    folders = [trail[: depths[0] + 1][-1] if first < len(trail) else "" for trail in trails]
    patients = {name: patient_of(name) for name in set(folders)}
    return [Link(SOURCE, "folder", [patients[name] for name in folders], RECORD)]


def _could_be_patients(level: Level) -> bool:
    """Rule out sites, the same batches in each class, and one or two folders in each, such as subtypes."""
    names = {name for _, name in level}
    if any(map(is_patient, names)):
        return True
    if all(map(is_site, names)) or (all(map(is_batch, names)) and are_categories(level)):
        return False
    most_in_a_class = max(Counter(label for label, _ in level).values())
    return most_in_a_class > 2 or (most_in_a_class == 2 and any(map(_is_serial, names)))


def _is_serial(name: str) -> bool:
    """Tell whether a name is a number, or has a longer one than a subtype would."""
    return name.isdigit() or bool(re.search(r"\d{3}", name))


def _divides_patients(trails: list[Trail], levels: list[set[tuple[str, str]]], depth: int) -> bool:
    """Tell whether a level such as T1, T2 and FLAIR has one patient's folder in several of its own."""
    if not are_categories(levels[depth]):
        return False
    for deeper in range(depth + 1, len(levels)):
        pairs = {(trail[depth], patient_of(trail[deeper])) for trail in trails if deeper < len(trail)}
        is_divided = len(pairs) > len({name for _, name in pairs})
        if is_divided and not recurs(levels[deeper]):
            return True
    return False


def apart_where_renumbered(items: Items, link: Link) -> Link:
    """Tell folder 1 of one split from folder 1 of another, where each split numbers its own from the start.

    Splits with the very same folders look like one set of patients whose images were dealt out.
    """
    marks = [mark or "train" for mark in items.splits.get("split", [""] * len(items.ids))]
    by_split = defaultdict(set)
    by_class = defaultdict(set)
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
