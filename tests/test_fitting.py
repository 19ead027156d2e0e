"""Text and visual words, from a table to a model that classifies without its store."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import gpsim as package
from descriptors.fitted import tfidf
from descriptors.image import sift
from descriptors.loading import load_image
from gpsim import InputError, Store, load_model
from gpsim.data.distances import StoredDistances
from gpsim.training.fitting import SplitDistances
from tests import toys

INDEX = "index t.csv -o store.h5 --descriptors gch,sift --force"
TRAIN = f"train store.h5 -o run {toys.QUICK} --force"


@pytest.fixture
def table(images):
    for path in images:  # Large enough to have keypoints.
        Image.open(path).resize((128, 96), Image.Resampling.NEAREST).save(path)
    toys.write_captioned("t.csv", images)
    return images


def test_the_store_holds_nothing_fitted(gpsim, table):
    gpsim(INDEX)
    with h5py.File("store.h5") as file:
        assert {name: set(node) for name, node in file["descriptors"].items()} == {
            "gch": {"distances", "checksums", "vectors"},
            "sift": {"vectors"},
            "text": set(),
        }
    with Store("store.h5") as store:
        for path, rows in zip(table, store.vectors("sift"), strict=True):
            assert len(rows)
            np.testing.assert_array_equal(rows, sift.extract(load_image(path)), strict=True)
        with pytest.raises(InputError, match="training rows"):
            store.distances([0], [1])


def test_fitting_is_lazy_and_done_once_for_all_threads(gpsim, table, monkeypatch):
    gpsim(INDEX)
    calls, fit = [], tfidf.fit
    monkeypatch.setattr(tfidf, "fit", lambda texts: calls.append(len(texts)) or fit(texts))
    with Store("store.h5") as store, ThreadPoolExecutor(2) as pool:
        fitted = SplitDistances(StoredDistances(store, store.select(None)[::-1]), store.labels, range(10))
        assert not calls
        rows = list(pool.map(lambda row: fitted.block([row], [5, 2]), range(24)))
        whole = fitted.block(range(24), range(24))
        np.testing.assert_array_equal(np.concatenate(rows, axis=1), whole[..., [5, 2]], strict=True)
        np.testing.assert_array_equal(whole[2], store.distances(range(24), range(24), ["gch"])[0])
        assert fitted.block([], [1]).shape == (3, 0, 1)
        assert (calls, list(fitted.states)) == ([10], ["text", "sift"])


def test_the_test_rows_pixels_and_captions_leave_the_model_the_same(gpsim, table):
    def model():
        gpsim(INDEX)
        gpsim(TRAIN)
        return Path("run/model.h5").read_bytes()

    before, text = model(), Path("t.csv").read_text()
    Path("t.csv").write_text(text.replace('test,"A', 'test,"Quite another red green'))
    assert Path("t.csv").read_text() != text
    for path in table[::4]:
        Image.open(path).rotate(30).save(path)
    assert model() == before
    Path("t.csv").write_text(text.replace('train,"A', 'train,"Another'))
    assert model() != before


def test_a_model_classifies_alike_by_every_route(gpsim, table):
    gpsim(INDEX)
    gpsim(TRAIN, "--set", "descriptors=sift,text")
    from_store = gpsim("classify run store.h5").out
    with Store("store.h5") as store:
        inputs = {name: list(store.vectors(name)) for name in ("sift", "text")}
    Path("store.h5").unlink()
    assert gpsim("classify run t.csv").out == from_store
    predicted = toys.column(from_store, "predicted")
    assert toys.column(Path("run/predictions.csv").read_text(), "predicted") == predicted[::4]
    assert load_model("run").predict(inputs).tolist() == predicted
    assert package.classify("run", "t.csv").predicted == predicted
    for name, bad in ("text", [None] * 24), ("sift", np.zeros((24, 1000))):
        with pytest.raises(InputError, match=f"{name}.*Give a list"):
            load_model("run").predict(inputs | {name: bad})


def test_new_items_without_text_are_refused(gpsim, table):
    gpsim(INDEX)
    gpsim(TRAIN)
    gpsim("index images -o plain.h5 --descriptors gch,sift")
    for inputs in ("images", table[0], "plain.h5", f"t.csv {table[0].relative_to(Path.cwd())}"):
        gpsim(f"classify run {inputs}", fails=("needs", "text column", "--set descriptors="))
    gpsim("index images -o other.h5 --descriptors text", fails="text column")
    toys.write_csv(Path("blank.csv"), [("path", "text"), (table[0], "")])
    gpsim("classify run blank.csv")


def test_text_alone_with_empty_captions(gpsim):
    rows = [(i, word, f"The {word} {i}" if i % 5 else "") for i, word in enumerate(["liver", "lung"] * 20)]
    toys.write_csv(Path("t.csv"), [("id", "label", "text"), *rows])
    assert "Identical" not in gpsim("index t.csv -o store.h5").err
    gpsim(TRAIN)
    assert load_model("run").predict({"text": ["LUNG!", "a liver", ""]}).tolist()[:2] == ["lung", "liver"]


def test_one_image_under_two_captions_is_identical(gpsim, table):
    table[1].write_bytes(table[0].read_bytes())
    gpsim(INDEX)
    with Store("store.h5") as store:
        assert store.identical.tolist() == [0, 0, *range(2, 24)]
