"""Files of predictions: gpsim's CSV and the ImageCLEF run format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from descriptors import InputError
from gpsim import hdf5
from gpsim.errors import some
from gpsim.items import Items, check_ids, figure_id, locate
from gpsim.metrics import measure
from gpsim.progress import log
from gpsim.sources import LABEL_LINES, from_folder, from_table
from gpsim.splits import folded
from gpsim.store import Store
from gpsim.tables import format_csv, read_table

COLUMNS = "id", "predicted", "score"
PREDICTIONS_FILE = "predictions.csv"  # Its name in a run folder.


class Predictions(NamedTuple):
    ids: Sequence[str]
    predicted: Sequence[str]
    scores: Sequence[float]
    decision: str

    def csv(self, **more: Sequence[str]) -> str:
        scores = [round(score, 6) for score in self.scores]
        rows = zip(
            self.ids, self.predicted, scores, [self.decision] * len(scores), *more.values(), strict=True
        )
        return format_csv([*COLUMNS, "decision", *more], rows)

    def imageclef(self) -> str:
        ids = list(map(figure_id, self.ids))
        check_ids("The ImageCLEF format names an image by its file name alone, and so", ids)
        if spaced := sorted({word for word in (*ids, *self.predicted) if len(word.split()) != 1}):
            raise InputError(
                f"The ImageCLEF format cannot hold the spaces in {some(spaced)}. Use --format csv."
            )
        return "".join(f"{i} {c} {s:.6g}\n" for i, c, s in zip(ids, self.predicted, self.scores, strict=True))


def read_truth(path: Path, split: str) -> tuple[list[str], list[str], Items]:
    """The ids and labels to score: those of the rows marked test or, without any, all that have a label."""
    if hdf5.is_hdf5(path):
        with Store(path) as store:
            items = store.items
    else:
        items = from_folder(path) if path.is_dir() else from_table(path, LABEL_LINES)
        check_ids(path, items.ids)
        items.check_labels()
    rows = [row for row, label in enumerate(items.labels) if label]
    marks = items.marks(split)
    rows = [row for row in rows if marks[row] == "test"] or rows
    if not rows:
        raise InputError(f"{path} has no labels to score against. Give it a label column.")
    return [items.ids[row] for row in rows], [items.labels[row] for row in rows], items


def evaluate(path: Path, truth: Path, split: str = "split") -> dict[str, Any]:
    """Score a file of predictions, or a run's. A missing prediction is wrong."""
    ids, labels, items = read_truth(truth, split)
    path = path / PREDICTIONS_FILE if path.is_dir() else path
    columns = read_table(path, COLUMNS).columns
    given, predicted = (
        columns.get("id") or columns.get("path"),
        columns.get("predicted") or columns.get("label"),
    )
    if not (given and predicted):
        raise InputError(
            f"{path} has no predictions. Give it the columns id and predicted, or lines of 'id class score'."
        )
    check_ids(path, given)
    rows = locate(ids, given).tolist()
    if max(rows) < 0:
        raise InputError(
            f"{path} has the ids {some(given, 2)}, and none of those to score in {truth}: {some(ids, 2)}. "
            "Check that the two files go together."
        )
    if missing := [name for name, row in zip(ids, rows, strict=True) if row < 0 or not predicted[row]]:
        log.warning(
            f"{path} has no prediction for {len(missing)} items, which count as wrong: {some(missing, 3)}."
        )
    if extra := len(given) - sum(row >= 0 for row in rows):
        log.warning(
            f"{extra} predictions in {path} are not for labelled test rows of {truth}, and are left out."
        )
    spelling = {folded(label): label for label in items.labels}
    answers = [spelling.get(folded(predicted[row]), predicted[row]) if row >= 0 else "" for row in rows]
    if strange := sorted(set(answers) - {"", *items.labels}):
        log.warning(f"{path} predicts classes that {truth} does not have: {some(strange)}.")
    decision = ", ".join(sorted(set(columns.get("decision", [])))) or None
    return {"file": str(path), "decision": decision, **measure(labels, answers)}
