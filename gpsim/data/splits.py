"""Which rows train, validate and test."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.names import cell_key

if TYPE_CHECKING:
    from gpsim.model.settings import Settings

FOLDS = 5  # In one round of a sweep's cross-validation.


class Split(NamedTuple):
    """Row numbers, each part in ascending order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def search(self, n_rows: int) -> np.ndarray:
        """The rows in no part, on which a sweep ranks settings."""
        return np.delete(np.arange(n_rows), np.concatenate(self))


def codes(values: Iterable[Hashable]) -> np.ndarray:
    """Number values by first appearance, so that nothing can depend on their names."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], np.int64)


def is_blank(value: object) -> bool:
    """Whether it is a missing value of NumPy or pandas. The text 'None' is not."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def group_codes(groups: Iterable[object]) -> np.ndarray:
    """An item with no group is a group of its own. `P01` and `p01` are one patient, as are 7 and 7.0."""
    names = ("" if is_blank(group) else cell_key(group) for group in groups)
    return codes(name or row for row, name in enumerate(names))


def first_identical(zero: np.ndarray | None, keys: Sequence[np.ndarray] = ()) -> np.ndarray:
    """For each item, the first with the same `keys` that any matrices put at `zero` from it."""
    same = codes(zip(*(column.tolist() for column in keys), strict=True))
    if zero is None:
        return np.unique(same, return_index=True)[1][same]
    if keys:
        zero &= same[:, None] == same
    np.fill_diagonal(zero, True)
    return zero.argmax(axis=1)


def check_groups(place: object, groups: Iterable[object], marks: Iterable[str]) -> None:
    """Refuse a split of the user's own that puts one group on two sides."""
    groups, sides = list(groups), dict[int, str]()
    torn = {
        code: group
        for group, code, mark in zip(groups, group_codes(groups).tolist(), marks, strict=True)
        if mark and sides.setdefault(code, mark) != mark
    }
    if torn:
        raise InputError(
            f"{place}: these groups lie on two sides of the split: {some(torn.values())}. "
            "That would leak. Move each group wholly to one side."
        )


def make_split(
    labels: np.ndarray,
    groups: np.ndarray,
    identical: np.ndarray,
    marks: np.ndarray,
    settings: "Settings",
    fold: int | None = None,
    folds: int = FOLDS,
) -> Split:
    """Keep the rows marked "test" and "validation", and draw either part that has no marks.

    A `fold` first sets one of `folds` parts of the other rows aside. These search rows are in no part.
    """
    test, validation, search = marks == "test", marks == "validation", np.zeros(len(marks), bool)

    def draw(choose: Callable[..., np.ndarray], amount: object, *stream: int) -> np.ndarray:
        # The copy of a row that is marked for validation is in its group, and stays on its side.
        (rows,) = np.nonzero(~(test | search | np.isin(groups, groups[validation])))
        random = np.random.default_rng([settings.split_seed, *stream])
        return rows[choose(codes(labels[rows]), unit_codes(groups[rows], identical[rows]), amount, random)]

    if not test.any():
        test[draw(hold_out, settings.test, 0)] = True
    if fold is not None:
        search[draw(partial(_part, folds), fold % folds, 2, fold // folds)] = True
    if not validation.any():
        drawn = draw(hold_out, settings.validation, 1)
        left = np.setdiff1d(np.flatnonzero(~(test | search)), drawn)
        # Fitness needs two groups of a class more than selection needs rows of its own.
        validation[drawn] = not is_one_group_each(labels[left], groups[left])
    return Split(*map(np.flatnonzero, (~(test | validation | search), validation, test)))


def is_one_group_each(labels: np.ndarray, groups: np.ndarray) -> bool:
    """Tell whether each class is one group of several rows, in which no query has a row to find."""
    class_count = len(set(labels.tolist()))
    return len(set(zip(labels.tolist(), groups.tolist(), strict=True))) == class_count < len(labels)


def training_groups(labels: np.ndarray, groups: np.ndarray, twins: np.ndarray, split: Split) -> np.ndarray:
    """Return the groups, with the training rows parted if they are one group, as one hospital's are.

    A query never meets its own group, so there would be nothing to learn. The split stays as it is.
    """
    if len(np.unique(groups[split.train])) > 1:
        return groups
    parted = groups.copy()
    parted[split.train] = groups.max() + 1 + twins[split.train]
    return parted


def _part(
    count: int, labels: np.ndarray, units: np.ndarray, which: int, random: np.random.Generator
) -> np.ndarray:
    """A mask of one of `count` disjoint parts, which leaves every class a row."""
    parts = np.full(len(labels), count - 1)
    for part in range(min(which + 1, count - 1)):
        (rows,) = np.nonzero(parts == count - 1)
        parts[rows[hold_out(labels[rows], codes(units[rows].tolist()), 1 / (count - part), random)]] = part
    taken = parts == which
    return taken & ~np.isin(units, units[~np.isin(labels, labels[~taken])])


def unit_codes(groups: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """Codes for the sets of rows that must stay together: groups, joined by identical items."""
    parent = {group: group for group in groups.tolist()}

    def root(group: int) -> int:
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return group

    homes: dict[int, int] = {}
    for group, item in zip(groups.tolist(), identical.tolist(), strict=True):
        parent[root(group)] = root(homes.setdefault(item, group))
    return codes(map(root, groups.tolist()))


def hold_out(labels: np.ndarray, units: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A mask of whole units with about `share` of each class, which leaves every class a row."""
    totals = np.bincount(labels).tolist()
    contents: list[Counter[int]] = [Counter() for _ in np.unique(units)]
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        contents[unit][label] += 1
    held, taken = [0] * len(totals), np.zeros(len(contents), bool)

    def take(unit: int) -> None:
        if not taken[unit] and all(held[c] + n < totals[c] for c, n in contents[unit].items()):
            taken[unit] = True
            for c, n in contents[unit].items():
                held[c] += n

    order = random.permutation(len(contents)).tolist()
    for unit in order:
        # The change in the squared distance from the target, with small classes weighing more.
        if (
            sum(n * (2 * (held[c] - share * totals[c]) + n) / totals[c] for c, n in contents[unit].items())
            < 0
        ):
            take(unit)
    # A class whose groups all overshoot its target still needs to be represented.
    for unit in sorted(order, key=lambda unit: contents[unit].total()):
        if any(held[c] == 0 and share * totals[c] >= 1 for c in contents[unit]):
            take(unit)
    return taken[units]


def stratified(rows: np.ndarray, labels: np.ndarray, size: float) -> np.ndarray:
    """About `size` of the rows, the same every time. Small classes get more than their share."""
    classes = codes(labels[rows].tolist())
    counts, order = np.bincount(classes), np.random.default_rng(0).permutation(len(rows))
    least = np.clip(size // (2 * max(len(counts), 1)), 2, 20)
    quotas = np.maximum(np.rint(counts * size / max(len(rows), 1)), least)
    order = order[np.argsort(classes[order], kind="stable")]
    places = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    return np.sort(rows[order[places < quotas.repeat(counts)]])
