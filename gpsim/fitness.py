"""FFP4, the fitness of a formula: how early it ranks each query's own class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpsim.kernel.program import compile_trees
from gpsim.kernel.ranking import count_hits
from gpsim.operators import Tree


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

    def hits(self, trees: Sequence[Tree]) -> np.ndarray:
        """For each tree and rank, how many queries find their label there. Blocks of queries add up."""
        program = compile_trees(trees, len(self.distances))
        arrays = map(np.ascontiguousarray, (self.distances, self.queries, self.references))
        return count_hits(program, *arrays, self.depths)[:, : self.depths.max()]

    def ffp4(self, trees: Sequence[Tree]) -> list[float]:
        """The mean over queries of Σ rᵢ · 7 · 0.982ⁱ, where rᵢ is 1 if rank i is a hit."""
        hits = self.hits(trees)
        weights = 7 * 0.982 ** np.arange(1, hits.shape[1] + 1)
        # Not a BLAS product, whose rounding would depend on how many trees are scored together.
        return ((hits * weights).sum(axis=1) / len(self.depths)).tolist()
