"""Errors, files, limits and progress: what every other layer builds on."""
