"""When two names that people typed mean the same."""

import unicodedata


def folded(name: object) -> str:
    """A name without the differences of letter case, spaces and encoding that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def name_key(name: str) -> str:
    """`Diameter mm` heads the same column as `diameter_mm`."""
    return "_".join(folded(name).replace("_", " ").split())
