"""A bag of visual words (Csurka et al., 2004), over each image's rows of up to 128 bytes.

The centres are rounded to bytes too. Every sum of products is then a whole number under 2²⁴, which float32
holds exactly, so BLAS gives the same bits in any order and on any number of threads.
"""

import numpy as np
from scipy.sparse import csr_array

from descriptors.arrays import State
from descriptors.distances import pairwise

WORDS = 1000
SHARE, MOST_SAMPLES = 0.05, 50_000
ROUNDS = 10
METRIC = "l2"
_BLOCK = 1024  # Rows compared with the centres at a time.


def fit(bags: np.ndarray) -> State:
    """k-means on a random share of the rows. With few distinct rows, each is a word."""
    rows, random = np.concatenate(list(bags)), np.random.default_rng(0)
    if not len(rows):
        return {"codebook": np.zeros((1, rows.shape[1]), np.uint8)}
    size = min(len(rows), MOST_SAMPLES, max(WORDS, round(SHARE * len(rows))))
    sample = rows[random.choice(len(rows), size, replace=False)]
    centres = random.permutation(np.unique(sample, axis=0))[:WORDS]
    for _ in range(ROUNDS):
        nearest = _nearest(sample, centres)
        members = csr_array((np.ones(size), (nearest, np.arange(size))), (len(centres), size))
        counts = members.sum(axis=1)
        centres[counts > 0] = np.rint((members @ sample)[counts > 0] / counts[counts > 0, None])
    return {"codebook": centres}


def transform(state: State, bags: np.ndarray) -> np.ndarray:
    """The share of each image's rows that is nearest to each word. No rows give zeros."""
    centres = state["codebook"].astype(np.float32)
    shares = np.zeros((len(bags), len(centres)), np.float32)
    for vector, bag in zip(shares, bags, strict=True):
        if len(bag):
            vector[:] = np.bincount(_nearest(bag, centres), minlength=len(centres)) / len(bag)
    return shares


def distances(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    return pairwise(queries, references, METRIC)


def _nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centre with the largest x·c − c·c / 2; of equals, the first."""
    centres = centres.astype(np.float32, copy=False)
    halves, found = np.einsum("ij,ij->i", centres, centres) / 2, []
    for start in range(0, len(rows), _BLOCK):
        scores = rows[start : start + _BLOCK].astype(np.float32) @ centres.T
        scores -= halves
        found.append(scores.argmax(axis=1))
    return np.concatenate(found)
