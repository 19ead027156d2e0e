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
from gpsim.sweeps.plan import SCORE, Plan
from gpsim.training.costs import TrainingSize, check_k
from gpsim.training.sets import TrainingSet, stored_training_set


class Fold(NamedTuple):
    """A fold holds all that decides a run's rows."""

    split: int
    number: int
    validation: float
    refit: bool
    leaves: str


class ClassificationPlan(Plan[Settings]):
    """The plan of a sweep over classifiers, in which candidates that share their evolutions form a group."""

    figures = "decision", SCORE, "search_balanced_accuracy", "search_rows", "formula_size"
    about: ClassVar = {"round": FOLDS}

    def __init__(self, experiment: Experiment, store: Store) -> None:
        self._sizes: dict[Fold, TrainingSize] = {}
        self._fewest: dict[tuple, int] = {}  # Training rows, by what a fold depends on.
        super().__init__(experiment, store)

    def _possible(self) -> Iterator[Settings]:
        """Yield the candidates and group them as they pass, which saves building their settings again."""
        groups: dict[tuple, list[int]] = {}
        envelopes: dict[tuple, Settings] = {}
        names: set[str] = set()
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
        """Draw every split that these settings will meet, and return the fewest training rows in any."""
        sizes = {}
        for (split, name), number in product(enumerate(self.splits), range(self.experiment.folds)):
            in_split = settings.model_copy(update={"split": name})
            data = stored_training_set(self.store, in_split, number)
            data.require_memory(in_split, self.store.held_bytes(view.name for view in data.views))
            with suppress(InputError):
                if data.split.search(len(self.store)).size:
                    sizes[Fold(split, number, in_split.validation, in_split.refit, in_split.leaves)] = (
                        data.size
                    )
                    continue
            stored_training_set(self.store, in_split).classes()  # It has the cause if `train` would fail too.
            raise InputError(
                f"{self.store.path} has too few training rows or groups to set search rows aside in fold "
                f"{number}. Add items or groups, or use fewer folds."
            )
        self._sizes |= sizes
        return min(size.train for size in sizes.values())

    @property
    def folds(self) -> list[Fold]:
        """Return the folds that any candidate meets."""
        return sorted(self._sizes)

    def data(self, fold: Fold, threads: int = 1) -> TrainingSet:
        """Return a fold's training set, with every descriptor that any setting uses."""
        changes = {"validation": fold.validation, "refit": fold.refit, "descriptors": self.descriptors}
        settings = self.settings(0, fold.split).model_copy(update=changes)
        return stored_training_set(self.store, settings, fold.number, threads)

    def seconds(self, fold: Fold, settings: Settings) -> float:
        """Return roughly how long one core takes to train these settings on a fold."""
        return self._sizes[fold].seconds(settings)


def envelope(variants: Sequence[Settings]) -> Settings:
    """Return settings that cost as much as all of these, which share their evolutions."""
    longest = max(variants, key=lambda settings: settings.generations)
    costliest = max(variants, key=lambda settings: settings.rule.is_fitted)
    return longest.model_copy(update={"decision": costliest.decision})
