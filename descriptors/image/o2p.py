"""Second-order pooling (Carreira et al. 2012) of dense SIFT-like patches, which needs no codebook."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from descriptors.contract import Descriptor
from descriptors.image.planes import luma
from descriptors.image.pyramid import halve, levels, log_moments, sobel
from descriptors.jit import empty, jit

SCALES, DIRECTIONS, CELLS = 3, 8, 3
FEATURES = DIRECTIONS * CELLS**2
# Each feature's place in the patch's mirror image.
MIRROR = np.arange(FEATURES).reshape(DIRECTIONS, CELLS, CELLS)[4 - np.arange(DIRECTIONS), :, ::-1].ravel()


def extract(image: np.ndarray) -> np.ndarray:
    patches = np.hstack([_patches(level) for level in levels(luma(image), SCALES)])
    patches = np.sqrt(patches / (patches.sum(axis=0) + FEATURES / 2))
    return log_moments(patches, 1e-4, MIRROR)


def _patches(padded: np.ndarray) -> np.ndarray:
    """A column for each block of 3 × 3 cells of 4 × 4 pixels."""
    cells = np.pad(halve(_directions(padded)), [(0, 0), (1, 1), (1, 1)], "edge")
    cells = cells[:, :-2] + 2 * cells[:, 1:-1] + cells[:, 2:]  # So that a cell fades into its neighbours.
    cells = halve((cells[..., :-2] + 2 * cells[..., 1:-1] + cells[..., 2:]) / 16)
    cells = np.pad(cells, [(0, 0), *((0, max(0, CELLS - n)) for n in cells.shape[1:])])
    return sliding_window_view(cells, (CELLS, CELLS), (1, 2)).transpose(0, 3, 4, 1, 2).reshape(FEATURES, -1)


@jit
def _directions(padded: np.ndarray) -> np.ndarray:
    """Each gradient as the sum of its two neighbours among eight directions, which takes no arctangent."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    out, root = empty((DIRECTIONS, height, width), np.float32), np.float32(2**0.5)
    gradients = empty((2, width), np.float32)
    gx, gy = gradients[0], gradients[1]
    for y in range(height):
        for x in range(width):
            gx[x], gy[x] = sobel(padded[y], padded[y + 1], padded[y + 2], x)
        for turn in range(4):
            axis, diagonal = out[2 * turn, y], out[2 * turn + 1, y]
            for x in range(width):
                axis[x] = max(gx[x] - abs(gy[x]), np.float32(0))
                diagonal[x] = root * max(min(gx[x], gy[x]), np.float32(0))
                gx[x], gy[x] = gy[x], -gx[x]
    return out


DESCRIPTOR = Descriptor("o2p", extract, FEATURES * (FEATURES + 1) // 2, "l2")
