"""Files past a limit are refused, and damaged ones read or refused, within a cap on memory and time."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from descriptors.loading import load_image
from gpsim import Formula
from gpsim.core.config import read_yaml
from gpsim.data.reading.matlab import read_matlab
from gpsim.data.reading.matrix_files import read_matrix
from gpsim.data.reading.tables import read_table
from gpsim.formulas.parsing import MAX_NODES
from gpsim.model.settings import Settings
from tests import toys
from tests.descriptors.test_dicom import write_dicom
from tests.descriptors.test_loading import GREY, png
from tests.fuzz import KINDS, capped
from tests.test_tables import workbook

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def assert_refused(work, words):
    outcome = capped(work)
    assert outcome.startswith("refused")
    assert words in outcome


def test_the_cap_notices_faults():
    assert "MemoryError" in capped(lambda: bytearray(1 << 31))
    assert capped(lambda: None) == "read"


def tiff(path, side, samples):
    tifffile.imwrite(path, samples, photometric="rgb")
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[name].overwrite(side)


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (lambda path: path.write_bytes(png(11_000, 11_000, 16, 6, [])), "120,000,000 pixels"),
        (
            lambda path: path.write_bytes(b"GIF89a" + b"\xff" * 4 + b"\0\0\0,\0\0\0\0\1\0\1\0\0\2"),
            "120,000,000",
        ),
        (lambda path: path.write_bytes(b"P5 100001 1 255 "), "100,000 on a side"),
        (lambda path: tiff(path, 90_000, np.zeros((2, 2, 3), np.uint16)), "120,000,000 pixels"),
        (lambda path: tiff(path, 10_000, np.zeros((2, 2, 3))), "2 GiB"),
        (lambda path: write_dicom(path, GREY, Rows=65_000, Columns=65_000), "120,000,000 pixels"),
    ],
)
def test_too_many_pixels(write, limit, tmp_path):
    write(tmp_path / "image")
    assert_refused(lambda: load_image(tmp_path / "image"), limit)


def test_too_long_a_formula():
    assert_refused(lambda: Formula.parse("a+" * 20_000_000 + "a"), f"{MAX_NODES:,}")
    (height,) = (bound.le for bound in Settings.model_fields["max_height"].metadata if hasattr(bound, "le"))
    assert 2 ** (height + 1) - 1 <= MAX_NODES  # Whatever training saves can be loaded.


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0: &0 [x]\n" + "".join(f"{i + 1}: &{i + 1} [*{i}, *{i}]\n" for i in range(60)), "2,000,000 values"),
        ("k: " + "[" * 100_000, "nested too deeply"),
    ],
    ids=["aliases", "nesting"],
)
def test_too_much_yaml(text, words, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    assert_refused(lambda: read_yaml(tmp_path / "a.yaml"), words)


def test_a_stray_cell_at_the_end_of_a_sheet(tmp_path):
    book = workbook(Data=[["id"], ["a"]])
    book["Data"]["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    assert_refused(lambda: read_table(tmp_path / "a.xlsx"), "limit")


def test_arrays_whose_headers_lie(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (9**6,) * 2}
        )
    assert_refused(lambda: read_matrix(tmp_path / "a.npy", None, None), "damaged")
    savemat(sound := io.BytesIO(), {"D": np.eye(2)})
    (tmp_path / "a.mat").write_bytes(sound.getvalue().replace(b"\x09\0\0\0\x20", b"\x63\0\0\0\x20"))
    assert_refused(lambda: read_matlab(tmp_path / "a.mat"), "unknown type 99")


@pytest.mark.parametrize(("end", "words"), [(b"\0\0\0\0", "incorrect data check"), (b"", "unknown type 99")])
def test_damage_inside_a_compressed_mat_file(end, words, tmp_path):
    values = np.random.default_rng(0).random((200, 200))  # More than SciPy unpacks at once.
    savemat(sound := io.BytesIO(), {"D": values})
    content = sound.getvalue().replace(*(struct.pack("=2I", kind, values.nbytes) for kind in (9, 99)))
    packed = zlib.compress(content[128:])[:-4] + end
    (tmp_path / "a.mat").write_bytes(content[:128] + struct.pack("=2I", 15, len(packed)) + packed)
    assert_refused(lambda: read_matlab(tmp_path / "a.mat"), words)


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files_are_read_or_refused(kind, tmp_path):
    # From a fresh process, as forking one that has run threads may hang.
    code = f"from tests.fuzz import *; print(fuzz({kind!r}, 60, 0, Path({str(tmp_path / kind)!r})))"
    result = toys.python(code, cwd=Path(__file__).parents[1])
    assert result.stdout == "{}\n", result.stderr
