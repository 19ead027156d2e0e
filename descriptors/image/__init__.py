"""Global image descriptors, one per module, and the pieces they share."""
