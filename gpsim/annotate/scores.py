"""The task's scores, always beside those of the commonest answer."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import Any

import numpy as np

from gpsim.annotate.questions import Question
from gpsim.model.metrics import compare


def commonest(questions: Sequence[Question], answers: np.ndarray) -> np.ndarray:
    """The baseline: one answer for each question, from the training answers."""
    return np.array([q.commonest(own) for q, own in zip(questions, answers.T, strict=True)], object)


def measure(
    questions: Sequence[Question],
    truth: np.ndarray,
    given: np.ndarray,
    baseline: np.ndarray,
    tied: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> dict[str, Any]:
    """Each array is (case, question). An empty true answer is not scored, and numbers stand apart."""
    baseline, cells = np.broadcast_to(baseline, truth.shape), truth != ""
    by_question = {}
    for i, question in enumerate(questions):
        true, ours, theirs = (answers[cells[:, i], i] for answers in (truth, given, baseline))
        figure = _error if question.kind == "number" else _figures
        by_question[question.name] = {
            "kind": question.kind,
            **figure(true, ours),
            "commonest": figure(true, theirs),
        }
        by_question[question.name]["tie_share"] = None if tied is None else _mean(tied[cells[:, i], i])
    cells &= [question.kind != "number" for question in questions]
    parts = [figures for figures in by_question.values() if figures["kind"] != "number"]
    total = _total(truth[cells], given[cells], parts)
    total["tie_share"] = None if tied is None else _mean(tied[cells])
    total["commonest"] = _total(truth[cells], baseline[cells], [figures["commonest"] for figures in parts])
    if cells.any():
        units = (np.arange(len(truth)) if groups is None else groups)[cells.nonzero()[0]]
        lead = compare((given == truth)[cells], (baseline == truth)[cells], units)
        total |= {key: lead[key] for key in ("lead", "within_noise")}
    return {**total, "questions": by_question}


def _figures(truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    answered, right = given != "", given == truth
    completeness, accuracy = _mean(answered), _mean(right[answered])
    recalls = [right[answered & (truth == answer)].mean() for answer in dict.fromkeys(truth[answered])]
    return {
        "completeness": completeness,
        "accuracy": accuracy,
        "score": None if completeness is None else sqrt(completeness * (accuracy or 0)),
        "balanced_accuracy": _mean(recalls),
        "scored": len(truth),
        "answered": int(answered.sum()),
        "correct": int(right.sum()),
    }


def _total(truth: np.ndarray, given: np.ndarray, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Labels of different questions are not one class, so the balanced accuracy is the questions' mean."""
    balanced = [figures["balanced_accuracy"] for figures in parts if figures["answered"]]
    return _figures(truth, given) | {"balanced_accuracy": _mean(balanced)}


def _error(truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    answered = given != ""
    errors = abs(given[answered].astype(float) - truth[answered].astype(float))
    return {"mean_absolute_error": _mean(errors), "scored": len(truth), "answered": len(errors)}


def _mean(values: Any) -> float | None:
    return fmean(values) if len(values) else None
