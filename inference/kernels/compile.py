"""How kernels are compiled."""

import hashlib
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba

# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_FAST = {"reassoc", "contract", "nsz", "arcp"}
_FOLDER = Path(__file__).parent
# Not the families, which the kernels call by address.
_SOURCES = sorted(
    [*_FOLDER.glob("*.py"), *_FOLDER.glob("moves/*.py"), *_FOLDER.glob("tabled/*.py")]
)
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def _compiled[F: Callable[..., Any]](function: F, **options: bool | str) -> F:
    # numba keys its cache on a function's own file, and misses changes in the kernels it calls.
    function.__qualname__ += f"_{_VERSION}"
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    jit = partial(numba.njit, function, fastmath=_FAST, error_model="numpy", **options)
    return cast(F, _cached_if_possible(jit))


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
    return _compiled(function, _nrt=True)


def hot[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return _compiled(function, _nrt=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """As `hot`, for a function that is compiled anew into each caller."""
    return _compiled(function, _nrt=False, inline="always")


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a family's function now, to be called by address. It may not allocate."""
    options = {"fastmath": _FAST, "error_model": "numpy", "_nrt": False}
    return _cached_if_possible(
        lambda cache: numba.cfunc(signature, cache=cache, **options)(function)
    )
