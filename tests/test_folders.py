"""Which folders are splits, classes and patients."""

from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from gpsim import InputError
from gpsim.data.reading.roles import UNLABELLED, check_roles, parse_roles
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
    # With every patient in every folder, nothing shows that 40X and 100X are not the classes.
    roles = {"label": ["1"]} if "40X" in pattern or "left" in pattern else {}
    items = read_source(tree(pattern), roles=roles)
    assert meanings(items) == sorted([*product("ab", [""], ("patient1", "patient2", "patient3"))] * 2)
    assert items.group_sources == ["the folders inside each class"]
    assert not any(read_source(Path("root"), roles={**roles, "group": []}).groups)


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


def read(root, *options):
    return read_source(root, roles=parse_roles(options))


@pytest.mark.parametrize("views", ["T1|T2|FLAIR", "axial|coronal", "40X|100X|200X"])
def test_patients_are_found_below_their_views(views):
    items = read_source(tree(f"a/{views}/BraTS_001|BraTS_002|BraTS_003", f"b/{views}/BraTS_004|BraTS_005"))
    assert items.groups == [name.split("/")[2] for name in items.ids]
    assert set(items.labels) == {"a", "b"}


def test_patients_that_are_numbered_anew_keep_their_series_together():
    items = read_source(tree("a/1/s1|s2", "a/2/s3|s4", "a/3/s5", "b/1/s6|s7", "b/2/s8", "b/3/s9"))
    assert items.groups == [name.split("/")[1] for name in items.ids]


@pytest.mark.parametrize(
    ("pattern", "level"),
    [
        ("Leeds|York|Hull/benign|malignant", 2),
        ("fold0|fold1|fold2/A|B", 2),
        ("10253|10254|10255/0|1", 2),
        ("site_a|site_b/1|2|3", 2),
        ("data/train|test/north|south/grade1|grade2|grade3", 4),
        ("north|south/train|test/cat|dog", 3),
    ],
)
def test_either_of_two_levels_may_be_named_as_the_classes(pattern, level):
    root = tree(pattern)
    with pytest.raises(InputError, match=f"could be.*--column label={level},"):
        read_source(root)
    items = read(root, f"label={level}", "group=")
    assert items.labels == [name.split("/")[level - 1] for name in items.ids]
    assert bool(items.splits) == ("train" in pattern)


def test_levels_may_be_named_for_any_role():
    root = tree("10253|10254|10255/0|1/in_train", "10256/0|1/for_test")
    items = read(root, "label=2", "split=3")
    assert items.groups == [name[:5] for name in items.ids]
    assert items.splits == {"split": ["train"] * 6 + ["test"] * 2}
    items = read_source(root, roles=check_roles({"label": 1, "group": 2, "split": None}))
    assert (items.labels, items.groups) == ([name[:5] for name in items.ids], ["0", "1"] * 4)
    for option, words in [("label=4", "no folder at level 4"), ("split=2", "'0', '1' name no part")]:
        with pytest.raises(InputError, match=words):
            read(root, option)


@pytest.mark.parametrize(
    "pattern",
    ["patient{}_visit1|patient{}_visit2", "sub-0{}_ses-1|sub-{}_left", "LIDC{}_baseline|LIDC{}-tp2"],
)
def test_a_patients_visits_are_one_group(pattern):
    items = read_source(tree(*(f"{'ab'[n % 2]}/{pattern.format(n, n)}" for n in range(6))))
    assert sorted(Counter(items.groups).values()) == [2] * 6


@pytest.mark.parametrize(
    "patterns",
    [["train|test/a|b/batch1|batch2|batch3"], ["a/a_sub0|a_sub1", "b/b_sub0|b_sub1"]],
)
def test_batches_and_two_subtypes_are_no_patients(patterns):
    items = read_source(tree(*patterns))
    assert (set(items.labels), set(items.groups)) == ({"a", "b"}, {""})


def test_a_group_on_two_sides_comes_with_the_way_to_choose_others():
    with pytest.raises(InputError, match=r"two sides.*--column group=LEVEL"):
        read_source(tree("train|test/a|b/p1|p2"))
