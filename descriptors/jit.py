"""The one way this project compiles a function."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, dividing as NumPy does, and cache on disk."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return compiled
