"""Kinds of array that several modules share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

State = dict[str, np.ndarray]  # What fitting a descriptor finds: plain arrays of numbers or text.


def read_only(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A contiguous read-only view. numba would compile again for each other layout or access flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def ragged(entries: Sequence[object]) -> np.ndarray:
    """An object array with an entry per item, even where the entries happen to be of one shape."""
    return np.fromiter(entries, object, len(entries))
