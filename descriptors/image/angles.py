"""Binning a gradient's angle modulo 180°. Comparing slopes avoids atan2, and vectorises."""

import numpy as np

from descriptors.jit import jit


def limits(first: float, step: float) -> tuple[float, ...]:
    """The slopes at which one bin ends and the next begins in the first quadrant, from degrees."""
    return tuple(np.tan(np.radians(np.arange(first, 90, step))).tolist())


@jit
def steepness(gx: float, gy: float, slopes: tuple[float, ...]) -> int:
    """The bin of the gradient's mirror image in the first quadrant."""
    slope = abs(np.float64(gy) / gx)
    count = 0
    for k in range(len(slopes)):
        count += slope > slopes[k]
    return count


@jit
def centred_bin(gx: float, gy: float, slopes: tuple[float, ...]) -> int:
    """The gradient's bin, where one bin is centred on 0° and another on 90°."""
    angle = steepness(gx, gy, slopes)
    return 2 * len(slopes) - angle if (gx * gy < 0) & (angle > 0) else angle
