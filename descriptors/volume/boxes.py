"""A lesion's outline, estimated from a box around it."""

import numpy as np

from descriptors.volume.regions import Region


def outline(image: np.ndarray, spacing: np.ndarray, box: Region) -> Region:
    """The ellipsoid that fills the box."""
    z, y, x = np.ix_(*((2 * np.arange(side) + 1) / side - 1 for side in box.mask.shape))
    return Region(box.corner, z * z + y * y + x * x <= 1)
