"""Quantiles of mixtures of Student's t, which is what the linear model predicts."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtr, stdtrit

from bayesieve.models.checks import Floats

_HALF = 2**13


@lru_cache(8)
def _cdf_table(freedom: int) -> tuple[Floats, Floats]:
    """The distribution function and its steps, at even knots of t / (2 + |t|)."""
    knots = np.arange(1 - _HALF, _HALF) / _HALF
    values = np.concatenate([[0], stdtr(freedom, 2 * knots / (1 - np.abs(knots))), [1]])
    return values, np.diff(values, append=1)


def mixture_quantile(
    level: float, weights: Floats, centres: Floats, scales: Floats, freedom: int
) -> Floats:
    """For each column of (components, rows), by Newton's method inside a shrinking bracket."""
    values, steps = _cdf_table(freedom)
    own = centres + scales * stdtrit(freedom, level)
    low, quantile, high = own.min(axis=0), weights @ own, own.max(axis=0)
    for _ in range(100):
        distance = quantile - centres
        inverse = 1 / (2 * scales + np.abs(distance))
        position = (distance * inverse + 1) * _HALF
        knot = position.astype(np.intp)
        rise = steps.take(knot)
        excess = weights @ (values.take(knot) + rise * (position - knot)) - level
        if np.abs(excess).max() < 1e-7 * min(level, 1 - level):
            break
        density = 2 * _HALF * weights @ (rise * scales * inverse**2)
        low, high = np.where(excess <= 0, quantile, low), np.where(excess >= 0, quantile, high)
        newton = quantile - excess / np.maximum(density, 1e-200)
        quantile = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    return np.asarray(quantile)
