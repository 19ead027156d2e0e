"""Annotation's part of `gpsim sweep`: its plan, its trial, and the test of the chosen settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from descriptors import InputError
from descriptors.jit import clock
from gpsim.annotate import jobs, runs, validation
from gpsim.annotate.cohort import Cohort, read_cohort
from gpsim.annotate.scores import measure
from gpsim.annotate.settings import FOLDS, AnnotationSettings, make_settings
from gpsim.cluster.checkpoints import Checkpoints
from gpsim.cluster.work import Work
from gpsim.cluster.workers import Workers
from gpsim.core.files import write_text
from gpsim.core.layout import BEST_FOLDER, RUNS_FOLDER, TEST_FILE
from gpsim.core.progress import Progress
from gpsim.core.text import assignments
from gpsim.data.reading.tables import write_csv
from gpsim.data.store import Store
from gpsim.report.annotation_text import FIGURES, NOTICE
from gpsim.sweeps.experiment import Experiment
from gpsim.sweeps.grid import Grid, Run, Wanted
from gpsim.sweeps.results import Results

PROBED = 2  # Questions that a dry run times.


class Plan(Grid[AnnotationSettings]):
    figures = ("method", *(f"search_{name}" for name in FIGURES), "search_rows", "commonest", "tie_share")
    about: ClassVar = {"round": FOLDS, "notice": NOTICE}

    def __init__(self, experiment: Experiment, store: Store) -> None:
        assert experiment.answers
        files = store, experiment.answers, experiment.questions
        self.cohort = cache(lambda split: read_cohort(*files, self.splits[split]))
        self.fold = cache(lambda split, number: self.cohort(split).fold(number, self.settings(0).split_seed))
        self.seconds = cache(self._seconds)
        super().__init__(experiment, store)
        self._baselines = list(map(self._baseline, range(len(self.splits))))

    def _build(self, changes: dict[str, Any]) -> AnnotationSettings:
        return make_settings(changes)

    def _check(self, settings: AnnotationSettings) -> None:
        self.cohort(0).views(settings)

    def _seconds(self, split: int, candidate: int) -> float:
        return jobs.seconds(self.cohort(split), self.settings(candidate))

    def _baseline(self, split: int) -> float:
        questions, answers = self.cohort(split).questions, self.cohort(split).answers
        scores = []
        for _, held in (self.fold(split, number) for number in range(self.experiment.folds)):
            given = np.tile(self.cohort(split).commonest, (len(held), 1))
            scores.append(measure(questions, answers[held], given, given)["accuracy"])
        if None in scores:
            raise InputError(
                f"A sweep ranks by accuracy, and a fold of {self.experiment.answers} has only numbers "
                "to score. Add a question with labels, or use 'gpsim annotate train'."
            )
        return round(fmean(scores), 9)

    def beside(self, candidate: int, split: int) -> dict[str, Any]:
        return {"method": self.settings(candidate).method, "commonest": self._baselines[split]}

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"answers": self.cohort(0).digest()}


@dataclass(frozen=True)
class Trial:
    """One setting on one fold."""

    runs: list[Run]
    holdout: jobs.Holdout
    method: str
    scoring: tuple  # The questions, and the held-out rows' true and commonest answers.
    width = 1

    @property
    def seconds(self) -> float:
        return self.holdout.seconds

    @property
    def reads(self) -> Sequence[str]:
        return self.holdout.reads

    def __call__(self, work: Work) -> list[dict[str, Any]]:
        (questions, truth, baseline), start = self.scoring, clock()
        annotations = self.holdout(work)
        figures = measure(questions, truth, annotations.answers, baseline, annotations.tied)
        return [
            {
                "method": self.method,
                **{f"search_{name}": figures[name] for name in FIGURES},
                "search_rows": len(truth),
                "commonest": figures["commonest"]["accuracy"],
                "tie_share": figures["tie_share"],
                "seconds": round(clock() - start, 6),
            }
        ]


def _runs(plan: Plan, wanted: Wanted) -> Iterator[Run]:
    """Fold by fold, so that each codebook is fitted once."""
    splits, candidates, seeds, folds = map(range, plan.shape)
    return filter(wanted, (Run(s, c, seed, f) for s, f, c, seed in product(splits, folds, candidates, seeds)))


def seconds(plan: Plan, wanted: Wanted) -> float:
    return sum(plan.seconds(run.split, run.candidate) for run in _runs(plan, wanted))


def trials(plan: Plan, wanted: Wanted, workers: Workers) -> Iterator[Trial]:
    for run in _runs(plan, wanted):
        cohort, settings = plan.cohort(run.split), plan.settings(run.candidate, run.split, run.seed)
        train, held = plan.fold(run.split, run.fold)
        scoring = cohort.questions, cohort.answers[held], cohort.commonest
        yield Trial([run], jobs.holdout(cohort, settings, train, held, None), settings.method, scoring)


def final_seconds(plan: Plan) -> float:
    costs = [plan.seconds(0, candidate) for candidate in range(len(plan.candidates))]
    return len(plan.splits) * (max(costs) + (sum(costs) if plan.experiment.protocol else 0))


def finish(
    plan: Plan, results: Results, folder: Path, workers: Workers, saved: Checkpoints
) -> dict[str, Any]:
    """Write each split's best run, and with the protocol every setting's answers and scores."""
    chosen, rows = {}, []
    for split, name in enumerate(plan.splits):
        cohort, ranked = plan.cohort(split), results.ranked(split, folder)
        suffix = f"_{name}" if split else ""
        others = sorted(ranked) if plan.experiment.protocol else []
        best, chosen[name] = plan.settings(ranked[0], split), [plan.values(ranked[0])]
        total = sum(runs.seconds(cohort, plan.settings(candidate)) for candidate in [ranked[0], *others])
        work = Work(workers, saved, Progress(total))
        with work.progress.shown(lambda: "Judging the chosen settings"):
            target = folder / f"{BEST_FOLDER}{suffix}"
            metrics = runs.write_run(cohort, best, target, work, True, plan.experiment.thumbnails)["metrics"]
            scores = {"best settings": metrics}
            outcomes = _judge(cohort, [plan.settings(candidate, split) for candidate in others], work)
            for candidate, outcome in zip(others, outcomes, strict=True):
                text = runs.predictions(cohort, outcome)
                write_text(folder / f"{RUNS_FOLDER}{suffix}" / f"run{candidate + 1}.csv", text)
                scores[f"run {candidate + 1}: {assignments(plan.values(candidate))}"] = outcome.metrics
        scores["commonest answer"] = metrics["commonest"]
        for method, own in scores.items():
            figures = {key: own.get(key) for key in (*FIGURES, "tie_share")}
            rows.append({"split": name, "method": method, "evaluation": metrics["evaluation"], **figures})
    write_csv(folder / TEST_FILE, list(rows[0]), (row.values() for row in rows))
    return {"chosen": chosen, "test": rows}


def _judge(cohort: Cohort, variants: list[AnnotationSettings], work: Work) -> Iterator[validation.Outcome]:
    """Without test rows, the search has saved these very folds."""
    if not variants:
        return
    tested = [(cohort.train, cohort.test)] * bool(len(cohort.test))
    pairs = product(validation.folds(cohort, variants[0]) + tested, variants)
    parts: dict[AnnotationSettings, list[validation.Part]] = {settings: [] for settings in variants}
    holdouts = (jobs.holdout(cohort, settings, train, held, work.saved) for (train, held), settings in pairs)
    for job, result in jobs.results(holdouts, work):
        parts[job.settings].append((job.held, result))
    yield from (validation.judge(cohort, settings, own) for settings, own in parts.items())


def probe(plan: Plan) -> tuple[float, dict[str, Any]]:
    """Each method learns a few questions twice, as the first time may compile."""
    whole, spent = plan.cohort(0), dict[str, float]()
    columns = np.argsort([-len(set(own)) for own in whole.answers[whole.train].T], kind="stable")[:PROBED]
    questions = [whole.questions[i] for i in columns]
    cohort = replace(whole, questions=questions, answers=whole.answers[:, columns])
    estimates = {candidate: plan.seconds(0, candidate) for candidate in range(len(plan.candidates))}
    measured = 0.0
    for candidate, estimate in estimates.items():
        if (settings := plan.settings(candidate)).method not in spent:
            families = cohort.families(cohort.views(settings), cohort.train)
            job = jobs.training(cohort, settings, families, cohort.train)
            job.learn()
            start = clock()
            job.learn()
            spent[settings.method] = (clock() - start) / job.seconds
        measured += estimate * spent[settings.method]
    return measured / sum(estimates.values()), {}
