"""Questions, the answers that each allows, and the question file."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.names import folded, name_key
from gpsim.core.progress import log
from gpsim.data.reading.items import label_key
from gpsim.data.reading.numerals import is_number, is_quantity, is_thousands
from gpsim.data.reading.tables import SPREADSHEET_ERRORS, read_table

QuestionKind = Literal["single", "multiple", "number"]

SEPARATOR = ";"
MOST_RATINGS = 10  # Answers that are more different whole numbers than this are measurements.
KINDS = {
    **dict.fromkeys(("single", "choice", "nominal", "categorical", "ordered", "ordinal", "yes/no"), "single"),
    **dict.fromkeys(("multiple", "multi", "multi-label", "multilabel"), "multiple"),
    **dict.fromkeys(("number", "numeric"), "number"),
}

_is_header = re.compile(r"question|answer|label|rating|order|kind").fullmatch


@dataclass(frozen=True)
class Question:
    """Describes a field of the report, and the answers that it allows.

    Parameters
    ----------
    name : str
        The name of the question's column in a table of answers.
    kind : {"single", "multiple", "number"}, optional
        Whether an answer is one label, several joined by ";", or a number. By default the training answers
        decide.
    labels : list of str, optional
        The allowed labels. By default they are those of the training answers.
    ratings : list of float or None, optional
        A number for each label if they have an order, and None for a label outside it, as N/A is.

    Examples
    --------
    >>> margin = Question("margin", "single", ["sharp", "soft", "blurred", "N/A"], [1, 2, 3, None])
    >>> margin.labels
    ('sharp', 'soft', 'blurred', 'N/A')
    >>> Question("contents", "multiple").parts("gas; fat")
    ['gas', 'fat']
    """

    name: str
    kind: QuestionKind | None = None
    labels: Sequence[str] = ()
    ratings: Sequence[float | None] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"A question has the name {self.name!r}. Give it a name that is text.")
        labels = tuple(map(str, self._listed("labels", self.labels)))
        ratings = self._listed("ratings", self.ratings)
        is_kind = self.kind is None or (isinstance(self.kind, str) and self.kind in KINDS.values())
        if not is_kind or len(ratings) not in (0, len(labels)):
            raise InputError(
                f"The question {self.name!r} has the kind {self.kind!r} and {len(ratings)} ratings. "
                "Give it the kind single, multiple or number, and a rating for each label or for none."
            )
        for rating in ratings:
            if not isinstance(rating, Real | None):
                raise InputError(
                    f"The question {self.name!r} has the rating {rating!r}. "
                    "Give a number, or None for a label outside the order."
                )
        object.__setattr__(self, "labels", labels)
        object.__setattr__(self, "ratings", ratings)

    def _listed(self, field: str, values: Any) -> tuple[Any, ...]:
        if isinstance(values, str) or not np.iterable(values):
            raise InputError(f"The {field} of the question {self.name!r} are {values!r}. Give a list.")
        return tuple(values)

    def parts(self, answer: str) -> list[str]:
        """Return the labels in an answer."""
        parts = answer.split(SEPARATOR) if self.kind == "multiple" else [answer]
        return [part for part in map(str.strip, parts) if part]

    def typed(self, answers: Iterable[str]) -> Self:
        """Return this question with the kind that the answers suggest, unless it has one."""
        if self.kind:
            return self
        given = set(answers) - {""}
        numbers = [answer for answer in given if is_number(answer) or is_quantity(answer)]
        is_measured = len(numbers) > MOST_RATINGS or any(
            is_thousands(answer) or (number(answer) or 0) % 1 for answer in numbers
        )
        if not self.labels and is_measured and 2 * len(numbers) > len(given):
            return replace(self, kind="number")
        if any(SEPARATOR in answer for answer in given - set(self.labels)):
            return replace(self, kind="multiple")
        return replace(self, kind="single")

    def labelled(self, answers: Iterable[str]) -> Self:
        """Return this question with the labels of these answers, unless it has some.

        Labels that are numbers are their own ratings.
        """
        if self.labels or self.kind == "number":
            return self
        labels = list(dict.fromkeys(part for answer in answers for part in self.parts(answer)))
        ratings = {label: number(label) for label in labels}
        if self.kind == "multiple" or sum(rating is not None for rating in ratings.values()) < 3:
            return replace(self, labels=labels)
        labels.sort(key=lambda label: math.inf if (rating := ratings[label]) is None else rating)
        return replace(self, labels=labels, ratings=[ratings[label] for label in labels])

    def spell(self, answers: Sequence[str], places: Sequence[str], strict: bool = True) -> list[str]:
        """Return each answer in one spelling, so that equal answers are equal text.

        An error names an answer by its entry in `places`. If `strict`, only the listed labels are allowed.
        """
        spellings = {label_key(label): label for label in self.labels}
        if not self.labels:  # The commonest spelling stands for the others.
            for part, _ in Counter(part for answer in answers for part in self.parts(answer)).most_common():
                spellings.setdefault(label_key(part), part)

        # Beside 0,250 or 2,5, and no decimal point, 1,250 is a decimal too.
        has_commas = any("," in answer and number(answer) is not None for answer in answers)
        commas_are_decimal = has_commas and "." not in "".join(answers)

        def spell_label(part: str, place: str) -> str:
            if strict and self.labels and label_key(part) not in spellings:
                raise InputError(
                    f"{place}: {part!r} is not an answer to {self.name!r}, which allows "
                    f"{some(self.labels, 20)}. Correct it, or add it to the question's labels."
                )
            return spellings.setdefault(label_key(part), part)

        def spell_answer(answer: str, place: str) -> str:
            if not answer:
                return ""
            if answer in SPREADSHEET_ERRORS:
                raise InputError(
                    f"{place}: the answer to {self.name!r} is the error {answer}. Mend its formula."
                )
            if self.kind != "number":
                return SEPARATOR.join(sorted({spell_label(part, place) for part in self.parts(answer)}))
            value = number(answer.replace(",", ".") if commas_are_decimal else answer)
            if value is None:
                raise InputError(
                    f"{place}: the answer to {self.name!r} is {answer!r}, which is not a plain number. Write "
                    "one with a decimal point and no unit or thousands mark, leave the cell empty, or give "
                    "the question another kind."
                )
            return format_number(value)

        return [spell_answer(answer, place) for answer, place in zip(answers, places, strict=True)]

    def commonest(self, answers: Iterable[str]) -> str:
        """Return the commonest answer, the earliest if several are, or the median of numbers."""
        if not (given := list(filter(None, answers))):
            return ""
        if self.kind == "number":
            return format_number(np.median(np.array(given, float)))
        return Counter(given).most_common(1)[0][0]

    def fallback(self, answers: Iterable[str]) -> str:
        """Return the tie rule's answer: the most noncommittal label, or else the commonest of `answers`."""
        allowed = {folded(label): label for label in self.labels}
        noncommittal = ["other", "n/a"]
        if allowed.keys() <= {"true", "false", "yes", "no"}:
            noncommittal += ["false", "no"]
        for word in noncommittal:
            if word in allowed:
                return allowed[word]
        return self.commonest(answers)

    def unseen(self, answers: Iterable[str]) -> list[str]:
        """Return the allowed labels that none of these answers has."""
        seen = {part for answer in answers for part in self.parts(answer)}
        return [label for label in self.labels if label not in seen]


