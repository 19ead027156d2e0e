"""Training on a store, and the run folder that results. See docs/formats.md."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpsim.cluster.resuming import resuming
from gpsim.cluster.settings import Cluster
from gpsim.cluster.work import Work
from gpsim.core.config import format_yaml
from gpsim.core.errors import some
from gpsim.core.files import check_target, writing
from gpsim.core.layout import (
    DETAILS_FILE,
    HISTORY_FILE,
    METRICS_FILE,
    MODEL_FILE,
    PATHS_FILE,
    PREDICTIONS_FILE,
    REPORT_FILE,
    RUN_MARKERS,
    SETTINGS_FILE,
    SPLIT_FILE,
)
from gpsim.core.progress import log
from gpsim.core.text import format_json
from gpsim.data.reading.tables import format_csv
from gpsim.data.splits import make_split, training_groups
from gpsim.data.store import Store
from gpsim.formulas.formula import Formula, bind
from gpsim.model.metrics import calibration_error
from gpsim.model.model import Model
from gpsim.model.predictions import Predictions
from gpsim.model.settings import Settings
from gpsim.report.run import report
from gpsim.training import baselines
from gpsim.training.data import Data
from gpsim.training.details import details
from gpsim.training.fitting import Fitted
from gpsim.training.grouping import count_twins_across, describe_groups
from gpsim.training.learning import train
from gpsim.training.problems import Problems
from gpsim.training.records import Outcome

HISTORY = "class", "generation", "best", "validation", "mean", "mean_size", "new", "formula"


def store_data(store: Store, settings: Settings, fold: int | None = None, threads: int | None = 1) -> Data:
    items, views = store.items, store.select(settings.descriptors)
    labels, groups = store.labels, store.groups(settings.split)
    split = make_split(labels, groups, store.twins, items.marks(settings.split), settings, fold)
    groups = training_groups(labels, groups, store.twins, split)
    fitted = Fitted(store, views, split.train, threads)
    parts = fitted.distances, fitted.vectors, lambda: fitted.states
    rest = fold or 0, store.images, threads
    return Data(views, items.ids, labels, groups, store.twins, split, settings.refit, *parts, *rest)


def run_seconds(data: Data, settings: Settings) -> float:
    return data.size.seconds(settings) + baselines.seconds(data, settings)


def run(
    store: Store, folder: Path, settings: Settings, cluster: Cluster, force: bool, thumbnails: bool = True
) -> tuple[Model, dict[str, Any]]:
    """Train and write the run, going on from the checkpoints of an earlier try."""
    check_target(folder, force, RUN_MARKERS)
    data = store_data(store, settings, None, cluster.threads)
    data.require_memory(settings, store.held_bytes(view.name for view in data.views))
    log.info("Rows: {} training, {} validation, {} test.".format(*map(len, data.split)))

    def facts() -> dict[str, Any]:
        return {**settings.model_dump(), "store": store.digest}

    with resuming(folder, run_seconds(data, settings), facts, cluster, force) as work:
        return write_run(store, data, settings, folder, work, cluster.threads, force, thumbnails)


def predict_test(data: Data, model: Model, threads: int | None = None) -> Predictions:
    predicted, scores = data.decide(model, threads)
    ids = [data.ids[row] for row in data.split.test]
    return Predictions(ids, predicted.tolist(), scores.tolist(), model.settings.decision)


def write_run(
    store: Store,
    data: Data,
    settings: Settings,
    folder: Path,
    work: Work,
    threads: int | None,
    force: bool,
    thumbnails: bool,
) -> tuple[Model, dict[str, Any]]:
    """Train, classify the test rows, and write the folder whole or not at all."""
    if data.is_large:
        log.info(f"The model learns from all the rows, and keeps {len(data.references)} as its references.")
    groups = describe_groups(store, settings.split, data.split)
    log.info(groups["summary"])
    problems = Problems(data)
    fit, found = work.together(
        partial(train, data, settings, work, problems),
        partial(baselines.rivals, data, settings, problems, work),
    )
    model, outcomes = fit.model, fit.outcomes
    predictions = predict_test(data, model, threads)
    metrics = {"decision": settings.decision, **data.measure(predictions.predicted)}
    truth, predicted = data.labels[data.split.test], np.array(predictions.predicted)
    if model.stack and metrics["scored"]:
        scores = np.array(predictions.scores)
        metrics["calibration_error"] = calibration_error(
            scores[truth != ""], (predicted == truth)[truth != ""]
        )
    metrics["baselines"] = baselines.judge(data, fit, predicted, found)
    metrics["rows"] = {part: len(members) for part, members in data.split._asdict().items()}
    metrics["identical_across_split"] = count_twins_across(store, data.split)
    metrics["groups"] = groups
    if unseen := set(truth.tolist()) - {"", *model.formulas}:
        log.warning(
            "These classes have test rows but no training rows, so those count as wrong: "
            f"{some(sorted(unseen))}."
        )
    parts = {row: part for part, members in data.split._asdict().items() for row in members.tolist()}
    with writing(folder, force, RUN_MARKERS) as draft:
        model.save(draft / MODEL_FILE)
        for name, text in {
            PREDICTIONS_FILE: predictions.csv(label=truth.tolist()),
            PATHS_FILE: model.whereabouts.to_json(),
            METRICS_FILE: format_json(metrics),
            DETAILS_FILE: format_json(details(store, data, model, predictions)),
            SETTINGS_FILE: format_yaml(model.settings.model_dump(mode="json")),
            HISTORY_FILE: format_csv(HISTORY, _history(outcomes, model.names)),
            SPLIT_FILE: format_csv(
                ("id", "label", "split"),
                ((name, store.items.labels[row], parts[row]) for row, name in enumerate(data.ids)),
            ),
        }.items():
            (draft / name).write_text(text, encoding="utf-8")
        (draft / REPORT_FILE).write_text(report(draft, thumbnails, threads), encoding="utf-8")
    return model, metrics


def _history(outcomes: dict[Any, Outcome], names: list[str]) -> Iterator[tuple]:
    for label, outcome in outcomes.items():
        for number, (kept, *figures) in enumerate(outcome.history, 1):
            tree, fitness = kept[0]
            yield (
                label,
                number,
                fitness,
                outcome.validation.get(tree),
                *figures,
                str(Formula.from_tree(tree, names)),
            )


def score(store: Store, formula: Formula, settings: Settings) -> dict[str, Any]:
    """A formula's fitness for each class, on the rows that `run` would use."""
    data = store_data(store, settings)
    problems = Problems(data, bind([formula], [view.name for view in data.views])[1])
    problems.warn()
    fitness = problems.fitness(dict.fromkeys(problems.classes, formula))
    training, validation = ({label: pair[i] for label, pair in fitness.items()} for i in range(2))
    return {"formula": str(formula), "ffp4": training, "validation_ffp4": validation}
