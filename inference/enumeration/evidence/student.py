"""Quantiles of mixtures of Student's t, which is what the linear model predicts."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtr, stdtrit

from bayesieve.models.checks import Floats

_HALF = 2**13
"""Knots on either side of 0 in the table of the distribution function, which replaces `stdtr`."""

_MOST_STEPS, _CONVERGED = 100, 1e-7
"""Of Newton's method, and the error at which it stops, as a share of the tail's probability."""


@lru_cache(8)
def _cdf_table(freedom: float) -> tuple[Floats, Floats]:
    """The distribution function and its steps, at even knots of t / (2 + |t|)."""
    knots = np.arange(1 - _HALF, _HALF) / _HALF
    values = np.concatenate([[0], stdtr(freedom, 2 * knots / (1 - np.abs(knots))), [1]])
    return values, np.diff(values, append=1)


def mixture_quantile(
    level: float, weights: Floats, centres: Floats, scales: Floats, freedom: float
) -> Floats:
    """For each column of (components, rows), by Newton's method inside a shrinking bracket."""
    values, steps = _cdf_table(freedom)
    own = centres + scales * stdtrit(freedom, level)
    low, high = own.min(axis=0), own.max(axis=0)
    quantile = weights @ own
    for _ in range(_MOST_STEPS):
        distance = quantile - centres
        inverse = 1 / (2 * scales + np.abs(distance))
        position = (distance * inverse + 1) * _HALF
        knot = position.astype(np.intp)
        rise = steps.take(knot)
        excess = weights @ (values.take(knot) + rise * (position - knot)) - level
        if np.abs(excess).max() < _CONVERGED * min(level, 1 - level):
            break
        density = 2 * _HALF * weights @ (rise * scales * inverse**2)
        low = np.where(excess <= 0, quantile, low)
        high = np.where(excess >= 0, quantile, high)
        newton = quantile - excess / np.maximum(density, 1e-200)
        quantile = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    return np.asarray(quantile)
