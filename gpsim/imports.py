"""Users' own features, distances and similarities: named, checked, and put in the items' order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from descriptors import InputError
from descriptors.distances import metric_name
from gpsim.errors import some
from gpsim.grids import Grid, is_matlab, read_grid, read_matlab
from gpsim.items import check_ids, locate
from gpsim.views import View

ROUNDING = 1e-5  # Of a matrix's largest value: as far as rounding may push a distance below zero.


@dataclass(frozen=True)
class Import:
    """One option such as `--features NAME=FILE:METRIC` or `--distances NAME=FILE:VARIABLE`."""

    source: Literal["features", "distances", "similarities"]
    name: str | None
    path: Path
    variable: str | None = None
    metric: str | None = None

    @classmethod
    def parse(cls, source: Literal["features", "distances", "similarities"], text: str) -> "Import":
        name, _, file = ("", "", text) if "=" not in text or Path(text).is_file() else text.partition("=")
        extras: list[str] = []
        while not Path(file).exists() and ":" in file[2:]:  # The first two may be a drive letter.
            file, _, extra = file.rpartition(":")
            extras.insert(0, extra)
        metric = None
        if source == "features" and extras and (len(extras) > 1 or not _has_variable(Path(file), extras[0])):
            metric = metric_name(extras.pop())
        return cls(source, name or None, Path(file), ":".join(extras) or None, metric)

    def grids(
        self, ids: Sequence[str], height: int | None, widths: Sequence[int]
    ) -> Iterator[tuple[str, Grid]]:
        """Its arrays by name. A .mat file with no name or variable given stands for all its matrices."""
        if widths and is_matlab(self.path) and not (self.name or self.variable):
            arrays = read_matlab(self.path)
            square = {name: grid for name, grid in arrays.items() if len(set(grid.values.shape)) == 1}
            if widths == [height] and not square:
                raise InputError(f"{self.path} has no square matrix among {some(arrays)}. Check the file.")
            yield from (square if widths == [height] else arrays).items()
        else:
            yield (
                self.name or self.variable or self.path.stem,
                read_grid(self.path, self.variable, ids, (height, widths)),
            )


def _has_variable(path: Path, name: str) -> bool:
    return is_matlab(path) and name in read_matlab(path)


def load(wanted: Import, ids: Sequence[str]) -> Iterator[tuple[View, np.ndarray]]:
    """Vectors with a row per item, or distances between all items."""
    for name, grid in wanted.grids(ids, len(ids), [] if wanted.source == "features" else [len(ids)]):
        if wanted.source == "features":
            yield View(name, "features", wanted.metric or "l2"), features(grid, ids)
            continue
        if grid.values.shape[0] != grid.values.shape[1] or (
            len(grid.values) != len(ids) and not (grid.rows or grid.columns)
        ):
            raise InputError(
                f"{grid.place} is {' × '.join(map(str, grid.values.shape))}, but there are {len(ids)} items. "
                "Give a square matrix with a row and a column for each."
            )
        rows = order(grid.place, grid.rows or _if_ids(grid.columns, ids), len(grid.values), ids)
        named = _if_ids(grid.columns, ids)
        values = grid.values[np.ix_(rows, order(grid.place, named, len(grid.values), ids) if named else rows)]
        check_finite(grid.place, values, ids, ids)
        if wanted.source == "distances":
            check_diagonal(grid.place, values, ids, "Pass it with --similarities.")
            yield View(name, "distances"), distances(grid.place, values, ids, ids)
        else:
            own = values.diagonal().astype(np.float64)
            constant = float(own.max()) if np.ptp(own) <= ROUNDING * np.abs(own).max() else None
            yield (
                View(name, "similarities", self_similarity=constant),
                from_similarities(grid.place, values, (own[:, None] + own) / 2, ids, ids),
            )


def _if_ids(header: list[str] | None, ids: Sequence[str]) -> list[str] | None:
    """A header such as V1, V2, … names no item."""
    return header if header and (locate(ids, header) >= 0).any() else None


def order(place: str, names: list[str] | None, count: int, ids: Sequence[str]) -> np.ndarray:
    """Each item's row among `count`: by id where the file has `names`, else by position."""
    if names:
        check_ids(place, names)
        rows = locate(ids, names)
        if (rows >= 0).all():
            return rows
        if not any(
            names == [str(first + i) for i in range(len(ids))] for first in (0, 1)
        ):  # Mere row numbers.
            raise InputError(
                f"{place} lacks the ids {some(np.array(ids)[rows < 0])}; it has {some(names, 2)}. "
                "Add them, or write the ids as the table of items does."
            )
    if count != len(ids):
        raise InputError(
            f"{place} has {count} rows, but there are {len(ids)} items. Give a row for each, or an id column."
        )
    return np.arange(count)


def features(grid: Grid, ids: Sequence[str]) -> np.ndarray:
    values = grid.values[order(grid.place, grid.rows, len(grid.values), ids)]
    if not values.size:
        raise InputError(f"{grid.place} has no feature columns. Check that it is the right file.")
    check_finite(grid.place, values, ids, grid.columns)
    return np.ascontiguousarray(values, np.float32)


def _first(
    values: np.ndarray, wrong: np.ndarray, rows: Sequence[str] | None, columns: Sequence[str] | None
) -> str:
    """The first wrong value and its place: by id, else by a number that counts from 1."""
    i, j = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{values[i, j]:g} in row {rows[i] if rows else i + 1!r}, column {columns[j] if columns else j + 1!r}"
    )


def check_finite(
    place: str, values: np.ndarray, rows: Sequence[str] | None, columns: Sequence[str] | None
) -> None:
    if (wrong := ~(np.abs(values) <= np.finfo(np.float32).max)).any():
        raise InputError(
            f"{place} has {_first(values, wrong, rows, columns)}. Replace it with a finite float32 number."
        )


def check_diagonal(place: str, values: np.ndarray, ids: Sequence[str] | None, remedy: str) -> None:
    """An item is nearest to itself, so a diagonal above most of its row shows similarities."""
    own = values.diagonal()
    if own.any() and (high := own > np.median(values, axis=1) + ROUNDING * own.max()).mean() > 0.5:
        raise InputError(
            f"{place} seems to hold similarities, not distances: its diagonal has "
            f"{_first(values, np.diag(high), ids, ids)}, above most of that row. {remedy}"
        )


def distances(
    place: str, values: np.ndarray, rows: Sequence[str] | None, columns: Sequence[str] | None
) -> np.ndarray:
    """Finite values as float32 distances."""
    if (wrong := values < -ROUNDING * float(values.max())).any():
        raise InputError(
            f"{place} has {_first(values, wrong, rows, columns)}. Distances cannot be negative: recompute it."
        )
    return np.maximum(values, 0, dtype=np.float32)


def from_similarities(
    place: str, values: np.ndarray, own: np.ndarray | float, rows: Sequence[str], columns: Sequence[str]
) -> np.ndarray:
    """How far each similarity falls short of its two items' `own`. No third item has a say."""
    gaps = own - values.astype(np.float64)
    if (wrong := gaps < -ROUNDING * np.abs(own)).any():
        raise InputError(
            f"{place} has {_first(values, wrong, rows, columns)}, more than those items' similarity to themselves. "
            "If it holds distances, pass it with --distances; if not, put the greatest similarity on its diagonal."
        )
    return np.maximum(gaps, 0, dtype=np.float32)
