"""Descriptors whose vectors depend on the training items.

Each method is a module with `fit(inputs) -> State`, `transform(state, inputs) -> Vectors` and
`distances(queries, references)`. Its inputs are an object array with an entry per item.
"""

from descriptors.fitted import tfidf, words

METHODS = {"tfidf": tfidf, "words": words}
