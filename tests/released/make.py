"""Make the files in this folder with the first release, from synthetic data.

With commit 6283719 checked out in RELEASE:

    PYTHONPATH=RELEASE python tests/released/make.py

The files record where they were made, so the work is done in a neutral folder and then moved here.
They stand for what users already have. Never make them again with later code.
"""

import contextlib
import csv
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk
from gpsim.progress import log
from PIL import Image
from scipy.spatial.distance import cdist

from gpsim import GPSimClassifier, load_model
from gpsim.annotate import jobs
from gpsim.cli import main
from gpsim.training import evolution

HERE = Path(__file__).resolve().parent
STUDY = Path("/tmp/study")
FAMILIES = "lesion_shape,lesion_intensity,lesion_location,liver_intensity,slice_words"
QUICK = "--workers 1 --set population=20 --set generations=3"
IMPORTS = "--features shape=inputs/shape.csv --distances colour=inputs/colour.npy"
NEW_IMPORTS = "--features shape=inputs/new-shape.csv --distances colour=inputs/new-colour.npy"

SWEEP = """\
store: tables.h5
settings: {population: 20, generations: 3}
grid: {decision: [stack, vote], k: [1, 3]}
seeds: [0, 1]
thumbnails: false
"""
ANNOTATION_SWEEP = """\
store: radiomics.h5
answers: inputs/outcomes.csv
grid: {method: [retrieval, svm-rbf]}
folds: 4
"""


def gpsim(command, status=0):
    with mock.patch.object(sys, "argv", ["gpsim", *command.split()]):
        try:
            main()
        except SystemExit as stop:
            assert (stop.code or 0) == status, command
    log.handlers.clear()


def interrupted(command, module, name, calls):
    """Run a command, and press Ctrl-C once it has called a function so many times."""
    function, numbers = getattr(module, name), iter(range(calls))

    def counted(*arguments):
        if next(numbers, None) is None:
            raise KeyboardInterrupt
        return function(*arguments)

    with mock.patch.object(module, name, counted):
        gpsim(command, status=130)


def write_csv(path, header, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_lists(name, header, rows, new):
    """Write a table to index, one of the last few rows, and one of all the rows."""
    write_csv(f"inputs/{name}.csv", header, rows[:-new])
    write_csv(f"inputs/new-{name}.csv", header, rows[-new:])
    write_csv(f"inputs/all-{name}.csv", header, rows)


def mark(row):
    return "test" if row % 5 == 4 else "train"


def draw_images(random):
    """Draw blocks of colour with a tint that hints at the class."""
    Path("inputs/images").mkdir()
    rows = []
    for row in range(27):
        label = ("red", "green", "blue")[row % 3]
        blocks = random.integers(170, size=(4, 4, 3), dtype=np.uint8)
        blocks[..., row % 3] += 60
        Image.fromarray(blocks.repeat(6, axis=0).repeat(8, axis=1)).save(f"inputs/images/{row}.png")
        words = random.choice(["scan", "chart", "photo", "slide", label, label], 3)
        rows.append((f"image{row}", f"images/{row}.png", label, mark(row), " ".join(words)))
    write_lists("figures", ("id", "path", "label", "split", "text"), rows, new=3)


def draw_tables(random):
    """Draw features in mixed units, and a distance matrix."""
    codes = np.arange(51) % 3
    ids = [f"item{row}" for row in range(51)]
    shape = (random.normal(size=(51, 3)) + 1.5 * np.eye(3)[codes]) * [1, 3, 0.2]
    colours = random.normal(size=(51, 3)) + 2 * np.eye(3)[codes]
    items = [(ids[row], "abc"[codes[row]], f"patient{row % 25}", mark(row)) for row in range(51)]
    write_lists("items", ("id", "label", "group", "split"), items, new=6)
    rows = [(name, *values) for name, values in zip(ids, shape.round(3), strict=True)]
    write_lists("shape", ("id", "width", "area", "roundness"), rows, new=6)
    distances = cdist(colours, colours).astype(np.float32)
    np.save("inputs/colour.npy", distances[:45, :45])
    np.save("inputs/new-colour.npy", distances[45:, :45])
    np.save("inputs/all-colour.npy", distances)
    np.save("inputs/array.npy", np.hstack([shape, colours]))
    return np.array(list("abc"))[codes]


def draw_cases(random):
    """Draw a coarse liver with one lesion for each case."""
    Path("inputs/volumes").mkdir()
    shape, spacing = (18, 24, 24), (7.0, 7.0, 7.0)
    places = (np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2)) * spacing
    liver = np.square(places / [55, 70, 75]).sum(axis=-1) <= 1

    def save(voxels, name):
        image = sitk.GetImageFromArray(voxels.astype(np.int16))
        image.SetSpacing(spacing)
        sitk.WriteImage(image, f"inputs/volumes/{name}.nii.gz")
        return f"volumes/{name}.nii.gz"

    cases, answers = [], []
    for row in range(9):
        radius, is_dark = random.uniform(12, 18), row % 2 == 0
        lesion = np.square(places - random.uniform(-12, 12, 3)).sum(axis=-1) <= radius**2
        image = np.where(liver, 100 + 8 * random.integers(2, size=shape), -80)
        image += lesion * round(random.normal(-40 if is_dark else 30, 25))
        files = save(image, f"scan{row}"), save(lesion, f"lesion{row}"), save(liver, "liver")
        cases.append((f"case{row}", *files, mark(row)))
        answers.append(
            (f"case{row}", "hypodense" if is_dark else "hyperdense", round(2 * radius, 1), "false")
        )
    write_lists("cases", ("id", "image", "lesion", "liver", "split"), cases, new=2)
    write_csv("inputs/answers.csv", ("id", "density", "diameter", "thrombosis"), answers[:-2])


