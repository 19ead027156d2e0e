"""Weighing several sources of evidence, for the stack of a classifier and the blend of an annotator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From scores (row, class) to their loss and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Cost(NamedTuple):
    """A value to be minimised, with its gradient by the weights and by the biases."""

    value: float
    by_weight: np.ndarray
    by_bias: np.ndarray


def fit_weights(
    evidence: np.ndarray,
    loss: Loss,
    add_prior: Callable[[Cost, np.ndarray, np.ndarray], Cost],
    start: np.ndarray,
    floors: np.ndarray | float = 0.0,
    offsets: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and biases whose scores, Σ weight · evidence + offsets + biases, cost least.

    `evidence` has the axes (source, row, class). The weights, one for each source, begin at `start` and stay
    at or above `floors`. The biases, one for each class, begin at 0 and are free.
    `add_prior(cost, weights, biases)` turns the loss at those weights and biases into the whole cost.
    """
    from scipy.optimize import minimize

    n_sources, _, n_classes = evidence.shape

    def cost_at(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = np.split(point, [n_sources])
        value, slope = loss(np.tensordot(weights, evidence, 1) + offsets + biases)
        misfit = Cost(value, by_weight=np.tensordot(evidence, slope, 2), by_bias=slope.sum(axis=0))
        cost = add_prior(misfit, weights, biases)
        return cost.value, np.append(cost.by_weight, cost.by_bias)

    bounds = [(floor, None) for floor in np.broadcast_to(floors, n_sources)] + [(None, None)] * n_classes
    first = np.append(start, np.zeros(n_classes))
    best = minimize(cost_at, first, method="L-BFGS-B", jac=True, bounds=bounds).x
    return best[:n_sources], best[n_sources:]
