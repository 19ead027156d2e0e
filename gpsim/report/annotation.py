"""The report of a run, and a page for each case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpsim.annotate.learning import Annotations
from gpsim.annotate.pictures import caption
from gpsim.annotate.questions import Question
from gpsim.core.layout import CASES_FOLDER, REPORT_FILE, case_page
from gpsim.report import annotation_text as printing
from gpsim.report.page import render


class Cases(NamedTuple):
    ids: Sequence[str]
    pictures: Sequence[str]  # Data URLs, empty where there is none.
    answers: np.ndarray | None = None  # The true ones, where they are known.
    cautions: Sequence[str] = ()
    window: str = ""  # Of the pictures.


def write_reports(
    folder: Path, facts: dict[str, Any], cases: Cases, annotations: Annotations, references: Cases
) -> None:
    """`facts` describe the model, and the similar cases are positions among the `references`."""
    questions = [Question(q["name"], q["kind"]) for q in facts["questions"]]
    shared = {"facts": facts, "notice": printing.NOTICE, "front": REPORT_FILE}
    (folder / CASES_FOLDER).mkdir()
    listed = []
    for row, name in enumerate(cases.ids):
        own = Annotations(*(values[row] for values in annotations))
        truth = cases.answers[row] if cases.answers is not None else [""] * len(questions)
        file = case_page(row, name)
        fields, similar = _fields(questions, own, truth, references)
        page = render(
            "case.html",
            id=name,
            caution=cases.cautions and cases.cautions[row],
            picture=cases.pictures[row],
            window=cases.window and caption(cases.window),
            fields=fields,
            similar=similar,
            **shared,
        )
        (folder / file).write_text(page, encoding="utf-8")
        marks = [field["right"] for field in fields if field["right"] is not None]
        listed.append({"id": name, "file": file, "right": sum(marks), "scored": len(marks)})
    page = render("annotation.html", cases=listed, printing=printing, **shared)
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")


def _fields(
    questions: Sequence[Question], own: Annotations, truth: Sequence[str], references: Cases
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """A row for each question, and each supporting case once, those that support most first."""
    assert references.answers is not None
    fields, similar = [], dict[int, dict[str, Any]]()
    for column, (question, true) in enumerate(zip(questions, truth, strict=True)):
        answer, confidence, tied, rows = (values[column] for values in own)
        is_number, rows = question.kind == "number", rows[rows >= 0].tolist()
        for row in rows:
            card = {
                "row": row,
                "id": references.ids[row],
                "picture": references.pictures[row],
                "supports": [],
            }
            similar.setdefault(row, card)["supports"].append(question.name)
        fields.append(
            {
                "question": question.name,
                "answer": answer,
                "confidence": None if np.isnan(confidence) else float(confidence),
                "tied": tied,
                "truth": true,
                "right": answer == true if true and not is_number else None,
                "similar": [
                    (similar[row], references.answers[row, column] if is_number else "") for row in rows
                ],
            }
        )
    return fields, sorted(similar.values(), key=lambda card: -len(card["supports"]))
