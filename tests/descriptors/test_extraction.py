"""The registry, `describe`, and what a fresh process pays for them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from descriptors import InputError
from descriptors.distances import CLD
from descriptors.extraction import describe
from descriptors.metrics import METRICS
from descriptors.registry import DESCRIPTORS, SETS, resolve

ALL = list(DESCRIPTORS.values())
IMAGES = [
    np.random.default_rng(side).integers(256, size=(side, 50, 3), dtype=np.uint8) for side in range(1, 99, 7)
]


def names(descriptors):
    return [descriptor.name for descriptor in descriptors]


def dense(vectors):
    return vectors.toarray() if isinstance(vectors, csr_array) else vectors


def test_the_paper_set():
    assert names(resolve(["paper"])) == ["gch", "bic", "ccv", "acc", "jac", "las", "qcch", "htd", "eoac"]


def test_resolve_ignores_case_spaces_and_repeats():
    assert names(resolve([" HTD", "bic ", "htd"])) == ["htd", "bic"]
    assert names(resolve(["htd", "Default"])) == ["htd", *(n for n in SETS["default"] if n != "htd")]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'bik'.*gch, bic.*paper"):
        resolve(["bik"])


def test_every_metric_is_known():
    assert {descriptor.metric for descriptor in ALL} <= {*METRICS, CLD}


@pytest.mark.parametrize("count", [0, 1, 5])
def test_describe_stacks_the_vectors(count):
    described = describe(iter(IMAGES[:count]), ALL)
    assert list(described) == names(ALL)
    for descriptor in ALL:
        vectors = described[descriptor.name]
        assert isinstance(vectors, csr_array if descriptor.sparse else np.ndarray)
        assert (vectors.shape, vectors.dtype) == ((count, descriptor.n_features), np.float32)
        for row, image in zip(dense(vectors), IMAGES, strict=False):
            assert_array_equal(row, descriptor.extract(image))


def test_threads_and_order_change_nothing():
    expected = describe(IMAGES, ALL)
    with ThreadPoolExecutor(4) as pool:
        for described in pool.map(lambda _: describe(IMAGES[::-1], ALL), range(4)):
            for name, vectors in described.items():
                assert_array_equal(dense(vectors)[::-1], dense(expected[name]))


FRESH_PROCESS = """
import json, sys
import numpy as np
from numba.core.event import install_recorder
import descriptors.loading
from descriptors.distances import pairwise
from descriptors.extraction import describe
from descriptors.registry import DESCRIPTORS

image = np.zeros((9, 9, 3), np.uint8)
image.flags.writeable = sys.argv[1] == "writable"
with install_recorder("numba:compile") as compiled:
    for name, vectors in describe([image], list(DESCRIPTORS.values())).items():
        pairwise(vectors, vectors, DESCRIPTORS[name].metric)
print(json.dumps({"compiled": len(compiled.buffer), "modules": list(sys.modules)}))
"""


def test_a_second_process_compiles_nothing_and_imports_little():
    for access in "writable", "read-only":
        command = [sys.executable, "-c", FRESH_PROCESS, access]
        report = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert report["compiled"] == 0
    assert not {"gpsim", "sklearn", "skimage", "scipy.signal", "scipy.ndimage"} & set(report["modules"])
