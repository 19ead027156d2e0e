"""The whole method, against the plain reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpsim import Formula, GPSimClassifier, InputError
from gpsim.data.codes import codes
from gpsim.formulas.formula import bind
from gpsim.model.decision.voting import vote
from tests import plain, toys


def quick(**changes):
    return GPSimClassifier(
        **{"preset": "paper", "metric": "precomputed", "population": 20, "generations": 4, **changes}
    )


def test_scaling_selection_and_vote_follow_the_paper():
    distances, labels = toys.distances(120, 4, spread=0.6)
    distances = distances.round()  # Many ties.
    distances[..., 0] += 1 - np.eye(120, dtype=np.float32)
    groups, held, train = np.arange(90) // 2, np.arange(60, 90), np.arange(60)
    fitted = quick(k=4).fit(distances[:90, :90], labels[:90], groups, held)

    scaled = distances / distances[:60, :60].mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    leaves = scaled[:, train].transpose(2, 0, 1)

    def fitness(tree, rows, label):
        rows = rows[labels[rows] == label]
        return plain.ffp4(
            plain.evaluate(tree, leaves[:, rows]), labels[rows], groups[rows], labels[train], groups[train]
        )

    chosen, _ = bind(list(fitted.formulas_.values()), ["d0", "d1"])
    for label, tree in zip(fitted.formulas_, chosen, strict=True):
        kept = [candidate for generation in fitted.history_[label] for candidate, _ in generation.kept]
        assert len(kept) == 4 * 5
        best = max(kept, key=lambda t: (round(fitness(t, held, label), 9), -len(t)))
        assert tree == best
        assert fitted.model_.fitness[label] == pytest.approx(
            (fitness(tree, train, label), fitness(tree, held, label))
        )
    values = np.array([plain.evaluate(tree, leaves[:, 90:]) for tree in chosen]).swapaxes(0, 1)
    assert fitted.predict(distances[90:, :90]).tolist() == [
        plain.vote(rows, labels[train], 4)[0] for rows in values
    ]


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 5))
def test_votes_and_their_ties(seed, k, n_formulas):
    random = np.random.default_rng(seed)
    labels, values = (
        codes(random.integers(4, size=12).tolist()),
        random.integers(3, size=(20, n_formulas, 12)),
    )
    neighbours = np.array([[plain.nearest(row, k) for row in rows] for rows in values])
    assert list(zip(*vote(labels[neighbours], 4), strict=True)) == [
        plain.vote(rows, labels, k) for rows in values
    ]


def test_renaming_classes_only_renames_predictions():
    distances, labels = toys.distances(80, 4, spread=0.3)
    distances, rename = distances.round(), np.vectorize({"c0": "z", "c1": "b", "c2": "y", "c3": "a"}.get)
    first, second = (
        quick(k=2).fit(distances[:50, :50], y[:50]).predict(distances[50:, :50])
        for y in (labels, rename(labels))
    )
    assert rename(first).tolist() == second.tolist()


def test_tiny_classes_and_a_blank_descriptor_train(caplog):
    distances, labels = toys.distances()
    labels[:3] = "o", "tw", "tw"
    fitted = quick().fit(np.dstack([distances, np.zeros((60, 60))]), labels)
    assert set(fitted.formulas_) == set(labels)
    assert fitted.model_.fitness["o"] == (0, None)
    assert np.isfinite([fitness for fitness, _ in fitted.model_.fitness.values()]).all()
    assert "'d2'" in caplog.text


def test_a_class_absent_from_validation_takes_its_best_in_training():
    distances, labels = toys.distances()
    fitted = quick().fit(distances, labels, validation=[1, 2, 4, 5])
    assert fitted.model_.fitness["c0"] == (max(g.kept[0][1] for g in fitted.history_["c0"]), None)


def test_too_large_a_k_and_a_single_class_stop_with_the_cause():
    distances, labels = toys.distances()
    with pytest.raises(InputError, match="k is 50, but there are only 42"):
        quick(k=50).fit(distances, labels)
    with pytest.raises(InputError, match="1 class"):
        quick().fit(distances, ["a"] * 60)


def test_odd_descriptor_names_work_or_are_refused_by_name():
    distances, labels = toys.distances()
    fitted = quick(views=["N", "sqrt", "lbp 8%", "cor-média"]).fit(
        np.dstack([distances, distances**2]), labels
    )
    assert all(Formula.parse(str(formula)) == formula for formula in fitted.formulas_.values())
    with pytest.raises(InputError, match="a/b"):
        quick(views=["a/b", "c"]).fit(distances, labels)
