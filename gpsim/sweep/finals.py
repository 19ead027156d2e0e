"""The only part of a sweep that sees test rows: the chosen settings' models, beside the baselines."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from descriptors import InputError
from gpsim.baselines import baselines
from gpsim.checkpoints import Checkpoints
from gpsim.cluster.workers import Workers
from gpsim.files import write_text
from gpsim.layout import BEST_FOLDER, LATEX_FILE, RESULTS_FILE, RUNS_FOLDER, TEST_FILE
from gpsim.printing import spread
from gpsim.runs import store_data, write_run
from gpsim.sweep import protocol
from gpsim.sweep.plan import Plan
from gpsim.sweep.results import Results
from gpsim.tables import write_csv
from gpsim.training import train

LATEX_NAMES = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
LATEX_NAMES |= {"<": "textless", ">": "textgreater", "|": "textbar"}


def seconds(plan: Plan) -> float:
    """At most, in the units of `Plan.seconds`."""
    longest = max(plan.seconds(plan.folds[0], plan.settings(c)) for c in range(len(plan.candidates)))
    return len(plan.splits) * longest * (1.5 + (6 if plan.experiment.protocol else 0))  # With more rows.


def finish(
    plan: Plan, results: Results, folder: Path, workers: Workers, saved: Checkpoints
) -> dict[str, Any]:
    """Write the best model of each split and the table of test scores, and return what a summary shows."""
    scores: dict[tuple[str, str], dict[str, float]] = {}
    chosen = {}
    for split, name in enumerate(plan.splits):
        if not (ranked := [candidate for candidate, _ in results.ranking(split)]):
            raise InputError(f"Every run failed. The causes are in {folder / RESULTS_FILE}.")
        picks = protocol.choose(plan, ranked) if plan.experiment.protocol else ranked[:1]
        chosen[name] = list(map(plan.values, picks))
        for method, accuracy in _score(plan, split, picks, folder, workers, saved):
            if accuracy is not None:
                scores.setdefault(method, {})[name] = accuracy
    rows = [
        {
            "method": method,
            "decision": decision,
            "mean": fmean(by_split.values()),
            "sd": stdev(by_split.values()) if len(by_split) > 1 else None,
            "splits": len(by_split),
            **{name: by_split.get(name) for name in plan.splits},
        }
        for (method, decision), by_split in scores.items()
    ]
    if rows:
        write_csv(folder / TEST_FILE, list(rows[0]), (row.values() for row in rows))
        write_text(folder / LATEX_FILE, _latex(rows))
    return {"chosen": chosen, "test": rows}


def _score(
    plan: Plan, split: int, picks: list[int], folder: Path, workers: Workers, saved: Checkpoints
) -> Iterator[tuple[tuple[str, str], float | None]]:
    suffix = f"_{plan.splits[split]}" if split else ""
    chosen = [plan.settings(candidate, split) for candidate in picks]
    data = store_data(plan.store, chosen[0])
    model, outcomes = train(data, chosen[0], workers, saved)
    metrics = write_run(
        plan.store, data, model, outcomes, folder / f"{BEST_FOLDER}{suffix}", None, force=True
    )
    yield ("best settings", metrics["decision"]), metrics["accuracy"]
    if plan.experiment.protocol:
        for number, (name, run) in enumerate(protocol.ten_runs(plan, chosen, workers, saved).items(), 1):
            write_text(folder / f"{RUNS_FOLDER}{suffix}" / f"run{number}.txt", run.imageclef())
            yield (f"run {number}: {name}", run.decision), data.measure(run.predicted)["accuracy"]
    if metrics["scored"]:
        data = store_data(plan.store, chosen[0].model_copy(update={"descriptors": plan.descriptors}))
        for method, predicted in baselines(data).items():
            yield method, data.measure(predicted)["accuracy"]


def _latex(rows: list[dict[str, Any]]) -> str:
    def escape(text: str) -> str:
        text = re.sub(
            r"[\\~^<>|#$%&_{}]",
            lambda m: f"\\{LATEX_NAMES[m[0]]}{{}}" if m[0] in LATEX_NAMES else f"\\{m[0]}",
            text,
        )
        return f"{{{text}}}" if text[0] in "[*" else text  # After \\, those would be its options.

    lines = [
        " & ".join([escape(row["method"]), escape(row["decision"]), spread(row).replace("±", r"$\pm$")])
        + r" \\"
        for row in rows
    ]
    head = [r"\begin{tabular}{llr}", r"\hline", r"Method & Decision rule & Test accuracy (\%) \\", r"\hline"]
    return "\n".join([*head, *lines, r"\hline", r"\end{tabular}", ""])
