"""Folders, tables and ImageCLEF downloads."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.sparse import issparse
from scipy.spatial.distance import cdist

from descriptors.loading import load_image
from descriptors.registry import DESCRIPTORS
from gpsim import InputError, Store
from gpsim.data.reading.sources import read_source
from tests import toys
from tests.descriptors.test_dicom import write_dicom
from tests.descriptors.test_loading import GREY


def test_a_store_holds_each_images_vectors_and_their_distances(gpsim, tmp_path):
    paths = sorted(toys.write_images(tmp_path / "images", 50))
    gpsim("index images -o store.h5 --descriptors paper --workers 2")
    with Store("store.h5") as store:
        assert store.items.ids == [path.relative_to(tmp_path / "images").as_posix() for path in paths]
        assert store.items.labels == [path.parent.name for path in paths]
        assert len(store.views) == 9
        for name, matrix in zip(store.views, store.distances(range(150), range(150)), strict=True):
            expected, vectors = (
                np.array([DESCRIPTORS[name].extract(load_image(p)) for p in paths]),
                store.vectors(name),
            )
            np.testing.assert_array_equal(vectors.toarray() if issparse(vectors) else vectors, expected)
            np.testing.assert_allclose(matrix, cdist(expected, expected, "cityblock"), rtol=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"images", "store.h5"}


def test_litter_is_neither_image_nor_class(images, tmp_path):
    folder = tmp_path / "images"
    (folder / "__MACOSX").mkdir()
    for name in ("__MACOSX/a.png", "red/._a.png", "red/Thumbs.db", ".DS_Store", "notes.txt"):
        shutil.copy(images[0], folder / name)
    for name in ("LOUD.JPG", "a.tif", "DICOMDIR", "IM0001", "1.2.840.17"):
        write_dicom(folder / "red" / name, GREY)
    items = read_source(folder)
    assert len(items.ids) == 24 + 4
    assert set(items.labels) == {"red", "green", "blue"}


def test_scanner_files_and_further_pages(gpsim, images, tmp_path):
    write_dicom(tmp_path / "images/red/IM0001", np.stack([GREY, ~GREY]))
    write_dicom(tmp_path / "images/red/IM0002", GREY)
    message = gpsim("index images -o store.h5 --descriptors gch").err
    assert "first page or frame is described of 'images/red/IM0001'." in message
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    result = gpsim("classify run images/red/IM0001 images/red/IM0002")
    assert toys.column(result.out, "id") == ["images/red/IM0001", "images/red/IM0002"]
    assert "first page" in result.err


def test_odd_shapes_give_finite_vectors(gpsim, tmp_path):
    (tmp_path / "odd").mkdir()
    for size, level in ((1, 1), 9), ((3, 5000), 9), ((5000, 3), 9), ((64, 64), 0), ((8192, 6144), 9):
        Image.new("L", size, level).save(tmp_path / f"odd/{size}.jpg")
    gpsim("index odd -o store.h5 --descriptors default,paper --workers 1")
    with Store("store.h5") as store:
        assert np.isfinite(store.distances(range(5), range(5))).all()


def test_one_file_under_two_labels_is_named(gpsim, images, tmp_path):
    toys.write_csv(
        tmp_path / "t.csv", [("id", "path", "label"), ("a", images[0], "CT"), ("b", images[0], "MR")]
    )
    assert "a (CT) = b (MR)" in gpsim("index t.csv -o store.h5 --descriptors gch").err


def test_train_and_test_folders_are_a_split(tmp_path):
    for part in ("Test", "train"):
        toys.write_images(tmp_path / part, 1)
    items = read_source(tmp_path)
    assert items.labels == ["blue", "green", "red"] * 2
    assert items.splits == {"split": ["test"] * 3 + ["train"] * 3}
    shutil.copy(items.paths[0], tmp_path / "preview.png")
    with pytest.raises(InputError, match="preview"):
        read_source(tmp_path)


@pytest.mark.parametrize("test", ["test", "flat/test"])
def test_an_imageclef_download(test, gpsim, images, tmp_path):
    for folder in ("flat", test):
        (tmp_path / folder).mkdir()
    for i, path in enumerate(images):
        shutil.copy(path, "flat" if i % 4 else test)
    lines = [f"{path.stem} {path.parent.name}\n" for path in images]
    (tmp_path / "labels.txt").write_text("".join(line for i, line in enumerate(lines) if i % 4))
    (tmp_path / "truth.txt").write_text("".join(lines[::4]))
    gpsim(f"index flat --labels labels.txt --test {test} -o store.h5")
    assert "no accuracy" in gpsim(f"train store.h5 -o run {toys.QUICK}").out
    gpsim(f"classify run {test} --format imageclef -o run.txt")
    assert sorted(
        line.rsplit(" ", 1)[0] + "\n" for line in (tmp_path / "run.txt").read_text().splitlines()
    ) == sorted(lines[::4])
    assert [result["accuracy"] for result in gpsim("evaluate run.txt run --truth truth.txt --json").json] == [
        1,
        1,
    ]
    gpsim("index flat --labels truth.txt --test images/red -o other.h5", fails="more than once")


CLEAN = "path,label,group\na/1.png,CT,p 1\na/2.png,MR,p 2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\r\n,,\r\n"),
        CLEAN.replace("path,label,group", '\ufeff"Path","LABEL",Group'),
        CLEAN.replace("label", "class"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("a/2", "path,label,group\na/2"),
        f"```csv\n{CLEAN}```\n",
        "The path and label of each group\nExported, by me\n\n" + CLEAN,
        ',path,note,label,group\n0,a/1.png,"two\nlines",CT,p 1\n1,a/2.png,,MR,p 2',
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    items = read_source(tmp_path / "t.csv")
    assert (items.labels, items.groups) == (["CT", "MR"], ["p 1", "p 2"])
    assert items.paths == [tmp_path / "a/1.png", tmp_path / "a/2.png"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,label\na.png,CT\na.png,MR", ("'a.png'", "more than once")),
        ("path,label\na.png,CT\nb.png,ct ", ("'CT'", "'ct'")),
        ("path,label,group,split\na.png,CT,p7,train\nb.png,CT,p7,test", ("'p7'", "two sides")),
        ("path,label,group,split\na.png,CT,p7,\nb.png,CT,P7,validation", ("'P7'", "two sides")),
        ("path,label,split\na.png,CT,tset", ("line 2", "'tset'")),
        ("path,label\n,CT", ("line 2", "path")),
        ("path,label\na.png,CT,MR", ("line 2", "3 cells")),
        ('path,label\na.png,"CT\nb.png,MR\n', "quote"),
        ('path,label,text\na.png,CT,"Figure 1\nb.png,MR,Figure 2\n', ("line 2", "quote")),
        ('path,label,note\na.png,CT,"see\nb.png,MR,"a, b"\n', ("line 2", "quote")),
        ("path,label,group\na.png,CT,#N/A", ("line 2", "#N/A")),
        ("path,label,Label\na.png,CT,MR", "two columns"),
        ("a.png,CT\nb.png,MR", "no header"),
        ("path,label\n", "no rows"),
        ("id,label\na,CT", "nothing to compare"),
        ("path,label\nfígado.png,CT", "UTF-8"),
    ],
)
def test_bad_tables(text, words, gpsim, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="latin-1")
    assert "t.csv" in gpsim("index t.csv -o store.h5", fails=words).err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_missing_and_unreadable_images_leave_nothing(gpsim, images, tmp_path):
    gpsim("index absent.csv -o store.h5", fails="absent.csv")
    (tmp_path / "t.csv").write_text("path,label\ngone.png,CT")
    gpsim("index t.csv -o store.h5", fails="gone.png")
    images[3].write_bytes(b"junk")
    gpsim("index images -o store.h5", fails=images[3].name)
    assert {path.name for path in tmp_path.iterdir()} == {"images", "t.csv"}


def test_work_finished_before_a_corrupt_image_is_reused(gpsim, tmp_path):
    paths = sorted(toys.write_images(tmp_path / "images", 50))
    paths[70].write_bytes(b"junk")
    gpsim("index images -o store.h5", fails=(paths[70].name, "kept"))
    assert not (tmp_path / "store.h5").exists()
    paths[70].unlink()
    shutil.copy(paths[-1], paths[0])  # A file that changed is described again.
    assert "Reusing the vectors of 85 images" in gpsim("index images -o store.h5").err
    gpsim("index images -o fresh.h5")
    assert (tmp_path / "store.h5").read_bytes() == (tmp_path / "fresh.h5").read_bytes()
    assert not (tmp_path / "store.h5.parts").exists()


def test_identical_images_are_reported(gpsim, images, tmp_path):
    shutil.copy(images[1], images[0])
    shutil.copy(images[9], images[18])
    rows = [(path, path.parent.name, "train" if i % 8 else "test") for i, path in enumerate(images)]
    toys.write_csv(tmp_path / "t.csv", [("path", "label", "split"), *rows])
    message = gpsim("index t.csv -o store.h5").err
    assert "green.1.png (green) = " in message
    assert "blue.2.png (blue)" in message
    assert "1 test items are identical" in gpsim(f"train store.h5 -o run {toys.QUICK}").err
    assert gpsim("inspect run --json").json["metrics"]["identical_across_split"] == {
        "validation": 0,
        "test": 1,
    }
