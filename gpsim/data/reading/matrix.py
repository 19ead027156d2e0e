"""A user's 2-D array: putting it in the items' order, and checking its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.data.reading.disk import OnDisk
from gpsim.data.reading.items import check_ids, locate

ROUNDING = 1e-5  # Of a typical value: as far as rounding may push a distance below zero.

JUDGED = 300  # Rows, at most, that show which way a matrix runs.


@dataclass(frozen=True)
class Matrix:
    place: str  # For messages: the file and variable, or the argument.
    values: np.ndarray | OnDisk
    rows: Sequence[str] | None = None  # Names, where it has them.
    columns: Sequence[str] | None = None
    may_count: bool = False  # Whether those may be mere row numbers, as no heading calls them ids.

    def order(self, names: Sequence[str] | None, ids: Sequence[str]) -> np.ndarray:
        """Where each id is among `names`, this matrix's rows or columns. Without any, by position."""
        if names:
            check_ids(self.place, names)
            places = locate(ids, names)
            if (places >= 0).all():
                reordered = len(names) == len(ids) and (np.diff(places) < 0).any()
                if self.may_count and reordered and is_numbering(names):
                    raise InputError(
                        f"{self.place} counts {some(names, 3)}, which could be the items' ids or row "
                        "numbers, and the two orders differ. Put ids in a column headed 'id', or remove "
                        "the numbers."
                    )
                return places
            if not is_numbering(names):
                raise InputError(
                    f"{self.place} lacks the ids {some(np.array(ids)[places < 0])}; it has {some(names, 2)}. "
                    + (
                        "They are in its header: transpose it."
                        if names is self.rows and self.names_items(ids) and (places < 0).all()
                        else "Add them, or write them as in the id or path column of the table of items."
                    )
                )
        if (count := len(names or self.values)) != len(ids):
            raise InputError(
                f"{self.place} has {count} rows, but there are {len(ids)} items. Give a row for each."
            )
        return np.arange(count)

    def names_items(self, ids: Sequence[str]) -> bool:
        """Whether the header holds ids, and not labels such as V1, V2, …"""
        return bool((locate(ids, self.columns or ()) >= 0).any())

    def check_header_counts(self, ids: Sequence[str]) -> None:
        """Refuse to take columns by position under a header that names other items."""
        if not self.columns or all(re.fullmatch(r"row\d+", name) for name in ids):  # Such items have no ids.
            return
        prefix = self.columns[0].rstrip("0123456789")
        if not is_numbering([name.removeprefix(prefix) for name in self.columns]):
            raise InputError(
                f"{self.place} has the header {some(self.columns, 3)}, which names none of the items "
                f"{some(ids, 3)}. Write their ids there, or remove the header if the order is theirs."
            )

    def describe(self, ids: Sequence[str]) -> str:
        """How it was read, so that a user can see a mistake."""
        names = self.rows or self.columns or ()
        rule = "matched by id" if (locate(ids, names) >= 0).all() else "taken in the items' order"
        header = f" ({some(self.columns, 4)})" if self.columns else ""
        return f"{len(self.values)} rows of {self.place}, {rule}, with {self.values.shape[1]} columns{header}"

    def column(self, i: int) -> str | int:
        """What a message calls it."""
        return self.columns[i] if self.columns else i + 1

    def by_rows(self, rows: np.ndarray, ids: Sequence[str]) -> "Matrix":
        return Matrix(self.place, self.values[rows], ids, self.columns)

    def by_columns(self, columns: np.ndarray, ids: Sequence[str]) -> "Matrix":
        return Matrix(self.place, np.take(self.values, columns, axis=1), self.rows, ids)

    def square(self, ids: Sequence[str]) -> "Matrix":
        """Both axes in the order of `ids`. Ids on one axis alone hold for both."""
        height, width = self.values.shape
        header = self.columns if self.names_items(ids) else None
        if not (header or self.rows):
            self.check_header_counts(ids)
        if height != width or (height != len(ids) and not (self.rows or header)):
            raise InputError(
                f"{self.place} is {height} × {width}, but there are {len(ids)} items. "
                "Give a square matrix with a row and a column for each; squareform makes one from pdist."
            )
        rows, columns = self.order(self.rows or header, ids), self.order(header or self.rows, ids)
        values = np.asarray(self.values)
        Matrix(self.place, values).check_triangles()
        return Matrix(self.place, values[np.ix_(rows, columns)], ids, ids)

    def check_triangles(self) -> None:
        values = np.asarray(self.values)
        below, above = (any(side[i, :i].any() for i in range(len(side))) for side in (values, values.T))
        if below != above:
            raise InputError(
                f"{self.place} has only one triangle filled in. Mirror it into the other, as D + D.T does."
            )

    def finite(self, gaps: bool = False) -> np.ndarray:
        """The values as float32. With `gaps`, NaN stands for a missing value."""
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(self.values, np.float32)
        wrong = np.isinf(values) if gaps else ~np.isfinite(values)
        self._refuse(wrong, ". Replace it with a finite float32 number.")
        return values

    def distances(self) -> np.ndarray:
        values = self.finite()
        if values.min() >= 0:
            return values
        # The noise in 1 - cosine is that of numbers near 1, however small the distances are.
        large = float(np.quantile(np.abs(values), 0.9))
        floor = -max(ROUNDING * large, min(ROUNDING, large / 10))
        self._refuse(values < floor, ". Negative values in data cannot be distances: recompute it.")
        return np.maximum(values, 0)

    def distances_below(self, own: np.ndarray | float) -> np.ndarray:
        """Similarities as distances: how far each falls short of its two items' similarity to themselves."""
        self.finite()
        gaps = own - np.asarray(self.values, np.float64)
        self._refuse(
            gaps < -ROUNDING * np.abs(own),
            ", more than those items' similarity to themselves. If it holds distances, pass it with "
            "--distances; if not, put the greatest similarity on its diagonal.",
        )
        return np.maximum(gaps, 0, dtype=np.float32)

    def check_diagonal(self, remedy: str) -> None:
        """An item is nearest to itself, so a diagonal above most of the matrix shows similarities."""
        own = np.diagonal(self.values)
        if not own.any():
            return
        high = (own[:, None] > self.values).sum(axis=1)
        if 2 * high.sum() > len(own) * (len(own) - 1):
            self._refuse(
                np.diag(high == high.max()),
                f". So high a diagonal shows similarities, not distances. {remedy}",
            )

    def check_direction(self, labels: np.ndarray, remedy: str) -> None:
        """Refuse a square matrix in which nearer items are less often of one class, beyond any chance.

        That shows similarities whose diagonal was set to 0. Rows with an empty label are not judged.
        """
        rows = np.argsort(labels, kind="stable")[(labels == "").sum() :]
        # Runs of four rows, so that even small classes have pairs among them.
        rows = rows[np.arange(len(rows)) // 4 % (len(rows) // JUDGED + 1) == 0]
        values = np.asarray(self.values)[np.ix_(rows, rows)]
        is_apart = labels[rows, None] != labels[rows]
        is_within = ~is_apart & ~np.eye(len(rows), dtype=bool)
        if len(rows) < 8 or not is_apart.any() or not is_within.any():
            return
        if values[is_within].mean() <= values[is_apart].mean():  # As usual, and quick to see.
            return
        ranks = _centred(np.searchsorted(np.sort(values, axis=None), values))
        apart = _centred(is_apart)
        # Their correlation, in deviations of what chance gives.
        spread = np.linalg.norm(ranks) * np.linalg.norm(apart) / np.sqrt(len(rows) * (len(rows) - 3) / 2)
        if (ranks * apart).sum() < -4 * spread - 1e-6:
            raise InputError(
                f"{self.place} seems to hold similarities: the smaller its value, the less often two items "
                f"are of one class. {remedy}"
            )

    def _refuse(self, wrong: np.ndarray, cause: str) -> None:
        """Name the first wrong value and its place: by id, else by a number that counts from 1."""
        if wrong.any():
            i, j = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
            value = f"{np.asarray(self.values)[i, j]:g}".replace("nan", "NaN")
            row, column = self.rows[i] if self.rows else i + 1, self.column(j)
            raise InputError(f"{self.place} has {value} in row {row!r}, column {column!r}{cause}")


def _centred(matrix: np.ndarray) -> np.ndarray:
    """Take from a square matrix what each row and each column has in common, and its diagonal."""
    values, others = matrix.astype(np.float64), ~np.eye(len(matrix), dtype=bool)
    for axis in (0, 1):
        values -= values.mean(axis=axis, keepdims=True, where=others)
    return values * others


def is_numbering(names: Sequence[str]) -> bool:
    """Whether names are just what pandas and R give to rows and columns that have none."""
    return any(all(name == str(i) for i, name in enumerate(names, first)) for first in (0, 1))
