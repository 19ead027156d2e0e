"""The names of the metrics. Reading an option that names one should not load the compiler."""

from descriptors import InputError

METRICS = ("l1", "l2", "cosine", "chi2", "tanimoto")
_ALIASES = {"manhattan": "l1", "cityblock": "l1", "euclidean": "l2"}


def metric_name(text: str) -> str:
    """Return the name in `METRICS` that `text` stands for."""
    name = str(text).strip().lower()
    name = _ALIASES.get(name, name)
    if name not in METRICS:
        raise InputError(f"Unknown metric {text!r}. Choose from {', '.join([*METRICS, *_ALIASES])}.")
    return name
