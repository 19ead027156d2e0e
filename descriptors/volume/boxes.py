"""A lesion's outline, estimated from a box around it.

Each voxel is scored by whether it looks more like the box's core or its surroundings, and by how central
it is. Where the two look alike, that leaves an ellipsoid.
"""

import numpy as np

from descriptors.volume.patches import SURROUND, Patch, patch_around, sample
from descriptors.volume.regions import Region, filled, pieces, sizes

# Radii, where 1 touches the faces of the box.
_CORE, _EXPECTED, _AROUND = 0.6, 0.9, (1.1, 1.5)
_LEVEL = 0.3  # Of the way from the surroundings to the core. Readers outline a blurred edge generously.
_SWAY = 0.5  # Looks count up to this far from that level, so that calcium or air counts no more than tissue.
_BLURS = 0.5, 2  # In steps, for a clear lesion and for one lost in noise.
_REACH = 2  # Steps into the box over which what lies outside it casts doubt.
_LEAST_NOISE = 5  # Hounsfield units.


def _score(patch: Patch) -> np.ndarray:
    """Positive inside the lesion. The patch's mask is the box."""
    from scipy.ndimage import gaussian_filter

    z, y, x = np.ix_(*((2 * np.arange(n) + 1 - n) / (n - 2 * SURROUND) for n in patch.image.shape))
    radius = np.sqrt(z * z + y * y + x * x)
    far = radius > _AROUND[0]
    outside = patch.image[far & (radius <= max(_AROUND[1], radius[far].min()))]
    around = np.median(outside)
    lead = np.median(patch.image[radius <= max(_CORE, radius.min())]) - around
    noise = np.median(np.abs(outside - around))
    smooth = gaussian_filter(patch.image, np.clip(2 * noise / (abs(lead) or 1), *_BLURS))
    looks = ((smooth - around) / (lead or 1) - _LEVEL).clip(-_SWAY, _SWAY)
    # What looks like the core but goes on outside the box is a wall or a vessel.
    beyond = (~patch.mask).astype(np.float32)
    alike, nearby = (gaussian_filter(a, _REACH, truncate=3) for a in (beyond * (looks >= _SWAY), beyond))
    looks -= 1.5 * alike / (nearby + 0.01) * looks.clip(0)
    return looks * abs(lead) / (abs(lead) + noise / 2 + _LEAST_NOISE) + (_EXPECTED - radius) / 2


def outline(image: np.ndarray, spacing: np.ndarray, box: Region) -> Region:
    """One solid piece. Its mask has the size of the box, whose sides thus stay the lesion's lengths."""
    patch = patch_around(image, spacing, box)
    score = _score(patch)
    levels, *across = (
        (np.arange(side) - (side - 1) / 2) * size / patch.step + (steps - 1) / 2
        for side, size, steps in zip(box.mask.shape, spacing, score.shape, strict=True)
    )
    mask = np.array([sample(score, [level, *across])[0] > 0 for level in levels[:, None]])
    if not mask.any():  # A box of very few voxels.
        return box
    numbers = pieces(mask)
    return Region(box.corner, filled(numbers == sizes(numbers).argmax()))
