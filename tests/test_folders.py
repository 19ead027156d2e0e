"""Which folders are splits, classes and patients."""

from itertools import product
from pathlib import Path

import pytest

from gpsim import InputError
from gpsim.data.reading.roles import UNLABELLED
from gpsim.data.reading.sources import from_folder, read_source


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tree(*patterns, root="root"):
    """Make an empty image in each folder. 'a|b/c' stands for a/c and b/c."""
    for pattern in patterns:
        for parts in product(*(part.split("|") for part in pattern.split("/"))):
            path = Path(root, *parts)
            path = path if path.suffix else path / "x.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return Path(root)


def meanings(items):
    marks = items.splits.get("split", [""] * len(items.ids))
    return sorted(zip(items.labels, marks, items.groups, strict=True))


@pytest.mark.parametrize(
    "pattern",
    [
        "seg_train|seg_test/a|b",
        "train2017|test2017/a|b",
        "TrainingData|TestingData/a|b",
        "a|b/train|test",
        "a|b/Training set|Test set/images",
        "data/train|test/a|b",
        "archive/chest_xray/train|test/images/a|b",
        "train|test/a|b/images|masks",
        "train|test/images|masks/a|b",
        "images|masks/train|test/a|b",
    ],
)
def test_splits_and_classes_are_found_in_any_order(pattern):
    assert meanings(read_source(tree(pattern))) == list(product("ab", ("test", "train"), [""]))


def test_an_archive_unpacked_into_its_own_name():
    items = read_source(tree("seg_train/seg_train/a|b", "seg_test/seg_test/a|b"))
    assert meanings(items) == list(product("ab", ("test", "train"), [""]))


@pytest.mark.parametrize(
    "patterns",
    [
        ["data/a|b"],
        ["My study/v2/a|b"],
        ["a|b/images"],
        ["a|b/images|masks"],
        ["a|b", "a|b/masks"],
        ["a|b/x.png|x_mask.png|x_mask_1.png"],
        ["a/a_pictures", "b/b_pictures"],
        ["a|b/2020"],
    ],
)
def test_folders_that_only_hold_things_mean_nothing(patterns):
    items = read_source(tree(*patterns))
    assert meanings(items) == [("a", "", ""), ("b", "", "")]
    assert not any("mask" in name for name in items.ids)
    assert items.group_sources == []


@pytest.mark.parametrize(
    "classes", ["car|train", "bullet_train|freight_train", "mask|no_mask", "invalid|valid"]
)
@pytest.mark.parametrize("outer", ["", "data/"])
def test_classes_may_sound_like_splits_and_masks(outer, classes):
    items = read_source(tree(outer + classes))
    assert (items.labels, items.splits) == (classes.split("|"), {})


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        (["a/train|test", "b"], "'test', 'train'.*'b/x.png'"),
        (["seg_train|seg_test|seg_pred/a"], "seg_pred"),
        (["train_cats|train_dogs|test_cats|test_dogs"], "'test_cats'.*classes or parts"),
        (["data/a|b", "figures"], "'data'.*'figures'"),
        (["patient1|patient2/benign|malignant"], "'patient1'.*'benign'"),
        (["site A|site B/train|test/cat|dog"], "'site A'.*or 'cat'"),
    ],
)
def test_ambiguous_folders_are_refused_by_name(patterns, words):
    with pytest.raises(InputError, match=words):
        read_source(tree(*patterns))


def test_images_that_are_only_classified_are_all_kept():
    root = tree("train|test/band|seg|mask", "data/a|b")
    assert len(from_folder(root, UNLABELLED).ids) == 8


def test_a_link_between_splits_is_refused_and_a_loop_ends():
    root = tree("train|val/a|b")
    (root / "train/a/up").symlink_to("../..")
    assert len(read_source(root).ids) == 4
    (root / "test").symlink_to("val")
    with pytest.raises(InputError, match=r"root/test/a and root/val/a are one folder"):
        read_source(root)


@pytest.mark.parametrize(
    "pattern",
    [
        "a|b/patient1|patient2|patient3/1.png|2.png",
        "a|b/patient1|patient2|patient3/study1|study2",
        "a|b/patient1|patient2|patient3/images|masks/1.png|2.png",
        "a|b/images/patient1|patient2|patient3/1.png|2.png",
        "a|b/40X|100X/patient1|patient2|patient3",
        "a|b/left|right/patient1|patient2|patient3",
        "data/a|b/patient1|patient2|patient3/1.png|2.png",
    ],
)
def test_a_patients_folder_is_one_group_under_every_class(pattern):
    items = read_source(tree(pattern))
    assert meanings(items) == sorted([*product("ab", [""], ("patient1", "patient2", "patient3"))] * 2)
    assert items.group_sources == ["the folders inside each class"]
    assert not any(read_source(Path("root"), roles={"group": []}).groups)


def test_patients_need_no_telling_names():
    items = read_source(tree("0/0|1/scan1|scan2", "1/1|Smith/scan1|scan2", "1/loose.png"))
    assert items.groups == ["0", "0", "1", "1", "1", "1", "Smith", "Smith", ""]


def test_a_patient_in_two_splits_is_refused():
    root = tree("train/a/p1|p2", "train/b/p3|p4", "test/a/p5", "test/b/p6")
    assert read_source(root).groups == ["p5", "p6", "p1", "p2", "p3", "p4"]
    with pytest.raises(InputError, match=r"folders inside each class.*two sides.*'p3'"):
        read_source(tree("test/a/p3"))
    with pytest.raises(InputError, match="two sides"):
        read_source(tree("train|test/a|b/1|2|3", root="dealt"))
    with pytest.raises(InputError, match=r"two sides.*'p2'"):
        read_source(root / "train", test=tree("a/p2|p9", root="more"))


def test_splits_may_number_their_folders_anew():
    items = read_source(tree("train/a|b/1|2|3", "test/a|b/1|2"))
    assert items.groups == ["test/1", "test/2"] * 2 + ["train/1", "train/2", "train/3"] * 2
    assert len(set(read_source(Path("root/train"), test=Path("root/test")).groups)) == 5


def test_patients_folders_beside_a_file_of_labels():
    root = tree("patient1|patient2/1.png|2.png")
    rows = [f"patient{p}/{n}.png,{'ab'[n - 1]}\n" for p, n in product((1, 2), (1, 2))]
    Path("labels.csv").write_text("filename,label\n" + "".join(rows))
    items = read_source(root, Path("labels.csv"))
    assert (items.labels, items.groups) == (list("abab"), ["patient1"] * 2 + ["patient2"] * 2)
