"""Questions, the answers that each allows, and the question file."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, cast

import numpy as np

from descriptors import InputError
from gpsim.core.errors import some
from gpsim.core.names import folded, name_key
from gpsim.core.progress import log
from gpsim.data.reading.items import label_key
from gpsim.data.reading.numerals import is_number, is_quantity, is_thousands
from gpsim.data.reading.tables import SPREADSHEET_ERRORS, read_table

Kind = Literal["single", "multiple", "number"]

SEPARATOR = ";"
MOST_RATINGS = 10  # Answers that are more different whole numbers than this are measurements.
KINDS = {
    **dict.fromkeys(("single", "choice", "nominal", "categorical", "ordered", "ordinal", "yes/no"), "single"),
    **dict.fromkeys(("multiple", "multi", "multi-label", "multilabel"), "multiple"),
    **dict.fromkeys(("number", "numeric"), "number"),
}

is_known = re.compile(r"question|answer|label|rating|order|kind").fullmatch


@dataclass(frozen=True)
class Question:
    """A field of the report. Without `labels`, it allows those of its training answers.

    `ratings` has a number for each label where they have an order, and None for one outside it, as N/A is.
    """

    name: str
    kind: Kind | None = None  # None is inferred from the training answers.
    labels: Sequence[str] = ()
    ratings: Sequence[float | None] = ()

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS.values()) or len(self.ratings) not in (0, len(self.labels)):
            raise InputError(
                f"The question {self.name!r} has the kind {self.kind!r} and {len(self.ratings)} ratings. "
                "Give it the kind single, multiple or number, and a rating for each label or for none."
            )
        object.__setattr__(self, "labels", tuple(map(str, self.labels)))
        object.__setattr__(self, "ratings", tuple(self.ratings))

    def parts(self, answer: str) -> list[str]:
        """The labels in an answer."""
        parts = answer.split(SEPARATOR) if self.kind == "multiple" else [answer]
        return [part for part in map(str.strip, parts) if part]

    def typed(self, answers: Iterable[str]) -> Self:
        """With the kind that the answers suggest, unless it has one."""
        if self.kind:
            return self
        given = set(answers) - {""}
        numbers = [answer for answer in given if is_number(answer) or is_quantity(answer)]
        measured = len(numbers) > MOST_RATINGS or any(
            is_thousands(n) or (number(n) or 0) % 1 for n in numbers
        )
        if not self.labels and measured and 2 * len(numbers) > len(given):
            return replace(self, kind="number")
        if any(SEPARATOR in answer for answer in given - set(self.labels)):
            return replace(self, kind="multiple")
        return replace(self, kind="single")

    def labelled(self, answers: Iterable[str]) -> Self:
        """With the labels of these answers, unless it has some. Numbers are their own ratings."""
        if self.labels or self.kind == "number":
            return self
        labels = list(dict.fromkeys(part for answer in answers for part in self.parts(answer)))
        ratings = {label: number(label) for label in labels}
        if self.kind == "multiple" or sum(rating is not None for rating in ratings.values()) < 3:
            return replace(self, labels=labels)
        labels.sort(key=lambda label: math.inf if (rating := ratings[label]) is None else rating)
        return replace(self, labels=labels, ratings=[ratings[label] for label in labels])

    def spell(self, answers: Sequence[str], places: Sequence[str], strict: bool = True) -> list[str]:
        """Each answer in one spelling, so that equal answers are equal text. `places` go into errors."""
        spellings = {label_key(label): label for label in self.labels}
        if not self.labels:  # The commonest spelling stands for the others.
            for part, _ in Counter(part for answer in answers for part in self.parts(answer)).most_common():
                spellings.setdefault(label_key(part), part)

        # Beside 0,250 or 2,5, and no decimal point, 1,250 is a decimal too.
        commas = any("," in a and number(a) is not None for a in answers) and "." not in "".join(answers)

        def label(part: str, place: str) -> str:
            if strict and self.labels and label_key(part) not in spellings:
                raise InputError(
                    f"{place}: {part!r} is not an answer to {self.name!r}, which allows "
                    f"{some(self.labels, 20)}. Correct it, or add it to the question's labels."
                )
            return spellings.setdefault(label_key(part), part)

        def one(answer: str, place: str) -> str:
            if answer in SPREADSHEET_ERRORS:
                raise InputError(
                    f"{place}: the answer to {self.name!r} is the error {answer}. Mend its formula."
                )
            if self.kind != "number":
                return SEPARATOR.join(sorted({label(part, place) for part in self.parts(answer)}))
            if (value := number(answer.replace(",", ".") if commas else answer)) is None:
                raise InputError(
                    f"{place}: the answer to {self.name!r} is {answer!r}, which is not a plain number. Write "
                    "one with a decimal point and no unit or thousands mark, leave the cell empty, or give "
                    "the question another kind."
                )
            return format_number(value)

        return [answer and one(answer, place) for answer, place in zip(answers, places, strict=True)]

    def commonest(self, answers: Iterable[str]) -> str:
        """Of equally common answers the earliest, and of numbers the median. No answers give none."""
        if not (given := list(filter(None, answers))):
            return ""
        if self.kind == "number":
            return format_number(np.median(np.array(given, float)))
        return Counter(given).most_common(1)[0][0]

    def fallback(self, answers: Iterable[str]) -> str:
        """The tie rule's answer."""
        allowed = {folded(label): label for label in self.labels}
        yes_or_no = allowed.keys() <= {"true", "false", "yes", "no"}
        words = "other", "n/a", *(("false", "no") if yes_or_no else ())
        return next((allowed[word] for word in words if word in allowed), None) or self.commonest(answers)

    def unseen(self, answers: Iterable[str]) -> list[str]:
        """The allowed labels that none of these answers has."""
        seen = {part for answer in answers for part in self.parts(answer)}
        return [label for label in self.labels if label not in seen]


