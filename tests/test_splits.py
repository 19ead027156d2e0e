import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpsim.data.codes import group_codes
from gpsim.model.settings import Settings


def split(labels, groups=None, identical=None, marks=None, **changes):
    rows = np.arange(len(labels))
    groups, identical = (rows if given is None else given for given in (groups, identical))
    return Settings(**changes).splitter.split(labels, groups, identical, np.array(marks or [""] * len(rows)))


@given(st.integers(1, 120), st.integers(1, 8), st.integers(0, 1000))
def test_drawn_parts_keep_groups_and_twins_together_and_every_class_in_training(n, classes, seed):
    random = np.random.default_rng(seed)
    labels, groups, identical = random.integers([[classes], [2 * n], [5 * n]], size=(3, n))
    parts = split(labels, groups, identical, split_seed=seed)
    assert sorted(np.concatenate(parts)) == list(range(n))
    assert set(labels[parts.train]) == set(labels)
    for units in (groups, identical):
        assert sum(len(set(units[part])) for part in parts) == len(set(units))


def test_shares_hold_within_each_class():
    labels = np.repeat([0, 1, 2], [500, 100, 50])
    counts = [np.bincount(labels[part]).tolist() for part in split(labels)]
    assert counts == [[280, 56, 28], [120, 24, 12], [100, 20, 10]]


def test_shares_hold_roughly_with_groups():
    labels = np.arange(900) // 300
    assert np.bincount(labels[split(labels, np.arange(900) // 6).test]) == pytest.approx(60, abs=3)


def test_classes_made_of_few_large_groups_still_get_test_rows():
    labels = np.arange(80) // 40
    assert np.bincount(labels[split(labels, np.arange(80) // 20).test]).tolist() == [20, 20]


def test_only_split_seed_moves_the_split():
    labels = np.arange(100) % 2
    assert (
        split(labels, seed=5).test.tolist()
        == split(labels).test.tolist()
        != split(labels, split_seed=5).test.tolist()
    )
    assert not len(split(labels, test=0).test)


def test_marks_are_kept():
    parts = split(np.arange(10) % 2, marks=["test", "validation", *["train"] * 8])
    assert [part.tolist() for part in parts] == [list(range(2, 10)), [1], [0]]


def test_items_without_a_group_stand_alone():
    assert group_codes(["", "P1", None, "p1", np.nan, "", 0, 0]).tolist() == [0, 1, 2, 1, 3, 4, 5, 5]
