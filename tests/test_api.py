"""The Python functions, with files and with data in memory."""

import doctest
import inspect
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import gpsim
from gpsim import InputError, Store
from tests import toys

QUICK = {"population": 20, "generations": 2, "workers": 1}
RANDOM = np.random.default_rng(0)
RGBA = RANDOM.integers(256, size=(300, 40, 4), dtype=np.uint8)  # Taller than the working size.
DEEP = RANDOM.integers(4096, size=(20, 30, 3), dtype=np.uint16)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with images/, their store.h5 and its run."""
    folder = tmp_path_factory.mktemp("api")
    toys.write_images(folder / "images")
    store = gpsim.index(folder / "images", folder / "store.h5", "gch,bic", workers=1)
    gpsim.train(store, folder / "run", **QUICK)
    return folder


@pytest.fixture(autouse=True)
def _scratch(trained, tmp_path, monkeypatch):
    for name in ("images", "store.h5", "run"):
        (tmp_path / name).symlink_to(trained / name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    paths = sorted(Path("images").glob("*/*.png"))
    return pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})


@pytest.fixture
def features():
    table, labels = toys.features()
    return pd.DataFrame(table, columns=list("abcdef")).assign(id=toys.IDS, label=labels)


def pixels_of(paths):
    return [np.asarray(Image.open(io.BytesIO(Path(path).read_bytes()))) for path in paths]


def vectors_of(source, name):
    with Store(gpsim.index(source, name, "gch,las", workers=1)) as store:
        return np.hstack([store.vectors("gch"), store.vectors("las")])


@pytest.mark.parametrize("name", sorted(set(gpsim.__all__) - {"__version__"}))
def test_every_public_name_has_an_example_that_runs(name):
    value = getattr(gpsim, name)
    assert "Parameters" in value.__doc__ or (inspect.isclass(value) and "Attributes" in value.__doc__)
    namespace = {"gpsim": gpsim} | {public: getattr(gpsim, public) for public in gpsim.__all__}
    examples = doctest.DocTestFinder().find(value, name, globs=namespace)
    results = [doctest.DocTestRunner(verbose=False).run(example) for example in examples]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)


def test_a_run_without_a_folder_is_the_same_and_writes_nothing():
    before = sorted(Path().iterdir())
    with Store("store.h5") as store:
        run = gpsim.train(store, **QUICK)
        assert len(store.vectors("gch")) == 24  # It is still open.
    saved = gpsim.load_run("run")
    assert sorted(Path().iterdir()) == before
    assert run.model.formulas == saved.model.formulas
    pd.testing.assert_frame_equal(run.predictions, saved.predictions)


def test_keywords_win_over_a_file_and_over_a_runs_settings():
    toys.write_yaml("c.yaml", preset="paper", population=10, generations=5)
    settings = gpsim.train("store.h5", config="c.yaml", generations=1, crossover=0.5, workers=1).settings
    assert (settings.decision, settings.population, settings.generations) == ("vote", 10, 1)
    again = gpsim.train("store.h5", config=settings, seed=3, workers=1).settings
    assert again == settings.model_copy(update={"seed": 3})


def test_training_runs_on_a_client():
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        run = gpsim.train("store.h5", client=client, population=20, generations=2)
        assert client.status == "running"
    assert run.model.formulas == gpsim.load_model("run").formulas


def test_a_sweep_stands_for_its_best_run():
    sweep = gpsim.sweep({"store": "store.h5", "grid": {"generations": [1, 2]}}, "sweep", workers=1)
    assert gpsim.load_run("sweep").model.formulas == sweep.best.model.formulas
    assert gpsim.classify(sweep, "images") == gpsim.classify("sweep/best", "images")
    assert gpsim.evaluate(sweep, sweep)["confusion"] == sweep.best.metrics["confusion"]


def test_an_annotators_run_is_loaded_and_its_answers_are_scored(features):
    gpsim.index(features[["id"]], "cases.h5", features={"x": features[list("abcdef")]})
    answers = features[["id", "label"]].rename(columns={"label": "margin"})
    answers.to_csv("answers.csv", index=False)
    with toys.start(
        "annotate train cases.h5 --answers answers.csv -o notes --set method=retrieval"
    ) as process:
        assert process.wait() == 0, process.stderr.read()
    run = gpsim.load_run("notes")
    held_out = answers[answers["id"].isin(run.predictions["id"])]
    assert gpsim.evaluate(run.predictions, held_out).accuracy == gpsim.evaluate("notes", answers).accuracy
    with pytest.raises(InputError, match="an annotator's run as its folder"):
        gpsim.evaluate(run, answers)
    with pytest.raises(InputError, match="Give a classifier's"):
        gpsim.classify(run, features)


ARRAYS = {
    "grey.png": RGBA[..., 0],
    "rgb.png": RGBA[..., :3],
    "rgba.png": RGBA,
    "bool.png": RGBA[..., 0] > 99,
    "deep.png": DEEP[..., 0],
    "deep.tif": DEEP,
    "unit.tif": RGBA[..., :3] / np.float32(255),
    "signed.tif": RANDOM.normal(size=(20, 30)),
}


def test_an_array_gives_the_vectors_of_its_lossless_file():
    for name, pixels in ARRAYS.items():
        if name.endswith(".png"):
            Image.fromarray(pixels).save(name)
        else:
            tifffile.imwrite(name, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    expected = vectors_of(list(ARRAYS), "files.h5")
    np.testing.assert_array_equal(vectors_of(list(ARRAYS.values()), "arrays.h5"), expected)
    # The same picture in other types and layouts.
    others = [RGBA[..., :1], RGBA[..., :3].astype(int), np.asfortranarray(RGBA)]
    np.testing.assert_array_equal(vectors_of(others, "others.h5"), expected[:3])


def test_a_pil_image_gives_the_vectors_of_its_file():
    image = Image.fromarray(RGBA)
    exif = Image.Exif()
    exif[274] = 6  # Turned by a quarter.
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        image.convert(mode).save(f"{mode}.png")
    for mode in ("CMYK", "I", "F"):
        image.convert(mode).save(f"{mode}.tif")
    Image.fromarray(DEEP[..., 0]).save("deep.png")
    image.convert("L").save("clear.png", transparency=128)
    image.convert("RGB").save("turned.jpg", exif=exif)
    image.convert("CMYK").save("inks.jpg")
    image.convert("RGB").save("turned.tif", exif=exif)
    paths = sorted(Path().glob("*.[pjt]??"))
    images = [Image.open(io.BytesIO(path.read_bytes())) for path in paths]
    np.testing.assert_array_equal(vectors_of(images, "pil.h5"), vectors_of(paths, "files.h5"))


def test_every_form_of_images_is_classified_alike(frame):
    paths = frame["path"].tolist()
    arrays = pixels_of(paths)
    expected = gpsim.classify("run", *paths)
    forms = [
        paths,
        iter(paths),
        frame["path"],
        frame,
        arrays,
        np.stack(arrays),
        list(map(Image.fromarray, arrays)),
        [paths[0], *arrays[1:]],
        pd.DataFrame({"image": arrays}),
        frame.assign(image=arrays),
    ]
    for form in forms:
        predictions = gpsim.classify("run", form)
        assert (predictions.predicted, predictions.scores) == (expected.predicted, expected.scores)
    assert predictions.ids == expected.ids
    assert gpsim.classify("run", arrays[:2]).ids == ["inputs[0]", "inputs[1]"]
    assert gpsim.explain("run", arrays[0])[0] == gpsim.explain("run", paths[0])[0] | {"id": "inputs[0]"}
    greys = np.stack(arrays)[..., 0]
    assert gpsim.classify("run", greys) == gpsim.classify("run", list(greys))


def test_images_in_memory_reach_worker_processes(frame, processes):
    arrays = pixels_of(frame["path"])
    images = [*map(Image.fromarray, arrays[:12]), *arrays[12:]]
    assert gpsim.classify("run", images, workers=2).scores == gpsim.classify("run", frame, workers=1).scores


def test_a_frame_gives_the_store_of_its_csv(frame):
    frame = frame.rename(columns={"label": "grade"}).assign(MRN=np.arange(24) // 2, note="a, b")
    frame = frame.sample(frac=1, random_state=0)
    frame.to_csv("items.csv", index=False)
    for source, name in ((frame, "frame.h5"), ("items.csv", "file.h5")):
        gpsim.index(source, name, "gch", columns={"label": "grade"})
    assert Path("frame.h5").read_bytes() == Path("file.h5").read_bytes()


def test_a_frame_leaves_no_temporary_file(frame, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    store = gpsim.index(frame, "s.h5", "gch")
    gpsim.evaluate(gpsim.classify("run", frame), frame)
    assert not list(Path("temporary").iterdir())
    assert b"temporary/" not in store.read_bytes()


def test_a_store_of_images_in_memory_has_no_paths_and_can_grow(frame):
    frame = frame.assign(image=pixels_of(frame["path"])).drop(columns="path")
    gpsim.index(frame[:20], "memory.h5", "gch,bic")
    with pytest.raises(InputError, match="source lacks its images"):
        gpsim.index(frame[["label"]], "memory.h5")
    with pytest.raises(InputError, match="change the image"):
        gpsim.index(frame.assign(image=list(frame["image"])[::-1]), "memory.h5")
    with Store(gpsim.index(frame, "memory.h5")) as store:
        assert (store.items.paths, store.items.ids[-1]) == ([], "row24")
    run = gpsim.train("memory.h5", "memory", **QUICK)
    assert gpsim.evaluate(run, frame).accuracy == run.metrics.accuracy == 1
    for file in [Path("memory.h5"), *Path("memory").iterdir()]:
        assert b"source[" not in file.read_bytes()
        assert os.devnull.encode() not in file.read_bytes()


def test_saved_chunks_are_not_taken_for_other_images_in_memory(frame, monkeypatch):
    monkeypatch.setattr("gpsim.data.indexing.tasks.CHUNK", 7)
    arrays = pixels_of(frame["path"])
    Path("broken.png").write_text("no image")
    with pytest.raises(InputError, match="finished work is kept"):
        vectors_of([*arrays, "broken.png"], "a.h5")
    np.testing.assert_array_equal(vectors_of(arrays[::-1], "a.h5"), vectors_of(arrays, "b.h5")[::-1])


def test_a_list_of_images_takes_a_list_of_labels(frame):
    labels = [None, *frame["label"][1:]]
    with Store(gpsim.index(np.stack(pixels_of(frame["path"])), "s.h5", "gch", labels=labels)) as store:
        assert store.items.labels == ["", *labels[1:]]


def test_features_in_memory_give_the_store_of_their_files(features):
    features.to_csv("f.csv", index=False)
    numbers = features[list("abcdef")]
    expected = gpsim.index("f.csv", "file.h5", features=["x=f.csv"]).read_bytes()
    shuffled = features.drop(columns="label").sample(frac=1, random_state=0)
    for given in (features, numbers, shuffled, shuffled.set_index("id"), "f.csv"):
        with Store(gpsim.index(features, "s.h5", features={"x": given}, force=True)) as store:
            np.testing.assert_array_equal(store.vectors("x"), numbers)
    assert gpsim.index(features, "frame.h5", features={"x": features}).read_bytes() == expected

    distances, _ = toys.distances()
    np.save("x.npy", numbers.to_numpy())
    np.save("d.npy", distances[..., 0])
    items = features[["id", "label"]]
    gpsim.index(items, "npy.h5", features=["x=x.npy:l1"], distances=["d=d.npy"])
    gpsim.index(items, "array.h5", features={"x": (numbers.values, "l1")}, distances={"d": distances[..., 0]})
    assert Path("array.h5").read_bytes() == Path("npy.h5").read_bytes()


def test_features_whose_order_is_in_doubt_are_refused(features):
    numbers = features[list("abcdef")]
    shuffled = features[["label"]].sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=r"features\['x'\] has the index of the items in another order"):
        gpsim.index(shuffled, "s.h5", features={"x": numbers})
    with Store(gpsim.index(shuffled, "s.h5", features={"x": numbers.loc[shuffled.index]})) as store:
        np.testing.assert_array_equal(store.vectors("x"), numbers.loc[shuffled.index])


def test_a_model_of_features_takes_the_features_themselves(features):
    run = gpsim.train(gpsim.index(features, "s.h5", features={"x": features}), **QUICK)
    expected = gpsim.classify(run, "s.h5")
    numbers = features[list("abcdef")]
    assert gpsim.classify(run, features) == expected
    assert gpsim.classify(run, numbers.set_axis(toys.IDS)) == expected
    assert gpsim.classify(run, features={"x": features}) == expected
    for given in (numbers, numbers[list("fedcba")], numbers.to_numpy()):
        assert gpsim.classify(run, given).scores == expected.scores
    assert gpsim.classify(run, numbers[numbers["a"] > 0]).ids[:2] == ["row1", "row2"]
    assert gpsim.search(run, features).metrics == gpsim.search(run, "s.h5").metrics


def test_a_header_of_numbers_is_not_taken_for_an_item(features):
    spectra = features[list("abcdef")].set_axis([400, 410, 420, 430, 440, 450], axis="columns")
    store = gpsim.index(features[["label"]], "s.h5", features={"x": spectra.to_numpy()})
    run = gpsim.train(store, **QUICK)
    assert gpsim.classify(run, spectra) == gpsim.classify(run, store)


@pytest.mark.parametrize("as_frame", [True, False])
def test_a_fitted_estimator_is_a_model(features, as_frame):
    X = features[list("abcdef")] if as_frame else features[list("abcdef")].to_numpy()
    views = {"near": slice(3), "far": slice(3, 6)}
    estimator = gpsim.GPSimClassifier(views=views, population=20, generations=2).fit(X, features["label"])
    for decision in ("stack", "vote"):
        predictions = gpsim.classify(estimator.set_params(decision=decision), X)
        assert (predictions.predicted, predictions.decision) == (estimator.predict(X).tolist(), decision)


def test_a_search_is_a_frame_and_a_table_in_a_notebook(frame):
    run = gpsim.load_run("run")
    with Store("store.h5") as store:
        result = gpsim.search(run, frame.assign(id=[f"<b>{i}" for i in range(24)]), within=store, k=2)
    assert result.to_frame().to_dict("records") == result.hits
    assert len(result.hits) == 48
    assert "&lt;b&gt;0" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def test_every_form_of_predictions_and_truth_scores_alike():
    run = gpsim.load_run("run")
    wrong = run.predictions.assign(predicted=["red", "green", *run.predictions["predicted"][2:]])
    wrong.to_csv("wrong.csv", index=False)
    expected = gpsim.evaluate("wrong.csv", "run")
    assert 0 < expected.accuracy < 1
    by_id = wrong.set_index("id")
    with Store("store.h5") as store:
        for predictions in (wrong, by_id, by_id["predicted"], by_id["predicted"].to_dict()):
            for truth in (run, run.split, by_id["label"][::-1], by_id["label"].to_dict()):
                assert gpsim.evaluate(predictions, truth)["confusion"] == expected["confusion"]
        # A run knows which rows it drew, where the truth marks none.
        for truth in (store, "images", run.split[["id", "label"]]):
            assert gpsim.evaluate(run, truth) == gpsim.evaluate("run", truth) | {"file": "predictions"}
    assert gpsim.evaluate(gpsim.classify(run, "store.h5"), run).scored == run.metrics.scored
    assert gpsim.evaluate(pd.Series([1, 2, None]), pd.Series([1, 1, 2])).missing == 1


WRONG_CALLS = [
    (lambda: gpsim.train("store.h5", generation=2), "Did you mean 'generations'"),
    (lambda: gpsim.train(pd.DataFrame()), "store is of type DataFrame. Give an open Store"),
    (lambda: gpsim.train(), "missing a required argument: 'store'"),
    (lambda: gpsim.train("store.h5", 3), "folder is 3"),
    (lambda: gpsim.train("store.h5", config={"k": 1}), "config is of type dict"),
    (lambda: gpsim.train("store.h5", preset=1), "preset is 1"),
    (lambda: gpsim.train("store.h5", workers=0), "workers is 0"),
    (lambda: gpsim.train("store.h5", client="tcp://host"), "dask.distributed.Client"),
    (lambda: gpsim.load_run(None), "folder is None"),
    (lambda: gpsim.load_run("images"), "images is not the folder of a run"),
    (lambda: gpsim.load_run("run/model.h5"), "use load_model"),
    (lambda: gpsim.index(None, "s.h5"), "source is None. Give a folder"),
    (lambda: gpsim.index([], "s.h5"), "source is empty"),
    (lambda: gpsim.index("images", None), "output is None"),
    (lambda: gpsim.index("images", "s.h5", 3), "descriptors is 3"),
    (lambda: gpsim.index("images", "s.h5", colums={}), "Did you mean 'columns'"),
    (lambda: gpsim.index("images", "s.h5", columns=["label"]), "a dict from role to header"),
    (lambda: gpsim.index("images", "s.h5", columns={"label": 0.5}), r"columns\['label'\] is 0.5"),
    (lambda: gpsim.index("images", "s.h5", features=RGBA), "a dict from a name"),
    (lambda: gpsim.index("images", "s.h5", features={"x": RGBA}), r"features\['x'\] is of type ndarray"),
    (lambda: gpsim.index("images", "s.h5", features={"x": RGBA[..., 0]}), r"features\['x'\] has 300 rows"),
    (lambda: gpsim.index([RGBA, RGBA], "s.h5", labels=["a"]), "1 labels for the 2 images"),
    (lambda: gpsim.index(pd.DataFrame({"path": ["a.png", None], "label": "a"}), "s.h5"), "source, line 3"),
    (lambda: gpsim.index(pd.DataFrame({"image": [RGBA, RGBA[0, 0]]}), "s.h5"), r"source\['image'\]\[1\]"),
    (lambda: gpsim.index(pd.DataFrame({"a": [RGBA], "b": [RGBA]}), "s.h5"), "Name the one to describe"),
    (lambda: gpsim.classify(None, "images"), "model is None"),
    (lambda: gpsim.classify(gpsim.GPSimClassifier(), "images"), "a fitted GPSimClassifier"),
    (lambda: gpsim.classify("run", [RGBA, None]), r"inputs\[1\] is None"),
    (lambda: gpsim.classify("run", []), "needs each item's image"),
    (lambda: gpsim.classify("run", np.zeros((3, 9, 9))), "3 grey images or one with its channels first"),
    (lambda: gpsim.classify("run", np.zeros((2, 3, 9, 9))), r"inputs\[0\] has the shape \(3, 9, 9\)"),
    (lambda: gpsim.classify("run", np.zeros((0, 9))), r"inputs\[0\] has the shape"),
    (lambda: gpsim.classify("run", np.zeros((1, 100_001))), r"Cannot read image 'inputs\[0\]'"),
    (lambda: gpsim.classify("run", pd.DataFrame()), r"inputs\[0\] is empty"),
    (lambda: gpsim.explain("run", "images", decision=[]), "decision is of type list"),
    (lambda: gpsim.search("run", "images", k="3"), "k is '3'"),
    (lambda: gpsim.search("run", {"a": 1}), r"queries\[0\] is of type dict"),
    (lambda: gpsim.search("run", "images", within=[]), "within is of type list"),
    (lambda: gpsim.evaluate(["CT"], {"a": "CT"}), "predictions is of type list"),
    (lambda: gpsim.evaluate({"a": "CT"}, {"id": ["a"], "label": ["CT"]}), "one class for each id"),
    (lambda: gpsim.evaluate({"a": "CT"}, {"b": "CT"}), "none of those to score in truth"),
    (lambda: gpsim.score("store.h5", 1), "formula is 1"),
    (lambda: gpsim.edit("run", "gch"), "a dict from class to formula"),
]


@pytest.mark.parametrize(("call", "message"), WRONG_CALLS, ids=[message for _, message in WRONG_CALLS])
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_closed_image_is_refused_by_its_position():
    with Image.open("images/red/red.0.png") as image:
        pass
    with pytest.raises(InputError, match=r"Cannot read inputs\[0\]"):
        gpsim.classify("run", image)


def test_the_commands_load_no_pandas():
    commands = [
        "index images -o s.h5 --descriptors gch",
        "classify run images",
        "search run images",
        "evaluate run --truth images",
    ]
    code = f"""
