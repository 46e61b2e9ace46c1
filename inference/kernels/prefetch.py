"""Asking the processor for memory before it is read."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bayesieve.inference.kernels.compile import hot
from bayesieve.models.checks import Array

_LINE = 64
"""Bytes that the cache loads at a time."""

_READ, _KEEP, _DATA = 0, 3, 1
"""The arguments of LLVM's prefetch."""


def _typed(context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = cgutils.pointer_add(builder, start, values[1], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (_READ, _KEEP, _DATA))])

    return numba.void(array, numba.intp), generate


_prefetch_at: Any = intrinsic(_typed)

_MOST_BYTES = 4096
"""By then the processor has seen that a long vector is read in order."""


@hot
def prefetch(vector: Array) -> None:
    """Start to load a contiguous vector into the cache. It changes no result."""
    for offset in range(0, min(len(vector) * vector.itemsize, _MOST_BYTES), _LINE):
        _prefetch_at(vector, offset)
