"""Reading users' files, indexing, the store, distances and splits."""
