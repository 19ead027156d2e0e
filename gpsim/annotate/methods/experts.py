"""The Gaussian processes that `auto` blends. Each weights the features in its own way, and none is tuned."""

from typing import NamedTuple

import numpy as np

RIDGES = np.geomspace(1e-3, 1e2, 16)
DOUBT = 0.05  # What a family that explains no more than chance still counts for.
MOST_STEPS = 8  # Of stepwise regression.


class Lesson(NamedTuple):
    """Training cases and queries, as normal scores."""

    table: np.ndarray
    queries: np.ndarray
    families: list[slice]


def promise(lesson: Lesson, targets: np.ndarray) -> np.ndarray:
    """Each feature's share of attention, by how far its family explains the centred targets beyond chance.

    A family's share grows only with the root of its size, so that 1,000 words do not drown 10 shape values.
    """
    explained = _explained(lesson.table - lesson.table.mean(axis=0), targets)
    chance, shares = np.square(targets).sum() / len(targets) + 1e-12, np.empty(len(explained))
    for family in lesson.families:
        own = explained[family]
        shares[family] = (max(own.mean() / chance - 1, 0) + DOUBT) / np.sqrt(len(own))
    return shares / shares.sum()


def predictions(lesson: Lesson, targets: np.ndarray) -> list[np.ndarray]:
    """Of centred targets, for signals spread over whole families, over many features, some, and a few."""
    table, queries, _ = lesson
    prior, strength = promise(lesson, targets), _explained(table - table.mean(axis=0), targets) + 1e-9
    weightings = prior, prior * strength, prior * strength**4, stepwise(table, targets)
    both = np.asfortranarray(np.vstack([table, queries]))  # Each weighting takes some of its columns.
    return [_ridge(both, targets, weights) for weights in weightings]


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
        left -= np.outer(unit, unit @ left)
    return chosen


def _explained(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.square(targets.T @ table).sum(axis=0) / (np.einsum("ij,ij->j", table, table) + 1e-6)


def _ridge(both: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A Gaussian process with a linear plus an RBF kernel, and the noise that is likeliest.

    `both` has the training cases and then the queries.
    """
    count, used = len(targets), np.flatnonzero(weights > 1e-4 * weights.max())
    both = both[:, used]
    both -= both[:count].mean(axis=0)
    both *= np.sqrt(weights[used] / weights.sum())
    dot, lengths = both @ both[:count].T, np.square(both).sum(axis=1)
    kernel = dot + np.exp(dot - np.add.outer(lengths, lengths[:count]) / 2)
    values, vectors = np.linalg.eigh(kernel[:count])
    rotated, spectra = vectors.T @ targets, np.maximum(values, 0) + RIDGES[:, None]
    misfits = (1 / spectra) @ np.square(rotated).sum(axis=1)
    costs = count * np.log(misfits + 1e-12) + np.log(spectra).sum(axis=1)
    return kernel[count:] @ (vectors @ (rotated / spectra[costs.argmin(), :, None]))
