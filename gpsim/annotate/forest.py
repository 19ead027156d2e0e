"""Extremely randomised trees (Geurts et al., 2006), as the weight that they give each training case.

Trees are grown with the queries in them and are never kept, so a model needs only the cases and a seed.
"""

import numpy as np

from descriptors.jit import jit

TREES = 300
DRAWN = 128  # Features that a tree may use, drawn with replacement.
TRIED = 0.4  # The share of those that a node tries.
LEAF = 2  # Cases, at least.


def neighbourhoods(
    table: np.ndarray, targets: np.ndarray, queries: np.ndarray, chances: np.ndarray, seed: int
) -> np.ndarray:
    """(query, case): the case's mean share of the query's leaf. `chances` are the features' to be drawn."""
    random = np.random.default_rng(seed)
    columns = random.choice(len(chances), (TREES, DRAWN), p=chances)
    both = np.ascontiguousarray(np.vstack([table, queries]), np.float32)
    return _grow(both, np.ascontiguousarray(targets, np.float32), columns, random) / TREES


@jit
def _grow(
    both: np.ndarray, targets: np.ndarray, columns: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """`both` has the training cases and then the queries. A node is a range of each in `order`."""
    n_cases, n_all = len(targets), len(both)
    weights, drawn = np.zeros((n_all - n_cases, n_cases)), np.empty((n_all, DRAWN), np.float32)
    cuts, sums = np.empty(DRAWN, np.float32), np.empty((targets.shape[1] + 2, DRAWN), np.float32)
    for tree in range(len(columns)):
        for row in range(n_all):
            for f in range(DRAWN):
                drawn[row, f] = both[row, columns[tree, f]]
        order, nodes = np.arange(n_all), [(0, n_cases, n_cases, n_all)]
        while nodes:
            low, high, first, last = nodes.pop()
            # Nodes without queries are grown too, or an answer would depend on the other queries.
            f = _best_cut(drawn, targets, order[low:high], cuts, sums, random)
            if f < 0:
                for query in order[first:last]:
                    for case in order[low:high]:
                        weights[query - n_cases, case] += 1 / (high - low)
            else:
                middle = _partition(drawn, f, cuts[f], order, low, high)
                between = _partition(drawn, f, cuts[f], order, first, last)
                nodes.append((low, middle, first, between))
                nodes.append((middle, high, between, last))
    return weights


@jit
def _best_cut(
    drawn: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    cuts: np.ndarray,
    sums: np.ndarray,
    random: np.random.Generator,
) -> int:
    """The feature whose random cut, left in `cuts`, most lowers the squared error. A leaf gives -1."""
    if len(rows) < 2 * LEAF:
        return -1
    a, b = drawn[rows[int(random.random() * len(rows))]], drawn[rows[int(random.random() * len(rows))]]
    share, sides, counts = np.float32(random.random()), sums[-1], sums[-2]
    for f in range(DRAWN):
        cuts[f] = a[f] + share * (b[f] - a[f])
    sums[:] = 0
    totals = np.zeros(targets.shape[1], np.float32)
    for row in rows:
        own = drawn[row]
        for f in range(DRAWN):
            sides[f] = np.float32(own[f] <= cuts[f])
        for f in range(DRAWN):
            counts[f] += sides[f]
        for t in range(len(totals)):
            value = targets[row, t] - targets[rows[0], t]  # A pure node then gains exactly nothing.
            if value != 0:
                totals[t] += value
                left = sums[t]
                for f in range(DRAWN):
                    left[f] += value * sides[f]
    gains, size = sides, np.float32(len(rows))
    gains[:] = 0
    for t in range(len(totals)):
        left, mean = sums[t], totals[t] / size
        for f in range(DRAWN):
            gains[f] += (left[f] - mean * counts[f]) ** 2 / (counts[f] * (size - counts[f]))
    best, most, start = -1, np.float32(0), int(random.random() * DRAWN)
    for step in range(DRAWN):
        if step >= TRIED * DRAWN and best >= 0:
            break
        f = (start + step) % DRAWN
        if min(counts[f], size - counts[f]) >= LEAF and gains[f] > most:
            best, most = f, gains[f]
    return best


@jit
def _partition(drawn: np.ndarray, f: int, cut: float, order: np.ndarray, low: int, high: int) -> int:
    for i in range(low, high):
        if drawn[order[i], f] <= cut:
            order[low], order[i] = order[i], order[low]
            low += 1
    return low
