"""What a tree is scored by: how early it ranks each query's own class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gpsim.formulas.operators import Tree


@dataclass(frozen=True)
class Problem:
    """Queries that each rank the references outside their own group."""

    leaves: np.ndarray  # float32 (leaf, query, reference), none negative.
    queries: np.ndarray  # Two rows of integer codes: labels, then groups.
    references: np.ndarray  # The same. A query that is also a reference has the same group in both.

    @cached_property
    def depths(self) -> np.ndarray:
        """How many ranks count for each query: as many as there are references with its label."""
        return np.bincount(self.references[0], minlength=self.queries[0].max() + 1)[self.queries[0]]


def hits(problems: Sequence[Problem], trees: Sequence[Tree], depth: int) -> np.ndarray:
    """Count, for each tree and each rank up to `depth`, the queries that find their label there."""
    # Settings name an objective, and reading those should not load the compiler.
    from gpsim.formulas.kernel.program import compile_trees
    from gpsim.formulas.kernel.ranking import count_hits

    program = compile_trees(trees, len(problems[0].leaves))
    total = np.zeros((len(trees), depth), np.uint32)
    for problem in problems:
        arrays = map(np.ascontiguousarray, (problem.leaves, problem.queries, problem.references))
        counts = count_hits(program, *arrays, problem.depths)[:, :depth]
        total[:, : counts.shape[1]] += counts
    return total


class Objective(ABC):
    """A fitness, of which more is better. It is a mean over queries, so that workers can share those out."""

    name: ClassVar[str]

    @abstractmethod
    def weights(self, depth: int) -> np.ndarray:
        """Return what a hit is worth at each of the first ranks.

        The kernel ranks no deeper than the class's size.
        """

    def tally(self, problems: Sequence[Problem], trees: Sequence[Tree], depth: int) -> np.ndarray:
        """Return integers for each tree, so that blocks of queries add up exactly, on any worker."""
        return hits(problems, trees, depth)

    def fitness(self, tally: np.ndarray, n_queries: int) -> list[float]:
        """Return each tree's fitness, from the sum of the tallies of all its queries."""
        # Not a BLAS product, whose rounding would depend on how many trees are scored together.
        return ((tally * self.weights(tally.shape[1])).sum(axis=1) / n_queries).tolist()


class FFP4(Objective):
    """The paper's fitness: Σ rᵢ · 7 · 0.982ⁱ, where rᵢ is 1 if rank i is a hit."""

    name = "ffp4"

    def weights(self, depth: int) -> np.ndarray:
        return 7 * 0.982 ** np.arange(1, depth + 1)


OBJECTIVES: dict[str, Objective] = {objective.name: objective for objective in (FFP4(),)}
