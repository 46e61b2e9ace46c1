"""A family's likelihood as an argument of the kernels.

The kernels call a family's compiled functions by address, so a new family compiles only its own
file. Each function has one of the three signatures below.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesieve.inference.kernels.compile import callback, caller
from bayesieve.models.checks import Floats

_VECTOR, _MATRIX = numba.float64[::1], numba.float64[:, ::1]
_GENERATOR = numba.typeof(np.random.default_rng(0))

LOG_LIKELIHOOD = numba.float64(_MATRIX, numba.float64, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
"""(data, φ, parameters, η, slope, curve) -> the part of log p(y | η) that depends on η.

It fills in the slope in each η, and the curvature: minus the second derivative. Only proposals
use those two, so any stand-in for the curvature that is not negative will do.
"""

LOG_REMAINDER = numba.float64(_MATRIX, _VECTOR)
"""(data, parameters) -> the rest of log p(y | η), plus the log prior of the parameters."""

DRAW_LATENT = numba.void(_GENERATOR, _MATRIX, _VECTOR, _VECTOR)
"""(rng, data, η, latent): fills in a variable given which the likelihood is N(latent | η, φ)."""


class Functions(NamedTuple):
    """The addresses of one family's functions. One that the family lacks is 0."""

    log_likelihood: int
    log_remainder: int
    draw_latent: int

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process, which compiles the module itself."""
        return functions_of, (_MODULES[self],)


_COMPILED: dict[str, tuple[Functions, list[Any]]] = {}
_MODULES: dict[Functions, str] = {}


def functions_of(module: str) -> Functions:
    """Compile the functions of a family's module, or load them from the cache."""
    if module not in _COMPILED:
        source = import_module(module)
        signatures = LOG_LIKELIHOOD, LOG_REMAINDER, DRAW_LATENT
        compiled = [
            callback(getattr(source, name), signature) if hasattr(source, name) else None
            for name, signature in zip(Functions._fields, signatures, strict=True)
        ]
        functions = Functions(*(0 if one is None else one.address for one in compiled))
        _MODULES[functions] = module
        _COMPILED.setdefault(module, (functions, compiled))  # an address needs its code kept
    return _COMPILED[module][0]


class FamilyKernel(NamedTuple):
    """A family as the kernels see it."""

    functions: Functions
    data: Floats  # (fields, n): the response as the family coded it
    parameters: int  # how many it has of its own
    quadratic: bool  # whether the likelihood is N(data[0] | η, φ) as it stands
    rough_curvature: bool = False  # whether its curvature is a stand-in that may be far off


call_log_likelihood = caller(LOG_LIKELIHOOD)
call_log_remainder = caller(LOG_REMAINDER)
call_draw_latent = caller(DRAW_LATENT)
