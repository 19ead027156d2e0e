"""Why a model decided as it did, as plain data. See docs/using.md."""

from collections import Counter
from typing import Any

import numpy as np

from gpsim.core.threads import one_blas_thread
from gpsim.formulas.formula import Formula
from gpsim.model.decision.voting import ballots, standing, support
from gpsim.model.model import Model, leaves

ALIKE = 5  # References named for the kernels.


def explain(model: Model, distances: np.ndarray) -> dict[str, Any]:
    """For one item, from its distances to the references: (descriptor, 1, reference)."""
    predicted, score = (part.item() for part in model.decide(lambda _: distances, 1))
    classes, scaled = list(model.formulas), _variants(leaves(distances, model.scales))
    nearest = model.nearest(scaled)
    neighbours, winner = model.reference_classes[nearest], classes.index(predicted)
    stack = model.stack if model.settings.decision == "stack" else None
    if stack:
        with one_blas_thread():
            terms = stack.terms(scaled, support(neighbours))
        scores = terms.sum(axis=0) + stack.biases
    else:
        scores = standing(neighbours, len(classes))
    rivals = np.where(np.arange(len(classes)) == winner, -np.inf, scores)
    leads, second = scores[:, winner] - rivals.max(axis=1), int(rivals[0].argmax())
    votes = [classes[code] for code in ballots(neighbours, len(classes))[0]]
    descriptors = [
        {"name": name, "counted": float(leads[0] - lead), "predicted_without": classes[row.argmax()]}
        for name, lead, row in zip(model.names, leads[1:], scores[1:], strict=True)
    ]
    result = {
        "predicted": predicted,
        "score": score,
        "decision": model.settings.decision,
        "runner_up": classes[second],
        "lead": float(leads[0]),
        "votes": dict(Counter(votes).most_common()),
        "formulas": [
            {"class": label, "vote": vote, **_behind(model, model.formulas[label], scaled[..., rows], rows)}
            for label, vote, rows in zip(classes, votes, nearest[0], strict=True)
        ],
        "descriptors": sorted(descriptors, key=lambda entry: -entry["counted"]),
    }
    if stack:
        parts = np.append(terms[:, 0], [stack.biases], axis=0)
        names = *stack.named_weights(model.names), "class bias"
        result["terms"] = dict(zip(names, (parts[:, winner] - parts[:, second]).tolist(), strict=True))
        order, alike = stack.ranked(scaled[:, 0])
        result["references"] = [_reference(model, i) | {"likeness": float(alike[i])} for i in order[:ALIKE]]
    return result


def _variants(scaled: np.ndarray) -> np.ndarray:
    """One item as several queries: as it is, and then with each descriptor in turn at its mean."""
    layers = np.arange(len(scaled))
    variants = scaled.repeat(1 + len(layers), axis=1)
    variants[layers, 1 + layers] = 1
    return variants


def _behind(model: Model, formula: Formula, scaled: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """A formula's neighbours, and each descriptor's share in making them nearer than an average pair."""
    values = np.broadcast_to(formula(dict(zip(model.names, scaled, strict=True))), scaled.shape[1:])
    with np.errstate(all="ignore"):
        gains = np.nan_to_num((values[1:] - values[0]).mean(axis=1, dtype=float), posinf=0).clip(min=0)
    shares = {model.names[i]: float(gains[i] / gains.sum()) for i in np.argsort(-gains) if gains[i]}
    return {
        "neighbours": [
            _reference(model, row) | {"value": float(value) if np.isfinite(value) else None}
            for row, value in zip(rows, values[0], strict=True)
        ],
        "descriptors": shares,
    }


def _reference(model: Model, row: int) -> dict[str, Any]:
    return {"id": model.reference_ids[row], "label": model.reference_labels[row]}
