"""The method written out with sorts and loops. It takes only the spelling of trees from gpsim."""

from collections import Counter

import numpy as np

from gpsim.formulas.operators import unpack


def evaluate(tree, leaves):
    nodes = iter(unpack(tree))

    def value():
        code = next(nodes)
        if code >= 0:
            return leaves[code]
        a = value()
        if code == -4:
            return np.sqrt(np.abs(a))
        b = value()
        if code == -3:
            return np.divide(a, b, out=np.ones_like(a), where=b != 0)
        return a + b if code == -1 else a * b

    with np.errstate(all="ignore"):
        return value()


def height(tree):
    nodes = iter(unpack(tree))

    def below():
        code = next(nodes)
        return 0 if code >= 0 else 1 + max(below() for _ in range(1 if code == -4 else 2))

    return below()


def ffp4(values, query_labels, query_groups, labels, groups):
    total = 0.0
    for row, label, group in zip(values, query_labels, query_groups, strict=True):
        ranking = sorted(
            (value, other == label)
            for value, other, other_group in zip(row.tolist(), labels, groups, strict=True)
            if other_group != group and np.isfinite(value)
        )
        depth = list(labels).count(label)
        total += sum(7 * 0.982**rank for rank, (_, hit) in enumerate(ranking[:depth], 1) if hit)
    return total / len(values)


def nearest(row, k):
    return np.argsort(np.where(np.isfinite(row), row, np.inf), kind="stable")[:k]


def vote(rows, labels, k):
    """One query's class and share, from a row of values per formula."""
    labels, votes, seen = list(labels), Counter(), Counter()
    for row in rows:
        neighbours = [labels[i] for i in nearest(row, k)]
        votes[max(neighbours, key=neighbours.count)] += 1
        seen.update(neighbours)
    winner = max(votes, key=lambda label: (votes[label], seen[label], -labels.index(label)))
    return winner, votes[winner] / len(rows)
