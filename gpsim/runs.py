"""Training on a store, and the run folder that results. See docs/formats.md."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gpsim.errors import some
from gpsim.files import writing
from gpsim.formula import Formula, bind
from gpsim.layout import HISTORY_FILE, METRICS_FILE, MODEL_FILE, PREDICTIONS_FILE, SETTINGS_FILE, SPLIT_FILE
from gpsim.metrics import measure
from gpsim.model import Model
from gpsim.predictions import Predictions
from gpsim.progress import log
from gpsim.settings import Settings
from gpsim.splits import Split, group_codes, make_split
from gpsim.store import Store
from gpsim.tables import format_csv
from gpsim.training import Data, Outcome, Problems, train

HISTORY = "class", "generation", "best", "validation", "mean", "mean_size", "scored", "formula"


def store_data(store: Store, settings: Settings) -> Data:
    items, views = store.items, store.select(settings.descriptors)
    labels, groups = np.array(items.labels), group_codes(items.groups)
    split = make_split(labels, groups, store.identical, items.marks(settings.split), settings)
    distances = partial(store.distances, names=[view.name for view in views])
    return Data(views, items.ids, labels, groups, split, distances, store.vectors)


def run(
    store: Store, folder: Path, settings: Settings, workers: int | None, force: bool
) -> tuple[Model, dict[str, Any]]:
    """Train, classify the test rows, and write the folder whole or not at all."""
    with writing(folder, force, MODEL_FILE) as draft:
        data = store_data(store, settings)
        rows, _, test = data.split
        counts = {part: len(members) for part, members in data.split._asdict().items()}
        log.info("Rows: {train} training, {validation} validation, {test} test.".format(**counts))
        identical = _identical_across(store, data.split)
        model, outcomes = train(data, settings, workers)

        predicted, scores = model.decide(lambda span: data.distances(test[span], rows), len(test), workers)
        truth = data.labels[test]
        if unseen := set(truth.tolist()) - {"", *model.formulas}:
            log.warning(
                "These classes have test rows but no training rows, so those count as wrong: "
                f"{some(sorted(unseen))}."
            )
        metrics = {
            "decision": settings.decision,
            **measure(truth[truth != ""].tolist(), predicted[truth != ""].tolist()),
            "rows": counts,
            "identical_across_split": identical,
        }
        predictions = Predictions(
            [data.ids[row] for row in test], predicted.tolist(), scores.tolist(), settings.decision
        )
        parts = {row: part for part, members in data.split._asdict().items() for row in members.tolist()}
        model.save(draft / MODEL_FILE)
        for name, text in {
            PREDICTIONS_FILE: predictions.csv(label=truth.tolist()),
            METRICS_FILE: json.dumps(metrics, indent=2, ensure_ascii=False) + "\n",
            SETTINGS_FILE: yaml.safe_dump(
                settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True
            ),
            HISTORY_FILE: format_csv(HISTORY, _history(outcomes, model.names)),
            SPLIT_FILE: format_csv(
                ("id", "label", "split"),
                ((name, store.items.labels[row], parts[row]) for row, name in enumerate(data.ids)),
            ),
        }.items():
            (draft / name).write_text(text, encoding="utf-8")
    return model, metrics


def _identical_across(store: Store, split: Split) -> dict[str, int]:
    """Held-out items with a twin on the other side, which only a split of the user's own can have."""
    counts = {}
    for part, seen in (
        ("validation", split.train),
        ("test", np.concatenate([split.train, split.validation])),
    ):
        rows = getattr(split, part)
        twins = rows[np.isin(store.identical[rows], store.identical[seen])]
        counts[part] = len(twins)
        if len(twins):
            log.warning(
                f"{len(twins)} {part} items are identical to items that train the model, "
                f"which flatters their score: {some(store.items.ids[row] for row in twins)}."
            )
    return counts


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
    trees, constants = bind([formula], [view.name for view in data.views])
    problems = Problems(data, constants)
    training, validation = {}, {}
    for code, label in enumerate(problems.classes):
        _, problem, held = problems.of(code)
        training[label], validation[label] = problem.ffp4(trees)[0], held.ffp4(trees)[0] if held else None
    return {"formula": str(formula), "ffp4": training, "validation_ffp4": validation}
