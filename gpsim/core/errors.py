"""Pieces that many error messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

from descriptors import InputError


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    known = list(known)
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from {some(known, 100)}.")
