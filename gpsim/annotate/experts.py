"""The Gaussian processes that `auto` blends. Each weights the features in its own way, and none is tuned."""

from typing import NamedTuple

import numpy as np

RIDGES = np.geomspace(1e-3, 1e2, 16)
MOST_STEPS = 8  # Of stepwise regression.


class Lesson(NamedTuple):
    """Training cases and queries as normal scores, with each feature's prior weight."""

    table: np.ndarray
    queries: np.ndarray
    prior: np.ndarray


def predictions(lesson: Lesson, targets: np.ndarray) -> list[np.ndarray]:
    """Of centred targets, for signals spread over all features, over many, over some, and in a few."""
    table, queries, prior = lesson
    strength = relevance(table, targets)
    weightings = prior, prior * strength, prior * strength**4, stepwise(table, targets)
    return [_ridge(table, targets, queries, weights) for weights in weightings]


def relevance(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How much of the centred targets each feature explains alone, relative to the best."""
    explained = _explained(table - table.mean(axis=0), targets) + 1e-9
    return explained / explained.max()


def stepwise(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A mask of the features that forward regression takes, while the extended BIC falls."""
    (n_cases, n_features), left = table.shape, table - table.mean(axis=0)
    chosen, error = np.zeros(n_features), np.square(targets).sum()
    freedom = max(1, np.linalg.matrix_rank(targets))
    for step in range(MOST_STEPS):
        gains = _explained(left, targets) * (1 - chosen)
        best, price = gains.argmax(), freedom * np.log(n_cases) + np.log(n_features)
        if step and not gains[best] > error * (1 - np.exp(-price / (n_cases * freedom))) + 1e-9:
            break
        chosen[best], error = 1, error - gains[best]
        unit = left[:, best] / (np.linalg.norm(left[:, best]) + 1e-12)
        left = left - np.outer(unit, unit @ left)
    return chosen


def _explained(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.square(targets.T @ table).sum(axis=0) / (np.einsum("ij,ij->j", table, table) + 1e-6)


def _ridge(table: np.ndarray, targets: np.ndarray, queries: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A Gaussian process with a linear plus an RBF kernel, and the noise that is likeliest."""
    (used,) = np.nonzero(weights > 1e-4 * weights.max())
    both = np.vstack([table, queries])[:, used]
    both = (both - both[: len(table)].mean(axis=0)) * np.sqrt(weights[used] / weights.sum())
    dot, lengths = both @ both[: len(table)].T, np.square(both).sum(axis=1)
    kernel = dot + np.exp(dot - np.add.outer(lengths, lengths[: len(table)]) / 2)
    values, vectors = np.linalg.eigh(kernel[: len(table)])
    rotated, spectra = vectors.T @ targets, np.maximum(values, 0) + RIDGES[:, None]
    costs = len(table) * np.log((1 / spectra) @ np.square(rotated).sum(axis=1) + 1e-12) + np.log(spectra).sum(
        axis=1
    )
    return kernel[len(table) :] @ (vectors @ (rotated / spectra[costs.argmin(), :, None]))
