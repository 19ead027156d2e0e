"""Training on a cohort, and the run folder that results. See docs/formats.md."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpsim.annotate import jobs, validation
from gpsim.annotate.answers import format_answers
from gpsim.annotate.cohort import WORDS, Cohort
from gpsim.annotate.model import Model, patient_keys
from gpsim.annotate.pictures import cut_pictures
from gpsim.annotate.settings import AnnotationSettings
from gpsim.annotate.validation import Outcome
from gpsim.cluster.resuming import resuming
from gpsim.cluster.settings import Cluster
from gpsim.cluster.work import Work
from gpsim.core.config import format_yaml
from gpsim.core.files import check_target, writing
from gpsim.core.layout import METRICS_FILE, PREDICTIONS_FILE, RUN_MARKERS, SETTINGS_FILE, SPLIT_FILE
from gpsim.core.progress import log
from gpsim.core.text import format_json
from gpsim.core.threads import cores
from gpsim.data.reading.tables import format_csv
from gpsim.report.annotation import Cases, write_reports


def seconds(cohort: Cohort, settings: AnnotationSettings) -> float:
    return jobs.seconds(cohort, settings) * (1 + (0 if cohort.has_test else cohort.n_folds))


def run(
    cohort: Cohort,
    folder: Path,
    settings: AnnotationSettings,
    cluster: Cluster,
    force: bool,
    thumbnails: bool = True,
    note: str = "",
    window: str = "",
) -> dict[str, Any]:
    """Train and write the run, going on from the folds of an earlier try. Returns what `inspect` shows."""
    check_target(folder, force, RUN_MARKERS)
    log.info(
        f"Cases: {len(cohort.train)} training, {len(cohort.test)} test. Questions: {len(cohort.questions)}."
    )

    def facts() -> dict[str, Any]:
        return {**settings.model_dump(), "store": cohort.store.digest, "answers": cohort.digest()}

    with resuming(folder, seconds(cohort, settings), facts, cluster, force) as work:
        return write_run(cohort, settings, folder, work, force, thumbnails, note, window)


def write_run(
    cohort: Cohort,
    settings: AnnotationSettings,
    folder: Path,
    work: Work,
    force: bool,
    thumbnails: bool = True,
    note: str = "",
    window: str = "",
) -> dict[str, Any]:
    """The folder is written whole or not at all."""
    items, threads = cohort.store.items, min(work.workers.size, cores())
    model, outcome = _train(cohort, settings, work)
    train, rows = cohort.train.tolist(), outcome.rows
    large, small, window = cut_pictures(items.ids, items.cases if thumbnails else (), threads, window, train)
    keys = patient_keys(cohort.groups, items.cases)
    patients = frozenset(key for row in train for key in keys[row])
    model = replace(
        model, pictures=[small[row] for row in train], patients=patients, note=note, window=window
    )
    ids = [items.ids[row] for row in rows]
    cases = Cases(ids, [large[row] for row in rows], cohort.answers[rows], window=window)
    metrics = outcome.metrics | {"unseen_labels": cohort.unseen()}
    facts = model.describe() | {"metrics": metrics}
    parts = np.full(len(cohort.store), "test", object)
    parts[cohort.train] = "train"
    drawn = np.full(len(parts), None)
    for number, (_, held) in enumerate(validation.folds(cohort, settings)):
        drawn[held] = number
    with writing(folder, force, RUN_MARKERS) as draft:
        model.save(draft)
        write_reports(draft, facts, cases, outcome.annotations, Cases(items.ids, small, cohort.answers))
        for name, text in {
            PREDICTIONS_FILE: predictions(cohort, outcome),
            METRICS_FILE: format_json(metrics),
            SETTINGS_FILE: format_yaml(settings.model_dump(mode="json")),
            SPLIT_FILE: format_csv(("id", "split", "fold"), zip(items.ids, parts, drawn, strict=True)),
        }.items():
            (draft / name).write_text(text, encoding="utf-8")
    return facts


def predictions(cohort: Cohort, outcome: Outcome) -> str:
    ids = [cohort.store.items.ids[row] for row in outcome.rows]
    return format_answers(ids, cohort.questions, outcome.annotations.answers, outcome.annotations.confidence)


def _train(cohort: Cohort, settings: AnnotationSettings, work: Work) -> tuple[Model, Outcome]:
    views, train, test = cohort.views(settings), cohort.train, cohort.test
    families, codebooks = cohort.families(views, train), cohort.fitted(views, train).states
    final, parts = jobs.training(cohort, settings, families, train), []
    for job, result in jobs.results(chain([final], validation.holdouts(cohort, settings, work)), work):
        if job is final:
            learned = result
        else:
            parts.append((job.held, result))
    parts.append((test, learned.annotate(jobs.rows_of(families, test)).among(train)))
    # Every table is cleaned, so a new case may lack values in an imported one too.
    views = [view for view in views if view.name in learned.cleaning]
    views = [view if view.fitted == WORDS else replace(view, fitted="standard") for view in views]
    widths = [families[view.name].shape[1] for view in views]
    ids = [cohort.store.items.ids[row] for row in train]
    return Model(learned, views, widths, codebooks, ids, []), validation.judge(cohort, settings, parts)
