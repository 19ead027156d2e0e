"""Descriptors from pretrained image models, which need the extra `deep`."""

import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from descriptors import InputError, brief, weights
from descriptors.contract import Descriptor

PREFIX, METRIC = "hf:", "l2"
NAMED = {"dinov2": ("facebook/dinov2-small", 768)}  # The model, and its vectors' length.

_loaded: dict[str, Callable[[np.ndarray], np.ndarray]] = {}  # By digest.
_lock = threading.Lock()


def embedding(name: str, source: str) -> Descriptor:
    """The descriptor for a folder or a model on the hub. It is tried here, before any long work."""
    _check_extra(source)
    folder, source = weights.locate(source)
    version = weights.digest(folder)
    extract, probe = partial(_extract, source, version), np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    try:
        vector = extract(probe)
        if not np.array_equal(vector, extract(probe)):
            raise ValueError("it gives another vector each time")
    except InputError:
        raise
    except Exception as error:  # Each architecture fails in its own way.
        raise InputError(
            f"Cannot use {source} as an image model ({brief(error)}). Choose one that transformers "
            f"runs without further code, such as {NAMED['dinov2'][0]}, or copy its files again."
        ) from None
    return Descriptor(name, extract, len(vector), METRIC, version=version, weights=source)


def _extract(source: str, version: str, image: np.ndarray) -> np.ndarray:
    """Only the weights' name travels to a worker, which loads them once."""
    with _lock:
        if version not in _loaded:
            _check_extra(source)
            folder, _ = weights.locate(source)
            if weights.digest(folder) != version:
                raise InputError(f"A worker has other weights in {source}. Give all machines the same files.")
            from descriptors.network import Network

            _loaded[version] = Network(folder)
    return _loaded[version](image)


def _check_extra(source: str) -> None:
    if lacking := [module for module in ("torch", "transformers") if not find_spec(module)]:
        raise InputError(
            f"The model {source} needs {' and '.join(lacking)}. Install the extra 'deep': "
            "pip install 'gpsim[deep]', or in gpsim's source folder, pip install '.[deep]'."
        )
