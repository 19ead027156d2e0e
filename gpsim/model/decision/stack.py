"""The default decision: kernel scores and the formulas' votes, weighted and put through a softmax."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpsim.core.threads import one_blas_thread
from gpsim.model.decision.ridge import Kernels, cross_entropy, deal, powered, similarity
from gpsim.model.decision.weights import Cost, fit_weights

VOTES = "own formula's vote", "all formulas' votes"  # The layers of `decision.support`.
# Prior deviations. They keep weights finite where the held-out rows have no mistake.
WEIGHT_SPREAD, BIAS_SPREAD = 10, 0.5
FOLDS, FACTORS = 5, np.linspace(0.02, 1.1, 55)
DOUBT = 5  # The evidence, in nats, that full confidence takes. Among a few rows, some kernel is lucky.


class Stack(NamedTuple):
    powers: np.ndarray  # These three as in `Kernels`.
    mixes: np.ndarray
    duals: np.ndarray
    weights: np.ndarray  # Of each kernel, then of each kind of vote.
    biases: np.ndarray  # Of each class.

    @property
    def counts_votes(self) -> bool:
        return bool(self.weights[len(self.mixes) :].any())

    def named_weights(self, descriptors: list[str]) -> dict[str, float]:
        names = *(f"{name} kernel" for name in descriptors), "mixed kernel", *VOTES
        return dict(zip(names, self.weights.tolist(), strict=True))

    def similarities(self, leaves: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each kernel that has weight: its number, and its values (query, reference)."""
        terms = powered(leaves, self.powers)
        for i in np.flatnonzero(self.weights[: len(self.mixes)]).tolist():
            # In float64, so that the shape of the block cannot show in a product.
            yield i, similarity(terms, self.mixes[i]).astype(np.float64)

    def ranked(self, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one query, the references' order and likeness: the kernels' mean by weight, from 0 to 1."""
        total = sum(self.weights[i] * kernel[0] for i, kernel in self.similarities(leaves[:, None]))
        likeness = total / self.weights[: len(self.mixes)].sum()
        return np.argsort(-likeness, kind="stable"), likeness

    def terms(self, leaves: np.ndarray, support: np.ndarray | None = None) -> np.ndarray:
        """What each weight adds to the log-odds: (weight, query, class)."""
        layers = np.zeros((len(self.weights), leaves.shape[1], len(self.biases)))
        for i, kernel in self.similarities(leaves):
            layers[i] = evidence(kernel @ self.duals[i])
        if support is not None:
            layers[len(self.mixes) :] = support
        return layers * self.weights[:, None, None]

    def probabilities(self, leaves: np.ndarray, support: np.ndarray | None = None) -> np.ndarray:
        scores = self.terms(leaves, support).sum(axis=0) + self.biases
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def evidence(scores: np.ndarray) -> np.ndarray:
    """A ridge score is roughly a probability, so near 0 a step counts for more, as in a logarithm."""
    return 0.4 * np.arcsinh(4 * scores)


def fit_stack(kernels: Kernels, rows: np.ndarray | None = None, support: np.ndarray | None = None) -> Stack:
    """Non-negative weights with the least cross-entropy on held-out scores, which also calibrates them.

    `support` has the votes on `rows` of the sample, by formulas that never saw those.
    Without it, votes get no weight.
    """
    codes, n_classes = kernels.codes, kernels.held.shape[2]
    rows = np.arange(codes.shape[1]) if rows is None else rows
    support = np.zeros((len(VOTES), len(rows), n_classes)) if support is None else support
    layers = np.concatenate([evidence(kernels.held[:, rows]), support])
    targets = np.eye(n_classes)[codes[0, rows]] * kernels.judged[rows, None]
    unseen = np.empty(targets.shape)
    with one_blas_thread():
        for fold in np.arange(FOLDS)[:, None] == deal(codes[:, rows], FOLDS):
            weights, biases = _weigh(layers[:, ~fold], targets[~fold])
            unseen[fold] = np.tensordot(weights, layers[:, fold], 1) + biases
        weights, biases = _weigh(layers, targets)
    # Weights flatter the rows that they were fitted on, and few rows most. So they shrink by the mean of
    # the factors, each as likely as it makes the rows of the other folds.
    losses = np.array([cross_entropy(factor * unseen, targets)[0] for factor in FACTORS]) + DOUBT * FACTORS
    factor = np.average(FACTORS, weights=np.exp(losses.min() - losses))
    return Stack(kernels.powers, kernels.mixes, kernels.duals, factor * weights, factor * biases)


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
