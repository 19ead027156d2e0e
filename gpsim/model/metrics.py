"""How good predictions are."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

Z = NormalDist().inv_cdf(0.975)


def wilson(correct: float, total: float) -> list[float]:
    """The 95% interval of a proportion, which unlike ± 1.96 SE holds near 0 and 1."""
    centre, spread = correct + Z * Z / 2, Z * sqrt(correct * (total - correct) / total + Z * Z / 4)
    return [max(0.0, (centre - spread) / (total + Z * Z)), min(1.0, (centre + spread) / (total + Z * Z))]


def accuracy_interval(right: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """Return Wilson's interval, widened as far as the items of a group are right or wrong together."""
    errors, effect = right - right.mean(), 1.0
    if groups is not None and errors.any():
        # The design effect: how many times larger the variance is than that of independent items.
        effect = max(1.0, float(np.square(np.bincount(groups, errors)).sum() / np.square(errors).sum()))
    effect = round(effect, 9)  # So that groups of one give exactly 1.
    return wilson(int(right.sum()) / effect, len(right) / effect)


def measure(
    truth: Sequence[str], predicted: Sequence[str], groups: np.ndarray | None = None
) -> dict[str, Any]:
    """Figures for items with true labels. An empty prediction is a missing one, and is wrong."""
    if not truth:
        return {"accuracy": None, "scored": 0}
    pairs = Counter(zip(truth, predicted, strict=True))
    actual, called = Counter(truth), Counter(predicted)
    labels = sorted({*truth, *predicted} - {""})
    correct = sum(pairs[label, label] for label in labels)
    return {
        "accuracy": correct / len(truth),
        "accuracy_interval": accuracy_interval(np.array(truth) == np.array(predicted), groups),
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


def compare(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """A baseline's figures, from where the model and it are right. Each group is one piece of evidence."""
    gains = np.bincount(groups, ours.astype(int) - theirs)
    margin = Z * sqrt(gains @ gains) + 1  # McNemar's test at 5%, with the continuity correction.
    return {
        "accuracy": float(theirs.mean()),
        "accuracy_interval": accuracy_interval(theirs, groups),
        "scored": len(theirs),
        "lead": float(gains.sum() / len(ours)),
        "within_noise": bool(abs(gains.sum()) <= margin),
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - right)
    return float(abs(gaps).sum() / len(right))
