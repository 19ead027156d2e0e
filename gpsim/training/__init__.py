"""From a store or arrays to a model, and the run that records it."""
