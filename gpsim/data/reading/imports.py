"""Users' own features, distances and similarities, from the option that names them to checked arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np

from descriptors import InputError
from descriptors.distances import metric_name
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.reading.columns import Expected
from gpsim.data.reading.items import Items, row_numbers
from gpsim.data.reading.matrix import ROUNDING, Matrix
from gpsim.data.reading.matrix_files import (
    has_parts,
    has_variables,
    read_matrix,
    read_row_notes,
    read_variables,
)
from gpsim.data.reading.roles import Roles
from gpsim.data.reading.tables import Table
from gpsim.data.views import SCALED, View

COUNTED = 20  # In fewer rows, a measurement may run 1, 2, 3, … by chance.

Source = Literal["features", "distances", "similarities"]


@dataclass(frozen=True)
class Import:
    """One option such as `--features NAME=FILE:METRIC` or `--distances NAME=FILE:VARIABLE`."""

    source: Source
    name: str | None
    path: Path
    variable: str | None = None
    metric: str | None = None
    roles: Roles = field(default_factory=dict, hash=False)  # The columns that the user says are no features.

    @classmethod
    def parse(cls, source: Source, text: str, roles: Roles | None = None) -> Self:
        name, _, file = ("", "", text) if "=" not in text or Path(text).is_file() else text.partition("=")
        path, extras, metric = Path(file).expanduser(), list[str](), None
        while not path.exists() and ":" in path.name:
            stem, _, extra = str(path).rpartition(":")
            path, extras = Path(stem), [extra, *extras]
        names_part = len(extras) == 1 and has_parts(path) and not _is_metric(extras[0])
        if source == "features" and extras and not names_part:
            metric = metric_name(extras.pop())
        return cls(source, name or None, path, ":".join(extras) or None, metric, roles or {})

    @property
    def is_bundle(self) -> bool:
        """A .mat or .npz file of matrices, given with no name or variable, stands for all that fit."""
        return self.source != "features" and has_variables(self.path) and not (self.name or self.variable)

    def is_features_in(self, table: Path) -> bool:
        """Tell whether these features are columns of the table of items itself."""
        is_same = self.path.is_file() and table.is_file() and self.path.samefile(table)
        return self.source == "features" and is_same and (not self.variable or has_variables(table))

    def read(self, expected: Expected) -> dict[str, Matrix]:
        stem = Path(self.path.name.removesuffix(".gz")).stem
        if self.is_bundle:
            arrays = read_variables(self.path)
            return {stem: arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays  # NumPy's own name.
        matrix = read_matrix(self.path, self.variable, expected._replace(roles=self.roles))
        return {self.name or self.variable or stem: matrix}

    def rows_of(self, matrix: Matrix, ids: Sequence[str], table: Path) -> np.ndarray:
        """Return the row of the matrix for each item. A table without ids is in its own order."""
        if self.is_features_in(table) and list(ids) == row_numbers(len(matrix.values)):
            return np.arange(len(ids))
        return matrix.order(matrix.rows, ids)

    def notes(self, items: Items) -> Table | None:
        """Return, in the items' order, the columns of a feature table that may name patients or a split."""
        if self.source != "features" or (self.is_features_in(items.origin) and not has_parts(self.path)):
            return None
        expected = Expected(set(items.ids), len(items.ids), [], self.roles)
        if not (found := read_row_notes(self.path, self.variable, expected)):
            return None
        matrix, table = found
        rows = self.rows_of(matrix, items.ids, items.origin).tolist()
        columns = [(header, [cells[row] for row in rows]) for header, cells in table.others]
        return Table([table.lines[row] for row in rows], {}, columns)

    def load(self, items: Items) -> Iterator[tuple[View, np.ndarray]]:
        """Vectors with a row per item, or distances between all items."""
        ids = items.ids
        matrices = self.read(Expected(set(ids), len(ids), [] if self.source == "features" else [len(ids)]))
        wanted = [name for name, m in matrices.items() if not self.is_bundle or len(set(m.values.shape)) == 1]
        if not wanted:
            raise InputError(f"{self.path} has no square matrix among {some(matrices)}. Check the file.")
        for name in wanted:
            matrix = matrices.pop(name)
            how = f"{name}: {matrix.describe(ids)}."
            if self.source == "features":
                _check_no_counter(matrix)
                matrix = matrix.by_rows(self.rows_of(matrix, ids, items.origin), ids)
                log.info(how)
                yield _features(name, matrix, self.metric, items.labels)
            else:
                matrix = matrix.square(ids)
                log.info(how)
                yield (
                    _distances(name, matrix, items)
                    if self.source == "distances"
                    else _similarities(name, matrix)
                )


