"""Text as TF-IDF vectors of unit length (Salton and Buckley, 1988)."""

import re
import unicodedata
from collections import Counter

import numpy as np
from scipy.sparse import csr_array

from descriptors.arrays import State


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def fit(texts: np.ndarray) -> State:
    """The words of n texts, each with idf = 1 + ln((1 + n) / (1 + the texts that have it))."""
    having = Counter(word for text in texts for word in set(_words(text)))
    vocabulary = sorted(having)
    counts = np.array([having[word] for word in vocabulary], np.float64)
    return {"vocabulary": np.array(vocabulary, object), "idf": 1 + np.log((1 + len(texts)) / (1 + counts))}


def transform(state: State, texts: np.ndarray) -> csr_array:
    """(1 + ln count) · idf for each known word.

    A text with none gets a last column of its own. As a zero vector it would be near to every text.
    """
    places = {word: i for i, word in enumerate(state["vocabulary"])}
    idf = np.append(state["idf"], 1)
    values, columns, starts = list[float](), list[int](), [0]
    for text in texts:
        counts = Counter(places[word] for word in _words(text) if word in places) or {len(places): 1}
        own = sorted(counts)
        weights = (1 + np.log([counts[column] for column in own])) * idf[own]
        values += (weights / np.sqrt(np.square(weights).sum())).tolist()
        columns += own
        starts.append(len(columns))
    return csr_array((values, columns, starts), (len(texts), len(places) + 1), dtype=np.float32)


def distances(queries: csr_array, references: csr_array) -> np.ndarray:
    """Euclidean, which is √(2 − 2 cos). SciPy adds a pair's products in column order, in any block."""
    a, b = queries.astype(np.float64), references.astype(np.float64)
    square_a, square_b = (x.multiply(x).sorted_indices() @ np.ones(x.shape[1]) for x in (a, b))
    squares = square_a[:, None] + square_b - 2 * (a @ b.T).toarray()
    return np.sqrt(squares.clip(0)).astype(np.float32)
