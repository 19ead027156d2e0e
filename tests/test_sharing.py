"""A model file tells nothing about the machine, and a store that changes gives no results."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from gpsim import InputError, Store, load_model, train
from gpsim.data.reading.items import portable_id
from gpsim.training.sets import stored_training_set
from tests import toys


def texts_in(path):
    found = []
    with h5py.File(path) as file:
        file.visititems(lambda _, node: found.append(str(node[()])) if hasattr(node, "dtype") else None)
    return " ".join(found)


def test_a_model_file_holds_no_absolute_path_and_its_run_folder_does(gpsim, images, tmp_path):
    toys.write_csv(Path("t.csv"), [("path", "label"), *((path, path.parent.name) for path in images)])
    gpsim("index t.csv -o store.h5 --descriptors gch")
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    gpsim("edit run --formula red=gch -o edited.h5")
    shutil.copy("run/model.h5", "shared.h5")
    for name in ("shared.h5", "edited.h5"):
        assert "red.0.png" in texts_in(name) or "red.1.png" in texts_in(name)
        assert tmp_path.name not in texts_in(name)
    assert set(load_model("run").reference_ids) <= set(map(str, images))
    assert gpsim("classify shared.h5 images").out == gpsim("classify run images").out
    for model in ("run", "run/model.h5", "shared.h5"):
        gpsim(f"search {model} images/red/red.0.png -o sheet.html --force")
        assert (Path("sheet.html").read_text().count("<img ") > 5) == (model != "shared.h5")


def test_a_shared_model_finds_a_matrixs_columns_by_their_full_paths(gpsim):
    distances, labels = toys.distances()
    ids = [f"/home/someone/{label}/{row // 3}.png" for row, label in enumerate(labels)]
    toys.write_items(Path(), labels, ids)
    np.save("d.npy", distances[..., 0])
    toys.write_csv(Path("new.csv"), [ids[::-1], *distances[:9, ::-1, 0]])
    gpsim("index items.csv -o store.h5 --distances d=d.npy")
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    shutil.copy("run/model.h5", "shared.h5")
    assert "someone" not in texts_in("shared.h5")
    for new in ("--distances d=new.csv", "store.h5"):
        assert gpsim(f"classify shared.h5 {new}").out == gpsim(f"classify run {new}").out


def test_absolute_ids_lose_their_folders_and_stay_apart():
    ids = list(map(portable_id, ["/home/me/a/1.png", "/home/me/b/1.png", "C:\\me\\1.png", "me/1.png"]))
    assert len(set(ids)) == 4
    assert [name.endswith("/1.png") and "me" not in name for name in ids] == [True, True, True, False]


@pytest.fixture
def other(gpsim, matrices):
    """other.h5, a store of the same size in which the distances are those of other items."""
    order = np.random.default_rng(0).permutation(60)
    np.save("c.npy", matrices[0][order][:, order, 0])
    gpsim("index items.csv -o other.h5 --distances a=c.npy --distances b=b.npy")
    shutil.copy("store.h5", "backup.h5")


def test_a_store_that_is_overwritten_and_even_restored_is_not_read_again(other):
    with Store("store.h5") as store:
        for source in ("other.h5", "backup.h5"):
            shutil.copyfile(source, "store.h5")
            for read in (lambda: store.distances([0], [1]), lambda: store.digest):
                with pytest.raises(InputError, match="was changed while"):
                    read()


def test_a_store_that_is_replaced_by_renaming_stays_the_one_that_was_opened(other):
    with Store("store.h5") as store, Store("backup.h5") as backup:
        Path("other.h5").replace("store.h5")
        np.testing.assert_array_equal(store.distances([0], range(60)), backup.distances([0], range(60)))
        assert store.digest == backup.digest


def test_a_sweep_saves_nothing_from_a_store_that_changes_under_it(gpsim, other, monkeypatch):
    settings = {"population": 10, "generations": 2}
    toys.write_yaml("e.yaml", store="store.h5", settings=settings, grid={"k": [1, 3]}, folds=3)
    gpsim("sweep e.yaml -o whole --workers 1")

    def overwriting(plan, fold, threads=1):
        if fold.number == 1:
            shutil.copyfile("other.h5", "store.h5")
        return stored_training_set(plan.store, plan.settings(0), fold.number)

    with monkeypatch.context() as patch:
        patch.setattr("gpsim.sweeps.classification.plan.ClassificationPlan.data", overwriting)
        gpsim("sweep e.yaml -o sweep --workers 1", fails="store.h5 was changed while")
    assert json.loads(Path("sweep/status.json").read_text())["done"] == 2
    shutil.copyfile("backup.h5", "store.h5")
    gpsim("sweep e.yaml -o sweep --workers 1")
    assert toys.contents("sweep") == toys.contents("whole")


def test_a_changed_distance_is_noticed(gpsim, matrices):
    with h5py.File("store.h5", "r+") as file:
        file["descriptors/a/distances"][1, 2] += 1
    gpsim(f"train store.h5 -o run {toys.QUICK}", fails=["store.h5", "damaged", "checksum"])


def test_a_run_that_is_saved_over_another_leaves_no_old_report(gpsim, matrices):
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    train("store.h5", generations=1, population=4).save("run", force=True)
    assert not Path("run/report.html").exists()
