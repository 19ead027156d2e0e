import numpy as np
import pytest

from descriptors.jit import jit, zeros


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
