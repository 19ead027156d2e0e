"""Formulas: their operators, their text, and their simplification."""
