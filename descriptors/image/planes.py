"""One int16 value per pixel, from 8-bit RGB."""

import numpy as np

from descriptors import InputError
from descriptors.arrays import read_only
from descriptors.jit import empty, jit

N_COLOURS = 64


def samples(image: np.ndarray) -> np.ndarray:
    """The image as one run of R, G, B, R, …: a stride known when compiling lets loops vectorise."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or image.size == 0:
        raise InputError(
            f"An image must be uint8 RGB of shape (height, width, 3), not {image.dtype} of shape "
            f"{image.shape}. Convert it, or read it with load_image."
        )
    return read_only(image, np.uint8).ravel()


def luma(image: np.ndarray) -> np.ndarray:
    """Y = ⌊(299 R + 587 G + 114 B) / 1000⌋."""
    return _luma(samples(image)).reshape(image.shape[:2])


def value(image: np.ndarray) -> np.ndarray:
    """V = max(R, G, B)."""
    return _value(samples(image)).reshape(image.shape[:2])


def colour(image: np.ndarray) -> np.ndarray:
    """One of 64 colours: the top two bits of each channel, red lowest."""
    return _colour(samples(image)).reshape(image.shape[:2])


@jit
def _luma(rgb: np.ndarray) -> np.ndarray:
    out = empty(rgb.size // 3, np.int16)
    for i in range(out.size):
        out[i] = np.uint32(299 * rgb[3 * i] + 587 * rgb[3 * i + 1] + 114 * rgb[3 * i + 2]) // np.uint32(1000)
    return out


@jit
def _value(rgb: np.ndarray) -> np.ndarray:
    out = empty(rgb.size // 3, np.int16)
    for i in range(out.size):
        out[i] = max(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2])
    return out


@jit
def _colour(rgb: np.ndarray) -> np.ndarray:
    out = empty(rgb.size // 3, np.int16)
    for i in range(out.size):
        out[i] = (rgb[3 * i] >> 6) + 4 * (rgb[3 * i + 1] >> 6) + 16 * (rgb[3 * i + 2] >> 6)
    return out
