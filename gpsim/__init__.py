"""Evolve one readable formula per class that combines descriptor distances."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpsim.core.version import __version__

if TYPE_CHECKING:
    from descriptors import InputError
    from gpsim.annotate.estimators import AutoAnnotator, GPAnnotator, RetrievalAnnotator, SVMAnnotator
    from gpsim.annotate.questions import Question, read_questions
    from gpsim.api.using import classify, explain, index, search
    from gpsim.data.store import Store
    from gpsim.estimator import GPSimClassifier
    from gpsim.formulas.formula import Formula
    from gpsim.model.model import load_model

__all__ = [
    "AutoAnnotator",
    "Formula",
    "GPAnnotator",
    "GPSimClassifier",
    "InputError",
    "Question",
    "RetrievalAnnotator",
    "SVMAnnotator",
    "Store",
    "__version__",
    "classify",
    "explain",
    "index",
    "load_model",
    "read_questions",
    "search",
]

_HOMES = {
    **dict.fromkeys(
        ("AutoAnnotator", "GPAnnotator", "RetrievalAnnotator", "SVMAnnotator"), "gpsim.annotate.estimators"
    ),
    **dict.fromkeys(("Question", "read_questions"), "gpsim.annotate.questions"),
    "Formula": "gpsim.formulas.formula",
    "GPSimClassifier": "gpsim.estimator",
    "InputError": "descriptors",
    "Store": "gpsim.data.store",
    "classify": "gpsim.api.using",
    "explain": "gpsim.api.using",
    "search": "gpsim.api.using",
    "index": "gpsim.api.using",
    "load_model": "gpsim.model.model",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `gpsim --help` loads no numerical library."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gpsim' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
