"""Files of predictions: gpsim's CSV and the ImageCLEF run format."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.errors import some
from gpsim.core.files import read_text
from gpsim.core.layout import DETAILS_FILE, PREDICTIONS_FILE, SPLIT_FILE, run_folder
from gpsim.core.progress import log
from gpsim.data.codes import group_codes
from gpsim.data.reading.items import Items, check_ids, figure_id, label_key, locate
from gpsim.data.reading.roles import Roles
from gpsim.data.reading.sources import LABEL_LINES, from_folder, from_table
from gpsim.data.reading.tables import read_table
from gpsim.data.records import ResultTable
from gpsim.data.store import Store
from gpsim.model.metrics import measure

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = "id", "predicted", "score"


class Predictions(NamedTuple):
    """The class of each item, as `classify` gives it.

    Attributes
    ----------
    ids, predicted : list of str
    scores : list of float
        The class's probability or, under the vote, its share of the votes.
    decision : str
        The rule that decided.

    Examples
    --------
    >>> list(gpsim.classify("run", "images").to_frame().columns)
    ['id', 'predicted', 'score', 'decision']
    """

    ids: Sequence[str]
    predicted: Sequence[str]
    scores: Sequence[float]
    decision: str

    def table(self, **more: Sequence[str]) -> ResultTable:
        """Return a row for each item, with any further columns."""
        scores = [round(score, 6) for score in self.scores]
        columns = self.ids, self.predicted, scores, [self.decision] * len(scores), *more.values()
        return ResultTable([*COLUMNS, "decision", *more], list(zip(*columns, strict=True)))

    def to_frame(self) -> "DataFrame":
        """Return a data frame with the columns of `gpsim classify`."""
        return self.table().to_frame()

    def csv(self) -> str:
        """Return what `gpsim classify` writes."""
        return self.table().csv()

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, max_rows=20)

    def imageclef(self) -> str:
        ids = list(map(figure_id, self.ids))
        check_ids("The ImageCLEF format names an image by its file name alone, and so", ids)
        if spaced := sorted({word for word in (*ids, *self.predicted) if len(word.split()) != 1}):
            raise InputError(
                f"The ImageCLEF format cannot hold the spaces in {some(spaced)}. Use --format csv."
            )
        return "".join(f"{i} {c} {s:.6g}\n" for i, c, s in zip(ids, self.predicted, self.scores, strict=True))


def _read_truth(path: Path, split: str, run: Path | None, roles: Roles) -> tuple[list[str], list[str], Items]:
    """The ids and labels to score: the rows marked test, else those the run drew, else all with a label."""
    if _is_run(run_folder(path)):
        path = run_folder(path) / SPLIT_FILE
    if hdf5.is_hdf5(path):
        with Store(path) as store:
            items = replace(store.items, groups=list(map(str, store.groups(split))))
    else:
        items = from_folder(path, roles) if path.is_dir() else from_table(path, LABEL_LINES, roles)
        check_ids(path, items.ids)
        items.check_labels()
        items = _with_groups_of(path.parent if path.name == SPLIT_FILE else run, items)
    labelled = np.array(items.labels) != ""
    if not labelled.any():
        raise InputError(
            f"{path} has no labels to score against. Name their column with --column label=HEADER."
        )
    test = items.marks(split) == "test"
    if not (test & labelled).any() and run:
        drawn = from_table(run / SPLIT_FILE)
        places = locate(items.ids, drawn.ids)
        test = (places < 0) | (drawn.marks()[places] == "test")
    elif not (test & labelled).any():
        log.warning(
            f"{path} marks no test rows, so all its {labelled.sum()} labelled rows are scored, whether or "
            "not they trained the model. A run's folder, given as --truth, has the split that it drew."
        )
        test = labelled
    if not (rows := np.flatnonzero(test & labelled).tolist()):
        raise InputError(f"{path} labels none of the test rows of {run}. Give a file with their labels.")
    return [items.ids[row] for row in rows], [items.labels[row] for row in rows], items


def _with_groups_of(run: Path | None, items: Items) -> Items:
    """Give the test rows the groups that a run found for them, unless the truth has groups of its own."""
    if not run or any(items.groups) or not (run / DETAILS_FILE).is_file():
        return items
    with hdf5.reading(run / DETAILS_FILE):
        groups = json.loads(read_text(run / DETAILS_FILE)).get("groups", {})
    return replace(items, groups=[str(groups.get(name, "")) for name in items.ids])


def _is_run(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (PREDICTIONS_FILE, SPLIT_FILE))


def evaluate(path: Path, truth: Path, split: str = "split", roles: Roles | None = None) -> dict[str, Any]:
    """Score a file of predictions, or a run's. A missing prediction is wrong."""
    path = run_folder(path) / PREDICTIONS_FILE if path.is_dir() else path
    run = path.parent if path.name == PREDICTIONS_FILE and _is_run(path.parent) else None
    columns = read_table(path, COLUMNS, example="id,predicted").columns
    check_ids(path, given := columns.get("id") or columns.get("path", []))
    ids, labels, items = _read_truth(truth, split, run, roles or {})
    # A run file may head its prediction 'class'. Without a score beside it, that is a file of true labels.
    predicted = columns.get("predicted") or (columns.get("label") if "score" in columns else None)
    if not (given and predicted):
        raise InputError(
            f"{path} has no predictions. Give it the columns id and predicted, or lines of 'id class score'."
        )
    rows = locate(ids, given).tolist()
    if max(rows) < 0:
        raise InputError(
            f"{path} has the ids {some(given, 2)}, and none of those to score in {truth}: {some(ids, 2)}. "
            "Check that the two files go together, or name the truth's ids with --column id=HEADER."
        )
    # In lines of 'id class', a header that gpsim does not know would count as one more item, and a miss.
    is_lone = items.labels.count(labels[0]) == 1 and labels[0] not in predicted
    if rows[0] < 0 and is_lone and ids[0] == items.ids[0] and not any(map(str.isdigit, ids[0])):
        raise InputError(
            f"{truth} starts with {ids[0]!r} and {labels[0]!r}, which seem to be a header. "
            f"If so, pass --column id={ids[0]} --column label={labels[0]}. If not, predict that item."
        )
    if missing := [name for name, row in zip(ids, rows, strict=True) if row < 0 or not predicted[row]]:
        log.warning(
            f"{path} has no prediction for {len(missing)} items, which count as wrong: {some(missing, 3)}."
        )
    if extra := len(given) - sum(row >= 0 for row in rows):
        log.warning(
            f"{extra} predictions in {path} are not for labelled test rows of {truth}, and are left out."
        )
    spelling = {label_key(label): label for label in (*predicted, *items.labels)}
    answers = [spelling[label_key(predicted[row])] if row >= 0 else "" for row in rows]
    if strange := sorted(set(answers) - {"", *items.labels}):
        log.warning(f"{path} predicts classes that {truth} does not have: {some(strange)}.")
    decision = ", ".join(sorted(set(columns.get("decision", [])))) or None
    groups = group_codes(items.groups)[locate(ids, items.ids)]
    return {"file": str(path), "decision": decision, **measure(labels, answers, groups)}
