import fcntl
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import gpsim as package
from gpsim import Store, hdf5, load_model
from tests import toys

INDEX = "index items.csv -o store.h5 --distances a=b.npy --force"
TRAIN = f"train store.h5 -o run {toys.QUICK} --force"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(line, before):
    return toys.python(
        f"{before}\nimport sys; from gpsim.cli import main; sys.argv[1:] = {line.split()}; main()"
    )


@pytest.mark.parametrize("line", [INDEX, f"{TRAIN} --seed 1"])
def test_a_writer_killed_mid_save_leaves_the_old_file_and_a_rerun_completes(line, gpsim, matrices, tmp_path):
    gpsim(TRAIN)
    old = snapshot(tmp_path)
    killed = command(
        line, "import os, gpsim.hdf5; gpsim.hdf5.write_texts = lambda *_: os.kill(os.getpid(), 9)"
    )
    assert killed.returncode == -9
    assert old.items() <= snapshot(tmp_path).items()
    gpsim(line)
    assert snapshot(tmp_path).keys() == old.keys()
    assert snapshot(tmp_path) != old


@pytest.mark.parametrize("room", [100, 3000, 9000])
@pytest.mark.parametrize("line", [INDEX, TRAIN])
def test_a_full_disk_leaves_the_old_file(line, room, gpsim, matrices, tmp_path):
    gpsim(TRAIN)
    old = snapshot(tmp_path)
    result = command(line, f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    assert result.returncode == 2, result.stderr
    assert "Cannot write" in result.stderr
    assert "Traceback" not in result.stderr
    assert snapshot(tmp_path) == old


def test_nothing_is_overwritten_without_force(gpsim, matrices, tmp_path):
    gpsim(TRAIN)
    old = snapshot(tmp_path)
    for line in (INDEX, TRAIN, "classify run store.h5 -o run/model.h5"):
        gpsim(line.removesuffix("--force"), fails=("already exists", "--force"))
    for line in ("classify run store.h5 -o run/model.h5", "index items.csv --distances a.npy -o items.csv"):
        gpsim(line, "--force", fails="inputs")
    assert snapshot(tmp_path) == old


def test_force_spares_the_users_own_files(gpsim, matrices, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    gpsim(TRAIN, fails="other files")
    gpsim("train store.h5 -o second", *toys.QUICK.split())
    (tmp_path / "second/notes.txt").write_text("mine")
    gpsim("train store.h5 -o second --force --seed 1", *toys.QUICK.split())
    assert (tmp_path / "second/notes.txt").read_text() == "mine"
    assert load_model("second").settings.seed == 1


def test_readers_take_no_lock_and_need_none(matrices):
    with Store("store.h5"), Path("store.h5").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        result = toys.python("import gpsim; print(len(gpsim.Store('store.h5')))")
    assert result.stdout == "60\n", result.stderr


def test_blocks_come_in_the_order_asked(matrices, monkeypatch):
    monkeypatch.setattr("gpsim.store.SLAB", 7)
    rows, columns = [59, 3, 3, 20, 0], [5, 1, 58]
    with Store("store.h5") as store:
        block = store.distances(rows, columns, ["b", "a"])
    np.testing.assert_array_equal(block, matrices[0][rows][:, columns, ::-1].transpose(2, 0, 1))


def test_text_comes_back_as_it_went_in(gpsim, tmp_path):
    words = ["fígado", "肝", "NA", "007", "3D", "=1+1", "-1", 'a "b", c', "nan", "'@x"]
    labels = [words[i // 6] for i in range(60)]
    ids = [f"{label}{'0' * (i % 6)}" for i, label in enumerate(labels)]
    toys.write_csv(tmp_path / "plain.csv", [("id", "label"), *zip(ids, labels, strict=True)])
    np.save("x.npy", np.arange(60) // 6 * 100 + np.arange(60))
    gpsim("index plain.csv -o store.h5 --features x.npy")
    gpsim(TRAIN, "--set", "k=1")
    gpsim("classify run store.h5 -o all.csv")
    with Store("store.h5") as store:
        assert store.items.ids[:54] == ids[:54]
        assert store.items.labels[:54] == labels[:54]
    assert list(load_model("run").formulas)[:9] == words[:9]
    assert "'=1+1" in toys.column((tmp_path / "all.csv").read_text(), "predicted")
    assert "-1" in toys.column((tmp_path / "all.csv").read_text(), "predicted")
    assert gpsim("evaluate all.csv --truth plain.csv --json").json["accuracy"] == 1


def external_link(file):
    file["extra"] = h5py.ExternalLink("other.h5", "/x")


def external_storage(file):
    file.create_dataset("items/extra", (4,), "u1", external=[("items.csv", 0, 4)])


def virtual_dataset(file):
    layout = h5py.VirtualLayout((4,), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (4,))
    file.create_virtual_dataset("extra", layout)


@pytest.mark.parametrize("name", ["store.h5", "run/model.h5"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (external_link, "links"),
        (external_storage, "links"),
        (virtual_dataset, "links"),
        (lambda file: file.attrs.update(format_version=99), "Upgrade"),
        (lambda file: file.attrs.clear(), "not a gpsim"),
        (lambda file: file.clear(), "damaged"),
        (None, "truncated"),
    ],
)
def test_unsound_files_are_refused(name, spoil, message, gpsim, matrices):
    gpsim(TRAIN)
    if spoil:
        with h5py.File(name, "r+") as file:
            spoil(file)
    else:
        os.truncate(name, Path(name).stat().st_size - 100)
    gpsim("inspect", name, fails=(name, message))


FIT = (
    "import numpy as np, gpsim; X = np.random.default_rng(0).random((30, 3)); "
    "print(gpsim.__file__, gpsim.GPSimClassifier(generations=2).fit(X, np.arange(30) % 2).predict(X).shape)"
)


def test_a_fit_works_where_no_cache_can_be_written(tmp_path):
    # Files in the place of the cache folders stop root too, which permissions would not.
    for name in ("gpsim", "descriptors"):
        shutil.copytree(
            Path(package.__file__).parents[1] / name, tmp_path / name, ignore=lambda *_: ["__pycache__"]
        )
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    result = toys.python(FIT, cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "home")})
    assert result.stdout == f"{tmp_path}/gpsim/__init__.py (30,)\n", result.stderr
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_second_process_compiles_nothing(gpsim, images):
    lines = "index images -o store.h5 --force", TRAIN, f"classify run {images[0]}"
    for line in lines:
        gpsim(line)
    result = toys.python(
        "from numba.core import event; from gpsim.cli import app\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        f"    for line in {lines}: app(line.split(), standalone_mode=False)\n"
        "assert not compiled.buffer, [e.data['dispatcher'] for _, e in compiled.buffer]"
    )
    assert result.returncode == 0, result.stderr


def test_a_stores_records_have_checksums(matrices):
    content = Path("store.h5").read_bytes()
    Path("store.h5").write_bytes(content.replace(b'"name": "a"', b'"name": "x"'))
    with pytest.raises(package.InputError, match="damaged"):
        Store("store.h5")


def test_many_texts_and_long_names_come_back(tmp_path):
    texts = ["", "é " * 9000, *map(str, range(3000))]
    with hdf5.create(tmp_path / "a.h5", "store", force=False) as file:
        hdf5.write_texts(file, "texts", texts)
        file.attrs["view"] = hdf5.as_json(texts)  # Past the 64 KiB of an attribute in older layouts.
    with hdf5.open_own(tmp_path / "a.h5", "store") as file:
        assert hdf5.read_texts(file["texts"]) == json.loads(file.attrs["view"]) == texts
    assert (tmp_path / "a.h5").stat().st_size < 300_000


def test_no_file_has_a_heap_of_strings(gpsim, matrices):
    gpsim(TRAIN)
    assert not any(b"GCOL" in Path(name).read_bytes() for name in ("store.h5", "run/model.h5"))


def test_a_reference_of_an_unknown_class_is_refused(gpsim, matrices):
    gpsim(TRAIN)
    with h5py.File("run/model.h5", "r+") as file:
        file["references/classes"][0] = 99
    gpsim("classify run store.h5", fails="unknown class")
