"""Why a model decided as it did, as plain data. See docs/using.md."""

from collections import Counter
from typing import Any

import numpy as np

from gpsim.core.threads import one_blas_thread
from gpsim.data.distances import ArrayDistances
from gpsim.formulas.formula import Formula
from gpsim.model.decision.voting import ballots
from gpsim.model.leaves import scale
from gpsim.model.model import Model

ALIKE = 5  # References named for the kernels.


def explain(model: Model, block: np.ndarray) -> dict[str, Any]:
    """Explain one item's class, from its distances to the references: (descriptor, 1, reference)."""
    predicted, score = (part.item() for part in model.decide(ArrayDistances(model.views, block)))
    classes = list(model.formulas)
    scaled = _variants(scale(block, model.scales))
    near = model.neighbourhood(scaled)
    with one_blas_thread():
        standing = model.rule.standing(near)
        terms = model.rule.terms(near, model.names)
    winner = classes.index(predicted)
    rivals = np.where(np.arange(len(classes)) == winner, -np.inf, standing)
    leads = standing[:, winner] - rivals.max(axis=1)
    second = int(rivals[0].argmax())
    votes = [classes[code] for code in ballots(near.neighbours, len(classes))[0]]
    descriptors = [
        {"name": name, "counted": float(leads[0] - lead), "predicted_without": classes[row.argmax()]}
        for name, lead, row in zip(model.names, leads[1:], standing[1:], strict=True)
    ]
    leaves = model.leaves.apply(scaled)
    explanation = {
        "predicted": predicted,
        "score": score,
        "decision": model.rule.name,
        "runner_up": classes[second],
        "lead": float(leads[0]),
        "votes": dict(Counter(votes).most_common()),
        "formulas": [
            {"class": label, "vote": vote, **_behind(model, model.formulas[label], leaves[..., rows], rows)}
            for label, vote, rows in zip(classes, votes, near.nearest[0], strict=True)
        ],
        "descriptors": sorted(descriptors, key=lambda entry: -entry["counted"]),
    }
    if terms:
        explanation["terms"] = {
            name: float(term[0, winner] - term[0, second]) for name, term in terms.items()
        }
    if (likeness := model.rule.likeness(model.neighbourhood(scaled[:, :1]))) is not None:
        order = np.argsort(-likeness[0], kind="stable")[:ALIKE]
        explanation["references"] = [
            _reference(model, i) | {"likeness": float(likeness[0, i])} for i in order
        ]
    return explanation


def _variants(scaled: np.ndarray) -> np.ndarray:
    """Return one item as several queries: as it is, and then with each descriptor in turn at its mean."""
    layers = np.arange(len(scaled))
    variants = scaled.repeat(1 + len(layers), axis=1)
    variants[layers, 1 + layers] = 1
    return variants


def _behind(model: Model, formula: Formula, leaves: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Return a formula's neighbours, and each descriptor's share in making them nearer than average."""
    values = np.broadcast_to(formula(dict(zip(model.names, leaves, strict=True))), leaves.shape[1:])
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
