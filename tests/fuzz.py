"""Damaged copies of sound files, each read in a process of its own under a cap on memory and time.

For a longer search than the tests make: python -m tests.fuzz KIND COUNT SEED FOLDER
"""

import os
import random
import re
import resource
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import psutil

from descriptors import InputError
from tests import toys

SECONDS, BYTES = 10, 1 << 30
WORDS = [
    *(bytes([byte]) for byte in b"\"',;|\t\n\r :-#[]{}()*&!`.+/\\0\0\xff"),
    *(word.encode() for word in ("id", "label", "nan", "1e999", "9" * 30, "²", "ınf", "\x85", "sqrt", "~")),
    *(b"!!int ", b"!!set ", b"!!binary ", b"&a ", b"*a", b"<<: ", b"? ", b"[]", b"{}", b"\n  ", b"\n- "),
]


def capped(work):
    """How `work` ends in a forked process: 'read', 'refused: …', or else what went wrong."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        outcome = "read"
        try:
            resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + BYTES,) * 2)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(SECONDS)
            work()
        except InputError as error:
            outcome = f"refused: {error}"
        except BaseException:
            outcome = traceback.format_exc(-2)
        finally:
            os.write(writer, outcome.encode(errors="replace")[:4000])
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as pipe:
        outcome = pipe.read()
    return outcome if not (status := os.waitpid(child, 0)[1]) else f"died with status {status}"


def damage(content, stream):
    """Text gains and loses words. Other files keep their offsets, and are hit most often in the header."""
    content, is_text = bytearray(content), content.isascii() and b"\0" not in content
    for _ in range(stream.choice([1, 1, 2, 5])):
        start = int(len(content) * stream.random() ** (1 if is_text else stream.choice([1, 3])))
        if stream.random() < 0.05:
            del content[start:]
        elif not is_text:
            patch = stream.choice(
                [b"\0", b"\xff", b"\xff\xff\xff\x7f", stream.randbytes(1), stream.randbytes(2)]
            )
            content[start : start + len(patch)] = patch
        elif stream.random() < 0.4 and (words := list(re.finditer(rb"[\w.]+|\[.*\]", bytes(content)))):
            content[slice(*stream.choice(words).span())] = stream.choice([b"", *WORDS])
        else:
            content[start : start + stream.choice([0, 0, 1, 9])] = stream.choice([b"", *WORDS])
    return bytes(content)


def images(folder):
    import tifffile
    from PIL import Image

    from descriptors.loading import has_more_pages, load_image
    from tests.descriptors.test_dicom import SAMPLES
    from tests.descriptors.test_loading import RGB, png

    def read(path):
        has_more_pages(path)
        image = load_image(path)
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)

    for suffix in ("jpg", "png", "gif", "bmp", "webp", "tif", "jp2", "ppm"):
        Image.fromarray(RGB).save(folder / f"a.{suffix}")
    deep = RGB * np.uint16(16)
    tifffile.imwrite(folder / "deep.tif", np.stack([deep, deep]), compression="lzw")
    (folder / "deep.png").write_bytes(png(deep.shape[1], deep.shape[0], 16, 2, deep.astype(">u2")))
    for name in ("MR_small*", "SC_rgb_jpeg_gdcm.dcm", "SC_rgb_jpeg_dcmtk.dcm", "JPGExtended.dcm"):
        for path in SAMPLES.glob(name):
            (folder / path.name).write_bytes(path.read_bytes())
    return dict.fromkeys(sorted(folder.iterdir()), read)


def tables(folder):
    import pandas as pd

    from gpsim.annotate.answers import read_sheet
    from gpsim.annotate.questions import read_questions
    from gpsim.data.reading.sources import read_source
    from gpsim.model.evaluation import evaluate_classes as evaluate

    def read_answers(path):
        sheet = read_sheet(path)
        sheet.spelled(sheet.questions([], range(len(sheet.ids))))

    frame = pd.DataFrame({"id": toys.IDS[:4], "label": ["CT", "MR"] * 2, "group": range(4), "split": "test"})
    frame.assign(path="C:\\a\\b.png", text="A scan, axial").to_csv(folder / "a.csv", index=False)
    frame.to_excel(folder / "a.xlsx", index=False)
    frame.to_csv(folder / "a.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
    (folder / "hot.csv").write_text("image,MEL,NV,MRN,lesion_id,set\na,1,0,7,1,train\nb,0,1,8,1,test\n")
    (folder / "run.txt").write_text("item0 CT 0.5\nitem1 CT 1\n")
    (folder / "cases.csv").write_text(
        "id,image,lesion,lesion_label,x0,y0,z0,x1,y1,z1\na,a.nii,b.nii,2,0,0,0,5,5,5\n"
    )
    (folder / "answers.csv").write_text("id,margin,size,segments\na,N/A,1.5,I;II\nb,ill,2,II\n")
    (folder / "questions.csv").write_text("question,answer,rating,kind\nmargin,ill,1,single\nsize,,,number\n")
    return {
        folder / "cases.csv": read_source,
        folder / "answers.csv": read_answers,
        folder / "questions.csv": read_questions,
        folder / "a.csv": read_source,
        folder / "a.xlsx": read_source,
        folder / "a.csv.gz": read_source,
        folder / "hot.csv": read_source,
        folder / "run.txt": lambda path: evaluate(path, folder / "a.csv"),
    }


def matrices(folder):
    import pandas as pd
    from scipy.io import savemat

    from gpsim.data.reading.imports import Import
    from gpsim.data.reading.items import Items
    from tests.test_imports import save_mat73

    ids, values = toys.IDS[:4], toys.distances(4)[0][..., 0].round(2)

    def reader(source):
        return lambda path: list(Import(source, "m", path).load(Items(path, ids, [""] * 4, [""] * 4)))

    frame = pd.DataFrame(values, ids, ids)
    np.save(folder / "m.npy", values)
    np.savez(folder / "m.npz", D=values, ids=ids)
    np.savetxt(folder / "m.txt", values, "%.2f")
    savemat(folder / "m.mat", {"D": values})
    savemat(folder / "packed.mat", {"D": values}, do_compression=True)
    save_mat73(folder / "v73.mat", {"D": values})
    frame.to_csv(folder / "m.csv", sep=";", decimal=",")
    frame.to_excel(folder / "m.xlsx")
    readers = dict.fromkeys(sorted(folder.iterdir()), reader("distances"))
    frame.add_prefix("f").assign(note="a, b").to_csv(folder / "f.csv", index_label="id")
    return readers | {folder / "f.csv": reader("features")}


def settings(folder):
    from gpsim.cluster.settings import read_cluster
    from gpsim.model.settings import read_settings
    from gpsim.sweeps.experiment import read_experiment

    files = {
        "preset: paper\nk: 3\ncrossover: 0.7\ndescriptors: [a, b]\n": lambda p: read_settings(None, p, []),
        "store: s.h5\nsettings:\n  k: 1\ngrid:\n  keep: [1, 2]\nlist:\n- {refit: true}\n"
        "ranges:\n  population: [10, 99, log]\ndraws: 2\nseeds: [0]\n": (
            lambda p: list(read_experiment(p, []).combinations())
        ),
        "kind: slurm\nworkers: 9\nmemory: 8GB\nwalltime: 2:00:00\nlogs: out\nprologue:\n  - ls\n": (
            lambda p: read_cluster(p, None, None)
        ),
    }
    for i, text in enumerate(files):
        (folder / f"{i}.yaml").write_text(text)
    return {folder / f"{i}.yaml": read for i, read in enumerate(files.values())}


def formulas(folder):
    from gpsim import Formula

    def read(path):
        formula = Formula.parse(path.read_text(errors="replace"))
        assert Formula.parse(str(formula)) == formula
        formula(dict.fromkeys(formula.descriptors, 1))

    (folder / "formula").write_text("bic * sqrt(las + `lbp 8%`) / (1.5e-3 + sqrt(sqrt(hog)) * 2)")
    return {folder / "formula": read}


def stores(folder):
    """And models."""
    from gpsim import GPSimClassifier, Store, load_model
    from gpsim.cluster.settings import Cluster
    from gpsim.data.indexing.build import index
    from gpsim.data.reading.imports import Import
    from gpsim.data.reading.sources import read_source

    def read_store(path):
        with Store(path) as store:
            store.distances(range(len(store)), range(len(store)))
            store.vectors("f")

    table, labels = toys.features(18)
    toys.write_items(folder, labels, toys.IDS[:18])
    np.save(folder / "f.npy", table)
    files = [Import("features", "f", folder / "f.npy")]
    index(read_source(folder / "items.csv"), folder / "store.h5", Cluster(workers=1), files=files)
    GPSimClassifier(population=8, generations=1, random_state=0, n_jobs=1).fit(table, labels).model_.save(
        folder / "model.h5"
    )
    return {folder / "store.h5": read_store, folder / "model.h5": lambda p: load_model(p).predict(table[:2])}


KINDS = {kind.__name__: kind for kind in (images, tables, matrices, settings, formulas, stores)}


def fuzz(kind, count, seed, folder):
    """What went wrong, by file. A copy may be read or refused; those that do neither are kept."""
    folder.mkdir(parents=True)
    readers, stream, faults = KINDS[kind](folder), random.Random(seed), {}
    for path, read in readers.items():
        read(path)  # The sound files load, and so do the libraries, once for all copies.
    for number in range(count):
        path, read = stream.choice(list(readers.items()))
        copy = path.with_name(f"copy{number}-{path.name}")
        copy.write_bytes(damage(path.read_bytes(), stream))
        outcome = capped(lambda read=read, copy=copy: read(copy))
        if outcome.startswith(("read", "refused")):
            copy.unlink()
        else:
            faults[copy.name] = outcome
    return faults


if __name__ == "__main__":
    found = fuzz(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
    print(*(f"{name}: {outcome}" for name, outcome in found.items()), sep="\n")
    sys.exit(bool(found))
