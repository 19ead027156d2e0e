"""Annotation's results as text for a terminal."""

from collections.abc import Iterator
from typing import Any

from gpsim.core.errors import some
from gpsim.report import printing
from gpsim.report.printing import table

NOTICE = "This is a research tool. It is not for diagnosis."
RELATED = "Its group or its scan trained the model, so its answers prove little."
FIGURES = "completeness", "accuracy", "score", "balanced_accuracy"
TOTALS = "", "completeness", "accuracy", "score", "balanced"
LABELS = "question", "completeness", "accuracy", "(commonest)", "score", "balanced", "(commonest)", "tie rule"
NUMBERS = "question", "mean absolute error", "of the median"


def summary(facts: dict[str, Any]) -> str:
    return {"annotator": _model, "answers": _file, "sweep": _sweep}[facts["kind"]](facts)


def _sweep(facts: dict[str, Any]) -> str:
    """Of a finished sweep. One that is still running prints as any other does."""
    search = printing.summary({key: facts[key] for key in facts.keys() - {"questions", "metrics", "test"}})
    several = len(facts["chosen"]) > 1
    rows = (
        [row["method"] + f", {row['split']}" * several, *map(row.get, (*FIGURES, "tie_share"))]
        for row in facts["test"]
    )
    title = f"Judged by {facts['metrics']['evaluation']}:"
    return "\n\n".join([search, title, table((*TOTALS, "tie rule"), rows), NOTICE])


def _model(facts: dict[str, Any]) -> str:
    """Of a model, and of its run if `facts` has the metrics."""
    questions, parts = facts["questions"], [scope(facts)]
    if "metrics" not in facts:
        rows = (
            (q["name"], q["kind"], len(q["labels"]) or None, "yes" * bool(q["ratings"])) for q in questions
        )
        parts.append(table(("question", "kind", "labels", "ordered"), rows, left=(0, 1, 3)))
    if facts["formulas"]:
        parts.append(table(("question", "formula"), facts["formulas"].items(), left=(0, 1)))
    if chosen := [(name, ", ".join(features)) for name, features in facts["selected"].items()]:
        parts.append(table(("question", "selected"), chosen, left=(0, 1)))
    if lacking := [(name, some(labels, 10)) for name, labels in unseen(facts)]:
        parts.append(table(("question", "labels that no training case has"), lacking, left=(0, 1)))
    if metrics := facts.get("metrics"):
        parts += _scores(metrics, f"{metrics['method']}, judged by {metrics['evaluation']}")
    return "\n\n".join([*parts, NOTICE])


def _file(metrics: dict[str, Any]) -> str:
    title = f"{metrics['file']}, beside the commonest answer of {metrics['commonest_of']}"
    return "\n\n".join(_scores(metrics, title))


def scope(facts: dict[str, Any]) -> str:
    text = (
        f"Method: {facts['settings']['method']}. Questions: {len(facts['questions'])}. Training cases: "
        f"{len(facts['references'])}. Values after cleaning: {sum(facts['families'].values())}."
    )
    if facts["thumbnails"]:
        holder = "The model file" if facts["thumbnails_in_model"] else "The run folder"
        text += f" {holder} and the cases' pages hold thumbnails of patients' slices."
    return text


def unseen(facts: dict[str, Any]) -> list[tuple[str, list[str]]]:
    return [(question["name"], question["unseen"]) for question in facts["questions"] if question["unseen"]]


def total_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    sides = {"these answers": metrics, "commonest answer": metrics["commonest"]}
    return [[name, *map(side.get, FIGURES)] for name, side in sides.items()]


def label_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    """The cells under LABELS."""
    return [
        [
            name,
            own["completeness"],
            own["accuracy"],
            own["commonest"]["accuracy"],
            own["score"],
            own["balanced_accuracy"],
            own["commonest"]["balanced_accuracy"],
            own["tie_share"],
        ]
        for name, own in metrics["questions"].items()
        if own["kind"] != "number"
    ]


def number_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    """Each numeric question's error, and the median's."""
    return [
        [name, own["mean_absolute_error"], own["commonest"]["mean_absolute_error"]]
        for name, own in metrics["questions"].items()
        if own["kind"] == "number"
    ]


def verdict(metrics: dict[str, Any]) -> str:
    text = f"The lead over the commonest answer is {100 * metrics['lead']:+.1f} points"
    text += ", which is within noise." if metrics["within_noise"] else "."
    if metrics["tie_share"] is not None:
        text += f" The tie rule gave {metrics['tie_share']:.1%} of the answers."
    return text


def _scores(metrics: dict[str, Any], title: str) -> Iterator[str]:
    if rows := label_rows(metrics):
        yield table(LABELS, rows)
    if rows := number_rows(metrics):
        yield table(NUMBERS, rows)
    yield f"{title}, on {metrics['cases']} cases" + (":" if metrics["scored"] else ".")
    if metrics["scored"]:
        yield table(TOTALS, total_rows(metrics))
        yield verdict(metrics)
    yield from metrics["cautions"]
