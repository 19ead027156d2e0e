"""An experiment checked against its store: the settings to try, and the runs that try them."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any, NamedTuple

from descriptors import InputError
from gpsim.config import Conflict
from gpsim.data import Data, Size, check_k
from gpsim.runs import store_data
from gpsim.settings import EVOLUTION, Settings, make_settings
from gpsim.store import Store
from gpsim.sweep.experiment import OWN_KEYS, Experiment

MOST_RUNS = 1_000_000


class Run(NamedTuple):
    """Positions in the plan's lists."""

    split: int
    candidate: int
    seed: int
    fold: int


class Fold(NamedTuple):
    """What decides a run's rows."""

    split: int
    number: int
    validation: float
    refit: bool


class Plan:
    def __init__(self, experiment: Experiment, store: Store) -> None:
        self.experiment, self.store, self.varied = experiment, store, experiment.varied
        self.splits = list(dict.fromkeys(experiment.splits or store.items.splits or ["split"]))
        self.candidates: list[tuple] = []  # The values of the varied settings.
        self.skipped: Counter[str] = Counter()  # By an example of the cause.
        self._sizes: dict[Fold, Size] = {}
        groups, envelopes = dict[tuple, list[int]](), dict[tuple, Settings]()
        names: set[str] = set()
        for settings in self._possible():
            names.update(settings.descriptors or store.views)
            course = tuple(getattr(settings, key) for key in ("validation", "refit", *EVOLUTION))
            groups.setdefault(course, []).append(len(self.candidates))
            envelopes[course] = envelope([envelopes.get(course, settings), settings])
            self.candidates.append(tuple(getattr(settings, key) for key in self.varied))
        if not self.candidates:
            raise InputError(f"No combination of its settings is possible. {next(iter(self.skipped))}")
        self.groups = list(groups.values())  # Candidates that share their evolutions.
        self.envelopes = list(envelopes.values())  # Of each group.
        self.descriptors = tuple(names)
        self.shape = len(self.splits), len(self.candidates), len(experiment.seeds), experiment.folds
        if prod(self.shape) > MOST_RUNS:
            raise InputError(
                f"It has {prod(self.shape):,} runs, and a sweep takes at most {MOST_RUNS:,}. "
                "Use fewer settings, seeds or folds."
            )

    def _possible(self) -> Iterator[Settings]:
        seen, examples, fewest = set(), dict[str, str](), dict[tuple, int]()
        for changes in self.experiment.combinations():
            try:
                settings = self._make(changes)
                if (rows := (settings.validation, settings.refit)) not in fewest:
                    fewest[rows] = self._measure_folds(settings)
                check_k(settings, fewest[rows])
            except Conflict as error:
                self.skipped[examples.setdefault(str(error).split()[0], str(error))] += 1
                continue
            if (name := result_name(settings)) not in seen:
                seen.add(name)
                yield settings

    def _make(self, changes: dict[str, Any]) -> Settings:
        settings = make_settings(self.experiment.preset, self.experiment.settings | changes)
        everything = settings.descriptors == ("all",) and "all" not in self.store.views
        names = tuple(view.name for view in self.store.select(None if everything else settings.descriptors))
        # In one spelling, so that equal subsets are one setting.
        return settings.model_copy(
            update={"descriptors": names if len(names) < len(self.store.views) else None}
        )

    def _measure_folds(self, settings: Settings) -> int:
        """Draw every split that these settings will meet, and give the fewest training rows in any."""
        sizes = {}
        for (split, name), number in product(enumerate(self.splits), range(self.experiment.folds)):
            own = settings.model_copy(update={"split": name})
            data = store_data(self.store, own, number)
            with suppress(InputError):
                if data.split.search(len(self.store)).size:
                    sizes[Fold(split, number, own.validation, own.refit)] = data.size
                    continue
            store_data(self.store, own).classes()  # It has the cause if `train` would fail too.
            raise InputError(
                f"{self.store.path} has too few training rows or groups to set search rows aside in fold "
                f"{number}. Add items or groups, or use fewer folds."
            )
        self._sizes |= sizes
        return min(size.train for size in sizes.values())

    @property
    def folds(self) -> list[Fold]:
        return sorted(self._sizes)

    def settings(self, candidate: int, split: int = 0, seed: int = 0) -> Settings:
        changes = dict(zip(self.varied, self.candidates[candidate], strict=True))
        return self._make({**changes, "split": self.splits[split], "seed": self.experiment.seeds[seed]})

    def values(self, candidate: int) -> dict[str, Any]:
        """The varied settings, as `--set` spells them."""
        return {
            key: ",".join(value or ["all"]) if key == "descriptors" else value
            for key, value in zip(self.varied, self.candidates[candidate], strict=True)
        }

    def data(self, fold: Fold) -> Data:
        """With every descriptor that any setting uses."""
        changes = {"validation": fold.validation, "refit": fold.refit, "descriptors": self.descriptors}
        return store_data(self.store, self.settings(0, fold.split).model_copy(update=changes), fold.number)

    def seconds(self, fold: Fold, settings: Settings) -> float:
        return self._sizes[fold].seconds(settings)

    def facts(self) -> dict[str, Any]:
        """What may not change while results are being gathered."""
        return {
            **self.settings(0).model_dump(exclude={*self.varied, *OWN_KEYS, "reproduction"}),
            "store": self.store.digest(),
        }


def envelope(variants: Sequence[Settings]) -> Settings:
    """Settings that cost as much as all of these, which share their evolutions."""
    longest = max(variants, key=lambda settings: settings.generations)
    stacked = any(settings.decision == "stack" for settings in variants)
    return longest.model_copy(update={"decision": "stack"}) if stacked else longest


def result_name(settings: Settings) -> str:
    """The same over seeds and splits."""
    return hashlib.sha256(settings.model_dump_json(exclude=set(OWN_KEYS)).encode()).hexdigest()[:24]
