"""The one way this project compiles a function.

Users wait for the compiler on their first command. Most NumPy calls in a kernel, such as `max`, `view` and
array arithmetic, take longer to compile than the kernel's own loops, so they belong in its Python caller.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Any

from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_LINE = 64


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, dividing as NumPy does, and cache on disk."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call, which needs no wrapper for Python and no cache of its own."""
    return register_jitable(**_OPTIONS)(function)


def _allocator(cleared: bool) -> Any:
    def allocate(_: Any, shape: Any, dtype: Any) -> Any:
        is_tuple = isinstance(shape, types.BaseTuple)
        kind = types.Array(dtype.instance_type, len(shape) if is_tuple else 1, "C")

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else arguments[:1]
            item = context.get_data_type(kind.dtype)
            itemsize = cgutils.intp_t(context.get_abi_sizeof(item))
            *strides, size = accumulate(reversed(sides), builder.mul, initial=itemsize)
            memory = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)
            data = context.nrt.meminfo_data(builder, memory)
            if cleared:
                cgutils.memset(builder, data, size, 0)
            array, data = context.make_array(kind)(context, builder), builder.bitcast(data, item.as_pointer())
            layout = {"shape": sides, "strides": strides[::-1], "itemsize": itemsize}
            context.populate_array(array, data=data, meminfo=memory, **layout)
            return array._getvalue()

        return kind(types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp, dtype), generate

    return intrinsic(allocate)


# For kernels, as (shape, dtype). numba would compile NumPy's anew for each dtype and number of axes, at about
# the cost of a small kernel. These also start on a cache line, so that no SIMD vector straddles two.
empty, zeros = _allocator(cleared=False), _allocator(cleared=True)
