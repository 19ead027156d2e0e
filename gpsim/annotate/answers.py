"""Tables of answers: a row for each case and a column for each question."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

from descriptors import InputError
from gpsim.annotate.questions import MOST_RATINGS, SEPARATOR, Question
from gpsim.core.errors import some
from gpsim.core.names import folded, name_key
from gpsim.core.progress import log
from gpsim.data.reading.columns import is_index
from gpsim.data.reading.items import check_ids
from gpsim.data.reading.numerals import is_number
from gpsim.data.reading.roles import holds_marks, is_patient
from gpsim.data.reading.tables import format_csv, read_table

CONFIDENCE = ":confidence"  # Ends the name of a question's second column in gpsim's own answers.

CAUTION = "case:caution"  # A last column there, if any case has one.
TRAINED = "It trained the model, so its answers prove nothing."
_is_digits = re.compile(r"[1-9](,[1-9])*").fullmatch
_is_aside = re.compile(r"group|split(_\d+)?|(note|remark|comment)s?").fullmatch


class AnswerTable(NamedTuple):
    """Holds the cells of a table of answers, as they were written."""

    path: Path
    ids: list[str]
    places: list[str]  # For each row, how an error names it.
    names: dict[str, str]  # The columns' names as written, by `name_key`.
    columns: dict[str, list[str]]  # By `name_key`.

    def questions(self, listed: Sequence[Question], rows: Sequence[int] | np.ndarray) -> list[Question]:
        """Return the listed questions, then those of the other columns.

        A kind that is not stated is inferred from the answers in `rows`.
        """
        known = {name_key(question.name): question for question in listed}
        cells = {name: [column[row] for row in rows] for name, column in self.columns.items()}
        inferred = {
            name: Question(self.names[name]).typed(cells[name])
            for name in self.columns
            if name not in known and not name.endswith((CONFIDENCE, CAUTION))
        }
        ignored = [
            name
            for name, question in inferred.items()
            if _is_about_rows(name, cells[name]) or _is_free(question, cells[name])
        ]
        if ignored:
            log.warning(
                f"These columns of {self.path} are not taken as questions: "
                f"{some(map(self.names.get, ignored))}. List them in a question file if they are. "
                "Training takes groups and splits from the store."
            )
        added = [question for name, question in inferred.items() if name not in ignored]
        unanswered = {name: question for name, question in known.items() if name not in cells}
        self._check_spelling(added, unanswered)
        if listed and added:
            log.warning(
                f"The question file lacks {some(question.name for question in added)} of {self.path}, "
                "so their kinds and labels are inferred."
            )
        for question in added:
            if answer := _comma_list(cells[name_key(question.name)]):
                raise InputError(
                    f"{self.path}: the answer {answer!r} to {question.name!r} could be one value or several "
                    f"labels. Put '{SEPARATOR}' between labels, or state its kind in a question file."
                )
        questions = [question.typed(cells.get(name, ())) for name, question in known.items()] + added
        if not any(any(cells.get(name_key(question.name), ())) for question in questions):
            raise InputError(
                f"{self.path} has no answers. Give it an id column and a column for each question."
            )
        return questions

    def _check_spelling(self, unlisted: Sequence[Question], unanswered: dict[str, Question]) -> None:
        """Refuse a column whose name is nearly that of a question without a column."""
        for question in unlisted:
            if close := get_close_matches(name_key(question.name), unanswered, n=1, cutoff=0.85):
                raise InputError(
                    f"{self.path} has the column {question.name!r}, and none for the question "
                    f"{unanswered[close[0]].name!r}. Spell them alike, or list both in the question file."
                )

    def spelled(self, questions: Sequence[Question], strict: bool = True) -> np.ndarray:
        """Return the checked answers as (case, question). A question without a column has no answers."""
        blank = [""] * len(self.ids)
        columns = [
            question.spell(self.columns.get(name_key(question.name), blank), self.places, strict)
            for question in questions
        ]
        return np.array(columns, object).T


def read_sheet(path: Path) -> AnswerTable:
    """Read a table of answers, which has an id column and a column for each question."""
    table = read_table(path, is_known="id".__eq__, example="id,margin,density", title="answers")
    ids = table.columns["id"]
    check_ids(path, ids)
    names = [name_key(name) for name, _ in table.others]
    if repeated := [name for i, name in enumerate(names) if name in names[:i]]:
        raise InputError(
            f"{path} has two columns named {repeated[0]!r}. Rename or remove one, or if the header has "
            "two rows, make them one."
        )
    return AnswerTable(
        path=path,
        ids=ids,
        places=[f"{path}, line {line}, case {name!r}" for line, name in zip(table.lines, ids, strict=True)],
        names={name_key(name): name for name, _ in table.others},
        columns={name_key(name): cells for name, cells in table.others},
    )


def format_answers(
    ids: Sequence[str],
    questions: Sequence[Question],
    answers: np.ndarray,
    confidence: np.ndarray,
    cautions: Sequence[str] = (),
) -> str:
    """Return CSV text that is laid out as training answers are, followed by the confidence in each label."""
    with_labels = [i for i, question in enumerate(questions) if question.kind != "number"]
    header = ["id", *(question.name for question in questions)]
    header += [questions[i].name + CONFIDENCE for i in with_labels]
    rows = [
        [name, *case_answers, *(None if np.isnan(value) else round(value, 4) for value in case_confidence)]
        for name, case_answers, case_confidence in zip(
            ids, answers, confidence[:, with_labels].tolist(), strict=True
        )
    ]
    if any(cautions):
        header.append(CAUTION)
        for row, caution in zip(rows, cautions, strict=True):
            row.append(caution)
    return format_csv(header, rows)


def _is_about_rows(name: str, cells: Sequence[str]) -> bool:
    """Tell whether a column holds groups, splits, notes or row numbers, and no answers."""
    return bool(_is_aside(name) or is_index(name) or is_patient(name) or holds_marks(name, cells))


def _comma_list(cells: Sequence[str]) -> str | None:
    """Return any answer whose commas seem to part labels, as in 'gas, fat' or the liver segments '6,7'."""
    parts_of = {cell: tuple(map(folded, cell.split(","))) for cell in cells if cell}
    lists = {cell: parts for cell, parts in parts_of.items() if len(parts) > 1}
    if not any(map(is_number, lists)):
        seen = set(parts_of.values())
        for cell, parts in lists.items():
            # The parts also occur in the reverse order, or each as an answer by itself.
            if parts[::-1] in seen or all((part,) in seen for part in parts):
                return cell
        return None
    # The digits of decimals would not all rise, unless they are halves.
    rising = all(_is_digits(cell) and list(parts) == sorted(set(parts)) for cell, parts in parts_of.items())
    if rising and len(parts_of) > 2:
        return next((cell for cell in lists if not cell.endswith("5")), None)
    return None


def _is_free(question: Question, cells: Sequence[str]) -> bool:
    """Tell whether a column holds notes, paths, names or the like, where hardly two cases agree."""
    given = list(filter(None, cells))
    return question.kind == "single" and len(set(given)) > max(MOST_RATINGS, 0.75 * len(given))
