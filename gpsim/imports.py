"""Users' own features, distances and similarities, from the option that names them to checked arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from descriptors import InputError
from descriptors.distances import metric_name
from gpsim.delimited import NUMBER, Expected
from gpsim.errors import some
from gpsim.items import Items
from gpsim.matrix import ROUNDING, Matrix
from gpsim.matrix_files import is_matlab, is_text, read_matlab, read_matrix
from gpsim.views import View

Source = Literal["features", "distances", "similarities"]


@dataclass(frozen=True)
class Import:
    """One option such as `--features NAME=FILE:METRIC` or `--distances NAME=FILE:VARIABLE`."""

    source: Source
    name: str | None
    path: Path
    variable: str | None = None
    metric: str | None = None

    @classmethod
    def parse(cls, source: Source, text: str) -> Self:
        name, _, file = ("", "", text) if "=" not in text or Path(text).is_file() else text.partition("=")
        path, extras, metric = Path(file).expanduser(), list[str](), None
        while not path.exists() and ":" in path.name:
            stem, _, extra = str(path).rpartition(":")
            path, extras = Path(stem), [extra, *extras]
        if source == "features" and extras and not (is_matlab(path) and extras[-1] in read_matlab(path)):
            metric = metric_name(extras.pop())
        return cls(source, name or None, path, ":".join(extras) or None, metric)

    @property
    def is_bundle(self) -> bool:
        """A .mat file of matrices, given with no name or variable, stands for all that fit."""
        return self.source != "features" and is_matlab(self.path) and not (self.name or self.variable)

    def read(self, expected: Expected) -> dict[str, Matrix]:
        if self.is_bundle:
            return read_matlab(self.path)
        return {self.name or self.variable or self.path.stem: read_matrix(self.path, self.variable, expected)}

    def load(self, items: Items) -> Iterator[tuple[View, np.ndarray]]:
        """Vectors with a row per item, or distances between all items."""
        ids = items.ids
        matrices = self.read(Expected(set(ids), len(ids), [] if self.source == "features" else [len(ids)]))
        wanted = [name for name, m in matrices.items() if not self.is_bundle or len(set(m.values.shape)) == 1]
        if not wanted:
            raise InputError(f"{self.path} has no square matrix among {some(matrices)}. Check the file.")
        for name in wanted:
            matrix = matrices.pop(name)
            if self.source == "features":
                matrix = matrix.by_rows(ids)
                if is_text(self.path):
                    _check_no_labels(matrix, items.labels)
                yield View(name, "features", self.metric or "l2", features=matrix.columns), matrix.finite()
            elif self.source == "distances":
                matrix = matrix.square(ids)
                matrix.check_diagonal("Pass it with --similarities.")
                yield View(name, "distances"), matrix.distances()
            else:
                matrix = matrix.square(ids)
                matrix.finite()
                own = matrix.values.diagonal().astype(np.float64)
                constant = float(own.max()) if np.ptp(own) <= ROUNDING * np.abs(own).max() else None
                # Only the pair's own diagonal enters, so no test row can shift a training distance.
                yield (
                    View(name, "similarities", self_similarity=constant),
                    matrix.distances_below((own[:, None] + own) / 2),
                )


def _check_no_labels(matrix: Matrix, labels: list[str]) -> None:
    """Tables often end with the class as a number, under any heading or none."""
    rows = [row for row, label in enumerate(labels) if label]
    if len(set(labels) - {""}) > 1 and all(NUMBER.fullmatch(labels[row]) for row in rows):
        numbers = np.array([[float(labels[row].replace(",", "."))] for row in rows])
        for i in np.flatnonzero((matrix.values[rows] == numbers).all(axis=0)).tolist():
            raise InputError(
                f"{matrix.place} has the labels as its feature "
                f"{matrix.columns[i] if matrix.columns else i + 1!r}, "
                "which would leak them. Remove that column, or head it 'label'."
            )
