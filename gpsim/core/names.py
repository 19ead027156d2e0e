"""These keys tell when two names that people typed mean the same."""

import re
import unicodedata


def folded(name: object) -> str:
    """Return a name without the differences of letter case, spaces and encoding that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def cell_key(cell: object) -> str:
    """Return a label or a group folded, and without the .0 that pandas adds to a whole number."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded(cell))


def name_key(name: str) -> str:
    """Return a heading folded, so that `Diameter mm` heads the same column as `diameter_mm`."""
    return "_".join(folded(name).replace("_", " ").split())
