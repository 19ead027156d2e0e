"""Related items never lie on both sides of a drawn split, and a run says what its groups are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest

from descriptors.image import sketch
from gpsim import GPSimClassifier, Store, load_model
from gpsim.data.indexing import copies
from gpsim.data.indexing.copies import find_copies
from gpsim.model.metrics import accuracy_interval, wilson
from tests import toys

SMALL = "--set population=20 --set generations=3"
INDEX = "index images -o store.h5 --descriptors gch,grid,lbp"


def scene(seed, size=(96, 72)):
    """Blotches of random colours."""
    cells = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def disc(x, side=128):
    rows, columns = np.mgrid[:side, :side]
    return np.dstack([255 * (np.hypot(rows - side / 2, columns - x) < side / 4)] * 3).astype(np.uint8)


def sketches(images):
    return np.array([sketch.extract(np.asarray(image)) for image in images])


def parts(run="run"):
    return {row["id"]: row["split"] for row in toys.read_csv(Path(run, "split.csv").read_text())}


def metrics(run="run"):
    return json.loads(Path(run, "metrics.json").read_text())


def write_pairs(count, size=(86, 65), quality=75):
    """Scenes with arbitrary labels, each beside a copy."""
    for i in range(count):
        folder = Path("images", "ab"[i % 2])
        folder.mkdir(parents=True, exist_ok=True)
        scene(i).save(folder / f"{i}.png")
        scene(i).resize(size).save(folder / f"{i}.jpg", quality=quality)


@pytest.mark.parametrize(
    ("size", "quality"), [((86, 65), 75), ((48, 36), 90), ((96, 72), 50), ((300, 300), 75)]
)
def test_copies_stay_on_one_side_and_arbitrary_labels_score_at_chance(gpsim, size, quality):
    write_pairs(100, size, quality)
    assert "100 images are near copies" in gpsim(INDEX).err
    said = gpsim(f"train store.h5 -o run {SMALL} --set test=0.4").err
    sides = parts()
    assert all(side == sides[name.replace(".jpg", ".png")] for name, side in sides.items())
    assert metrics()["accuracy"] < 0.72  # Three deviations above chance, for 40 pairs.
    assert metrics()["groups"]["count"] == 100
    assert "100 near copies" in said
    assert "100 near copies" in Path("run/report.html").read_text()


def test_copies_across_the_users_own_split_are_counted(gpsim):
    write_pairs(12)
    paths = sorted(Path("images").glob("*/*"))
    rows = [
        (path, path.parent.name, "test" if path.name in ("0.jpg", "1.jpg") else "train") for path in paths
    ]
    toys.write_csv(Path("items.csv"), [("path", "label", "split"), *rows])
    gpsim("index items.csv -o store.h5 --descriptors gch")
    assert "2 test items" in gpsim(f"train store.h5 -o run {SMALL}").err
    assert metrics()["identical_across_split"] == {"validation": 0, "test": 2}


def test_the_copy_of_a_marked_validation_row_is_never_drawn_for_test(gpsim):
    write_pairs(20)
    paths = sorted(Path("images").glob("*/*"))
    marked = [path for path in paths if path.suffix == ".jpg" and int(path.stem) < 10]
    rows = [(path, path.parent.name, "validation" * (path in marked)) for path in paths]
    toys.write_csv(Path("items.csv"), [("path", "label", "split"), *rows])
    gpsim("index items.csv -o store.h5 --descriptors gch")
    gpsim(f"train store.h5 -o run {SMALL} --set test=0.5")
    assert metrics()["rows"]["test"] > 0
    assert metrics()["identical_across_split"]["test"] == 0


def test_a_copy_of_an_old_image_is_found_when_the_store_grows(gpsim):
    write_pairs(6)
    Path("images/a/0.jpg").rename("late.jpg")
    gpsim(INDEX)
    Path("late.jpg").rename("images/a/0.jpg")
    assert "6 images are near copies" in gpsim(INDEX).err


def test_the_estimator_agrees_given_the_stores_groups(gpsim):
    write_pairs(20)
    gpsim(INDEX)
    gpsim(f"train store.h5 -o run {SMALL} --set test=0")
    with Store("store.h5") as store:
        distances = store.distances(range(40), range(40)).transpose(1, 2, 0)
        classifier = GPSimClassifier(
            metric="precomputed", views=list(store.views), population=20, generations=3
        )
        classifier.fit(distances, store.items.labels, store.groups())
    assert classifier.formulas_ == load_model("run").formulas


def test_a_scored_query_does_not_meet_its_copy(gpsim):
    write_pairs(20)
    gpsim(INDEX)
    gpsim(f"train store.h5 -o run {SMALL}")
    hits = gpsim("search run store.h5 --in store.h5 --json").json["hits"]
    assert hits
    assert not [hit for hit in hits if Path(hit["query"]).stem == Path(hit["id"]).stem]


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_a_mirrored_or_turned_copy_is_a_copy(turn):
    images = [*map(scene, range(30)), scene(7).transpose(turn).resize((80, 70))]
    assert find_copies(sketches(images), [""] * 31).tolist() == [*range(30), 7]


def test_small_steps_do_not_chain_into_one_group():
    steps = sketches(disc(34 + x / 4) for x in range(100))
    firsts = find_copies(steps, [""] * 100)
    assert np.linalg.norm(steps[0] - steps[1]) < copies.LIMIT * copies.CONTRASTS[1]
    assert (np.arange(100) - firsts).max() <= 8  # Two pixels.


def test_a_class_whose_images_all_look_alike_can_still_be_split():
    random = np.random.default_rng(0)
    images = [
        np.asarray(scene(i % 2)) // 2 + random.integers(40, size=(72, 96, 3), dtype="u1") for i in range(20)
    ]
    assert len(set(find_copies(sketches(images), [""] * 20))) == 2
    assert len(set(find_copies(sketches(images), list("ab" * 10)))) == 20


def test_plain_colours_and_faint_pictures_are_told_apart():
    plain = [Image.new("RGB", (9, 9), colour) for colour in ("red", "green", "white", "black", "grey")]
    faint = [np.asarray(scene(i)) // 24 for i in range(20)]
    assert find_copies(sketches([*plain, *faint]), [""] * 25).tolist() == list(range(25))


@given(st.integers(0, 999), st.integers(40, 256), st.integers(40, 256), st.integers(2, 20))
def test_any_number_of_resized_copies_are_one_set(seed, width, height, count):
    resized = [scene(seed).resize((width + i, height + i)) for i in range(count)]
    images = [scene(seed + 1), scene(seed), *resized]
    assert find_copies(sketches(images), [""] * len(images)).tolist() == [0] + [1] * (count + 1)


def test_a_large_store_compares_few_pairs(monkeypatch):
    points = np.random.default_rng(0).normal(0, 4, (20_000, sketch.DESCRIPTOR.n_features)).astype("f4")
    points[-5000:] = points[0]
    points[1] = points[2] + 0.01
    compared, gaps = [], copies._gaps
    monkeypatch.setattr(copies, "_gaps", lambda a, b: compared.append(len(a)) or gaps(a, b))
    firsts = find_copies(points, [""] * len(points))
    assert (firsts[2], len(set(firsts))) == (1, 14_999)
    assert sum(compared) < 10 * len(points)


@pytest.mark.parametrize("hospitals", [2, 3, 4])
def test_a_few_hospitals_with_every_class_train(gpsim, hospitals):
    table, labels = toys.features(120, spread=3)
    groups = [f"hospital{row * hospitals // 120}" for row in range(120)]
    toys.write_csv(
        Path("items.csv"), [("id", "label", "group"), *zip(range(120), labels, groups, strict=True)]
    )
    np.save("x.npy", table)
    gpsim("index items.csv -o store.h5 --features x=x.npy")
    said = gpsim(f"train store.h5 -o run {SMALL}").err
    assert len(set(zip(groups, parts().values(), strict=True))) == hospitals
    assert metrics()["scored"] == 120 // hospitals
    assert metrics()["accuracy"] > 0.85
    assert all(fitness > 0 for fitness, _ in load_model("run").fitness.values())
    assert f"Groups: {hospitals} among 120 items" in said


def test_cases_that_share_a_scan_are_one_group_whatever_its_file_is_called(gpsim):
    import SimpleITK as sitk

    rows = [("id", "image", "label", "x0", "y0", "z0", "x1", "y1", "z1")]
    for scan in range(12):
        voxels = np.random.default_rng(scan).normal(20 * scan, 30, (12, 24, 24)).astype(np.int16)
        sitk.WriteImage(sitk.GetImageFromArray(voxels), f"{scan}.nii")
        shutil.copy(f"{scan}.nii", f"{scan}-again.nii")
        for i, name in enumerate([f"{scan}.nii", f"{scan}.nii", f"{scan}-again.nii"]):
            rows.append((f"{scan}-{i}", name, "ab"[scan % 2], 2 + 6 * i, 4, 3, 7 + 6 * i, 10, 8))
    toys.write_csv(Path("cases.csv"), rows)
    gpsim("index cases.csv -o store.h5 --descriptors lesion_intensity")
    assert "24 cases in another's scan" in gpsim(f"train store.h5 -o run {SMALL}").err
    assert len({(name.partition("-")[0], side) for name, side in parts().items()}) == 12


def test_intervals_count_a_group_that_is_right_or_wrong_together_as_one_item():
    right = np.arange(40) % 4 > 0
    expected = binomtest(30, 40).proportion_ci(method="wilson")
    assert accuracy_interval(right, np.arange(40)) == pytest.approx(expected)
    assert accuracy_interval(right.repeat(5), np.arange(40).repeat(5)) == pytest.approx(expected)


def test_a_run_and_its_evaluations_give_the_same_wider_interval(gpsim):
    write_pairs(40)
    gpsim(INDEX)
    gpsim(f"train store.h5 -o run {SMALL} --set test=0.5")
    low, high = interval = metrics()["accuracy_interval"]
    assert high - low > 1.2 * np.ptp(wilson(metrics()["correct"], metrics()["scored"]))
    for truth in ("run", "store.h5", "images"):
        assert gpsim(f"evaluate run --truth {truth} --json").json["accuracy_interval"] == pytest.approx(
            interval
        )
