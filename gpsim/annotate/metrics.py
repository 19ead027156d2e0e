"""How good some answers are, as a typed result."""

from html import escape
from typing import TYPE_CHECKING

from gpsim.model.metrics import Metrics

if TYPE_CHECKING:
    from pandas import DataFrame

FIGURES = "completeness", "accuracy", "score", "balanced_accuracy"


class AnswerMetrics(Metrics):
    """How good some answers are: the fields of an annotator's metrics.json, by key or as attributes.

    Attributes
    ----------
    completeness, accuracy, score, balanced_accuracy : float or None
        From 0 to 1, over the questions that have labels.
    commonest : dict
        The same figures for the commonest answer.
    questions : DataFrame
        A row for each question. As a key, it gives the plain data of metrics.json.
    """

    @property
    def questions(self) -> "DataFrame":
        import pandas as pd

        frame = pd.json_normalize(list(self["questions"].values()), sep="_")
        return frame.set_axis(pd.Index(list(self["questions"]), name="question"))

    @property
    def headline(self) -> str:
        """Return the accuracy in a few words."""
        if self["accuracy"] is None:
            return "no answers with labels were scored"
        baseline = self["commonest"]["accuracy"] or 0
        return f"accuracy {self['accuracy']:.1%} (commonest answer {baseline:.1%}) on {self['cases']} cases"

    def _repr_html_(self) -> str:
        shown = "kind", *FIGURES, "commonest_accuracy", "mean_absolute_error"
        table = self.questions.filter(shown).to_html(na_rep="", float_format="{:.3f}".format)
        return f"<p>{escape(self.headline.capitalize())}</p>{table}"
