"""What every descriptor provides."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Descriptor:
    """A way to turn an image into a vector, and the metric that compares two such vectors.

    `extract` takes (H, W, 3) uint8 RGB, leaves it unchanged, and returns `n_features` finite float32
    values. With `sparse`, a stack of these vectors is kept as CSR.
    """

    name: str
    extract: Callable[[np.ndarray], np.ndarray]
    n_features: int
    metric: str = "l1"
    sparse: bool = False
