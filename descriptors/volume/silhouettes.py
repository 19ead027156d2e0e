"""Hu's invariants of a part's shadows along the three axes."""

import numpy as np

from descriptors.image.hu import invariants
from descriptors.image.moments import moments, offsets
from descriptors.volume.family import family
from descriptors.volume.scan import Scan

_NAMES = [f"hu{k}_{view}" for view in ("axial", "coronal", "sagittal") for k in range(1, 8)]


def measure(scan: Scan, part: str) -> np.ndarray:
    values = []
    for axis in range(3):
        shadow = np.array(scan.regions[part].mask.any(axis=axis), np.float32)
        (y, x), (height, width) = offsets(shadow), np.delete(scan.spacing, axis)
        values.append(invariants(moments(shadow, y * height, x * width, 3) * height * width))
    return np.concatenate(values)


FAMILIES = [family(part, "moments", measure, _NAMES) for part in ("lesion", "liver")]