def number(text: str) -> float | None:
    """Return the value of a numeral, or None if it is not finite or is ambiguous, as 1,250 is."""
    if not is_number(text) or is_thousands(text):
        return None
    return value if abs(value := float(text.replace(",", "."))) < 1e30 else None


def format_number(value: float) -> str:
    return f"{value + 0:.12g}"  # Adding 0 turns -0 into 0.


class _QuestionRow(NamedTuple):
    """Holds the cells of one row of a question file."""

    place: str  # How an error names the row.
    name: str
    label: str
    rating: str
    kind: str


def read_questions(path: str | PathLike[str]) -> list[Question]:
    r"""Read a question file, and return its questions in the order of their first rows.

    Parameters
    ----------
    path : str or Path
        A table with the columns question and answer, and optionally rating and kind. It has a row for each
        allowed answer, or one row for a question that lists none.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "questions.csv")
    ...     _ = path.write_text("question,answer,kind\nmargin,sharp,\nmargin,blurred,\nsize,,number\n")
    ...     margin, size = read_questions(path)
    >>> margin.labels, size.kind
    (('sharp', 'blurred'), 'number')
    """
    if not isinstance(path, str | PathLike):
        raise InputError(
            f"read_questions was given a {type(path).__name__}. Give the path of a question file."
        )
    table = read_table(Path(path), is_known=_is_header, example="question,answer")
    columns = table.columns
    if "question" not in columns or not columns.keys() & {"answer", "label", "kind"}:
        raise InputError(
            f"{path} is not a question file. Give it the columns question and answer, with a row for each "
            "allowed answer, and if you like rating and kind."
        )
    if table.others:
        log.warning(f"Ignoring these columns of {path}: {some(name for name, _ in table.others)}.")
    blank = [""] * len(table.lines)
    labels = columns.get("answer") or columns.get("label", blank)
    ratings = columns.get("rating") or columns.get("order", blank)
    kinds = columns.get("kind", blank)
    places = [f"{path}, line {line}" for line in table.lines]
    rows_by_question: dict[str, list[_QuestionRow]] = {}
    for row in map(_QuestionRow, places, columns["question"], labels, ratings, kinds):
        rows_by_question.setdefault(name_key(row.name), []).append(row)
    return list(map(_question, rows_by_question.values()))


def _question(rows: list[_QuestionRow]) -> Question:
    """Return the question that these rows describe, or refuse the first row that is wrong."""
    name = rows[0].name
    kind = None
    ratings: dict[str, float | None] = {}  # By label.
    for place, _, label, rating, kind_word in rows:
        if kind_word:
            stated = KINDS.get(folded(kind_word))
            if stated is None or kind not in (None, stated):
                raise InputError(
                    f"{place}: the kind of {name!r} cannot be {kind_word!r}. "
                    "Give each question one of single, multiple and number."
                )
            kind = stated
        if rating and number(rating) is None:
            raise InputError(f"{place}: the rating {rating!r} is not a number. Write one, or leave it empty.")
        if rating and not label:
            raise InputError(f"{place}: the rating {rating} is for no answer. Add one, or remove the rating.")
        if label_key(label) in map(label_key, ratings):
            raise InputError(f"{place}: {name!r} lists {label!r} twice. Remove one, or spell them apart.")
        if label:
            ratings[label] = number(rating)
    if kind == "number" and ratings:
        raise InputError(
            f"{place}: {name!r} is a number, but lists answers. Remove them, or change its kind."
        )
    if kind == "multiple" and (torn := [label for label in ratings if SEPARATOR in label]):
        raise InputError(
            f"{place}: {name!r} takes several labels, so {some(torn)} cannot hold a '{SEPARATOR}'. "
            "Give each label a row."
        )
    is_rated = any(rating is not None for rating in ratings.values())
    return Question(
        name,
        cast(QuestionKind, kind),
        labels=list(ratings),
        ratings=list(ratings.values()) if is_rated else (),
    )
