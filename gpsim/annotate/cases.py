"""Cases with their answers, as a table of answers and the cases' pages show them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpsim.annotate.answers import format_answers
from gpsim.annotate.learning import Annotations
from gpsim.annotate.questions import Question


class ShownCases(NamedTuple):
    """What a page shows of some cases."""

    ids: Sequence[str]
    pictures: Sequence[str]  # Data URLs, empty where there is none.
    answers: np.ndarray | None = None  # The true ones, where they are known.
    cautions: Sequence[str] = ()
    window: str = ""  # Of the pictures.


class AnsweredCases(NamedTuple):
    """An annotator's answers for some cases, and the cases that support them."""

    questions: Sequence[Question]
    cases: ShownCases
    annotations: Annotations  # Its similar cases are positions among the references.
    references: ShownCases

    def csv(self) -> str:
        """Return the table of answers."""
        answers, confidence, *_ = self.annotations
        return format_answers(self.cases.ids, self.questions, answers, confidence, self.cases.cautions)
