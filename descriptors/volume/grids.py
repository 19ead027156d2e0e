"""Where voxels are in the patient, and turning arrays so that all cases lie alike."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

TOLERANCE = 0.1  # Of a voxel. Headers hold rounded numbers.


class Grid(NamedTuple):
    """Arrays are indexed (z, y, x), and so are positions: millimetres to the head, the back and the left."""

    shape: tuple[int, ...]
    origin: np.ndarray  # The centre of the first voxel.
    steps: np.ndarray  # A row for each array axis: the way from one voxel to the next.

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

    def __str__(self) -> str:
        """In the order of the file's header, which is x, y, z."""

        def listed(numbers: np.ndarray, glue: str = ", ") -> str:
            return glue.join(f"{round(x, 4) + 0:g}" for x in numbers[::-1])

        axes = " ".join(f"({listed(axis)})" for axis in (self.steps / self.spacing[:, None])[::-1])
        return (
            f"{listed(np.array(self.shape), ' × ')} voxels of {listed(self.spacing, ' × ')} mm, "
            f"origin ({listed(self.origin)}), axes {axes}"
        )

    def turn(self, array: np.ndarray) -> np.ndarray:
        """A view of this grid's array whose axes run as nearly as can be to the head, back and left."""
        order, flipped = self._turning()
        return np.flip(array.transpose(order), tuple(np.flatnonzero(flipped)))

    def turned(self) -> "Grid":
        """The grid of what `turn` gives."""
        order, flipped = self._turning()
        shape, steps = np.array(self.shape)[order], self.steps[order]
        origin = self.origin + ((shape - 1) * flipped) @ steps
        return Grid(tuple(shape.tolist()), origin, np.where(flipped[:, None], -steps, steps))

    def indices(self, voxels: np.ndarray, other: "Grid") -> np.ndarray:
        """Where rows of voxel indices of another grid fall in this one."""
        return (other.origin + voxels @ other.steps - self.origin) @ np.linalg.inv(self.steps)

    def offset(self, other: "Grid") -> np.ndarray | None:
        """The whole voxels by which another grid is shifted, or None if its voxels are not this grid's."""
        corners = np.array(list(product(*((0, max(side - 1, 1)) for side in other.shape))))
        shifts = self.indices(corners, other) - corners
        whole = np.rint(shifts[0])
        return whole.astype(int) if np.abs(shifts - whole).max() <= TOLERANCE else None

    def _turning(self) -> tuple[list[int], np.ndarray]:
        cosines = self.steps / self.spacing[:, None]
        order = max(map(list, permutations(range(3))), key=lambda axes: np.abs(cosines[axes]).trace())
        return order, cosines[order].diagonal() < 0
