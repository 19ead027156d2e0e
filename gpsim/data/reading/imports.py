"""Users' own features, distances and similarities, from the option that names them to checked arrays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np

from descriptors import InputError
from descriptors.metrics import metric_name
from gpsim.core.errors import some
from gpsim.core.progress import log
from gpsim.data.codes import codes, group_codes
from gpsim.data.reading.columns import Expected
from gpsim.data.reading.items import Items, label_key, locate, row_numbers
from gpsim.data.reading.leaks import KnownOutcome, is_named_as_outcome, outcome_columns
from gpsim.data.reading.matrix import ROUNDING, Matrix
from gpsim.data.reading.matrix_files import (
    has_parts,
    has_variables,
    read_matrix,
    read_row_notes,
    read_variables,
)
from gpsim.data.reading.roles import Roles, find_header, is_label_header
from gpsim.data.reading.tables import Table
from gpsim.data.views import SCALED, View

COUNTED = 20  # In fewer rows, a measurement may run 1, 2, 3, … by chance.

ImportKind = Literal["features", "distances", "similarities"]


@dataclass(frozen=True)
class Import:
    """Holds one option such as `--features NAME=FILE:METRIC` or `--distances NAME=FILE:VARIABLE`."""

    source: ImportKind
    name: str | None
    path: Path
    variable: str | None = None
    metric: str | None = None
    roles: Roles = field(default_factory=dict, hash=False)  # The columns that the user says are no features.

    @classmethod
    def parse(cls, source: ImportKind, text: str, roles: Roles | None = None) -> Self:
        """Return the import that the text of an option names."""
        name, _, file = ("", "", text) if "=" not in text or Path(text).is_file() else text.partition("=")
        path = Path(file).expanduser()
        extras: list[str] = []  # What follows the file, between colons.
        while not path.exists() and ":" in path.name:
            stem, _, extra = str(path).rpartition(":")
            path = Path(stem)
            extras.insert(0, extra)
        metric = None
        names_part = len(extras) == 1 and has_parts(path) and not _is_metric(extras[0])
        if source == "features" and extras and not names_part:
            metric = metric_name(extras.pop())
        return cls(
            source, name or None, path, variable=":".join(extras) or None, metric=metric, roles=roles or {}
        )

    @property
    def is_bundle(self) -> bool:
        """Tell whether this is a .mat or .npz file that, with no name given, stands for all its matrices."""
        return self.source != "features" and has_variables(self.path) and not (self.name or self.variable)

    def is_features_in(self, table: Path) -> bool:
        """Tell whether these features are columns of the table of items itself."""
        is_same = self.path.is_file() and table.is_file() and self.path.samefile(table)
        return self.source == "features" and is_same and (not self.variable or has_variables(table))

    def read(self, expected: Expected) -> dict[str, Matrix]:
        """Return the file's matrices, by the names that their views will have."""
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
        expected = Expected(set(items.ids), height=len(items.ids), widths=[], roles=self.roles)
        if not (notes := read_row_notes(self.path, self.variable, expected)):
            return None
        matrix, table = notes
        rows = self.rows_of(matrix, items.ids, items.origin).tolist()
        is_by_position = not matrix.rows or (locate(items.ids, matrix.rows) < 0).any()
        columns = []
        for header, cells in table.others:
            in_order = [cells[row] for row in rows]
            if not is_label_header(header) and find_header(header, self.roles.get("label", ())) is None:
                columns.append((header, in_order))
            elif is_by_position and not self.is_features_in(items.origin):
                _check_same_order(matrix.place, header, in_order, items)
        return Table([table.lines[row] for row in rows], {}, columns)

    def load(self, items: Items) -> Iterator[tuple[View, np.ndarray]]:
        """Yield each view with its vectors, a row per item, or with the distances between all items."""
        ids = items.ids
        widths = [] if self.source == "features" else [len(ids)]
        matrices = self.read(Expected(set(ids), height=len(ids), widths=widths))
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
                yield _features(name, matrix, self.metric, items)
            else:
                matrix = matrix.square(ids)
                log.info(how)
                if self.source == "distances":
                    yield _distances(name, matrix, items)
                else:
                    yield _similarities(name, matrix)


def _features(name: str, matrix: Matrix, metric: str | None, items: Items) -> tuple[View, np.ndarray]:
    """Return the view and the checked vectors of a table of features."""
    values = matrix.finite(gaps=not any(items.labels))  # Without labels, it is for annotation.
    _check_no_labels(matrix, values, items)
    fitted = None if metric else SCALED
    if np.isnan(values).any():
        fitted = "standard"
        log.warning(f"{name} has missing values. Annotation drops a column that a training case lacks.")
    return View(name, "features", metric or "l2", features=matrix.columns, fitted=fitted), values


