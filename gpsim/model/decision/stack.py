"""The default decision: kernel scores and the formulas' votes, weighted and put through a softmax."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpsim.core.threads import one_blas_thread
from gpsim.data.folds import deal_folds
from gpsim.model.decision.ridge import Kernels, cross_entropy, powered, similarity
from gpsim.model.decision.rule import DecisionRule, HeldOut, Neighbourhood
from gpsim.model.decision.voting import VOTES, support
from gpsim.model.decision.weights import Cost, fit_weights

# Prior deviations. They keep weights finite where the held-out rows have no mistake.
WEIGHT_SPREAD, BIAS_SPREAD = 10, 0.5
FOLDS, FACTORS = 5, np.linspace(0.02, 1.1, 55)
DOUBT = 5  # The evidence, in nats, that full confidence takes. Among a few rows, some kernel is lucky.


@dataclass(frozen=True, eq=False)
class Stack(DecisionRule):
    """A softmax over the weighted evidence of kernel classifiers and of the formulas' votes."""

    name = "stack"
    unit = "log-odds"
    is_fitted = True
    has_probabilities = True

    powers: np.ndarray  # These three as in `Kernels`.
    mixes: np.ndarray
    duals: np.ndarray
    weights: np.ndarray  # Of each kernel, then of each kind of vote.
    biases: np.ndarray  # Of each class.

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        kernels = held_out.kernels
        return cls(kernels.powers, kernels.mixes, kernels.duals, *_calibrated_weights(*held_out))

    def standing(self, near: Neighbourhood) -> np.ndarray:
        return self._weighted_evidence(near).sum(axis=0) + self.biases

    def scores(self, standing: np.ndarray) -> np.ndarray:
        odds = np.exp(standing - standing.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @property
    def uses_formulas(self) -> bool:
        return bool(self.weights[len(self.mixes) :].any())

    @property
    def n_references(self) -> int:
        return self.duals.shape[1]

    def named_weights(self, descriptors: Sequence[str]) -> dict[str, float]:
        names = [*(f"{name} kernel" for name in descriptors), "mixed kernel", *VOTES]
        return dict(zip(names, self.weights.tolist(), strict=True))

    def terms(self, near: Neighbourhood, descriptors: Sequence[str]) -> dict[str, np.ndarray]:
        terms = dict(zip(self.named_weights(descriptors), self._weighted_evidence(near), strict=True))
        return terms | {"class bias": np.tile(self.biases, (near.scaled.shape[1], 1))}

    def likeness(self, near: Neighbourhood) -> np.ndarray:
        """Return the kernels' mean by weight, from 0 to 1."""
        total = sum(self.weights[i] * kernel for i, kernel in self._kernels(near.scaled))
        return total / self.weights[: len(self.mixes)].sum()

    @classmethod
    def remark_on_votes(cls, explanation: Mapping[str, Any]) -> str:
        counted = any(explanation["terms"][name] for name in VOTES)
        return "" if counted else " Their votes added nothing to that lead."

    def _kernels(self, scaled: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each kernel that has weight: its number, and its values (query, reference)."""
        terms = powered(scaled, self.powers)
        for i in np.flatnonzero(self.weights[: len(self.mixes)]).tolist():
            # In float64, so that the shape of the block cannot show in a product.
            yield i, similarity(terms, self.mixes[i]).astype(np.float64)

    def _weighted_evidence(self, near: Neighbourhood) -> np.ndarray:
        """Return what each weight adds to the log-odds: (weight, query, class)."""
        layers = np.zeros((len(self.weights), near.scaled.shape[1], len(self.biases)))
        for i, kernel in self._kernels(near.scaled):
            layers[i] = evidence(kernel @ self.duals[i])
        if self.uses_formulas:
            layers[len(self.mixes) :] = support(near.neighbours)
        return layers * self.weights[:, None, None]


def evidence(scores: np.ndarray) -> np.ndarray:
    """Stretch ridge scores. They are roughly probabilities, so a step near 0 counts for more."""
    return 0.4 * np.arcsinh(4 * scores)


def _calibrated_weights(
    kernels: Kernels, rows: np.ndarray | None, votes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-negative weights, and the biases, with the least cross-entropy on held-out scores.

    `votes` are those on `rows` of the sample, by formulas that never saw those.
    Without them, votes get no weight.
    """
    codes, n_classes = kernels.codes, kernels.held.shape[2]
    rows = np.arange(codes.shape[1]) if rows is None else rows
    votes = np.zeros((len(VOTES), len(rows), n_classes)) if votes is None else votes
    layers = np.concatenate([evidence(kernels.held[:, rows]), votes])
    targets = np.eye(n_classes)[codes[0, rows]] * kernels.is_scored[rows, None]
    unseen = np.empty(targets.shape)
    with one_blas_thread():
        for fold in np.arange(FOLDS)[:, None] == deal_folds(codes[0, rows], codes[1, rows], FOLDS):
            weights, biases = _weigh(layers[:, ~fold], targets[~fold])
            unseen[fold] = np.tensordot(weights, layers[:, fold], 1) + biases
        weights, biases = _weigh(layers, targets)
    # Weights flatter the rows that they were fitted on, and few rows most. So they shrink by the mean of
    # the factors, each as likely as it makes the rows of the other folds.
    losses = np.array([cross_entropy(factor * unseen, targets)[0] for factor in FACTORS]) + DOUBT * FACTORS
    factor = np.average(FACTORS, weights=np.exp(losses.min() - losses))
    return factor * weights, factor * biases


def _weigh(layers: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and biases with the least mean cross-entropy, under a normal prior on each."""
    n_rows = max(len(targets), 1)

    def add_prior(cost: Cost, weights: np.ndarray, biases: np.ndarray) -> Cost:
        deviations = np.append(weights / WEIGHT_SPREAD, biases / BIAS_SPREAD)
        return Cost(
            value=(cost.value + np.square(deviations).sum() / 2) / n_rows,
            by_weight=(cost.by_weight + weights / WEIGHT_SPREAD**2) / n_rows,
            by_bias=(cost.by_bias + biases / BIAS_SPREAD**2) / n_rows,
        )

    # The mixed kernel keeps a little weight, so that it decides where no row can be held out.
    is_mixed = np.arange(len(layers)) == len(layers) - len(VOTES) - 1
    return fit_weights(
        layers,
        lambda scores: cross_entropy(scores, targets),
        add_prior,
        start=np.where(is_mixed, 5.0, 0.0),
        floors=np.where(is_mixed, 0.1, 0.0),
    )
