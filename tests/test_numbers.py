"""Imported numbers in other units, of another kind, or with wild values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import StandardScaler, normalize

from gpsim import GPSimClassifier, InputError, Store, load_model
from gpsim.data.reading.matrix import Matrix
from gpsim.training.scaling import fit_scaling
from tests import toys

SMALL = "--set population=10 --set generations=2"
TRAIN, TEST = np.arange(400) % 4 > 0, np.arange(400) % 4 == 0


def quick(**options):
    return GPSimClassifier(population=10, generations=2, **options)


@pytest.fixture(scope="module")
def digits():
    table, labels = load_digits(return_X_y=True)
    return table[:400], labels[:400]


def run_on(gpsim, labels, option):
    toys.write_items(Path(), labels, [f"item{i}" for i in range(len(labels))])
    gpsim(f"index items.csv -o store.h5 --force {option}")
    gpsim(f"train store.h5 -o run --force {SMALL}")
    return json.loads(Path("run/metrics.json").read_text())


def test_a_column_in_a_large_unit_does_not_hide_the_rest(gpsim, digits):
    table, labels = digits
    table = np.column_stack([table, np.random.default_rng(0).normal(1e8, 1e7, 400)])
    np.save("x.npy", table)
    assert run_on(gpsim, labels, "--features x=x.npy:l2")["accuracy"] < 0.3
    assert run_on(gpsim, labels, "--features x=x.npy")["accuracy"] > 0.92
    fitted = quick().fit(table[TRAIN], labels[TRAIN].astype(str))
    np.testing.assert_allclose(
        load_model("run").predict_proba({"x": table[TEST]}), fitted.predict_proba(table[TEST]), atol=1e-4
    )
    with Store("store.h5") as store:  # Only a split can scale them.
        np.testing.assert_allclose(store.distances([0], [1])[0], cdist(table[:1], table[1:2]), rtol=1e-4)


@settings(max_examples=5)
@given(st.lists(st.integers(-20, 20), min_size=6, max_size=6))
def test_the_units_of_columns_change_nothing(powers):
    table, labels = toys.features()
    other = table * 2.0 ** np.array(powers)
    expected = quick().fit(table[:45], labels[:45]).predict_proba(table[45:])
    np.testing.assert_allclose(quick().fit(other[:45], labels[:45]).predict_proba(other[45:]), expected)


def test_only_training_rows_set_the_scale(gpsim):
    table, labels = toys.features()
    np.save("x.npy", table)
    run_on(gpsim, labels, "--features x=x.npy")
    train = np.array(toys.column(Path("run/split.csv").read_text(), "split")) == "train"
    scaler, state = StandardScaler().fit(table[train].astype(float)), load_model("run").states["x"]
    np.testing.assert_allclose([state["mean"], state["deviation"]], [scaler.mean_, scaler.scale_])


@pytest.mark.parametrize(
    "embed",
    [normalize, lambda x: normalize(x, "l1"), lambda x: normalize(x, "l1").round(5), PCA(50).fit_transform],
)
def test_histograms_and_embeddings_stay_as_they_are(digits, embed):
    table, labels = digits
    state = fit_scaling(embed(table).astype(np.float32), labels)
    assert (set(state["mean"]), set(state["deviation"])) == ({0}, {1})


def test_a_wide_table_in_mildly_different_units_is_standardised():
    table, labels = make_blobs(200, 30, centers=4, cluster_std=8, random_state=0)
    table = np.column_stack([table, np.random.default_rng(0).normal(0, 300, (200, 4))])
    np.testing.assert_allclose(fit_scaling(table, labels)["deviation"], table.std(axis=0))


def test_a_table_of_constants_trains():
    assert len(quick().fit(np.ones((20, 3)), np.arange(20) % 2).predict(np.ones((2, 3)))) == 2


@pytest.mark.parametrize("wild", [1e9, 1e20])
def test_a_wild_distance_harms_neither_the_model_nor_its_baselines(gpsim, digits, wild):
    table, labels = digits
    distances = cdist(table, table)
    distances[1, 2:12] = distances[2:12, 1] = distances[2, 3] = distances[3, 2] = wild
    np.save("d.npy", distances)
    np.save("noise.npy", cdist(*[np.random.default_rng(0).normal(size=(400, 30))] * 2))
    metrics = run_on(gpsim, labels, "--distances d=d.npy --distances noise=noise.npy")
    accuracies = {baseline["method"]: baseline["accuracy"] for baseline in metrics["baselines"]}
    assert metrics["accuracy"] > 0.92
    assert min(accuracies["kernel SVM"], accuracies["mean distance"]) > 0.85


@pytest.mark.parametrize("similar", [lambda d: 1 - d / d.max(), lambda d: np.exp(-d / 50), lambda d: 80 - d])
def test_similarities_are_not_classified_as_distances(gpsim, digits, similar):
    table, labels = digits
    distances = cdist(table, table)
    np.save("d.npy", distances)
    np.save("new.npy", similar(distances)[TEST])
    run_on(gpsim, labels, "--distances d=d.npy")
    for command in ("classify run", "classify run --explain", "search run"):
        gpsim(f"{command} --distances d=new.npy", fails="seem to be similarities")
    with pytest.raises(InputError, match="seem to be similarities"):
        load_model("run").predict(similar(distances)[TEST])


def test_similarities_with_a_zeroed_diagonal_are_refused(gpsim, digits):
    table, labels = digits
    similarities = cosine_similarity(table) * (1 - np.eye(400))
    np.save("s.npy", similarities)
    toys.write_items(Path(), labels, range(400))
    gpsim("index items.csv -o store.h5 --distances s=s.npy", fails=["s.npy", "less often", "--similarities"])
    with pytest.raises(InputError, match="less often"):
        quick(metric="precomputed").fit(similarities, labels)


@given(
    st.integers(0, 10**6), st.integers(8, 120), st.integers(2, 8), st.sampled_from([1, 3, 200]), st.booleans()
)
def test_distances_that_say_nothing_are_not_called_similarities(seed, count, classes, width, paired):
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, width))
    if paired:  # Each patient has one item of each class.
        points = points[np.arange(count) // classes] + 0.01 * points
    labels = (np.arange(count) % classes).astype(str)
    assert Matrix("d", cdist(points, points)).check_direction(labels, "") is None


@pytest.mark.parametrize("factor", [1 / 16, 10, 1000])
@pytest.mark.parametrize("metric", ["", ":l2"])
def test_features_in_other_units_are_refused(gpsim, digits, factor, metric):
    table, labels = digits
    np.save("x.npy", table)
    np.save("new.npy", factor * table[TEST])
    run_on(gpsim, labels, f"--features x=x.npy{metric}")
    gpsim("classify run --features x=new.npy", fails=["'x'", "units"])


@pytest.mark.parametrize("factor", [0.1, 1000])
def test_the_column_in_another_unit_is_named(factor):
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    fitted = quick().fit(frame, labels)
    with pytest.raises(InputError, match=r"columns 'hue'\. "):
        fitted.predict(pd.DataFrame(frame).assign(hue=factor * frame["hue"]))


def test_a_row_out_of_range_keeps_its_class_and_loses_its_confidence():
    table, labels = load_wine(return_X_y=True)
    fitted, odd = quick().fit(table[::2], labels[::2]), table[1::2].copy()
    odd[:3, 0] *= 10
    scores = fitted.predict_proba(odd)
    assert scores[:3].max() < 0.35
    assert np.median(scores[3:].max(axis=1)) > 0.8
    assert scores.argmax(axis=1).tolist() == fitted.predict(odd).tolist()
    np.testing.assert_allclose(scores.sum(axis=1), 1)


@pytest.mark.parametrize("metric", [None, "precomputed"])
def test_sound_rows_pass_alone_and_by_class(metric):
    table, labels = load_iris(return_X_y=True)
    X = cdist(table, table[::2]) if metric else table
    fitted = quick(metric=metric).fit(X[::2], labels[::2])
    together = fitted.predict_proba(X[1::2])
    assert np.median(together.max(axis=1)) > 0.8
    for rows in (*np.arange(75).reshape(75, 1), *np.arange(75).reshape(3, 25)):
        np.testing.assert_allclose(fitted.predict_proba(X[1::2][rows]), together[rows], atol=1e-6)


def test_rounding_noise_in_cosine_distances_is_accepted_everywhere(gpsim):
    table, labels = load_wine(return_X_y=True)
    distances = 1 - cosine_similarity(table.astype(np.float32))
    distances[0, 0] = distances[1, 1] = -2.4e-7
    assert quick(metric="precomputed").fit(distances, labels).score(distances, labels) > 0.9
    np.save("d.npy", distances)
    run_on(gpsim, labels, "--distances d=d.npy")
    assert len(toys.read_csv(gpsim("classify run --distances d=d.npy").out)) == len(labels)
    with pytest.raises(InputError, match="Negative"):
        quick(metric="precomputed").fit(1e-6 * (distances - 0.01), labels)


def test_a_header_that_names_other_items_is_not_taken_by_position(gpsim, matrices):
    header = [f"Scan {name}.png" for name in toys.IDS[::-1]]
    toys.write_csv(Path("d.csv"), [header, *matrices[0][::-1, ::-1, 0]])
    gpsim("index items.csv -o other.h5 --distances a=d.csv", fails=["d.csv", "names none of the items"])
    gpsim(f"train store.h5 -o run {SMALL} --set descriptors=a")
    gpsim("classify run --distances a=d.csv", fails=["d.csv", "names none of the items"])