import sys
from gpsim.cli import app
for command in {commands}:
    app(command.split(), standalone_mode=False)
print("pandas" in sys.modules)
"""
    result = toys.python(code)
    assert result.stdout.endswith("False\n"), result.stderr


@pytest.mark.parametrize("headers", [range(6), range(400, 460, 10)])
def test_a_frames_header_of_numbers_is_never_a_row(headers, tmp_path):
    table, labels = toys.features()
    frame = pd.DataFrame(table, columns=headers)
    store = gpsim.index(pd.DataFrame({"label": labels}), tmp_path / "x.h5", features={"x": frame})
    run = gpsim.train(store, population=4, generations=1)
    expected = run.model.predict({"x": table[:7]}).tolist()
    assert gpsim.classify(run, features={"x": frame[:7]}).predicted == expected
    assert gpsim.classify(run, frame[:7]).predicted == expected


@pytest.mark.parametrize("name", ["Store", "load_model"])
def test_opening_something_that_is_no_path_is_refused(name):
    with pytest.raises(InputError, match="argument path"):
        getattr(gpsim, name)(3)


def test_items_without_ids_are_scored_by_their_index_or_not_at_all(tmp_path):
    table, labels = toys.features(90, seed=1, spread=8)
    X, y = pd.DataFrame(table).add_prefix("f"), pd.Series(labels)
    store = gpsim.index(y[:60].to_frame("label"), tmp_path / "x.h5", features={"x": X[:60]})
    run = gpsim.train(store, population=4, generations=1)
    new = X[60:].sample(frac=1, random_state=0)
    predictions = gpsim.classify(run, new)
    for truth in y[new.index], y[60:], y[60:].sort_values(), y[60:][y == "c1"], y[60:].to_frame("label"):
        metrics = gpsim.evaluate(predictions, truth)
        assert (metrics.accuracy, metrics.scored) == (1, len(truth))
    assert gpsim.evaluate(gpsim.classify(run, table[60:]), y[60:]).accuracy == 1
    assert gpsim.evaluate(run, y[:60].to_frame("label")).accuracy == run.metrics.accuracy
    for pair in (predictions, y[:30]), (run, y[:60].sort_values().to_frame("label")):
        with pytest.raises(InputError, match="which row is which"):
            gpsim.evaluate(*pair)
    for truth in run, store:
        with pytest.raises(InputError, match="neither has ids"):
            gpsim.evaluate(predictions, truth)


def test_more_wrong_arguments(tmp_path):
    toys.write_images(tmp_path / "few", 3)
    store = gpsim.index(tmp_path / "few", tmp_path / "x.h5", "gch", columns={"label": 1})
    model = gpsim.train(store, population=4, generations=1).model
    with Store(store) as opened:
        calls = [
            lambda: gpsim.Formula.parse(None),
            lambda: model.using([]),
            lambda: opened.distances([0], [9]),
            lambda: gpsim.classify(model, np.full((8, 8), np.nan)),
        ]
        for call in calls:
            with pytest.raises(InputError):
                call()
