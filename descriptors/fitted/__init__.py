"""Descriptors whose vectors depend on the training items.

Each method is a module with `fit(inputs) -> State`, `transform(state, inputs) -> Vectors` and
`distances(queries, references)`. Its inputs are an array with an entry or a row per item.
"""

from descriptors.fitted import standard, tfidf, words

METHODS = {"standard": standard, "tfidf": tfidf, "words": words}
