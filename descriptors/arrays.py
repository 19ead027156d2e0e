"""Arrays on their way into compiled functions."""

import numpy as np
from numpy.typing import DTypeLike


def read_only(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A contiguous read-only view. numba would compile again for each other layout or access flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
