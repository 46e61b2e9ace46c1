"""The tables of inner products (see `fit`), and the large factor's U integrated out of them."""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.types import NONE, State, Target
from bayesieve.models.checks import Array, Floats

_MOST_REDUCED = 128
"""Rows of a table. Out of so few, U is integrated at once for less than the moves would pay."""


class Tables(NamedTuple):
    """Inner products of the P rows of `Target.table`, with the Q levels of a large factor."""

    gram: Floats  # (P, P): T'T
    metric: Floats  # (P, P): T'WT
    squares: Floats  # (P,): its diagonal, apart, so that it stays in the cache
    is_grouped: Array  # (P,) bool: whether the small factors' effects could mostly stand in for it
    moments: Floats  # (P,): T'Wz
    total: float  # z'Wz
    loadings: Floats  # (P, Q): T'WZ
    level_weights: Floats  # (Q,): the diagonal of Z'WZ
    level_moments: Floats  # (Q,): Z'Wz
    factor: int  # the large factor, or NONE
    weights: Floats  # (n,): w
    response: Floats  # (n,): z, less the offset and the part of `anchor`
    anchor: Floats  # the values from which flat α and δ are measured, so that nothing cancels


class Levels(NamedTuple):
    """What integrating U out leaves, at one variance of the large factor. Many fits share it.

    The table's rows from `first` on are done: the companions, or all. Moves do the others.
    """

    variances: Floats  # (Q,): of each U given θ, in units of φ
    means: Floats  # (Q,): of each U at θ = 0
    log_volume: float  # Σ log variances / 2
    total: float  # z'Wz, less what U explains
    first: int
    metric: Floats  # (P - first, P - first): their part of M, without their prior
    moments: Floats  # (P - first,): and of b


@kernel
def integrated(target: Target, tables: Tables, state: State) -> Levels:
    """At the state's variance."""
    count, log_volume = len(tables.level_weights), 0.0
    variances, means = np.empty(count), np.empty(count)
    for level in range(count):
        variance = state.covariance[target.factors.entries[tables.factor]]
        variances[level] = 1 / (tables.level_weights[level] + 1 / variance)
        means[level] = tables.level_moments[level] * variances[level]
        log_volume += 0.5 * math.log(variances[level])
    first = 0 if count and len(tables.metric) <= _MOST_REDUCED else target.columns
    size = len(tables.metric) - first
    rows, metric, moments = np.empty(size, np.int64), np.empty((size, size)), np.empty(size)
    for t in range(size):
        rows[t] = first + t
    linalg.weighted_gram(tables.loadings, rows, variances, metric)
    for t in range(size):
        for other in range(t, size):
            metric[t, other] = tables.metric[rows[t], rows[other]] - metric[t, other]
            metric[other, t] = metric[t, other]
        moments[t] = tables.moments[rows[t]] - linalg.dot(means, tables.loadings[rows[t]])
    total = tables.total - linalg.dot(means, tables.level_moments)
    return Levels(variances, means, log_volume, total, first, metric, moments)


@hot
def first_effect(target: Target, tables: Tables) -> int:
    """Where the large factor's U starts in `State.nuisance`."""
    return int(target.factors.effects[tables.factor]) if tables.factor != NONE else 0
