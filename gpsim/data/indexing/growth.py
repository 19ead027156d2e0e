"""What an existing store gives to the larger one that replaces it, and the checks that nothing is lost."""

from pathlib import Path

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.data.codes import first_identical, group_codes
from gpsim.data.reading.items import Items
from gpsim.data.store import Store
from gpsim.data.views import SCALED, View


def refusal(path: Path, reason: str) -> InputError:
    """Return the error for a store that cannot be added to. The reason follows the word "and"."""
    return InputError(
        f"{path} already exists, and {reason}. Choose another name, "
        "or start afresh with --force (force=True in Python)."
    )


class Growth:
    """An old store, lined up with items that must include its own, unchanged."""

    def __init__(self, store: Store, items: Items) -> None:
        self.store = store
        self._items = items
        self._stamp = _stamp(store.path)
        places = {name: row for row, name in enumerate(items.ids)}
        if lost := [name for name in store.items.ids if name not in places]:
            raise refusal(store.path, f"{items.origin} lacks its items {some(lost)}")
        self.rows = np.array([places[name] for name in store.items.ids])  # Where each old item goes.
        self.new_rows = np.delete(np.arange(len(items.ids)), self.rows)
        self._columns = _columns(store.items)
        columns = _columns(items)
        for name, cells in self._columns.items():
            if name not in columns:
                raise refusal(store.path, f"{items.origin} lacks its {name} column")
            self._check_cells(name, cells, columns[name])
        self._check_groups()

    def check_images(self, digests: list[str]) -> None:
        """Refuse an old item whose image or scan has changed."""
        if self.store.digests and not digests:  # A store of images in memory has no column of paths to miss.
            raise refusal(self.store.path, f"{self._items.origin} lacks its images")
        if self.store.digests:
            what = "scan, masks or box" if self._items.cases else "image"
            self._check_cells(what, self.store.digests, digests)

    def check_import(self, view: View, values: np.ndarray) -> None:
        """Refuse a file that is given again and says something else about the old items."""
        if old := self.store.views.get(view.name):
            given = values[self.rows] if view.metric else values[np.ix_(self.rows, self.rows)]
            is_same = (old.source, old.metric, old.features) == (view.source, view.metric, view.features)
            is_same &= old.fitted != SCALED or view.fitted is not None
            if not (is_same and np.array_equal(given, self.values(old), equal_nan=True)):
                raise refusal(self.store.path, f"this would change its descriptor {view.name!r}")

    def kept_import(self, view: View) -> np.ndarray:
        """Return the values of a file that is not given again, in the new order of rows."""
        if len(self.new_rows):
            raise refusal(
                self.store.path,
                f"its imported {view.name!r} does not cover the new items {some(self._new_ids, 3)}. "
                f"To add them, pass --{view.source} {view.name}=FILE for all items",
            )
        order = np.argsort(self.rows)
        return self.values(view)[order] if view.metric else self.values(view)[np.ix_(order, order)]

    def values(self, view: View) -> np.ndarray:
        """Return the old items' vectors or, where they have none, their distances."""
        return self.store.vectors(view.name) if view.metric else self.matrix(view)

    def matrix(self, view: View) -> np.ndarray:
        """Return the distances among the old items."""
        rows = np.arange(len(self.store))
        return self.store.distances(rows, rows, [view.name])[0]

    def additions(self, names: list[str]) -> str:
        """Return in words what a store with these descriptors adds, and refuse one that adds nothing."""
        added = {
            f"{len(self.new_rows)} items,": self._new_ids,
            "the descriptors": [name for name in names if name not in self.store.views],
            "the splits": [name for name in self._items.splits if name not in self._columns],
        }
        added["the columns"] = [name for name in self._items.columns if name not in self.store.items.columns]
        if self._group_codes().max() < group_codes(self.store.items.groups).max():
            added["groups from"] = self._items.group_sources
        if self.store.digests and not self.store.knows_copies:
            added["the search for"] = ["copies"]
        if not any(added.values()):
            raise refusal(self.store.path, "this would add nothing to it")
        return "; ".join(f"{kind} {some(new)}" for kind, new in added.items() if new)

    def check_untouched(self) -> None:
        """Refuse to replace a store that has changed since it was opened."""
        if _stamp(self.store.path) != self._stamp:
            raise InputError(f"Another command wrote {self.store.path} meanwhile. Run this one again.")

    @property
    def _new_ids(self) -> list[str]:
        return [self._items.ids[row] for row in self.new_rows]

    def _group_codes(self) -> np.ndarray:
        """Return the old items' groups as the new table has them."""
        return group_codes(self._items.groups[row] for row in self.rows)

    def _check_groups(self) -> None:
        """Refuse to part a group. Two may be joined, as when a new item links two patients' ids."""
        old = group_codes(self.store.items.groups)
        new = self._group_codes()
        first_of_group = first_identical(None, [old])
        if parted := [self.store.items.ids[row] for row in np.flatnonzero(new != new[first_of_group])]:
            raise refusal(self.store.path, f"this would change the group of {some(parted)}")

    def _check_cells(self, what: str, old: list[str], new: list[str]) -> None:
        cells = zip(self.store.items.ids, old, self.rows, strict=True)
        if changed := [name for name, cell, row in cells if new[row] != cell]:
            raise refusal(self.store.path, f"this would change the {what} of {some(changed)}")


def _columns(items: Items) -> dict[str, list]:
    """Return, by name, the columns that a larger table has to keep."""
    columns: dict[str, list] = {"label": items.labels}
    columns |= {name: items.marks(name).tolist() for name in ("split", *items.splits)}
    # Paths may change, as the images' content is checked apart.
    optional: dict[str, list] = {"text": items.texts, "path": [True] * len(items.paths)}
    optional["image"] = [True] * len(items.cases)
    return columns | {name: cells for name, cells in optional.items() if cells}


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns
