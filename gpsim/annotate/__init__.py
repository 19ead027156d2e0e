"""Answering a structured report's questions from a case's features. See docs/annotation.md."""
