import json
import os
import time

import llvmlite.binding
import numpy as np
import pytest

from descriptors.jit import clock, jit, zeros
from tests import toys


@pytest.mark.parametrize("shape", [5, (0, 3), (2, 3, 7)])
@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.complex128])
def test_a_kernel_allocates_as_numpy_does_but_on_a_cache_line(shape, dtype):
    allocate = jit(lambda shape: zeros(shape, dtype))
    expected = np.zeros(shape, dtype)
    for _ in range(3):  # Later rounds get memory that was written on.
        found = allocate(shape)
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.c_contiguous
        assert not found.size or found.ctypes.data % 64 == 0
        found[...] = 1
        del found


KERNEL = """
from descriptors.jit import jit

@jit
def double(x):
    return x + x
"""


def run(folder, code, cpu="generic"):
    """Run code that has the kernel `double`, as on another type of CPU."""
    if not (folder / "kernel.py").exists():
        (folder / "kernel.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "NUMBA_CPU_NAME": cpu}
    result = toys.python(f"from kernel import double\n{code}", cwd=folder, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_processes_that_compile_at_once_write_no_file_in_common(tmp_path):
    """Each starts from an empty cache, as in a race, and afterwards their files lie together."""
    host, files = llvmlite.binding.get_host_cpu_name(), {}
    cases = [("generic", "2"), (host, "2"), (host, "2.5")]
    for cpu, argument in cases:
        run(tmp_path, f"double({argument})", cpu)
        written = {path: path.read_bytes() for path in (tmp_path / "cache").rglob("*.nb?")}
        assert written and not written.keys() & files.keys()
        files |= written
        for path in written:
            path.unlink()
    for path, content in files.items():
        path.write_bytes(content)
    for cpu, argument in cases:
        code = f"print(double({argument}), len(double.stats.cache_hits))"
        assert run(tmp_path, code, cpu) == f"{2 * json.loads(argument)} 1\n"


def test_a_changed_kernel_is_compiled_again(tmp_path):
    assert run(tmp_path, "print(double(3))") == "6\n"
    (tmp_path / "kernel.py").write_text(KERNEL.replace("x + x", "x + x + x"))
    assert run(tmp_path, "print(double(3))") == "9\n"


def test_the_clock_stops_for_the_compiler_and_for_nothing_else():
    kernel = jit(lambda shape: zeros(shape, np.int8).sum())
    start, wall = clock(), time.perf_counter()
    kernel(3)
    assert clock() - start < (time.perf_counter() - wall) / 4
    time.sleep(0.1)
    assert clock() - start >= 0.1
