"""An experiment over formulas, checked against its store: its folds, and the settings that share work."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, ClassVar, NamedTuple

from descriptors import InputError
from gpsim.data.splits import FOLDS
from gpsim.data.store import Store
from gpsim.model.settings import EVOLUTION, Settings, make_settings
from gpsim.sweeps.experiment import Experiment
from gpsim.sweeps.grid import SCORE, Grid
from gpsim.training.costs import TrainingSize, check_k
from gpsim.training.sets import TrainingSet, stored_training_set


class Fold(NamedTuple):
    """What decides a run's rows."""

    split: int
    number: int
    validation: float
    refit: bool
    leaves: str


class Plan(Grid[Settings]):
    figures = "decision", SCORE, "search_balanced_accuracy", "search_rows", "formula_size"
    about: ClassVar = {"round": FOLDS}

    def __init__(self, experiment: Experiment, store: Store) -> None:
        self._sizes: dict[Fold, TrainingSize] = {}
        self._fewest: dict[tuple, int] = {}  # Training rows, by what a fold depends on.
        super().__init__(experiment, store)

    def _possible(self) -> Iterator[Settings]:
        """Also groups the candidates as they pass, which saves building each one's settings again."""
        groups, envelopes, names = dict[tuple, list[int]](), dict[tuple, Settings](), set[str]()
        for candidate, settings in enumerate(super()._possible()):
            names.update(settings.descriptors or self.store.views)
            course = tuple(getattr(settings, key) for key in ("validation", "refit", *EVOLUTION))
            groups.setdefault(course, []).append(candidate)
            envelopes[course] = envelope([envelopes.get(course, settings), settings])
            yield settings
        self.groups = list(groups.values())  # Candidates that share their evolutions.
        self.envelopes = list(envelopes.values())  # Of each group.
        self.descriptors = tuple(names)

    def _build(self, changes: dict[str, Any]) -> Settings:
        return make_settings(self.experiment.preset, changes)

    def _check(self, settings: Settings) -> None:
        if (rows := (settings.validation, settings.refit, settings.leaves)) not in self._fewest:
            self._fewest[rows] = self._measure_folds(settings)
        check_k(settings, self._fewest[rows])

    def beside(self, candidate: int, split: int) -> dict[str, Any]:
        return {"decision": self.settings(candidate).decision}

    def _measure_folds(self, settings: Settings) -> int:
        """Draw every split that these settings will meet, and give the fewest training rows in any."""
        sizes = {}
        for (split, name), number in product(enumerate(self.splits), range(self.experiment.folds)):
            own = settings.model_copy(update={"split": name})
            data = stored_training_set(self.store, own, number)
            data.require_memory(own, self.store.held_bytes(view.name for view in data.views))
            with suppress(InputError):
                if data.split.search(len(self.store)).size:
                    sizes[Fold(split, number, own.validation, own.refit, own.leaves)] = data.size
                    continue
            stored_training_set(self.store, own).classes()  # It has the cause if `train` would fail too.
            raise InputError(
                f"{self.store.path} has too few training rows or groups to set search rows aside in fold "
                f"{number}. Add items or groups, or use fewer folds."
            )
        self._sizes |= sizes
        return min(size.train for size in sizes.values())

    @property
    def folds(self) -> list[Fold]:
        return sorted(self._sizes)

    def data(self, fold: Fold, threads: int = 1) -> TrainingSet:
        """With every descriptor that any setting uses."""
        changes = {"validation": fold.validation, "refit": fold.refit, "descriptors": self.descriptors}
        settings = self.settings(0, fold.split).model_copy(update=changes)
        return stored_training_set(self.store, settings, fold.number, threads)

    def seconds(self, fold: Fold, settings: Settings) -> float:
        return self._sizes[fold].seconds(settings)


def envelope(variants: Sequence[Settings]) -> Settings:
    """Settings that cost as much as all of these, which share their evolutions."""
    longest = max(variants, key=lambda settings: settings.generations)
    costliest = max(variants, key=lambda settings: settings.rule.is_fitted)
    return longest.model_copy(update={"decision": costliest.decision})
