import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpsim import GPSimClassifier, InputError, load_model
from gpsim.model.settings import Settings
from tests import toys
from tests.test_training import quick


@parametrize_with_checks([quick(metric="l2", preset="default"), quick(preset="default"), quick()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_evolution_setting_is_a_parameter():
    assert set(Settings.model_fields) - set(quick().get_params()) == {"seed", "test", "split", "descriptors"}


def test_nested_search_on_distances_equals_folds_sliced_by_hand():
    distances, labels = toys.distances(spread=0.7)
    folds = StratifiedKFold(3)

    def accuracy(k, train, test):
        return (
            quick(k=k)
            .fit(distances[train][:, train], labels[train])
            .score(distances[test][:, train], labels[test])
        )

    expected = []
    for train, test in folds.split(labels, labels):
        inner = list(folds.split(train, labels[train]))
        k = max((1, 5), key=lambda k: np.mean([accuracy(k, train[a], train[b]) for a, b in inner]))
        expected.append(accuracy(k, train, test))
    search = GridSearchCV(quick(), {"k": [1, 5]}, cv=folds)
    assert cross_val_score(search, distances, labels, cv=folds).tolist() == expected


def test_the_documented_ways_pass_groups_to_fit():
    distances, labels = toys.distances(spread=0.7)
    groups, folds = np.arange(60) // 6, GroupKFold(2)

    def references(estimator, **options):
        results = cross_validate(estimator, distances, labels, cv=folds, return_estimator=True, **options)
        return [fitted.model_.reference_ids for fitted in results["estimator"]]

    expected = [
        quick().fit(distances[rows][:, rows], labels[rows], groups[rows]).model_.reference_ids
        for rows, _ in folds.split(labels, groups=groups)
    ]
    assert references(quick(), groups=groups) != expected
    assert references(quick(), groups=groups, params={"groups": groups}) == expected
    with sklearn.config_context(enable_metadata_routing=True):
        assert references(quick().set_fit_request(groups=True), params={"groups": groups}) == expected


def test_named_views_equal_their_distances():
    table, labels = toys.features()
    frame = pd.DataFrame(table, columns=list("abcdef"))
    views = {"shape": ["a", "b", "c"], "colour": (slice(3, 6), "manhattan")}
    wide = table.astype(float)
    distances = np.dstack([cdist(wide[:, :3], wide[:, :3]), cdist(wide[:, 3:], wide[:, 3:], "cityblock")])
    by_view = quick(metric="l2", views=views).fit(frame[:45], labels[:45])
    by_distance = quick(views=list(views)).fit(distances[:45, :45], labels[:45])
    assert by_view.formulas_ == by_distance.formulas_
    assert by_view.predict(frame[45:]).tolist() == by_distance.predict(distances[45:, :45]).tolist()


def test_a_saved_model_finds_data_frame_columns_by_name(tmp_path):
    frame, labels = load_iris(return_X_y=True, as_frame=True)
    fitted = quick(metric="l2", views={"sepal": [0, 1], "petal": [2, 3]}).fit(frame, labels)
    fitted.save(tmp_path / "model.h5")
    assert (
        load_model(tmp_path / "model.h5").predict(frame.iloc[:, ::-1]).tolist()
        == fitted.predict(frame).tolist()
    )


def test_a_saved_model_finds_a_distance_frames_columns_by_id():
    distances, labels = toys.distances()
    frame = pd.DataFrame(distances[..., 0], toys.IDS, toys.IDS)
    fitted = quick().fit(frame, labels, groups=pd.Series(["a", None, "b", None] * 15, dtype="string"))
    assert fitted.model_.predict(frame.iloc[:, ::-1]).tolist() == fitted.predict(frame).tolist()


def test_in_a_pipeline():
    table, labels = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), quick(metric="l2", views={"sepal": [0, 1], "petal": [2, 3]}))
    assert cross_val_score(pipeline, table, labels, cv=3, n_jobs=2).mean() > 0.9


@pytest.mark.parametrize("metric", ["precomputed", "cosine"])
def test_a_saved_model_predicts_the_same(metric, tmp_path):
    X = toys.distances()[0][:, :45] if metric == "precomputed" else toys.features()[0]
    fitted = quick(metric=metric).fit(X[:45], np.arange(45) % 3 * 7)
    fitted.save(tmp_path / "model.h5")
    model = load_model(tmp_path / "model.h5")
    assert model.formulas == fitted.formulas_
    assert model.predict(X[45:]).tolist() == fitted.predict(X[45:]).tolist()
    with pytest.raises(InputError, match="already exists"):
        fitted.save(tmp_path / "model.h5")


def test_the_estimator_and_the_command_line_agree(gpsim, matrices, tmp_path):
    distances, labels = matrices
    train = np.arange(60) % 4 > 0
    gpsim(f"train store.h5 -o run --preset paper --seed 7 {toys.QUICK}")
    fitted = GPSimClassifier(
        "paper", metric="precomputed", views=["a", "b"], population=20, generations=3, random_state=7
    )
    fitted.fit(distances[train][:, train], labels[train]).save("model.h5")
    new = distances[~train][:, train]
    np.save("new_a.npy", new[..., 0])
    np.save("new_b.npy", new[..., 1])
    expected = toys.column((tmp_path / "run/predictions.csv").read_text(), "predicted")
    assert fitted.formulas_ == load_model("run").formulas
    assert fitted.predict(new).tolist() == load_model("run").predict(new).tolist() == expected
    assert load_model("run").predict({"a": new[..., 0], "b": new[..., 1]}).tolist() == expected
    assert (
        toys.column(
            gpsim("classify model.h5 --distances a=new_a.npy --distances b=new_b.npy").out, "predicted"
        )
        == expected
    )
    assert (
        clone(fitted).set_params(random_state=8).fit(distances[train][:, train], labels[train]).formulas_
        != fitted.formulas_
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d[:, :50], "square"),
        (lambda d: 100 - d, "similarities"),
        (lambda d: d - 1, "Negative"),
        (lambda d: np.where(d > 3, np.nan, d), "NaN in row"),
    ],
)
def test_bad_distances_are_refused(change, message):
    distances, labels = toys.distances()
    with pytest.raises(InputError, match=message):
        quick().fit(change(distances), labels)


def test_bad_arguments_are_refused():
    distances, labels = toys.distances()
    with pytest.raises(InputError, match="precomputed"):
        GPSimClassifier().fit(distances, labels)
    with pytest.raises(InputError, match="two sides of the split: '0'"):
        quick().fit(distances, labels, groups=np.arange(60) // 2, validation=[0])
    with pytest.raises(InputError, match="mask or distinct row numbers"):
        quick().fit(distances, labels, validation=[60])
    with pytest.raises(InputError, match="constructor"):
        quick().fit(distances, labels, validation=0.2)
    with pytest.raises(InputError, match="all of one group"):
        quick().fit(distances, labels, groups=labels)
    with pytest.raises(InputError, match="view 'v'"):
        quick(metric="l1", views={"v": [9]}).fit(toys.features()[0], labels)
