"""Descriptors whose vectors depend on the training items.

Each method is a module with `fit(inputs) -> State`, `transform(state, inputs) -> Vectors` and
`distances(queries, references)`. Its inputs are an array with an entry or a row per item.
"""

from descriptors.fitted import standard, tfidf, words

# `scaled` is for imported features, whose state training chooses: it may leave the columns as they are.
METHODS = {"standard": standard, "scaled": standard, "tfidf": tfidf, "words": words}
