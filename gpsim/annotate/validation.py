"""Judging settings: on the test rows, or else by cross-validation with everything fitted inside each fold."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpsim.annotate import jobs
from gpsim.annotate.cohort import Cohort
from gpsim.annotate.learning import Annotations
from gpsim.annotate.scores import measure
from gpsim.annotate.settings import AnnotationSettings
from gpsim.cluster.work import Work

Part = tuple[np.ndarray, Annotations]  # Held-out rows, and the answers for those.


class HeldOutAnswers(NamedTuple):
    """These are the answers for cases that had no part in their training, and their scores."""

    rows: np.ndarray  # In the store.
    annotations: Annotations  # Its similar cases are rows of the store too.
    metrics: dict[str, Any]


def folds(cohort: Cohort, settings: AnnotationSettings) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each fold's training and held-out rows. There are none where test rows judge."""
    return [] if cohort.has_test else [cohort.fold(i, settings.split_seed) for i in range(cohort.n_folds)]


def holdouts(cohort: Cohort, settings: AnnotationSettings, work: Work) -> Iterator[jobs.Holdout]:
    """Yield a job for each fold."""
    return (jobs.holdout(cohort, settings, *fold, work.saved) for fold in folds(cohort, settings))


def judge(cohort: Cohort, settings: AnnotationSettings, parts: Iterable[Part]) -> HeldOutAnswers:
    """Put the answers for held-out rows together, and score them."""
    whole = Annotations.empty(*cohort.answers.shape)
    done = np.zeros(len(cohort.answers), bool)
    for held, annotations in parts:
        whole.put(held, annotations)
        done[held] = True
    (rows,) = np.nonzero(done)
    given = Annotations(*(values[rows] for values in whole))
    truth = cohort.answers[rows]
    basis = "test rows" if cohort.has_test else f"{cohort.n_folds}-fold cross-validation"
    metrics = {
        "method": settings.method,
        "evaluation": basis,
        "cases": int((truth != "").any(axis=1).sum()),
        "cautions": cohort.cautions(),
        **measure(cohort.questions, truth, given.answers, cohort.commonest, given.tied, cohort.units[rows]),
    }
    return HeldOutAnswers(rows, given, metrics)
