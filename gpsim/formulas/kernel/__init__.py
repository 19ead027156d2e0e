"""The kernel is compiled code. It takes arrays and knows nothing of labels, files or settings."""
