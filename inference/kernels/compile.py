"""How kernels are compiled."""

import gc
import hashlib
import warnings
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

from bayesieve.inference.kernels.linking import PartOfACaller

# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_FAST = {"reassoc", "contract", "nsz", "arcp"}
_FOLDER = Path(__file__).parent
# Not the families, which the kernels call by address.
_SOURCES = sorted(
    [*_FOLDER.glob("*.py"), *_FOLDER.glob("moves/*.py"), *_FOLDER.glob("tabled/*.py")]
)
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _Kernel:
    """A function with two compiled forms, each made when first needed.

    Python calls one, which is kept on disk. The other is a part of the kernels that call it.
    """

    def __init__(self, function: Callable[..., Any], **options: bool | str) -> None:
        self.entry = _cached_if_possible(partial(_jit, function, "entry", **options))
        part = _jit(
            function, "part", no_cpython_wrapper=True, pipeline_class=PartOfACaller, **options
        )
        update_wrapper(self, function)
        # What numba reads of a function that a kernel calls. The type holds it only weakly.
        self._numba_type_, self._part = numba.typeof(part), part
        self.targetoptions, self.py_func = part.targetoptions, part.py_func

    def __call__(self, *arguments: Any) -> Any:
        if self.entry.overloads or not gc.isenabled():
            return self.entry(*arguments)
        gc.disable()  # compiling makes millions of objects, and collections take a twelfth of it
        try:
            return self.entry(*arguments)
        finally:
            gc.enable()


def _jit(function: Callable[..., Any], form: str, **options: Any) -> Any:
    own = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    # numba keys its cache on a function's own file, and misses changes in the kernels it calls.
    own.__qualname__ = f"{function.__qualname__}_{form}_{_VERSION}"
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    return numba.njit(own, fastmath=_FAST, error_model="numpy", **options)


def _cached_if_possible(jit: Callable[..., Any]) -> Any:
    try:
        return jit(cache=True)
    except RuntimeError:  # numba has no folder that it may write to
        _say_uncached()
        return jit(cache=False)


@cache
def _say_uncached() -> None:
    warnings.warn(
        "No folder can keep the compiled sampler, so each process compiles it again. Set the "
        "environment variable NUMBA_CACHE_DIR to a folder that you can write to.",
        RuntimeWarning,
        stacklevel=1,
    )


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function. It releases the GIL, so chains run on threads and share X."""
    return cast(F, _Kernel(function, _nrt=True))


def hot[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return cast(F, _Kernel(function, _nrt=False))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """As `hot`, for a function that is compiled anew into each caller."""
    return cast(F, _Kernel(function, _nrt=False, inline="always"))


def interpreted[F: Callable[..., Any]](function: F) -> F:
    """A kernel as plain Python, for a few cheap calls that are not worth its compilation."""
    return cast(F, cast(_Kernel, function).py_func)


def callback(function: Callable[..., Any], signature: Any, allocates: bool = False) -> Any:
    """Compile a function now, to be called by address. So only the models that use it pay."""
    options = {"fastmath": _FAST, "error_model": "numpy", "_nrt": allocates}
    return _cached_if_possible(
        lambda cache: numba.cfunc(signature, cache=cache, **options)(function)
    )


def caller(signature: Any) -> Callable[..., Any]:
    """A function for use in kernels, to call a `callback`: `call(address, arguments)`."""

    def typed(context: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            types = [context.get_value_type(kind) for kind in signature.args]
            function = ir.FunctionType(context.get_value_type(signature.return_type), types)
            pointer = builder.inttoptr(values[0], function.as_pointer())
            return builder.call(pointer, numba.core.cgutils.unpack_tuple(builder, values[1]))

        return signature.return_type(address, numba.types.Tuple(signature.args)), generate

    return intrinsic(typed)  # type: ignore[no-any-return]