def number(text: str) -> float | None:
    """None for what is no finite number, and for 1,250, which could be two."""
    if not is_number(text) or is_thousands(text):
        return None
    return value if abs(value := float(text.replace(",", "."))) < 1e30 else None


def format_number(value: float) -> str:
    return f"{value + 0:.12g}"  # Adding 0 turns -0 into 0.


def read_questions(path: str | Path) -> list[Question]:
    """A row for each allowed label, or one row for a question that lists none."""
    table = read_table(Path(path), is_known=is_known, example="question,answer")
    columns, blank = table.columns, [""] * len(table.lines)
    if "question" not in columns or not columns.keys() & {"answer", "label", "kind"}:
        raise InputError(
            f"{path} is not a question file. Give it the columns question and answer, with a row for each "
            "allowed answer, and if you like rating and kind."
        )
    if table.others:
        log.warning(f"Ignoring these columns of {path}: {some(name for name, _ in table.others)}.")
    labels = columns.get("answer") or columns.get("label", blank)
    ratings, kinds = columns.get("rating") or columns.get("order", blank), columns.get("kind", blank)
    rows: dict[str, list[tuple[str, ...]]] = {}
    for line, name, *cells in zip(table.lines, columns["question"], labels, ratings, kinds, strict=True):
        rows.setdefault(name_key(name), []).append((f"{path}, line {line}", name, *cells))
    return list(map(_question, rows.values()))


def _question(rows: list[tuple[str, ...]]) -> Question:
    name, kind, ratings = rows[0][1], None, dict[str, float | None]()
    for place, _, label, rating, word in rows:
        if word and (KINDS.get(folded(word)) is None or kind not in (None, KINDS[folded(word)])):
            raise InputError(
                f"{place}: the kind of {name!r} cannot be {word!r}. "
                "Give each question one of single, multiple and number."
            )
        kind = KINDS.get(folded(word), kind)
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
    rated = any(rating is not None for rating in ratings.values())
    return Question(name, cast(Kind, kind), list(ratings), list(ratings.values()) if rated else ())
