"""A lesion's outline, estimated from a box around it.

Each voxel is scored by whether it looks more like the box's core or its surroundings, and by how central
it is. Where the two look alike, that leaves an ellipsoid.
"""

import numpy as np

from descriptors.volume.patches import SURROUND, patch_around, sample
from descriptors.volume.regions import Region, pieces, sizes

# Radii, where 1 touches the faces of the box.
_CORE, _EXPECTED, _AROUND = 0.6, 0.9, (1.1, 1.5)
_LEVEL = 0.3  # Of the way from the surroundings to the core. Readers outline a blurred edge generously.
_SWAY = 0.5  # Looks count up to this far from that level, so that calcium or air counts no more than tissue.
_LEAST_NOISE = 5  # Hounsfield units.


def outline(image: np.ndarray, spacing: np.ndarray, box: Region) -> Region:
    """One solid piece. Its mask has the size of the box, whose sides thus stay the lesion's lengths."""
    from scipy.ndimage import binary_fill_holes, gaussian_filter

    patch = patch_around(image, spacing, box)
    z, y, x = np.ix_(*((2 * np.arange(n) + 1 - n) / (n - 2 * SURROUND) for n in patch.image.shape))
    radius = np.sqrt(z * z + y * y + x * x)
    smooth = gaussian_filter(patch.image, 0.5)
    outside = smooth[(radius > _AROUND[0]) & (radius <= max(_AROUND[1], radius[radius > _AROUND[0]].min()))]
    around = np.median(outside)
    lead = np.median(smooth[radius <= max(_CORE, radius.min())]) - around
    trust = abs(lead) / (abs(lead) + np.median(np.abs(outside - around)) / 2 + _LEAST_NOISE)
    looks = ((smooth - around) / (lead or 1) - _LEVEL).clip(-_SWAY, _SWAY)
    score = trust * looks + (_EXPECTED - radius) / 2

    levels, *across = (
        (np.arange(side) - (side - 1) / 2) * size / patch.step + (steps - 1) / 2
        for side, size, steps in zip(box.mask.shape, spacing, score.shape, strict=True)
    )
    mask = np.array([sample(score, [level, *across])[0] > 0 for level in levels[:, None]])
    if not mask.any():  # A box of very few voxels.
        return box
    numbers = pieces(mask)
    return Region(box.corner, binary_fill_holes(numbers == sizes(numbers).argmax()))
