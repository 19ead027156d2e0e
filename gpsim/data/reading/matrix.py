"""A user's 2-D array: putting it in the items' order, and checking its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.data.reading.disk import OnDisk
from gpsim.data.reading.items import are_row_numbers, check_ids, locate

ROUNDING = 1e-5  # Of a typical value: as far as rounding may push a distance below zero.

DIRECTION_ROWS = 300  # Rows, at most, that show which way a matrix runs.


@dataclass(frozen=True)
class Matrix:
    """Holds a user's 2-D array, with the names of its rows and columns where it has them."""

    place: str  # For messages: the file and variable, or the argument.
    values: np.ndarray | OnDisk
    rows: Sequence[str] | None = None  # Names, where it has them.
    columns: Sequence[str] | None = None
    may_count: bool = False  # Whether those may be mere row numbers, as no heading calls them ids.

    def order(self, names: Sequence[str] | None, ids: Sequence[str]) -> np.ndarray:
        """Return where each id is among the `names` of the rows or columns. Without any, go by position."""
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
                remedy = "Add them, or write them as in the id or path column of the table of items."
                if names is self.rows and self.names_items(ids) and (places < 0).all():
                    remedy = "They are in its header: transpose it."
                lacking = np.array(ids)[places < 0]
                raise InputError(
                    f"{self.place} lacks the ids {some(lacking)}; it has {some(names, 2)}. {remedy}"
                )
        if (count := len(names or self.values)) != len(ids):
            raise InputError(
                f"{self.place} has {count} rows, but there are {len(ids)} items. Give a row for each."
            )
        return np.arange(count)

    def names_items(self, ids: Sequence[str]) -> bool:
        """Tell whether the header holds ids, and not labels such as V1, V2, …"""
        return bool((locate(ids, self.columns or ()) >= 0).any())

    def check_header_counts(self, ids: Sequence[str]) -> None:
        """Refuse to take columns by position under a header that names other items."""
        if not self.columns or are_row_numbers(ids):  # Such items have no ids.
            return
        prefix = self.columns[0].rstrip("0123456789")
        if not is_numbering([name.removeprefix(prefix) for name in self.columns]):
            raise InputError(
                f"{self.place} has the header {some(self.columns, 3)}, which names none of the items "
                f"{some(ids, 3)}. Write their ids there, or remove the header if the order is theirs."
            )

    def describe(self, ids: Sequence[str]) -> str:
        """Say how the matrix was read, so that a user can see a mistake."""
        names = self.rows or self.columns or ()
        rule = "matched by id" if (locate(ids, names) >= 0).all() else "taken in the items' order"
        header = f" ({some(self.columns, 4)})" if self.columns else ""
        return f"{len(self.values)} rows of {self.place}, {rule}, with {self.values.shape[1]} columns{header}"

    def column(self, i: int) -> str | int:
        """Return what a message calls a column."""
        return self.columns[i] if self.columns else i + 1

    def by_rows(self, rows: np.ndarray, ids: Sequence[str]) -> "Matrix":
        """Return the matrix of these rows, which are named `ids`."""
        return Matrix(self.place, self.values[rows], ids, self.columns)

    def by_columns(self, columns: np.ndarray, ids: Sequence[str]) -> "Matrix":
        """Return the matrix of these columns, which are named `ids`."""
        return Matrix(self.place, np.take(self.values, columns, axis=1), self.rows, ids)

    def square(self, ids: Sequence[str]) -> "Matrix":
        """Return the matrix with both axes in the order of `ids`. Ids on one axis alone hold for both."""
        height, width = self.values.shape
        header = self.columns if self.names_items(ids) else None
        if not (header or self.rows):
            self.check_header_counts(ids)
        if height != width or (height != len(ids) and not (self.rows or header)):
            raise InputError(
                f"{self.place} is {height} × {width}, but there are {len(ids)} items. "
                "Give a square matrix with a row and a column for each; squareform makes one from pdist."
            )
        rows = self.order(self.rows or header, ids)
        columns = self.order(header or self.rows, ids)
        values = np.asarray(self.values)
        Matrix(self.place, values).check_triangles()
        return Matrix(self.place, values[np.ix_(rows, columns)], ids, ids)

    def check_triangles(self) -> None:
        """Refuse a square matrix that is filled on only one side of its diagonal."""
        values = np.asarray(self.values)
        below, above = (any(side[i, :i].any() for i in range(len(side))) for side in (values, values.T))
        if below != above:
            raise InputError(
                f"{self.place} has only one triangle filled in. Mirror it into the other, as D + D.T does."
            )

    def finite(self, gaps: bool = False) -> np.ndarray:
        """Return the values as float32. With `gaps`, NaN stands for a missing value."""
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(self.values, np.float32)
        wrong = np.isinf(values) if gaps else ~np.isfinite(values)
        self._refuse(wrong, ". Replace it with a finite float32 number.")
        return values

    def distances(self) -> np.ndarray:
        """Return the values as distances. Negative ones are refused, unless they are only rounding."""
        values = self.finite()
        if values.min() >= 0:
            return values
        # The noise in 1 - cosine is that of numbers near 1, however small the distances are.
        large = float(np.quantile(np.abs(values), 0.9))
        floor = -max(ROUNDING * large, min(ROUNDING, large / 10))
        self._refuse(values < floor, ". Negative values in data cannot be distances: recompute it.")
        return np.maximum(values, 0)

    def distances_below(self, diagonal: np.ndarray | float) -> np.ndarray:
        """Return as distances how far similarities fall short of the items' similarity to themselves."""
        self.finite()
        gaps = diagonal - np.asarray(self.values, np.float64)
        self._refuse(
            gaps < -ROUNDING * np.abs(diagonal),
            ", more than those items' similarity to themselves. If it holds distances, pass it with "
            "--distances; if not, put the greatest similarity on its diagonal.",
        )
        return np.maximum(gaps, 0, dtype=np.float32)

    def check_diagonal(self, remedy: str) -> None:
        """Refuse distances whose diagonal is above most of the matrix, as that shows similarities."""
        diagonal = np.diagonal(self.values)
        if not diagonal.any():
            return
        high = (diagonal[:, None] > self.values).sum(axis=1)
        if 2 * high.sum() > len(diagonal) * (len(diagonal) - 1):
            self._refuse(
                np.diag(high == high.max()),
                f". So high a diagonal shows similarities, not distances. {remedy}",
            )

    def check_direction(self, labels: np.ndarray, remedy: str) -> None:
        """Refuse a square matrix in which nearer items are less often of one class, beyond any chance.

        That shows similarities whose diagonal was set to 0. Rows with an empty label are left out.
        """
        rows = np.argsort(labels, kind="stable")[(labels == "").sum() :]
        # Runs of four rows, so that even small classes have pairs among them.
        rows = rows[np.arange(len(rows)) // 4 % (len(rows) // DIRECTION_ROWS + 1) == 0]
        values = np.asarray(self.values)[np.ix_(rows, rows)]
        is_apart = labels[rows, None] != labels[rows]
        is_within = ~is_apart & ~np.eye(len(rows), dtype=bool)
        if len(rows) < 8 or not is_apart.any() or not is_within.any():
            return
        # The usual case is quick to see.
        if values[is_within].mean(dtype=float) <= values[is_apart].mean(dtype=float):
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
            row = self.rows[i] if self.rows else i + 1
            raise InputError(f"{self.place} has {value} in row {row!r}, column {self.column(j)!r}{cause}")


def _centred(matrix: np.ndarray) -> np.ndarray:
    """Take from a square matrix what each row and each column has in common, and its diagonal."""
    values = matrix.astype(np.float64)
    others = ~np.eye(len(matrix), dtype=bool)
    for axis in (0, 1):
        values -= values.mean(axis=axis, keepdims=True, where=others)
    return values * others


def is_numbering(names: Sequence[str]) -> bool:
    """Tell whether names are just what pandas and R give to rows and columns that have none."""
    return any(all(name == str(i) for i, name in enumerate(names, first)) for first in (0, 1))
