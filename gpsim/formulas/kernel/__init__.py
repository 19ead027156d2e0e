"""Compiled code. It takes arrays and knows nothing of labels, files or settings."""
