"""The default decision: kernel scores and the formulas' votes, weighted and put through a softmax."""

from typing import NamedTuple

import numpy as np

from gpsim.ridge import Kernels, cross_entropy, judged, powered, similarity
from gpsim.threads import one_blas_thread

VOTES = "own formula's vote", "all formulas' votes"  # The layers of `decision.support`.
SPREAD = 10  # The prior deviation of a weight, which keeps it finite where held-out rows make no mistake.


class Stack(NamedTuple):
    powers: np.ndarray  # These three as in `Kernels`.
    mixes: np.ndarray
    duals: np.ndarray
    weights: np.ndarray  # Of each kernel, each kind of vote, and the classes' shares of the references.

    def named_weights(self, descriptors: list[str]) -> dict[str, float]:
        names = *(f"{name} kernel" for name in descriptors), "mixed kernel", *VOTES, "class sizes"
        return dict(zip(names, self.weights.tolist(), strict=True))

    def probabilities(self, leaves: np.ndarray, support: np.ndarray, shares: np.ndarray) -> np.ndarray:
        terms, n_kernels = powered(leaves, self.powers), len(self.mixes)
        scores = np.tensordot(self.weights[n_kernels:-1], support, 1) + self.weights[-1] * np.log(shares)
        for weight, mix, dual in zip(self.weights, self.mixes, self.duals, strict=False):
            if weight:  # In float64, so that the shape of the block cannot show.
                scores += weight * (similarity(terms, mix).astype(np.float64) @ dual)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def fit_stack(
    kernels: Kernels, codes: np.ndarray, rows: np.ndarray | None = None, support: np.ndarray | None = None
) -> Stack:
    """Non-negative weights with the least cross-entropy on held-out scores, which also calibrates them.

    `support` has the votes on `rows`, by formulas that never saw those. Without it, votes get no weight.
    """
    from scipy.optimize import minimize

    classes, groups = codes
    rows, shares = np.arange(len(classes)) if rows is None else rows, np.bincount(classes) / len(classes)
    shape = len(rows), len(shares)
    support = np.zeros((len(VOTES), *shape)) if support is None else support
    layers = np.concatenate([kernels.held[:, rows], support, [np.broadcast_to(np.log(shares), shape)]])
    targets = np.eye(len(shares))[classes[rows]] * judged(classes, groups)[rows, None]
    learned = np.arange(len(layers)) == len(kernels.mixes) - 1

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = cross_entropy(np.tensordot(weights, layers, 1), targets)
        gradient = np.tensordot(layers, slope, 2) + weights / SPREAD**2
        return (value + weights @ weights / (2 * SPREAD**2)) / len(rows), gradient / len(rows)

    with one_blas_thread():
        # The learned kernel keeps a little weight, so that it decides where no row can be held out.
        weights = minimize(loss, 5.0 * learned, jac=True, bounds=[(0.1 * one, None) for one in learned]).x
    return Stack(kernels.powers, kernels.mixes, kernels.duals, weights)
