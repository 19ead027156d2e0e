"""Joint autocorrelogram of colour, gradient, texturedness and rank (Williams and Yoon, 2007)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram
from descriptors.image.pairs import DISTANCES, RINGS, count_pairs
from descriptors.image.planes import samples, value
from descriptors.jit import empty, jit, zeros

_N_CLASSES = 64 * 5 * 5 * 5


def extract(image: np.ndarray) -> np.ndarray:
    """For each class of pixel and each ring, the chance that a pixel on the ring is of the same class."""
    v = value(image)
    # Each margin holds a value that its comparison never counts, which clips the window to the image.
    texture = _texture(np.pad(v, 2, constant_values=0), np.pad(v, 2, constant_values=255))
    classes = 125 * _hsv_colour(samples(image)).reshape(v.shape) + texture
    return _chances(count_pairs(classes, _N_CLASSES, RINGS), histogram(classes, _N_CLASSES)).ravel()


@jit
def _hsv_colour(rgb: np.ndarray) -> np.ndarray:
    """8 hues × 4 saturations × 2 values, cut from HSV rounded to 0…255."""
    out = empty(rgb.size // 3, np.int16)
    for i in range(out.size):
        r, g, b = np.int32(rgb[3 * i]), np.int32(rgb[3 * i + 1]), np.int32(rgb[3 * i + 2])
        top = np.maximum(r, np.maximum(g, b))
        spread = top - np.minimum(r, np.minimum(g, b))
        turn = g - b if top == r else 2 * spread + b - r if top == g else 4 * spread + r - g
        turn += 6 * spread if turn < 0 else 0  # The hue is turn / (6 · spread).
        # ⌊(255 x + ½) / step⌋. Unlike integer division this vectorises, and it is exact at these sizes.
        hue = np.int32(np.float32(85 * turn + spread) / np.float32(max(64 * spread, 1)))
        saturation = np.int32(np.float32(510 * spread + top) / np.float32(max(128 * top, 1)))
        out[i] = 8 * hue + 2 * saturation + (top >> 7)
    return out


@jit
def _texture(on_black: np.ndarray, on_white: np.ndarray) -> np.ndarray:
    """25 · gradient + 5 · texturedness + rank, each in five levels, from V with margins of two pixels."""
    height, width = on_black.shape[0] - 4, on_black.shape[1] - 4
    out = empty((height, width), np.int16)
    for y in range(height):
        for x in range(width):
            centre = on_black[y + 2, x + 2]
            brighter = darker = np.int16(0)
            for dy in range(5):
                for dx in range(5):
                    brighter = np.int16(brighter + (on_black[y + dy, x + dx] > np.int16(centre + 20)))
                    darker = np.int16(darker + (on_white[y + dy, x + dx] < centre))
            right = abs(on_black[y + 2, x + 3] - centre) * (x + 1 < width)
            down = abs(on_black[y + 3, x + 2] - centre) * (y + 1 < height)
            gradient = 5 * max(right, down) >> 8
            out[y, x] = 25 * gradient + 5 * (np.uint8(brighter) // 5) + np.uint8(darker) // 5
    return out


@jit
def _chances(pairs: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    out = zeros(pairs.shape, np.float32)
    for j in range(len(pixels)):
        if pixels[j]:
            for k, d in enumerate(DISTANCES):
                out[j, k] = pairs[j, k] / (8 * d * pixels[j])
    return out


DESCRIPTOR = Descriptor("jac", extract, _N_CLASSES * len(DISTANCES), sparse=True)
