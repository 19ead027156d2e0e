"""FFP4, the fitness of a formula: how early it ranks each query's own class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpsim.formulas.kernel.program import compile_trees
from gpsim.formulas.kernel.ranking import count_hits
from gpsim.formulas.operators import Tree


@dataclass(frozen=True)
class Problem:
    """Queries that each rank the references outside their own group."""

    distances: np.ndarray  # float32 (leaf, query, reference), none negative.
    queries: np.ndarray  # Two rows of integer codes: labels, then groups.
    references: np.ndarray  # The same. A query that is also a reference has the same group in both.

    @cached_property
    def depths(self) -> np.ndarray:
        """How many ranks count for each query: as many as there are references with its label."""
        return np.bincount(self.references[0], minlength=self.queries[0].max() + 1)[self.queries[0]]


def hits(problems: Sequence[Problem], trees: Sequence[Tree], depth: int) -> np.ndarray:
    """For each tree and each rank up to `depth`, how many queries find their label there.

    These are integers, so blocks of queries add up exactly, in any order and on any worker.
    """
    program = compile_trees(trees, len(problems[0].distances))
    total = np.zeros((len(trees), depth), np.uint32)
    for problem in problems:
        arrays = map(np.ascontiguousarray, (problem.distances, problem.queries, problem.references))
        counts = count_hits(program, *arrays, problem.depths)[:, :depth]
        total[:, : counts.shape[1]] += counts
    return total


def ffp4(hits: np.ndarray, n_queries: int) -> list[float]:
    """The mean over queries of Σ rᵢ · 7 · 0.982ⁱ, where rᵢ is 1 if rank i is a hit."""
    weights = 7 * 0.982 ** np.arange(1, hits.shape[1] + 1)
    # Not a BLAS product, whose rounding would depend on how many trees are scored together.
    return ((hits * weights).sum(axis=1) / n_queries).tolist()
