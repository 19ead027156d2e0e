"""The lesion and what surrounds it, on cubic voxels, so that filters mean the same in every scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from descriptors.jit import empty, jit
from descriptors.volume.regions import Region

SURROUND = 12  # Steps on every side of the lesion.
_MOST_STEPS = 80  # Across the lesion. A step is 1 mm unless the lesion is longer than this.
_FAR = 2**30  # Beyond any squared distance.


@dataclass(frozen=True, eq=False)
class Patch:
    image: np.ndarray  # float32.
    mask: np.ndarray  # Never empty.
    step: float  # Millimetres.

    @cached_property
    def distance(self) -> np.ndarray:
        """Steps from the lesion's surface: negative inside it."""
        inner = (slice(SURROUND - 1, 1 - SURROUND),) * 3
        distance = _distance_to(self.mask).astype(np.float32) - 0.5
        distance[self.mask] = 0.5 - _distance_to(~self.mask[inner])[self.mask[inner]]
        return distance

    @cached_property
    def widest(self) -> tuple[int, ...]:
        """The axial, coronal and sagittal planes that cut most of the lesion."""
        return tuple(int(self.mask.sum(axis=others).argmax()) for others in ((1, 2), (0, 2), (0, 1)))


def _distance_to(mask: np.ndarray) -> np.ndarray:
    """The Euclidean distance transform, an axis at a time. A patch is small enough to try every voxel."""
    squares = np.where(mask, np.int32(0), np.int32(_FAR))
    for _ in range(3):
        squares = _along_columns(np.ascontiguousarray(squares)).transpose(1, 2, 0)
    return np.sqrt(squares, order="C")


@jit
def _along_columns(squares: np.ndarray) -> np.ndarray:
    """For each voxel, the least sum of a value in its column and the squared distance to that."""
    depth, height, width = squares.shape
    out = empty(squares.shape, np.int32)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                out[z, y, x] = _FAR
            for other in range(height):
                for x in range(width):
                    out[z, y, x] = min(out[z, y, x], np.int32(squares[z, other, x] + (y - other) ** 2))
    return out


def patch_around(image: np.ndarray, spacing: np.ndarray, region: Region) -> Patch:
    lengths = spacing * region.mask.shape
    step = max(1.0, float(lengths.max()) / _MOST_STEPS)
    places = [
        centred(count + 2 * SURROUND, step / spacing[axis], region, axis)
        for axis, count in enumerate(np.ceil(lengths / step - 1e-3).astype(int))
    ]
    share = sample(np.pad(region.mask, 1), [at + 1 - c for at, c in zip(places, region.corner, strict=True)])
    mask = np.zeros(share.shape, bool)
    inner = (slice(SURROUND, -SURROUND),) * 3
    mask[inner] = share[inner] >= min(0.5, share[inner].max())  # A lesion may be thinner than a step.
    return Patch(sample(image, places), mask, step)


def centred(count: int, stride: float, region: Region, axis: int) -> np.ndarray:
    """Evenly spaced places along an axis of the scan, in voxels, around the middle of a region."""
    middle = (region.corner[axis] + region.end[axis] - 1) / 2
    return middle + (np.arange(count) - (count - 1) / 2) * stride


def sample(array: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
    """Linear interpolation at rising places along each axis. Beyond an edge, the edge goes on."""
    places = [at.clip(0, side - 1) for at, side in zip(places, array.shape, strict=True)]
    array = array[tuple(slice(int(at[0]), int(at[-1]) + 2) for at in places)]
    for axis, at in enumerate(places):
        below = at.astype(int) - int(at[0])
        share = (at % 1).astype(np.float32).reshape(-1, *[1] * (array.ndim - 1 - axis))
        low = array.take(below, axis).astype(np.float32)
        array = low + (array.take(below + 1, axis, mode="clip") - low) * share
    return array
