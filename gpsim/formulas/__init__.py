"""This layer defines formulas, and reads, simplifies, shows and computes them."""
