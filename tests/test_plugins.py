import os
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gpsim as package
from descriptors import Descriptor, InputError, plugins, register
from descriptors.loading import load_image
from gpsim import Store
from tests import toys

MODULE = """
from descriptors import Descriptor
MEAN = Descriptor("mean", lambda image: image.mean(axis=(0, 1)), 3, "euclidean")
"""


@pytest.fixture(autouse=True)
def clean(monkeypatch):
    monkeypatch.setattr(plugins, "_registered", {})
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package as pip leaves it, with one sound entry point and two that are not."""
    info = tmp_path / "site/mine-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    points = "mean = mine:MEAN\nbroken = absent:X\nother = mine:MEAN\n"
    (info / "entry_points.txt").write_text(f"[gpsim.descriptors]\n{points}")
    (info.parent / "mine.py").write_text(MODULE)
    monkeypatch.syspath_prepend(info.parent)
    return info


def test_both_kinds_of_plug_in_run_on_workers(images, installed, processes):
    register(Descriptor("corner", lambda image: image[0, 0], 3))
    register(Descriptor("process", lambda _: [os.getpid()], 1))
    package.index("images", "store.h5", "mean,corner,process", workers=2)
    pixels = np.array([load_image(path) for path in sorted(images)])
    with Store("store.h5") as store:
        np.testing.assert_allclose(store.vectors("mean"), pixels.mean(axis=(1, 2)), rtol=1e-6)
        np.testing.assert_array_equal(store.vectors("corner"), pixels[:, 0, 0])
        assert os.getpid() not in store.vectors("process")


def test_a_plug_in_that_cannot_travel_is_named(images, processes):
    lock = threading.Lock()
    register(Descriptor("locked", lambda image: [lock.locked()], 1))
    with pytest.raises(InputError, match=r"'locked'.*--workers 1"):
        package.index("images", "store.h5", "locked", workers=2)


def test_the_list_and_broken_plug_ins(gpsim, images, installed):
    rows = {row["name"]: row for row in gpsim("descriptors --json").json}
    assert rows["mean"] == {
        "name": "mean",
        "values": 3,
        "metric": "l2",
        "sets": [],
        "origin": "plug-in: mine:MEAN",
    }
    assert "paper" in rows["gch"]["sets"]
    assert {"sift", "text", "dinov2"} <= rows.keys()
    assert "absent" in rows["broken"]["error"]
    assert len(gpsim("descriptors").out.splitlines()) == len(rows) + 1
    gpsim("index images -o store.h5 --descriptors broken", fails=("'broken'", "absent:X"))
    gpsim("index images -o store.h5 --descriptors other", fails=("'other'", "'mean'"))


def test_a_model_needs_the_same_plug_in(gpsim, images, installed):
    gpsim("index images -o store.h5 --descriptors mean")
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    assert package.classify("run", images[0]).predicted == ["red"]
    (installed / "entry_points.txt").unlink()
    gpsim("classify run images", fails=("plug-in", "'mean'", "Install"))
    gpsim("index images -o store.h5 --descriptors gch")  # Its stored vectors need no plug-in.
    register(Descriptor("mean", lambda image: image[0, 0], 3, "l2", version="2"))
    gpsim("classify run images", fails=("no version", "version 2"))


@pytest.mark.parametrize(
    ("extract", "words"),
    [
        (lambda _: [1, 2, 3], "shape"),
        (lambda _: [1, np.nan], "NaN"),
        (lambda _: "ab", "ValueError"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_bad_vectors_name_the_plug_in_and_the_image(extract, words, gpsim, images):
    register(Descriptor("bad", extract, 2))
    gpsim("index images -o store.h5 --descriptors bad", fails=("'bad'", "blue.0.png", words))


@pytest.mark.parametrize(
    "change",
    [
        {"name": "gch"},
        {"name": "default"},
        {"name": "A b"},
        {"n_features": 0},
        {"metric": "l3"},
        {"sparse": True},
    ],
)
def test_unsound_descriptors_are_refused(change):
    with pytest.raises(InputError):
        register(Descriptor(**{"name": "x", "extract": len, "n_features": 1, "metric": "l2"} | change))


def test_the_manuals_example_runs(images):
    page = (Path(__file__).parents[1] / "docs/evidence.md").read_text(encoding="utf-8")
    result = toys.python(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert result.returncode == 0, result.stderr
    assert Path("store.h5").exists()
