"""Finding the answers to the questions among the features."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpsim.annotate.methods.method import Target
from gpsim.data.codes import codes
from gpsim.data.reading.leaks import KnownOutcome, outcome_columns


def leaking(table: np.ndarray, names: Sequence[str], targets: Sequence[Target]) -> Iterator[tuple[int, str]]:
    """Yield each column of the training cases' table that is an answer, with the name of its question."""
    outcomes = [
        KnownOutcome(target.question.name, target.rows, _codings(target), target.groups, target.is_number)
        for target in targets
        if not target.is_settled
    ]
    return outcome_columns(table, names, outcomes)


def _codings(target: Target) -> list[np.ndarray]:
    """Return what a column could be a code for: the whole answer, or whether it has one of several labels."""
    if target.is_number:
        return [target.values[:, 0]]
    if target.is_multiple:
        return [codes(target.answers), *target.values.T]
    return [codes(target.answers)]
