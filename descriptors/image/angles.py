"""Binning a gradient's angle. Comparing slopes avoids atan2, and vectorises.

EOAC keeps a loop of its own: with its 18 slopes, a call to `steepness` is several times as slow.
"""

import numpy as np

from descriptors.jit import inner


def limits(first: float, step: float) -> tuple[float, ...]:
    """The slopes at which one bin ends and the next begins in the first quadrant, from degrees."""
    return tuple(np.tan(np.radians(np.arange(first, 90, step))).tolist())


@inner
def steepness(gx: float, gy: float, slopes: tuple[float, ...]) -> int:
    """The bin of the gradient's mirror image in the first quadrant."""
    slope = abs(np.float64(gy) / gx)
    count = 0
    for limit in slopes:
        count += int(slope > limit)
    return count
