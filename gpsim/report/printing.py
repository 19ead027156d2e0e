"""Results as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from operator import call
from typing import Any

from gpsim.core.progress import duration
from gpsim.core.text import assignments, shown, spread

MOST_TWINS = 10
WIDEST_CONFUSION = 20  # Classes. Past that a matrix is unreadable, and its largest cells are listed.


def table(header: Sequence[str], rows: Iterable[Iterable[object]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns: to the left for those named, to the right for the rest."""
    lines = [[shown(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if i in left else str.rjust for i in range(len(widths))]
    return "\n".join("  ".join(map(call, pads, line, widths)).rstrip() for line in lines)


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
    error, rule = metrics.get("calibration_error"), metrics["decision"] or "not stated"
    calibration = "" if error is None else f" Calibration error {error:.3f}."
    return (
        f"Accuracy {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) "
        f"on {metrics['scored']} {noun}{missing}.\n"
        f"Balanced accuracy {metrics['balanced_accuracy']:.1%}. Decision rule: {rule}.{calibration}"
    )


def evaluation(metrics: dict[str, Any]) -> str:
    if "questions" in metrics:
        return summary(metrics)
    classes = table(
        ("class", "items", "recall", "precision", "F1"),
        ((label, *figures.values()) for label, figures in metrics["per_class"].items()),
    )
    confusion = _confusion(**metrics["confusion"])
    return f"{shown(metrics['file'])}\n{verdict(metrics, 'items')}\n\n{classes}\n\n{confusion}"


def _confusion(labels: list[str], counts: list[list[int]]) -> str:
    rows = list(zip(labels, counts, strict=True))
    if len(labels) <= WIDEST_CONFUSION:
        dotted = ((label, *(count or "." for count in row)) for label, row in rows)
        return table(("true \\ predicted", *labels), dotted)
    cells = [(a, b, n) for a, row in rows for b, n in zip(labels, row, strict=True) if n and a != b]
    largest = sorted(cells, key=lambda cell: -cell[2])[:WIDEST_CONFUSION]
    listing = table(("true", "predicted", "items"), largest, left=(0, 1))
    return f"Commonest confusions (--json has all):\n{listing}"


def fitness(scores: dict[str, Any]) -> str:
    rows = (
        (label, value, scores["validation_ffp4"][label]) for label, value in sorted(scores["ffp4"].items())
    )
    return f"{scores['formula']}\n\n{table(('class', 'training FFP4', 'validation FFP4'), rows)}"


def summary(facts: dict[str, Any], exact: bool = True) -> str:
    """Of whatever `inspection.inspect` describes."""
    if "questions" in facts:
        from gpsim.report import annotation_text as printing

        return printing.summary(facts)
    if facts["kind"] == "model":
        return _model(facts, exact)
    return {"store": _store, "sweep": _sweep}[facts["kind"]](facts)


def _model(facts: dict[str, Any], exact: bool) -> str:
    def row(label: str) -> list[object]:
        figures = (facts[column][label] for column in ("ffp4", "validation_ffp4", "sizes"))
        leading = [name for name, loss in facts["importance"][label].items() if loss > 0][:3]
        return [label, *figures, ", ".join(leading), facts["formulas" if exact else "simplified"][label]]

    header = "class", "FFP4", "validation", "nodes", "rests most on", "formula" + ", simplified" * (not exact)
    parts = [table(header, map(row, facts["formulas"]), left=(0, 4, 5))]
    if weights := facts.get("weights"):
        used = (f"{shown(name)} {weight:.1f}" for name, weight in weights.items() if weight >= 0.05)
        parts.append(f"The stack's weights: {', '.join(used)}.")
    if metrics := facts.get("metrics"):
        parts += [*_baselines(metrics), verdict(metrics)]
    return "\n\n".join(parts)


def _baselines(metrics: dict[str, Any]) -> Iterator[str]:
    def row(name: str, figures: dict[str, Any], *more: str) -> list[str]:
        interval = "{:.1%} to {:.1%}".format(*figures["accuracy_interval"])
        return [name, figures["decision"], f"{figures['accuracy']:.1%}", interval, *more]

    if not (others := metrics["baselines"]):
        return
    rows = [row("this model", metrics, "", "")]
    for other in others:
        lead = f"{100 * other['lead']:+.1f}"
        rows.append(row(other["method"], other, lead, "within noise" * other["within_noise"]))
    yield table(("method", "decision", "accuracy", "95% interval", "model's lead", ""), rows, left=(0, 1, 5))
    yield from filter(None, [sampled(metrics), worth(metrics)])


def sampled(metrics: dict[str, Any]) -> str:
    for other in metrics["baselines"]:
        if other["scored"] < metrics["scored"]:
            return (
                f"The baselines and leads are measured on a sample of {other['scored']} test items, "
                f"of which the model gets {other['accuracy'] + other['lead']:.1%}."
            )
    return ""


def worth(metrics: dict[str, Any]) -> str:
    """A warning where the formulas do not earn the accuracy."""
    for plain in metrics["baselines"]:
        level = plain["within_noise"]
        if plain["decision"] != "stack" or (plain["lead"] >= 0 and not level):
            continue
        if metrics["decision"] == "vote":
            gap = "as accurate, within noise" if level else f"{-100 * plain['lead']:.1f} points better"
            return f"A {plain['method']} is {gap}."
        result = "differs from it only within noise" if level else "does better"
        return f"The formulas add nothing to this model's accuracy: the {plain['method']} {result}."
    return ""


def _store(facts: dict[str, Any]) -> str:
    lines = [
        f"{facts['items']} items, of which {facts['unlabelled']} have no label and {facts['duplicates']} "
        "repeat another."
    ]
    lines += [
        f"{name}: {', '.join(f'{n} {part}' for part, n in parts.items())}"
        for name, parts in facts["splits"].items()
    ]
    if twins := facts["identical"]:
        lines += ["Identical items:", *(f"  {' = '.join(map(shown, ids[:6]))}" for ids in twins[:MOST_TWINS])]
    if len(twins) > MOST_TWINS:
        lines.append(f"  And {len(twins) - MOST_TWINS} more sets, which --json lists.")
    descriptors = ((name, *view.values()) for name, view in facts["descriptors"].items())
    tables = [table(("descriptor", "source", "metric"), descriptors, left=(0, 1, 2))]
    if facts["classes"]:
        tables.append(table(("class", "items"), facts["classes"].items()))
    return "\n\n".join(["\n".join(lines), *tables])


def sweep_state(facts: dict[str, Any]) -> str:
    state = f"{facts['state'].capitalize()}: {facts['done']} of {facts['runs']} runs are done"
    state += f", with about {duration(left)} left." if (left := facts.get("seconds_left")) else "."
    lines = [state, facts.get("error"), facts.get("job")]
    if facts.get("failed"):
        lines.append(
            f"{facts['failed']} runs failed: results.csv has the causes, and a rerun tries them again."
        )
    if facts.get("skipped"):
        lines.append(f"{facts['skipped']} impossible combinations were skipped.")
    if facts["state"] == "stopped":
        lines.append("The same command goes on from here.")
    return "\n".join(filter(None, lines))


def _sweep(facts: dict[str, Any]) -> str:
    parts = [sweep_state(facts)]
    if ranking := facts.get("ranking"):
        parts += _ranking(ranking)
    for split, picks in facts.get("chosen", {}).items():
        if len(picks) > 1:
            lines = (f"S{i} in {split}: {assignments(pick)}" for i, pick in enumerate(picks, 1))
            parts.append("\n".join(lines))
    if test := facts.get("test"):
        over = f", as mean ± SD over {test[0]['splits']} splits" if test[0]["splits"] > 1 else ""
        rows = ([row["method"], row["decision"], spread(row)] for row in test)
        parts += [f"On the test rows{over}:", table(("method", "decision", "accuracy %"), rows, left=(0, 1))]
    if "metrics" in facts and len(facts["chosen"]) == 1:
        parts.append(f"The best settings: {verdict(facts['metrics'])}")
    if "metrics" in facts and (note := sampled(facts["metrics"])):
        parts.append(note)
    return "\n\n".join(parts)


def _ranking(ranking: list[dict[str, Any]]) -> Iterator[str]:
    hidden = {"mean", "sd", "commonest", "verdict"}
    if ranking[0]["split"] == ranking[-1]["split"]:
        hidden.add("split")
    keys = [key for key in ranking[0] if key not in hidden]
    yield (
        "The best settings on the search rows, as mean ± SD over seeds and folds.\n"
        "The winner's figure is flattered by being chosen."
    )
    header = [*keys, "accuracy %"]
    rows = [[*(str(row[key]) for key in keys), spread(row)] for row in ranking]
    if any(row.get("verdict") for row in ranking):
        header.append("against the best")
        for cells, row in zip(rows, ranking, strict=True):
            cells.append(row["verdict"] or "")
    yield table(header, rows, left=(0, len(keys) + 1))
    if baselines := {row["split"]: f"{row['commonest']:.1%}" for row in ranking if "commonest" in row}:
        yield f"The commonest answer gets {', '.join(baselines.values())} there."


def dry_run(facts: dict[str, Any]) -> str:
    settings, seconds, workers = facts["settings"], facts["seconds"], facts["workers"] or 1
    rows = ([number, *map(str, values.values())] for number, values in enumerate(settings, 1))
    seeds, splits = ", ".join(map(str, facts["seeds"])), ", ".join(facts["splits"])
    shared = f" Evolutions that they share: {facts['evolutions']}." if "evolutions" in facts else ""
    besides = " The kernels and baselines come on top." if "evolutions" in facts else ""
    parallel = f", or {duration(seconds / workers)} on {workers}" if workers > 1 else ""
    return (
        f"{table(['setting', *settings[0]], rows)}\n\n"
        f"Seeds: {seeds}. Folds: {facts['folds']}. Splits: {splits}.\n"
        f"Runs: {facts['runs']}.{shared}\n"
        f"Estimated time: {duration(seconds)} on one core like this one{parallel}.{besides}\n"
        f"Estimated memory: {facts['bytes'] / 1e6:.0f} MB for each worker, and as much for the client."
    )
