"""Border/interior pixel classification (Stehling, Nascimento and Falcão, 2002)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.histograms import histogram, log_code
from descriptors.image.planes import N_COLOURS, colour
from descriptors.jit import empty, jit


def extract(image: np.ndarray) -> np.ndarray:
    """Log-coded colour counts of the interior pixels, then of the border pixels."""
    colours = colour(image)
    interior = histogram(_interior(colours), N_COLOURS + 1)[:N_COLOURS]
    border = histogram(colours, N_COLOURS) - interior
    return log_code(np.concatenate([interior, border]), colours.size)


@jit
def _interior(c: np.ndarray) -> np.ndarray:
    """Inside the frame: a pixel's colour if its four neighbours share it, else N_COLOURS."""
    out = empty((max(c.shape[0] - 2, 0), max(c.shape[1] - 2, 0)), np.int16)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            own = c[y + 1, x + 1]
            vertical = (c[y, x + 1] == own) & (c[y + 2, x + 1] == own)
            horizontal = (c[y + 1, x] == own) & (c[y + 1, x + 2] == own)
            out[y, x] = own if vertical & horizontal else N_COLOURS
    return out


DESCRIPTOR = Descriptor("bic", extract, 2 * N_COLOURS)
