"""Integer codes for labels, groups and identical items, so that nothing can depend on their names."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.names import cell_key


def codes(values: Iterable[Hashable]) -> np.ndarray:
    """Number values by their first appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], np.int64)


def is_blank(value: object) -> bool:
    """Tell whether this is a missing value of NumPy or pandas. The text 'None' is not."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def group_codes(groups: Iterable[object]) -> np.ndarray:
    """Number the groups. An item with none stands alone, `P01` is `p01`, and 7 is 7.0."""
    names = ("" if is_blank(group) else cell_key(group) for group in groups)
    return codes(name or row for row, name in enumerate(names))


def first_identical(zero: np.ndarray | None, keys: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Return, for each item, the first with the same `keys` that any matrices put at `zero` from it."""
    same = codes(zip(*(column.tolist() for column in keys), strict=True))
    if zero is None:
        return np.unique(same, return_index=True)[1][same]
    if keys:
        zero &= same[:, None] == same
    np.fill_diagonal(zero, True)
    return zero.argmax(axis=1)


def unit_codes(groups: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """Number the sets of rows that must stay together: groups, joined by identical items."""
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
