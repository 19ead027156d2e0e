"""The result of training an annotator."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gpsim.annotate.cases import AnsweredCases
from gpsim.annotate.metrics import AnswerMetrics
from gpsim.annotate.model import AnnotationModel
from gpsim.annotate.notices import NOTICE
from gpsim.annotate.settings import AnnotationSettings
from gpsim.core import hdf5, layout
from gpsim.core.config import format_yaml
from gpsim.core.files import read_text
from gpsim.core.text import format_json
from gpsim.data.reading.tables import unguard
from gpsim.data.records import ResultTable
from gpsim.training.folders import RunFiles

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class AnnotationRun(RunFiles):
    """A trained annotator, with its answers and scores on cases that it did not train on.

    `load_run` reads one from its folder, and it is the `best` of a sweep of annotation.

    Attributes
    ----------
    model : AnnotationModel
    metrics : AnswerMetrics
        The fields of metrics.json, by key or as attributes.
    predictions : DataFrame
        A row for each held-out case: its id, its answers, and the confidence in each label.
    split : DataFrame
        A row for each case: its id, its part, and the fold that held it out, if any did.
    """

    model: AnnotationModel
    metrics: AnswerMetrics
    tables: Mapping[str, ResultTable]  # Of text, by the name of their file.
    answered: AnsweredCases | None = None  # What the cases' pages need. A folder keeps only the pages.

    @property
    def settings(self) -> AnnotationSettings:
        return self.model.learned.settings

    @cached_property
    def predictions(self) -> "DataFrame":
        questions = enumerate(self.model.learned.questions, 1)
        labelled = [column for column, question in questions if question.kind != "number"]
        return self._frame(layout.PREDICTIONS_FILE, text_columns=[0, *labelled])

    @cached_property
    def split(self) -> "DataFrame":
        return self._frame(layout.SPLIT_FILE, text_columns=[0, 1]).astype({"fold": "Int64"})

    def __repr__(self) -> str:
        n_questions = len(self.model.learned.questions)
        return f"<gpsim annotation run: {n_questions} questions, {self.metrics.headline}>"

    def _repr_html_(self) -> str:
        title = f"<p><strong>gpsim annotation run</strong> by {self.settings.method}. {NOTICE}</p>"
        return f"{title}\n{self.metrics._repr_html_()}"

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a run folder."""
        folder = Path(folder)
        model = AnnotationModel.load(folder)
        with hdf5.reading(folder):
            metrics = AnswerMetrics(json.loads(read_text(folder / layout.METRICS_FILE)))
            names = layout.PREDICTIONS_FILE, layout.SPLIT_FILE
            tables = {name: text_table(read_text(folder / name)) for name in names}
        return cls(model, metrics, tables)

    def _frame(self, name: str, text_columns: list[int]) -> "DataFrame":
        """Return a table in which these columns stay text, so that 007, true and N/A are not converted."""
        import pandas as pd

        frame = self.tables[name].to_frame()
        for header in frame.columns.delete(text_columns):
            frame[header] = pd.to_numeric(frame[header])
        return frame

    def _save_model(self, folder: Path) -> None:
        self.model.save(folder)

    def _texts(self) -> Mapping[str, str]:
        return {
            layout.METRICS_FILE: format_json(self.metrics),
            layout.SETTINGS_FILE: format_yaml(self.settings.model_dump(mode="json")),
            **{name: table.csv() for name, table in self.tables.items()},
        }


def text_table(text: str) -> ResultTable:
    """Return CSV text that gpsim wrote as a table whose cells are text."""
    header, *rows = csv.reader(StringIO(text))
    return ResultTable(list(map(unguard, header)), [list(map(unguard, row)) for row in rows])
