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
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def _compiled[F: Callable[..., Any]](function: F, **options: bool) -> F:
    # numba keys its cache on a function's own file, and misses changes in the kernels it calls.
    function.__qualname__ += f"_{_VERSION}"
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    jit = partial(numba.njit, function, fastmath=_FAST, error_model="numpy", **options)
    try:
        return cast(F, jit(cache=True))
    except RuntimeError:  # numba has no folder that it may write to
        _say_uncached()
        return cast(F, jit(cache=False))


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
