"""The only part of a sweep that sees test rows: the chosen settings' models, beside the baselines."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from gpsim.cluster.checkpoints import Checkpoints
from gpsim.cluster.work import Work
from gpsim.cluster.workers import Workers
from gpsim.core.files import write_text
from gpsim.core.layout import BEST_FOLDER, LATEX_FILE, RUNS_FOLDER, TEST_FILE
from gpsim.core.progress import Progress
from gpsim.core.text import spread
from gpsim.data.reading.tables import write_csv
from gpsim.formulas.notation import latex_text
from gpsim.model.predictions import Predictions
from gpsim.model.settings import Settings
from gpsim.report.run import pages
from gpsim.sweeps import protocol
from gpsim.sweeps.plan import Plan
from gpsim.sweeps.results import Results
from gpsim.training.learning import train
from gpsim.training.running import make_run, predict_test, run_seconds
from gpsim.training.sets import TrainingSet, stored_training_set


def seconds(plan: Plan) -> float:
    """At most, in the units of `Plan.seconds`."""
    fold = plan.folds[0]
    longest = max(plan.seconds(fold, settings) for settings in plan.envelopes)
    # The best model has more rows than a trial. The protocol trains each of its settings on two sizes.
    trainings = 1.5 + (2 * protocol.CHOSEN if plan.experiment.protocol else 0)
    return len(plan.splits) * longest * trainings


def finish(
    plan: Plan, results: Results, folder: Path, workers: Workers, saved: Checkpoints
) -> dict[str, Any]:
    """Write the best model of each split and the table of test scores, and return what a summary shows."""
    scores: dict[tuple[str, str], dict[str, float]] = {}
    chosen = {}
    for split, name in enumerate(plan.splits):
        ranked = results.ranked(split, folder)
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
    """Train on one split. Gives each method with its decision rule, and its accuracy on the test rows."""
    suffix, where = (f"_{plan.splits[split]}", f" for {plan.splits[split]}") if split else ("", "")
    chosen = [plan.settings(candidate, split) for candidate in picks]
    data = stored_training_set(plan.store, chosen[0], None, workers.threads)
    six = protocol.trainings(plan, chosen) if plan.experiment.protocol else []
    total = run_seconds(data, chosen[0]) + sum(own.size.seconds(settings) for own, settings in six)
    work = Work(workers, saved, Progress(total))

    def best() -> dict[str, Any]:
        target, thumbnails = folder / f"{BEST_FOLDER}{suffix}", plan.experiment.thumbnails
        run = make_run(plan.store, data, chosen[0], work)
        run.save(target, True, partial(pages, thumbnails=thumbnails, workers=workers.threads))
        return run.metrics

    def predict(data: TrainingSet, settings: Settings) -> Predictions:
        return predict_test(data, train(data, settings, work).model, 1)

    steps: list[Callable[[], Any]] = [best, *(partial(predict, *training) for training in six)]
    with work.progress.shown(lambda: f"Training the chosen settings{where}"):
        metrics, *runs = work.together(*steps)
    yield ("best settings", metrics["decision"]), metrics["accuracy"]
    if runs:
        for number, (name, run) in enumerate(protocol.ten_runs(runs, chosen[0].seed).items(), 1):
            write_text(folder / f"{RUNS_FOLDER}{suffix}" / f"run{number}.txt", run.imageclef())
            yield (f"run {number}: {name}", run.decision), data.measure(run.predicted)["accuracy"]
    for baseline in metrics["baselines"]:
        yield (baseline["method"], baseline["decision"]), baseline["accuracy"]


def _latex(rows: list[dict[str, Any]]) -> str:
    cells = ([latex_text(row["method"]), row["decision"], spread(row).replace("±", r"$\pm$")] for row in rows)
    lines = [" & ".join(row) + r" \\" for row in cells]
    head = [r"\begin{tabular}{llr}", r"\hline", r"Method & Decision rule & Test accuracy (\%) \\", r"\hline"]
    return "\n".join([*head, *lines, r"\hline", r"\end{tabular}", ""])
