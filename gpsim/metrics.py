"""How good predictions are."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any


def wilson(correct: int, total: int) -> list[float]:
    """The 95% interval of a proportion, which unlike ± 1.96 SE holds near 0 and 1."""
    z = NormalDist().inv_cdf(0.975)
    centre, spread = correct + z * z / 2, z * sqrt(correct * (total - correct) / total + z * z / 4)
    return [max(0.0, (centre - spread) / (total + z * z)), min(1.0, (centre + spread) / (total + z * z))]


def measure(truth: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Figures for items with true labels. An empty prediction is a missing one, and is wrong."""
    if not truth:
        return {"accuracy": None, "scored": 0}
    pairs = Counter(zip(truth, predicted, strict=True))
    actual, called = Counter(truth), Counter(predicted)
    labels = sorted({*truth, *predicted} - {""})
    correct = sum(pairs[label, label] for label in labels)
    return {
        "accuracy": correct / len(truth),
        "accuracy_interval": wilson(correct, len(truth)),
        "balanced_accuracy": fmean(pairs[label, label] / count for label, count in actual.items()),
        "scored": len(truth),
        "correct": correct,
        "missing": called[""],
        "per_class": {
            label: {
                "support": actual[label],
                "recall": pairs[label, label] / actual[label] if actual[label] else None,
                "precision": pairs[label, label] / called[label] if called[label] else None,
                "f1": 2 * pairs[label, label] / (actual[label] + called[label]),
            }
            for label in labels
        },
        "confusion": {"labels": labels, "counts": [[pairs[a, b] for b in labels] for a in labels]},
    }
