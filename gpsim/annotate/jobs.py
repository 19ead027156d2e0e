"""Learning on some of a cohort's rows, as jobs for `work.run_jobs`."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpsim.annotate.cohort import Cohort
from gpsim.annotate.learning import Annotations, Families, Learned, learn, method_of
from gpsim.annotate.questions import Question
from gpsim.annotate.settings import AnnotationSettings
from gpsim.cluster.checkpoints import Checkpoints
from gpsim.cluster.work import Work, run_jobs

UNKNOWN_WIDTH = 1000  # For the estimate of time, the values of a descriptor that does not name them.


@dataclass(frozen=True)
class Training:
    """Gives what was learned."""

    families: Families
    questions: list[Question]
    answers: np.ndarray
    groups: np.ndarray
    settings: AnnotationSettings
    seconds: float
    width = 1
    reads = ()

    def __call__(self, work: Work) -> Learned:
        learned = work.workers.call(self.learn)
        work.progress.advance(self.seconds)
        return learned

    def learn(self) -> Learned:
        return learn(self.families, self.questions, self.answers, self.groups, self.settings)


@dataclass(frozen=True)
class Holdout:
    """Gives the answers for rows that training left out, and saves them so that no rerun repeats it."""

    name: str
    settings: AnnotationSettings
    train: np.ndarray
    held: np.ndarray
    seconds: float
    training: Training | None  # None if the answers are saved already,
    queries: Families  # and this is then empty.
    width = 1

    @property
    def reads(self) -> Sequence[str]:
        return [self.name]

    def __call__(self, work: Work) -> Annotations:
        if work.saved and not self.training:
            answers, *figures = json.loads(work.saved.load(self.name)[""])
            result = Annotations(np.array(answers, object), *map(np.array, figures))
        else:
            result = work.workers.call(self._annotate)
            if work.saved:
                work.saved.save({(self.name, ""): json.dumps([part.tolist() for part in result]).encode()})
        work.progress.advance(self.seconds)
        return result

    def _annotate(self) -> Annotations:
        assert self.training
        return self.training.learn().annotate(self.queries).among(self.train)


def seconds(cohort: Cohort, settings: AnnotationSettings) -> float:
    """Of one training, roughly, on one core."""
    n_values = sum(len(view.features) if view.features else UNKNOWN_WIDTH for view in cohort.views(settings))
    n_questions = sum(len(set(own) - {""}) > 1 for own in cohort.answers[cohort.train].T)
    return 0.02 + n_questions * method_of(settings).seconds(settings, len(cohort.train), n_values)


def training(cohort: Cohort, settings: AnnotationSettings, families: Families, rows: np.ndarray) -> Training:
    own = rows_of(families, rows), cohort.questions, cohort.answers[rows], cohort.units[rows]
    return Training(*own, settings, seconds(cohort, settings))


def holdout(
    cohort: Cohort,
    settings: AnnotationSettings,
    train: np.ndarray,
    held: np.ndarray,
    saved: Checkpoints | None,
) -> Holdout:
    facts = settings.model_dump(), cohort.digest(), train.tolist(), held.tolist()
    name = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
    known = name, settings, train, held, seconds(cohort, settings)
    if saved and saved.load(name):
        return Holdout(*known, None, {})
    families = cohort.families(cohort.views(settings), train)
    return Holdout(*known, training(cohort, settings, families, train), rows_of(families, held))


def rows_of(families: Families, rows: np.ndarray) -> Families:
    return {name: values[rows] for name, values in families.items()}


def results(jobs: Iterable[Any], work: Work) -> Iterable[tuple[Any, Any]]:
    for job, result in run_jobs(jobs, work):
        if isinstance(result, Exception):
            raise result
        yield job, result
