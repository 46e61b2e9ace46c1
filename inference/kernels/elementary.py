"""exp and log in plain arithmetic, so that a loop over the rows runs on vector instructions.

The C library's own take one number at a time, and several times as long. These are within 1e-13.
"""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from bayesieve.inference.kernels.compile import inlined

_LARGEST = 708.0
"""The exponent beyond which exp gives 0 or infinity."""

_MANTISSA, _BIAS = 52, 1023
"""Of a double: the bits below its exponent, and what is added to that."""

_UNITS = 2.0**_MANTISSA
"""A whole number that is added to this stands in the lowest bits."""

_UNITS_BITS, _ROOT_HALF_BITS = np.array([_UNITS, 0.5**0.5]).view(np.uint64)
_ONE_BITS, _SHIFT = np.uint64(_BIAS << _MANTISSA), np.uint64(_MANTISSA)
_FOR_EXP = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_FOR_LOG = tuple(2 / power for power in range(17, 0, -2))


def _bit_cast(source: Any, result: Any) -> Any:
    def typed(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.bitcast(values[0], context.get_value_type(result))

        return result(source), generate

    return intrinsic(typed)


_bits, _float = _bit_cast(numba.float64, numba.uint64), _bit_cast(numba.uint64, numba.float64)


@inlined
def exp(x: float) -> float:
    """2^k exp(r), with a whole k and a small r."""
    k = np.floor(x / math.log(2) + 0.5)
    r, series = x - k * math.log(2), 0.0
    for coefficient in _FOR_EXP:
        series = series * r + coefficient
    value = series * _float(_bits(k + (_UNITS + _BIAS)) << _SHIFT)
    return float(0.0 if x < -_LARGEST else math.inf if x > _LARGEST else value)


@inlined
def log(x: float) -> float:
    """k log 2 + log m, with a whole k and m near 1. x must not be 0, or less, or nearly 0."""
    biased = (_bits(x) + (_ONE_BITS - _ROOT_HALF_BITS)) >> _SHIFT
    m = _float(_bits(x) + _ONE_BITS - (biased << _SHIFT))
    ratio, series = (m - 1) / (m + 1), 0.0
    for coefficient in _FOR_LOG:
        series = series * ratio * ratio + coefficient
    k = np.floor(_float(biased | _UNITS_BITS) - (_UNITS + _BIAS))  # which no reordering may split
    return float(k * math.log(2) + ratio * series if x < math.inf else x)
