"""What every method in the registry must do, whichever way it learns."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpsim import InputError, Question
from gpsim.annotate.learning import learn, method_of
from gpsim.annotate.methods.method import Method, Pairs, Target
from gpsim.annotate.registry import METHODS
from gpsim.annotate.settings import make_settings

N_CASES, N_QUERIES = 60, 40
QUESTIONS = [Question("side", "single"), Question("tags", "multiple"), Question("size", "number")]


@pytest.fixture(params=METHODS)
def settings(request):
    return make_settings({"method": request.param, "population": 20, "generations": 3})


def cases(count, seed):
    """Return three features, and answers that each follow from one of them."""
    table = np.random.default_rng(seed).normal(size=(count, 3))
    answers = [
        ("left" if side < 0 else "right", "a;b" if tag > 0 else "c", f"{10 + 2 * size:.1f}")
        for side, tag, size in table
    ]
    return table, np.array(answers, object)


def families(table):
    return {"shape": table[:, :1], "texture": table[:, 1:]}


def test_the_settings_offer_the_registrys_methods_and_no_other():
    assert all(isinstance(method_of(make_settings({"method": name})), Method) for name in METHODS)
    with pytest.raises(InputError, match="oracle") as refusal:
        make_settings({"method": "oracle"})
    assert all(name in str(refusal.value) for name in METHODS)


@pytest.mark.parametrize("column", range(len(QUESTIONS)), ids=[question.kind for question in QUESTIONS])
def test_a_method_fits_plain_arrays_and_judges_each_query_alone(settings, column):
    method = method_of(settings)
    table, answers = cases(N_CASES, seed=0)
    queries, _ = cases(N_QUERIES, seed=1)
    answers[::5] = ""
    target = Target.of(QUESTIONS[column], answers[:, column], groups=np.arange(N_CASES) // 2)
    pairs = Pairs(table, table, [slice(0, 1), slice(1, 3)])

    state = method.fit(pairs, target, settings)
    again = method.fit(pairs, target, settings)
    assert state.keys() == again.keys()
    for name, values in state.items():
        assert np.asarray(values).dtype.kind in "biuf", "A model file holds only numbers."
        assert_array_equal(values, again[name])

    verdict = method.judge(state, replace(pairs, queries=queries), target, settings)
    assert verdict.scores.shape == verdict.chosen.shape == (N_QUERIES, target.values.shape[1])
    assert verdict.chosen.dtype == bool
    assert verdict.remoteness.shape == (N_QUERIES, len(target.rows))
    if not target.is_number:
        assert ((verdict.scores >= 0) & (verdict.scores <= 1 + 1e-6)).all()
    if method.is_calibrated and target.question.kind == "single":
        assert_allclose(verdict.scores.sum(axis=1), 1)

    alone = method.judge(state, replace(pairs, queries=queries[7:8]), target, settings)
    assert_array_equal(alone.chosen, verdict.chosen[7:8])
    assert_allclose(alone.scores, verdict.scores[7:8])
    assert_allclose(alone.remoteness, verdict.remoteness[7:8])


def test_a_method_learns_every_kind_of_question_and_shows_what_it_learned(settings):
    method = method_of(settings)
    table, answers = cases(N_CASES, seed=0)
    queries, truth = cases(N_QUERIES, seed=1)
    answers = np.column_stack([answers, np.full(N_CASES, "no")])
    questions = [*QUESTIONS, Question("settled", "single")]
    learned = learn(families(table), questions, answers, np.arange(N_CASES), settings)

    side, tags, size, settled = learned.annotate(families(queries)).answers.T
    assert np.mean(side == truth[:, 0]) > 0.7
    assert np.mean(tags == truth[:, 1]) > 0.7
    true_size = truth[:, 2].astype(float)
    assert abs(size.astype(float) - true_size).mean() < 0.7 * abs(true_size - 10).mean()
    assert set(settled) == {"no"}

    names = [question.name for question in QUESTIONS]
    assert list(learned.formulas()) == (names if method.formula else [])
    assert list(learned.selected()) == (names if method.selected else [])


def test_more_cases_are_never_estimated_to_take_less_time(settings):
    seconds = method_of(settings).seconds
    assert 0 < seconds(settings, 50, 100) <= seconds(settings, 500, 100)
