"""Formulas: their operators, and the ways to write them."""
