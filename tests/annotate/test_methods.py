"""The annotators on plain arrays, against scikit-learn and against cases worked by hand."""

import doctest
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

from gpsim import (
    AutoAnnotator,
    GPAnnotator,
    InputError,
    Question,
    RetrievalAnnotator,
    SVMAnnotator,
    read_questions,
)
from gpsim.annotate.methods.voting import shares
from gpsim.data.folds import draw_folds
from tests import toys

ANNOTATORS = {
    "svm-linear": SVMAnnotator("linear"),
    "svm-rbf": SVMAnnotator(),
    "retrieval": RetrievalAnnotator(),
    "retrieval-select": RetrievalAnnotator(select=True),
    "gp": GPAnnotator(population=20, generations=3),
    "auto": AutoAnnotator(),
}
every = pytest.mark.parametrize("annotator", ANNOTATORS.values(), ids=ANNOTATORS)


def halves(classes=4, spread=0.8):
    """Raw training and new rows, the same standardised by scikit-learn, and the training labels."""
    table, labels = toys.features(160, classes, spread=spread)
    known, new = np.split(table * np.float32([1, 10, 100, 0.1, 1, 5]), [60])
    scaler = StandardScaler().fit(known)
    return known, new, scaler.transform(known), scaler.transform(new), labels[:60]


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "quadratic", "polynomial", "sigmoid"])
def test_the_two_stages_equal_scikit_learns_own_machines(kernel):
    known, new, scaled, queries, labels = halves()
    inverse = 1 / np.median(pdist(scaled, "sqeuclidean"))
    options = {
        "linear": {"kernel": "linear"},
        "rbf": {"gamma": inverse / 2},
        "quadratic": {"kernel": "poly", "degree": 2, "gamma": inverse, "coef0": 1},
        "polynomial": {"kernel": "poly", "degree": 3, "gamma": inverse, "coef0": 1},
        "sigmoid": {"kernel": "sigmoid", "gamma": inverse, "coef0": -1},
    }[kernel] | {"C": 30}
    names = sorted(set(labels))
    first = {name: SVC(**options).fit(scaled, labels == name).predict(queries) for name in names}
    second = {
        pair: SVC(**options).fit(scaled[rows], labels[rows]).predict(queries)
        for pair in combinations(names, 2)
        for rows in [np.isin(labels, pair)]
    }
    expected, stages = [], set()
    for i in range(len(new)):
        positive = [name for name in names if first[name][i]]
        ballots = [second[pair][i] for pair in combinations(positive, 2)] or positive
        best = [name for name in positive if ballots.count(name) == max(map(ballots.count, ballots))]
        expected.append(best[0] if len(best) == 1 else "other")
        stages.add(min(len(positive), 2))
    question = Question("q", "single", [*names, "other"])
    found = SVMAnnotator(kernel, questions=[question], cost=30).fit(known, labels).annotate(new)
    assert stages == {0, 1, 2}
    assert np.mean(found.answers[:, 0] == expected) >= 0.99  # The solver stops at a tolerance.
    assert_array_equal(found.tied, found.answers == "other")


def test_the_papers_literal_gamma_collapses_on_many_values():
    random = np.random.default_rng(0)
    labels = np.arange(90) % 3
    table = random.normal(size=(90, 400)) + random.normal(size=(3, 400))[labels]
    literal, typical = (SVMAnnotator(gamma=gamma).fit(table[:60], labels[:60]) for gamma in (0.5, None))
    assert literal.annotate(table[60:]).tied.all()
    assert typical.score(table[60:], labels[60:]) == 1


def test_numbers_equal_scikit_learns_regressors():
    known, new, scaled, queries, _ = halves()
    sizes = 20 + 3 * scaled[:, 0].astype(float)
    machine = SVR(kernel="linear").fit(scaled, (sizes - sizes.mean()) / sizes.std())
    expected = (machine.predict(queries) * sizes.std() + sizes.mean()).clip(sizes.min(), sizes.max())
    assert_allclose(SVMAnnotator("linear").fit(known, sizes).predict(new), expected, atol=0.02)
    expected = KNeighborsRegressor(10, weights="distance").fit(scaled, sizes).predict(queries)
    assert_allclose(RetrievalAnnotator().fit(known, sizes).predict(new), expected, rtol=1e-5)


