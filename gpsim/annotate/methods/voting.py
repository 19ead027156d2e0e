"""The paper's weighted vote of the nearest cases, for many candidate features at once."""

import numpy as np

from descriptors.jit import empty, jit
from gpsim.annotate.methods.method import Target, Verdict

TOLERANCE = 1e-6  # Equal votes may round differently in float32.
LANES = 256  # Features at a time, so that a query's distances stay in cache.


def vote(squared: np.ndarray, target: Target, k: int) -> Verdict:
    """Let the k nearest rows vote, by squared distances (query, row). One at infinity or NaN has no say."""
    # One constant feature adds nothing to the distances.
    queries, references = (np.zeros((count, 1), np.float32) for count in squared.shape)
    with np.errstate(over="ignore"):
        base = np.ascontiguousarray(np.where(np.isnan(squared), np.inf, squared), np.float32)
    scores = shares(base, queries, references, target.values, min(k, len(references)))[..., 0]
    return Verdict(scores, leading(scores), base)


def leading(scores: np.ndarray) -> np.ndarray:
    """Return a mask of the labels, on axis 1, that share the most votes. With no votes, none does."""
    return scores >= scores.max(axis=1, keepdims=True) - TOLERANCE


@jit
def shares(
    base: np.ndarray, queries: np.ndarray, references: np.ndarray, values: np.ndarray, k: int
) -> np.ndarray:
    """Return the voters' mean of `values` as (query, label, feature), were each feature added to `base`.

    `base` has squared distances (query, reference).

    The k nearest have the weight c · s₁ / sᵢ, of which c · s₁ cancels in a share. Those at distance 0 decide
    alone, and of equally distant references the earlier is nearer. With no voter the result is NaN.
    The innermost loops run over features and have no branches, so they become vector code.
    """
    n_references, n_features = references.shape
    result = empty((len(queries), values.shape[1], n_features), np.float64)
    zero, one, far = np.float32(0), np.float32(1), np.float32(np.inf)
    for start in range(0, n_features, LANES):
        width = min(LANES, n_features - start)
        block = np.ascontiguousarray(references[:, start : start + width])
        squared = empty(block.shape, np.float32)
        best = empty((k, width), np.float32)  # The k least squared distances, in order.
        carry = empty(width, np.float32)  # A distance on its way through `best`, and later a voter's weight.
        room = empty(width, np.float32)
        votes = empty((values.shape[1], width), np.float64)
        total = empty(width, np.float64)
        for i in range(len(queries)):
            query = queries[i, start : start + width]
            first, last = best[0], best[k - 1]
            best[:] = far
            room[:] = zero
            votes[:] = 0
            total[:] = 0
            for j in range(n_references):
                row = squared[j]
                reference = block[j]
                offset = base[i, j]
                for f in range(width):
                    row[f] = carry[f] = offset + (query[f] - reference[f]) * (query[f] - reference[f])
                for rank in range(k):
                    kept = best[rank]
                    for f in range(width):
                        a, b = kept[f], carry[f]
                        kept[f], carry[f] = a if a < b else b, a if a > b else b
            for rank in range(k):  # How many of the k lie at the last one's distance.
                kept = best[rank]
                for f in range(width):
                    room[f] += one if kept[f] == last[f] else zero
            for j in range(n_references):
                row = squared[j]
                for f in range(width):
                    d, edge, left = row[f], last[f], room[f]
                    weight = one / np.sqrt(d) if (d < edge) | ((d == edge) & (left > zero)) else zero
                    carry[f] = weight if first[f] > zero else one if d == zero else zero
                    room[f] = left - (one if d == edge else zero)
                for f in range(width):
                    total[f] += carry[f]
                for label in range(len(votes)):
                    if values[j, label]:
                        tally = votes[label]
                        value = values[j, label]
                        for f in range(width):
                            tally[f] += value * carry[f]
            for label in range(len(votes)):
                tally = votes[label]
                out = result[i, label, start : start + width]
                for f in range(width):
                    out[f] = tally[f] / total[f]
    return result
