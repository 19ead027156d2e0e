"""SIFT keypoints of axial slices, which each split turns into a bag of visual words."""

from dataclasses import replace

import numpy as np

from descriptors.image import sift
from descriptors.volume.family import VERSION
from descriptors.volume.patches import sample
from descriptors.volume.scan import Scan
from descriptors.volume.slices import as_picture, frame, subject

_SLICES, _SIDE = 9, 96


def extract(scan: Scan) -> np.ndarray:
    """Of slices spread over the lesion or, with none, the liver, stretched to their own range of values."""
    region = subject(scan)
    levels = np.unique(region.corner[0] + (np.arange(_SLICES) + 0.5) * len(region.mask) // _SLICES)
    planes = sample(scan.image, [levels, *frame(scan, region, _SIDE)])
    low, high = np.percentile(planes, [1, 99])
    return np.concatenate([sift.extract(as_picture(plane, (low, max(high, low + 1)))) for plane in planes])


DESCRIPTOR = replace(sift.DESCRIPTOR, name="slice_words", extract=extract, version=VERSION, source="volume")