def test_retrieval_equals_scikit_learns_weighted_vote():
    known, new, scaled, queries, labels = halves()
    reference = KNeighborsClassifier(10, weights="distance").fit(scaled, labels)
    found = RetrievalAnnotator().fit(known, labels).annotate(new)
    assert_array_equal(found.answers[:, 0], reference.predict(queries))
    assert_allclose(found.confidence[:, 0], reference.predict_proba(queries).max(axis=1), rtol=1e-5)
    for order, answer, similar in zip(
        reference.kneighbors(queries, 60)[1], found.answers, found.similar, strict=True
    ):
        assert_array_equal(similar[0], order[labels[order] == answer][:3])


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 12), st.sampled_from([1, 7, 300]))
def test_the_vote_kernel_equals_a_stable_sort(seed, k, n_features):
    random = np.random.default_rng(seed)
    base = random.choice(np.float32([0, 1, 4, np.inf]), (3, 12))  # Few values, so many ties.
    queries, references = (random.integers(3, size=(n, n_features)).astype(np.float32) for n in (3, 12))
    values = random.integers(2, size=(12, 3)).astype(float)
    found = shares(base, queries, references, values, k)
    for i, f in zip(random.integers(3, size=10), random.integers(n_features, size=10), strict=True):
        distances = np.sqrt(base[i] + (queries[i, f] - references[:, f]) ** 2)
        order, weights = np.argsort(distances, kind="stable")[:k], 1.0 * (distances == 0)
        if not weights.any():
            weights[order] = 10 * distances[order[0]] / distances[order]
        assert_allclose(found[i, :, f], weights @ values / weights.sum(), rtol=1e-5)


@pytest.mark.parametrize("is_number", [False, True])
def test_forward_selection_equals_scikit_learns(is_number):
    table = np.random.default_rng(3).normal(size=(24, 5))
    signal = table[:, 1] + table[:, 3]
    y = signal if is_number else np.digitize(signal, [-0.7, 0.7])
    vote = (KNeighborsRegressor if is_number else KNeighborsClassifier)(5, weights="distance")
    scoring = "neg_mean_absolute_error" if is_number else "accuracy"
    selector = SequentialFeatureSelector(vote, tol=1e-9, cv=LeaveOneOut(), scoring=scoring)
    expected = selector.fit(StandardScaler().fit_transform(table), y).get_support(indices=True)
    found = RetrievalAnnotator(True, k=5).fit(np.column_stack([np.ones(24), table]), y).selected_["q0"]
    assert len(found) > 1
    assert sorted(found) == list(expected + 1)


def test_selection_does_not_let_a_patient_vote_for_itself():
    random, patients = np.random.default_rng(0), np.arange(60) // 2
    labels = patients % 2
    table = np.column_stack([random.normal(size=30)[patients], labels + random.normal(0, 0.5, 60)])
    assert RetrievalAnnotator(True).fit(table, labels).selected_["q0"][0] == 0
    assert RetrievalAnnotator(True).fit(table, labels, groups=patients).selected_["q0"][0] == 1


@pytest.mark.parametrize(
    ("pair", "more", "expected"),
    [
        (("a", "b"), ["N/A", "Other"], "Other"),
        (("a", "b"), ["N/A", "false"], "N/A"),
        (("true", "false"), [], "false"),
        (("yes", "no"), [], "no"),
        (("a", "b"), ["false"], "a"),
    ],
)
def test_the_tie_rule(pair, more, expected):
    question = Question("q", "single", [*pair, *more])
    annotator = RetrievalAnnotator(questions=[question], k=2).fit(
        column(-9, 9, -1, 1), [pair[0], pair[0], *pair]
    )
    found = annotator.annotate(column(0))
    assert (found.answers.item(), found.tied.item()) == (expected, True)


