"""The operator table becomes vector code here, which runs a program's steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from descriptors.simd import I64, Code, instruction
from gpsim.formulas.operators import OPERATORS


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """This stands in for an array, so that calling a NumPy function on it emits that function's code."""

    def __init__(self, code: Code, vector: Any) -> None:
        self.code, self.vector = code, vector

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> "_Traced":
        code = self.code
        emitters: dict[Any, Callable[..., Any]] = {
            np.add: code.fadd,
            np.multiply: code.fmul,
            np.divide: code.fdiv,
            np.where: code.select,
            np.equal: lambda a, b: code.fcmp_ordered("==", a, b),
            np.abs: lambda a: code.llvm("fabs", a),
            np.sqrt: lambda a: code.llvm("sqrt", a),
        }
        vectors = [x.vector if isinstance(x, _Traced) else code.splat(ir.FloatType()(x)) for x in inputs]
        return _Traced(code, emitters[function](*vectors))

    def __array_ufunc__(self, function: Any, _: Any, *inputs: Any, **options: Any) -> "_Traced":
        return self.__array_function__(function, None, inputs, options)


@instruction()
def run_steps(code: Code, steps: Any, first: Any, last: Any, slots: Any, width: Any) -> None:
    """Run steps[first:last] on `slots`, a flat array with `width` values to a slot."""
    with cgutils.for_range_slice(code.builder, first, last, I64(1)) as (step, _):
        operator, *places = (
            code.load(code.gep(steps, [code.add(code.mul(step, I64(4)), I64(i))])) for i in range(4)
        )
        result, *operands = (code.gep(slots, [code.mul(place, width)]) for place in places)
        done = code.append_basic_block()
        switch = code.switch(operator, done)
        for index, row in enumerate(OPERATORS):
            code.position_at_end(code.append_basic_block())
            switch.add_case(index, code.block)
            with code.blocks(width) as at:
                inputs = [_Traced(code, code.read(operand, at)) for operand in operands[: row.arity]]
                code.write(result, at, row.function(*inputs).vector)
            code.branch(done)
        code.position_at_end(done)