def _features(name: str, matrix: Matrix, metric: str | None, labels: list[str]) -> tuple[View, np.ndarray]:
    _check_no_labels(matrix, labels)
    values = matrix.finite(gaps=not any(labels))  # Without labels, it is for annotation.
    fitted = None if metric else SCALED
    if np.isnan(values).any():
        fitted = "standard"
        log.warning(f"{name} has missing values. Annotation drops a column that a training case lacks.")
    return View(name, "features", metric or "l2", features=matrix.columns, fitted=fitted), values


def _distances(name: str, matrix: Matrix, items: Items) -> tuple[View, np.ndarray]:
    matrix.check_diagonal("Pass it with --similarities.")
    distances = matrix.distances()
    remedy = "Put the greatest similarity on its diagonal, and pass it with --similarities."
    matrix.check_direction(items.training_labels(), remedy)
    return View(name, "distances"), distances


def _similarities(name: str, matrix: Matrix) -> tuple[View, np.ndarray]:
    own = np.diagonal(matrix.values).astype(np.float64)
    # Only the pair's own diagonal enters, so no test row can shift a training distance.
    distances = matrix.distances_below((own[:, None] + own) / 2)
    constant = float(own.max()) if np.ptp(own) <= ROUNDING * np.abs(own).max() else None
    return View(name, "similarities", self_similarity=constant), distances


def parse_imports(
    features: Sequence[str] | None,
    distances: Sequence[str] | None,
    similarities: Sequence[str] | None,
    roles: Roles | None = None,
) -> list[Import]:
    options: dict[Source, Sequence[str] | None] = {
        "features": features,
        "distances": distances,
        "similarities": similarities,
    }
    return [Import.parse(source, text, roles) for source, texts in options.items() for text in texts or ()]


def _is_metric(text: str) -> bool:
    try:
        return bool(metric_name(text))
    except InputError:
        return False


def _check_no_counter(matrix: Matrix) -> None:
    """Tables are often sorted by class, which the rows' numbers then give away."""
    if len(matrix.values) < COUNTED or matrix.values.shape[1] == 1:
        return
    top = matrix.values[np.arange(COUNTED)] - np.arange(COUNTED)[:, None]
    if (counts := (top == 0).all(axis=0) | (top == 1).all(axis=0)).any():
        raise InputError(
            f"{matrix.place}: feature {matrix.column(int(counts.argmax()))!r} counts the rows, "
            "which can leak the labels. Remove that column."
        )


def _check_no_labels(matrix: Matrix, labels: list[str]) -> None:
    """Tables often end with the class as a number or one-hot, under any headings or none."""
    rows = np.flatnonzero(np.array(labels) != "")
    _, firsts, classes = np.unique(np.array(labels)[rows], return_index=True, return_inverse=True)
    values = matrix.values[rows]
    if values.shape[1] == 1 or not 1 < len(firsts) <= len(rows) / 3:  # In tiny classes it may be chance.
        return
    own = values[firsts]
    telling = np.flatnonzero((values == own[classes]).all(axis=0) & (own != own[0]).any(axis=0))
    if len(telling) > len(own):  # More than one-hot labels have: strong features, unless one says it all.
        telling = telling[[len(set(own[:, i].tolist())) == len(own) for i in telling]]
    if len(telling) and len(np.unique(own[:, telling], axis=0)) == len(own):
        raise InputError(
            f"{matrix.place} has one value for each class, which would leak the labels, in these "
            f"features: {some(map(matrix.column, telling.tolist()))}. Remove their columns."
        )