def test_several_labels_get_all_that_tie_and_cases_at_distance_zero_decide_alone():
    annotator = RetrievalAnnotator(k=2).fit(column(-9, 9, -1, 1), ["c;d", "c", "b", "a"])
    found = annotator.annotate(column(0, -9, 0.5))
    assert found.answers[:, 0].tolist() == ["a;b", "c;d", "a"]
    assert not found.tied.any()
    assert RetrievalAnnotator().fit(column(0, 1e-3, 2e-3, 3e-3), list("abbb")).predict(column(0)) == "a"


def mixed(n=70, seed=0):
    table = np.random.default_rng(seed).normal(size=(n, 4))
    tags = [";".join(["x"] * int(a > 0) + ["y"] * int(b > 0)) or "None" for a, b in table[:, 1:3]]
    answers = {
        "side": np.where(table[:, 0] > 0, "N/A", "NA"),
        "tags": tags,
        "size": (10 + 2 * table[:, 3]).round(1),
        "same": "false",
        "rare": ["odd", *["usual"] * (n - 1)],
        "gaps": [None if i % 3 else "ab"[int(x > 0)] for i, x in enumerate(table[:, 0])],
    }
    return table, pd.DataFrame(answers)


@every
def test_every_kind_of_question_is_answered(annotator):
    (table, answers), (new, truth) = mixed(), mixed(seed=1)
    annotator = clone(annotator).fit(table, answers)
    found = annotator.annotate(new)
    side, tags, size, same, rare, gaps = found.answers.T
    assert [q.kind for q in annotator.questions_] == ["single", "multiple", "number", *["single"] * 3]
    assert np.mean(side == truth["side"]) > 0.8
    assert np.mean(tags == truth["tags"]) > 0.45
    assert abs(size.astype(float) - truth["size"]).mean() < 1
    assert (set(same), set(gaps)) == ({"false"}, {"a", "b"})
    assert np.mean(rare == "usual") > 0.9
    confidence = np.delete(found.confidence, 2, axis=1)
    assert ((confidence >= 0) & (confidence <= 1 + 1e-6)).all()
    assert (answers["side"].to_numpy()[found.similar[:, 0]] == side[:, None]).all()
    # Neither the other queries nor copying may change an answer.
    assert_array_equal(pickle.loads(pickle.dumps(annotator)).predict(new[3:5]), found.answers[3:5])  # noqa: S301


@every
def test_cleaning_scale_and_the_labels_names_change_nothing(annotator):
    known, new, *_, labels = halves()
    expected = clone(annotator).fit(known, labels).predict(new)
    gap = np.where(np.arange(60) == 5, np.nan, np.arange(60) % 4)  # It would give the labels away.
    renamed = np.char.add(np.array(list("zyxw"))[np.arange(60) % 4], labels)
    annotator = clone(annotator).fit(np.column_stack([gap, known * 4, np.ones(60)]), renamed)
    found = annotator.predict(np.column_stack([np.zeros(100), new * 4, np.zeros(100)]))
    assert [label[1:] for label in found] == list(expected)


@every
@pytest.mark.parametrize("groups", [None, [1, 1]])
def test_two_cases_are_enough(annotator, groups):
    questions = [Question("a", "single", list("xyz"), [1, 2, 3]), Question("b", "number"), Question("c")]
    annotator = clone(annotator).set_params(questions=questions)
    found = annotator.fit(column(0, 1), [["x", "1", "p;q"], ["z", "2", "p"]], groups).predict(
        [[np.nan], [1e30]]
    )
    assert (found != "").all()


@pytest.mark.parametrize("name", ["svm-rbf", "retrieval-select"])
def test_scikit_learns_checks(name):
    excused = {"check_estimators_pickle": "It puts NaN in every column, so cleaning leaves none."}
    check_estimator(ANNOTATORS[name], expected_failed_checks=excused, on_skip=None)


def test_a_grid_search_over_several_questions():
    search = GridSearchCV(RetrievalAnnotator(), {"k": [1, 50]}, cv=3).fit(*mixed())
    assert 0.5 < search.best_score_ < 1