def draw_radiomics(random):
    """Draw a table of features, with a question of each kind."""
    values = random.normal(size=(28, 4)).round(3)
    noisy = values + random.normal(0, 0.7, values.shape)
    ids = [f"lesion{row}" for row in range(28)]
    write_lists("lesions", ("id", "split"), [(name, mark(row)) for row, name in enumerate(ids)], new=4)
    rows = [(name, *row) for name, row in zip(ids, values, strict=True)]
    write_lists("radiomics", ("id", "mean", "entropy", "volume", "contrast"), rows, new=4)
    answers = [
        (name, "yes" if a > 0 else "no", "gas;fat" if b > 0.5 else "fat", round(20 + 5 * c, 1), "none")
        for name, (a, b, c, _) in zip(ids[:-4], noisy, strict=False)
    ]
    write_csv("inputs/outcomes.csv", ("id", "malignant", "contents", "size", "ascites"), answers)


def make_classifiers(labels):
    gpsim("index inputs/figures.csv -o figures.h5 --descriptors gch,lbp,jac --workers 1")
    gpsim(f"index inputs/items.csv -o tables.h5 {IMPORTS}")
    gpsim(f"train figures.h5 -o stack {QUICK}")
    gpsim(f"train tables.h5 -o vote --preset paper {QUICK}")
    gpsim("classify stack inputs/all-figures.csv -o answers/stack.csv --workers 1")
    gpsim("search stack inputs/new-figures.csv -k 3 -o answers/search.csv --workers 1")
    gpsim(f"classify vote inputs/new-items.csv {NEW_IMPORTS} -o answers/vote.csv")

    table = np.load("inputs/array.npy")
    views = {"shape": [0, 1, 2], "colour": [3, 4, 5]}
    estimator = GPSimClassifier(views=views, population=20, generations=3, random_state=0)
    estimator.fit(table[:39], labels[:39]).save("estimator.h5")
    np.save("answers/estimator.npy", load_model("estimator.h5").predict_proba(table[39:]))


def make_annotators():
    gpsim("index inputs/cases.csv -o cases.h5 --workers 1 --descriptors " + FAMILIES)
    gpsim("annotate train cases.h5 --answers inputs/answers.csv -o ct-annotator --workers 1")
    gpsim("annotate predict ct-annotator inputs/new-cases.csv -o answers/ct-annotator.csv --workers 1")

    gpsim("index inputs/lesions.csv -o radiomics.h5 --features radiomics=inputs/radiomics.csv")
    train = f"annotate train radiomics.h5 --answers inputs/outcomes.csv {QUICK}"
    Path("annotators").mkdir()
    for method in ("auto", "gp", "retrieval-select", "svm-rbf"):
        model = f"annotators/{method}.h5"
        gpsim(f"{train} --method {method} -o scratch --force")
        shutil.copy("scratch/model.h5", model)
        new = "inputs/new-lesions.csv --features radiomics=inputs/new-radiomics.csv"
        gpsim(f"annotate predict {model} {new} -o answers/{method}.csv --workers 1")
    shutil.rmtree("scratch")


def make_unfinished_work():
    """Run each job to its end for the answer, and again up to an interruption."""
    Path("sweep.yaml").write_text(SWEEP)
    gpsim("sweep sweep.yaml -o sweep --workers 1")
    interrupted("sweep sweep.yaml -o unfinished-sweep --workers 1", evolution, "advance", calls=17)

    Path("annotation-sweep.yaml").write_text(ANNOTATION_SWEEP)
    sweep = "sweep annotation-sweep.yaml --workers 1"
    gpsim(f"{sweep} -o scratch")
    shutil.copy("scratch/results.csv", "answers/annotation-sweep.csv")
    shutil.rmtree("scratch")
    interrupted(f"{sweep} -o unfinished-annotation-sweep", jobs, "training", calls=5)

    # Only a run that is thought to be long saves its work.
    with mock.patch("gpsim.cluster.resuming.STEP_SECONDS", 0):
        interrupted(
            f"train tables.h5 -o unfinished-run --preset paper {QUICK}", evolution, "advance", calls=2
        )


def record_descriptions():
    for name in ("figures.h5", "tables.h5", "cases.h5", "radiomics.h5", "stack", "vote", "sweep"):
        gpsim(f"inspect {name} -o answers/inspect-{Path(name).stem}.json")
        path = Path(f"answers/inspect-{Path(name).stem}.json")
        path.write_text(json.dumps(json.loads(path.read_text())) + "\n")


if __name__ == "__main__":
    STUDY.mkdir()
    with contextlib.chdir(STUDY):
        Path("inputs").mkdir()
        random = np.random.default_rng(0)
        draw_images(random)
        labels = draw_tables(random)
        draw_cases(random)
        draw_radiomics(random)
        make_classifiers(labels)
        make_annotators()
        make_unfinished_work()
        record_descriptions()
    shutil.move(STUDY, HERE / "study")
