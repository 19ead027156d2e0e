"""What every method is given and gives back. A method is a module with `fit`, `judge` and `seconds`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from gpsim.annotate.questions import Question


@dataclass(frozen=True, eq=False)
class Pairs:
    """The cleaned features of queries and of the training cases. All questions share their distances."""

    queries: np.ndarray
    references: np.ndarray
    families: list[slice]

    @cached_property
    def by_family(self) -> np.ndarray:
        """Squared distances (family, query, reference). Not through BLAS, so no block changes a bit."""
        sides = ((self.queries[:, family], self.references[:, family]) for family in self.families)
        return np.array([cdist(*both, "sqeuclidean") for both in sides])

    @cached_property
    def squared(self) -> np.ndarray:
        return self.by_family.sum(axis=0)

    @cached_property
    def normal(self) -> list[np.ndarray]:
        """Both tables as the normal quantiles of their ranks among the references, which tames outliers."""
        table = np.vstack([self.queries, self.references]).T
        ranks = np.empty(table.shape)
        for rank, values, known in zip(ranks, table, np.sort(self.references.T), strict=True):
            rank[:] = known.searchsorted(values) + known.searchsorted(values, "right")
        return np.split(ndtri((ranks.T + 1) / (2 * len(self.references) + 2)), [len(self.queries)])


class Target(NamedTuple):
    """One question's training answers."""

    question: Question
    rows: np.ndarray  # The training cases that have an answer.
    answers: np.ndarray  # Theirs, as text.
    labels: list[str]  # Those that occur, by first appearance, so that nothing depends on their names.
    values: np.ndarray  # (row, label), 1 where the answer has the label. For a number, one column.
    groups: np.ndarray

    @classmethod
    def of(cls, question: Question, answers: np.ndarray, groups: np.ndarray) -> Self:
        rows = np.flatnonzero(answers != "")
        if question.kind == "number":
            return cls(question, rows, answers[rows], [], answers[rows, None].astype(float), groups[rows])
        parts = list(map(question.parts, answers[rows]))
        labels = list(dict.fromkeys(label for own in parts for label in own))
        values = np.array([[label in own for label in labels] for own in parts], float)
        return cls(question, rows, answers[rows], labels, values, groups[rows])

    @property
    def is_number(self) -> bool:
        return self.question.kind == "number"

    @property
    def is_multiple(self) -> bool:
        return self.question.kind == "multiple"

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing to learn: one answer throughout, or none."""
        return len(set(self.answers)) < 2

    def is_tied(self, chosen: np.ndarray) -> np.ndarray:
        """Where too few or too many labels win, given a mask of the winners on axis 1."""
        winners = chosen.sum(axis=1)
        return winners == 0 if self.is_multiple else winners != 1


class Verdict(NamedTuple):
    """A method's findings on one question, with a row for each query."""

    scores: np.ndarray  # For each label, from 0 to 1. For a number, the estimate.
    chosen: np.ndarray  # A mask of the winning labels. The tie rule answers where they are tied.
    remoteness: np.ndarray  # From each of the target's rows, as the method sees it.