def _distances(name: str, matrix: Matrix, items: Items) -> tuple[View, np.ndarray]:
    """Return the view and the checked values of a matrix of distances."""
    matrix.check_diagonal("Pass it with --similarities.")
    distances = matrix.distances()
    remedy = "Put the greatest similarity on its diagonal, and pass it with --similarities."
    matrix.check_direction(items.training_labels(), remedy)
    return View(name, "distances"), distances


def _similarities(name: str, matrix: Matrix) -> tuple[View, np.ndarray]:
    """Return the view of a matrix of similarities, and the distances that it gives."""
    diagonal = np.diagonal(matrix.values).astype(np.float64)
    # Only the pair's own diagonal enters, so no test row can shift a training distance.
    distances = matrix.distances_below((diagonal[:, None] + diagonal) / 2)
    constant = float(diagonal.max()) if np.ptp(diagonal) <= ROUNDING * np.abs(diagonal).max() else None
    return View(name, "similarities", self_similarity=constant), distances


def parse_imports(
    features: Sequence[str] | None,
    distances: Sequence[str] | None,
    similarities: Sequence[str] | None,
    roles: Roles | None = None,
) -> list[Import]:
    """Return the imports that --features, --distances and --similarities name, in that order."""
    options: dict[ImportKind, Sequence[str] | None] = {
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
    """Refuse a feature that counts the rows, as it gives away the class in a table sorted by class."""
    if len(matrix.values) < COUNTED or matrix.values.shape[1] == 1:
        return
    top = matrix.values[np.arange(COUNTED)] - np.arange(COUNTED)[:, None]
    if (counts := (top == 0).all(axis=0) | (top == 1).all(axis=0)).any():
        raise InputError(
            f"{matrix.place}: feature {matrix.column(int(counts.argmax()))!r} counts the rows, "
            "which can leak the labels. Remove that column."
        )


def _check_same_order(place: str, header: str, cells: list[str], items: Items) -> None:
    """Refuse rows that go by position if their column of classes is the labels in another order."""
    labelled = np.array(items.labels) != ""
    keys = {cell: label_key(cell) for cell in {*items.labels, *cells}}
    labels = np.array([keys[label] for label in items.labels])
    classes = np.array([keys[cell] for cell in cells])
    trains = (items.training_labels() != "") & (classes != "")
    pairs = set(zip(labels[trains], classes[trains], strict=True))
    label_sizes, class_sizes = Counter(labels[labelled]), Counter(classes[labelled])
    if label_sizes.keys() == class_sizes.keys():
        disagrees = any(label != other for label, other in pairs)
    else:
        # Under other names, only the sizes of the classes show that it is the same outcome.
        is_same_outcome = sorted(label_sizes.values()) == sorted(class_sizes.values())
        disagrees = is_same_outcome and len(pairs) > len(set(labels[trains]))
    if disagrees:
        raise InputError(
            f"{place} has no ids, so its rows must be in the order of {items.origin}, but its column "
            f"{header!r} disagrees with the labels there. Give it the items' ids in a column 'id', or remove "
            f"{header!r} if that is another outcome."
        )


def _check_no_labels(matrix: Matrix, values: np.ndarray, items: Items) -> None:
    """Refuse features that are the class as a number or one-hot, under any headings or none."""
    labels = items.training_labels()
    rows = np.flatnonzero(labels != "")
    classes = codes(labels[rows].tolist())
    class_count = len(set(classes.tolist()))
    if values.shape[1] == 1 or not 1 < class_count <= len(rows) / 3:  # In tiny classes it may be chance.
        return
    outcome = KnownOutcome("label", rows, codings=[classes], groups=group_codes(items.groups)[rows])
    names = matrix.columns or []
    suspects = [i for i, _ in outcome_columns(values, names, [outcome])]
    leaks = [i for i in suspects if names and is_named_as_outcome(names[i], outcome.name)]
    if suspects and not leaks:
        table = values[:, suspects][rows]
        by_class = np.array([np.median(table[classes == code], axis=0) for code in range(class_count)])
        leaks = [suspects[i] for i in _naming_every_class(by_class)]
    if leaks:
        raise InputError(
            f"{matrix.place} has the class, which would leak the labels, in these "
            f"features: {some(map(matrix.column, leaks))}. Remove their columns."
        )


def _naming_every_class(by_class: np.ndarray) -> list[int]:
    """Return the columns of a (class, column) array if together they tell all classes apart, else none."""
    class_count, width = by_class.shape
    columns = list(range(width))
    if width > class_count:  # More than one-hot labels have: strong features, unless one says it all.
        columns = [i for i in columns if len(set(by_class[:, i].tolist())) == class_count]
    return columns if columns and len(np.unique(by_class[:, columns], axis=0)) == class_count else []
