"""Results as text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

WIDEST_CONFUSION = 20  # Classes. Past that a matrix is unreadable, and its largest cells are listed.


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns: to the left for those named, to the right for the rest."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(w) if i in left else cell.rjust(w)
            for i, (cell, w) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def _cell(value: object) -> str:
    if value is None:
        return "-"
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)  # A label must not steer the terminal.


def verdict(metrics: dict[str, Any], noun: str = "test items") -> str:
    if not metrics["scored"] and metrics["rows"]["test"]:
        return (
            "No test row has a label, so there is no accuracy to report. Unlabelled items are test rows, "
            "so none were drawn. For a score, mark some labelled rows 'test' in a split column."
        )
    if not metrics["scored"]:
        return "There are no test rows, so there is no accuracy to report."
    low, high = metrics["accuracy_interval"]
    missing = f", {metrics['missing']} of them with no prediction" if metrics["missing"] else ""
    return (
        f"Accuracy {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on {metrics['scored']} "
        f"{noun}{missing}.\n"
        f"Balanced accuracy {metrics['balanced_accuracy']:.1%}. Decision rule: "
        f"{metrics['decision'] or 'not stated'}."
    )


def evaluation(metrics: dict[str, Any]) -> str:
    classes = table(
        ("class", "items", "recall", "precision", "F1"),
        ((label, *figures.values()) for label, figures in metrics["per_class"].items()),
    )
    labels, counts = metrics["confusion"].values()
    rows = list(zip(labels, counts, strict=True))
    if len(labels) <= WIDEST_CONFUSION:
        confusion = table(
            ("true \\ predicted", *labels), ((label, *(count or "." for count in row)) for label, row in rows)
        )
    else:
        cells = [
            (a, b, count) for a, row in rows for b, count in zip(labels, row, strict=True) if count and a != b
        ]
        confusion = "Commonest confusions (--json has all):\n" + table(
            ("true", "predicted", "items"),
            sorted(cells, key=lambda cell: -cell[2])[:WIDEST_CONFUSION],
            left=(0, 1),
        )
    return f"{_cell(metrics['file'])}\n{verdict(metrics, 'items')}\n\n{classes}\n\n{confusion}"


def fitness(scores: dict[str, Any]) -> str:
    rows = (
        (label, value, scores["validation_ffp4"][label]) for label, value in sorted(scores["ffp4"].items())
    )
    return f"{scores['formula']}\n\n{table(('class', 'training FFP4', 'validation FFP4'), rows)}"


def summary(facts: dict[str, Any]) -> str:
    return _model(facts) if facts["kind"] == "model" else _store(facts)


def _model(facts: dict[str, Any]) -> str:
    columns = "ffp4", "validation_ffp4", "sizes", "formulas"
    rows = ((label, *(facts[column][label] for column in columns)) for label in facts["formulas"])
    formulas = table(("class", "FFP4", "validation", "nodes", "formula"), rows, left=(0, 4))
    return f"{formulas}\n\n{verdict(facts['metrics'])}" if "metrics" in facts else formulas


def _store(facts: dict[str, Any]) -> str:
    lines = [
        f"{facts['items']} items, of which {facts['unlabelled']} have no label and {facts['duplicates']} "
        "repeat another."
    ]
    lines += [
        f"{name}: {', '.join(f'{n} {part}' for part, n in parts.items())}"
        for name, parts in facts["splits"].items()
    ]
    descriptors = ((name, *view.values()) for name, view in facts["descriptors"].items())
    tables = (
        table(("descriptor", "source", "metric"), descriptors, left=(0, 1, 2)),
        table(("class", "items"), facts["classes"].items()),
    )
    return "\n\n".join(["\n".join(lines), *tables])
