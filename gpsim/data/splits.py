"""Which rows train, validate and test."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpsim.data.codes import codes, unit_codes
from gpsim.data.folds import draw_folds, hold_out, hold_out_fold

FOLDS = 5  # In one round of a sweep's cross-validation.


class Split(NamedTuple):
    """Row numbers, each part in ascending order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def search(self, n_rows: int) -> np.ndarray:
        """Return the rows in no part, on which a fold is scored."""
        return np.delete(np.arange(n_rows), np.concatenate(self))


@dataclass(frozen=True)
class Splitter:
    """Draws the parts of a split that the user has not marked. Groups and twins stay whole."""

    test: float = 0  # The share of the rows.
    validation: float = 0  # The share of the rest.
    seed: int = 0
    folds: int = FOLDS  # In one round. Further folds are rounds with other draws.

    def split(
        self,
        labels: np.ndarray,
        groups: np.ndarray,
        twins: np.ndarray,
        marks: np.ndarray,
        fold: int | None = None,
    ) -> Split:
        """Keep the rows marked "test" and "validation", and draw either part that has no marks.

        A `fold` first sets some of the other rows aside, in no part. `labels` may have a column for each
        of several questions, if no test or validation share is asked for.
        """
        test = marks == "test"
        validation = marks == "validation"
        search = np.zeros(len(marks), bool)

        def free_rows() -> tuple[np.ndarray, np.ndarray]:
            # The copy of a row that is marked for validation is in its group, and stays on its side.
            (rows,) = np.nonzero(~(test | search | np.isin(groups, groups[validation])))
            return rows, unit_codes(groups[rows], twins[rows])

        def draw(share: float, stream: int) -> np.ndarray:
            rows, units = free_rows()
            random = np.random.default_rng([self.seed, stream])
            return rows[hold_out(codes(labels[rows]), units, share, random)]

        if self.test and not test.any():
            test[draw(self.test, 0)] = True
        if fold is not None:
            rows, units = free_rows()
            search[rows[self._fold(labels[rows], units, fold)]] = True
        if self.validation and not validation.any():
            drawn = draw(self.validation, 1)
            left = np.setdiff1d(np.flatnonzero(~(test | search)), drawn)
            # Fitness needs two groups of a class more than selection needs rows of its own.
            validation[drawn] = not is_one_group_each(labels[left], groups[left])
        train = ~(test | validation | search)
        return Split(np.flatnonzero(train), np.flatnonzero(validation), np.flatnonzero(test))

    def _fold(self, labels: np.ndarray, units: np.ndarray, number: int) -> np.ndarray:
        repeat, fold = divmod(number, self.folds)
        if labels.ndim == 2:  # Any answer may be rare, so a fold cannot promise to leave each a row.
            return draw_folds(labels, units, self.folds, self.seed, repeat) == fold
        random = np.random.default_rng([self.seed, 2, repeat])
        return hold_out_fold(codes(labels), units, fold, self.folds, random)


def is_one_group_each(labels: np.ndarray, groups: np.ndarray) -> bool:
    """Tell whether each class is one group of several rows, in which no query has a row to find."""
    class_count = len(set(labels.tolist()))
    return len(set(zip(labels.tolist(), groups.tolist(), strict=True))) == class_count < len(labels)


def training_groups(labels: np.ndarray, groups: np.ndarray, twins: np.ndarray, split: Split) -> np.ndarray:
    """Return the groups, with the training rows parted if they are one group, as one hospital's are.

    A query never meets its own group, so there would be nothing to learn. The split stays as it is.
    """
    if len(np.unique(groups[split.train])) > 1:
        return groups
    parted = groups.copy()
    parted[split.train] = groups.max() + 1 + twins[split.train]
    return parted
