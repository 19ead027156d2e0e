"""Images, volumes and text in; vectors and distances out.

This file imports nothing heavy, so that a command pays only for the modules it uses.
"""

import hashlib
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from descriptors.contract import Descriptor
    from descriptors.registry import register

__all__ = ["Descriptor", "InputError", "register"]

_HOMES = {"Descriptor": "descriptors.contract", "register": "descriptors.registry"}


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place, the cause and the remedy.

    Parameters
    ----------
    message : str
        What the command line prints. It is meant for people, and its wording may change.

    Examples
    --------
    >>> try:
    ...     raise InputError("items.csv has no rows. Check that it is the right file.")
    ... except ValueError as error:
    ...     print(error)
    items.csv has no rows. Check that it is the right file.
    """


def brief(error: BaseException) -> str:
    """Another library's error, as part of one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'descriptors' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
