"""SIFT keypoints (Lowe, 2004), which each split turns into a bag of visual words."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.fitted import words
from descriptors.image.planes import luma

WIDTH = 128


def extract(image: np.ndarray) -> np.ndarray:
    """A row of 128 bytes for each keypoint of the luma, at OpenCV's default settings."""
    import cv2

    cv2.setNumThreads(1)  # Images are already spread over the cores.
    _, rows = cv2.SIFT.create().detectAndCompute(luma(image).astype(np.uint8), None)
    return np.empty((0, WIDTH), np.uint8) if rows is None else rows.astype(np.uint8)


DESCRIPTOR = Descriptor("sift", extract, words.WORDS, words.METRIC, fitted="words")
