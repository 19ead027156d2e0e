"""What a decision rule is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpsim.model.decision.ridge import Kernels


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Some queries among a model's references. The formulas rank those only if a rule asks."""

    scaled: np.ndarray  # Distances over their scales: (descriptor, query, reference).
    reference_classes: np.ndarray  # Classes are numbered in the order of their earliest reference.
    n_classes: int
    find_nearest: Callable[[], np.ndarray]

    @cached_property
    def nearest(self) -> np.ndarray:
        """The positions of the k nearest references under each class's formula: (query, formula, rank)."""
        return self.find_nearest()

    @property
    def neighbours(self) -> np.ndarray:
        """The classes of those references."""
        return self.reference_classes[self.nearest]


class HeldOut(NamedTuple):
    """What training knows of how new items will fare, for a rule to be fitted on."""

    kernels: Kernels
    rows: np.ndarray | None = None  # The rows of the kernels' sample that formulas voted on, unseen.
    support: np.ndarray | None = None  # Those votes: see `voting.support`.


class DecisionRule(ABC):
    """Turns ranked references into classes. A kind implements `standing` and `scores`.

    A fitted kind is a dataclass of arrays, which the model file keeps under its name.
    """

    name: ClassVar[str]
    unit: ClassVar[str]  # Of a class's standing.
    is_fitted: ClassVar[bool] = False  # Whether training has to prepare a `HeldOut` for `fit`.
    has_probabilities: ClassVar[bool] = False

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        raise NotImplementedError(f"The rule {cls.name!r} is not fitted.")

    @abstractmethod
    def standing(self, near: Neighbourhood) -> np.ndarray:
        """Return a figure for each query and class. The largest wins, and of equals the first."""

    @abstractmethod
    def scores(self, standing: np.ndarray) -> np.ndarray:
        """Return, from 0 to 1, how well each class is supported. These may be its probabilities."""

    @property
    def uses_formulas(self) -> bool:
        """Whether other formulas could change a decision."""
        return True

    @property
    def n_references(self) -> int | None:
        """How many references the rule was fitted to, if it has values for each."""
        return None

    def named_weights(self, descriptors: Sequence[str]) -> dict[str, float] | None:
        """Return the weight of each source of evidence, if the rule has weights."""
        return None

    def terms(self, near: Neighbourhood, descriptors: Sequence[str]) -> dict[str, np.ndarray]:
        """Return named parts of the standing that add up to it, if it has any worth showing."""
        return {}

    def likeness(self, near: Neighbourhood) -> np.ndarray | None:
        """Return how alike the rule finds each query and reference, unless only formulas compare them."""
        return None

    @classmethod
    def describe_score(cls, score: float) -> str:
        """Return a score in the words that follow "with" in an explanation."""
        return f"probability {score:.3f}" if cls.has_probabilities else f"a score of {score:.3f}"

    @classmethod
    def remark_on_votes(cls, explanation: Mapping[str, Any]) -> str:
        """Return any sentence, led by a space, on what the formulas' votes meant for this decision."""
        return ""

    def arrays(self) -> Mapping[str, Any]:
        """Return what a model file keeps, which is what the constructor takes."""
        return vars(self)