def test_bad_arguments_are_named():
    table, answers = mixed()
    with pytest.raises(InputError, match=r"Row 0 of y: 'odd' is not an answer to 'rare'"):
        RetrievalAnnotator(questions=[Question("rare", "single", ["usual"])]).fit(table, answers[["rare"]])
    with pytest.raises(InputError, match="svm-cubic"):
        SVMAnnotator("cubic").fit(table, answers)
    with pytest.raises(InputError, match="No feature is known"):
        SVMAnnotator().fit(np.ones_like(table), answers)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Question(3), "name 3"),
        (lambda: Question("q", ["a", "b"]), "has the kind"),
        (lambda: Question("q", "single", "sharp"), "labels of the question 'q' are 'sharp'"),
        (lambda: Question("q", "single", None), "labels of the question 'q' are None"),
        (lambda: Question("q", "single", ["a"], 1), "ratings of the question 'q' are 1"),
        (lambda: Question("q", "single", ["a"], ["low"]), "rating 'low'"),
        (lambda: read_questions(pd.DataFrame()), "given a DataFrame"),
        (lambda: AutoAnnotator(questions=Question("side")).fit(*mixed()), "list of gpsim.Question"),
        (lambda: AutoAnnotator(questions="questions.csv").fit(*mixed()), "list of gpsim.Question"),
        (lambda: AutoAnnotator(families=[[0, 1], [2]]).fit(*mixed()), "Give a dict"),
        (lambda: AutoAnnotator(families={"shape": 1.5}).fit(*mixed()), "family 'shape'"),
        (lambda: AutoAnnotator(random_state="1").fit(*mixed()), "random_state is '1'"),
        (lambda: GPAnnotator(population=None).fit(*mixed()), "population"),
        (lambda: RetrievalAnnotator("no").fit(*mixed()), "select is 'no'"),
        (lambda: SVMAnnotator(None).fit(*mixed()), "svm-rbf"),
        (lambda: SVMAnnotator().fit(column(0, 1), [["gas", "fat"], ["gas"]]), "';' between several labels"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_what_was_learned_needs_a_fit():
    for annotator, name in (RetrievalAnnotator(), "selected_"), (GPAnnotator(), "formulas_"):
        with pytest.raises(NotFittedError):
            getattr(annotator, name)


@pytest.mark.parametrize(
    "public", [AutoAnnotator, GPAnnotator, RetrievalAnnotator, SVMAnnotator, Question, read_questions]
)
def test_the_docstrings_example_holds(public):
    (example,) = (test for test in doctest.DocTestFinder().find(public) if test.examples)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_gp_finds_each_questions_family():
    table = np.random.default_rng(0).normal(size=(60, 6))
    families = {"shape": [0], "texture": [1], "noise": slice(2, None)}
    annotator = GPAnnotator(families=families, parsimony=0.01).fit(table, table[:, :2] > 0)
    assert [formula.descriptors for formula in annotator.formulas_.values()] == [["shape"], ["texture"]]


def test_auto_uses_the_order_is_calibrated_and_beats_a_forest():
    random = np.random.default_rng(0)
    table = random.normal(size=(1000, 40))
    ratings = np.digitize(table[:, :6].sum(axis=1) + random.normal(size=1000), [-2.5, -0.8, 0.8, 2.5])
    known, new = slice(100), slice(100, None)
    ordered = AutoAnnotator().fit(table[known], ratings[known])
    unordered = AutoAnnotator(questions=[Question("q", "single", list("01234"))]).fit(
        table[known], ratings[known]
    )
    forest = RandomForestClassifier(random_state=0).fit(table[known], ratings[known])
    best, *others = (model.score(table[new], ratings[new]) for model in (ordered, unordered, forest))
    assert best > max(others) + 0.1
    assert ordered.annotate(table[new]).confidence.mean() == pytest.approx(best, abs=0.1)


@given(st.lists(st.integers(0, 25), min_size=1, max_size=60), st.integers(0, 9))
def test_folds_keep_groups_whole_and_are_even(groups, seed):
    groups = np.array(groups)
    folds = draw_folds(np.arange(len(groups))[:, None] % 3, groups, 10, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(10, len(set(groups)))
    assert np.ptp(np.bincount(folds)) <= np.bincount(groups).max()
