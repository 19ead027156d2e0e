"""Folds for cross-validation over several questions at once."""

import numpy as np

from gpsim.data.splits import codes


def draw_folds(answers: np.ndarray, units: np.ndarray, count: int, *stream: int) -> np.ndarray:
    """Each row's fold. Units stay whole, and each answer is spread as evenly as that allows.

    `answers` has a column for each question. With fewer than `count` units, each is a fold.
    """
    units, random = codes(units.tolist()), np.random.default_rng(stream)
    kinds = codes((column, answer) for row in answers for column, answer in enumerate(row))
    contents = np.zeros((units.max() + 1, kinds.max() + 1), np.int64)
    np.add.at(contents, (units.repeat(answers.shape[1]), kinds), 1)
    sizes, rarity = np.bincount(units), 1 / contents.sum(axis=0)
    held, filled, folds = np.zeros((count, len(rarity))), np.zeros(count), np.empty(len(sizes), np.int64)
    for unit in sorted(random.permutation(len(sizes)), key=lambda unit: -sizes[unit]):
        crowding = (held * (contents[unit] * rarity)).sum(axis=1)
        folds[unit] = fold = np.lexsort((crowding, filled))[0]
        held[fold] += contents[unit]
        filled[fold] += sizes[unit]
    return folds[units]
