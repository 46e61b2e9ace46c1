"""One subset's posterior under a quadratic log-likelihood, from tables of inner products.

The log-likelihood is -Σ w(z - η)² / 2φ. For a Gaussian y that is exact, and for another family it
is an expansion around the posterior. θ holds the companions' coefficients, then β, and T their
columns. With the prior precision P, in units of 1/φ, θ is N(M⁻¹b, φM⁻¹), where M = T'WT + P and
b = T'Wz. The effects U of one large factor are integrated out of M and b, level by level.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import companion_precision
from bayesieve.inference.kernels.types import NONE, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT, PERFECT

_RIDGE = 1e-12
"""The share added to a companion's precision, which a factor that repeats α would round away."""


class Tables(NamedTuple):
    """Inner products of the P rows of `Target.table`, with the Q levels of a large factor."""

    gram: Floats  # (P, P): T'T
    metric: Floats  # (P, P): T'WT
    squares: Floats  # (P,): its diagonal, apart, so that it stays in the cache
    moments: Floats  # (P,): T'Wz
    total: float  # z'Wz
    loadings: Floats  # (P, Q): T'WZ
    level_weights: Floats  # (Q,): the diagonal of Z'WZ
    level_moments: Floats  # (Q,): Z'Wz
    factor: int  # the large factor, or NONE
    weights: Floats  # (n,): w
    response: Floats  # (n,): z, less the offset and the part of `anchor`
    anchor: Floats  # the values from which flat α and δ are measured, so that nothing cancels


class Fit(NamedTuple):
    """The factors that go with a subset. They are updated as it changes."""

    rows: Ints  # of θ's columns in the tables
    size: Ints  # (1,): how many of them are selected columns
    theta: Floats
    gram: Floats  # the factor of the selected columns' Gram matrix
    metric: Floats  # the factor R of M
    moments: Floats  # b
    level_variances: Floats  # (Q,): of each U given θ, in units of φ
    level_means: Floats  # (Q,): of each U at θ = 0
    ridge: float  # 1 / g
    total: float  # z'Wz, less what U explains
    freedom: float  # if σ is integrated out, the number of Gaussian terms; else 0
    noise: float  # φ, if it is not
    scratch: Floats  # (5, room)
    by_level: Floats  # (2, Q), scratch


@hot
def border(tables: Tables, fit: Fit, last: int, j: int) -> tuple[float, float, float]:
    """Row j after the first `last`: its Schur complements in the two factors, and its entry of b.

    Its whitened columns of the factors are left in the first two rows of `fit.scratch`.
    """
    k, scaled = len(fit.rows) - len(fit.gram), fit.by_level[0]
    plain, full = fit.scratch[0, : last - k], fit.scratch[1, :last]
    for level in range(len(scaled)):
        scaled[level] = tables.loadings[j, level] * fit.level_variances[level]
    for t in range(last):
        full[t] = linalg.dot(scaled, tables.loadings[fit.rows[t]]) if len(scaled) else 0.0
    for t in range(last):  # unsigned indices are not checked
        full[t] = tables.metric[np.uint64(fit.rows[t]), np.uint64(j)] - full[t]
    for t in range(last - k):
        plain[t] = tables.gram[np.uint64(fit.rows[k + t]), np.uint64(j)]
        full[k + t] += fit.ridge * plain[t]
    leftover = linalg.complement(fit.gram, plain, tables.gram[j, j])
    corner = tables.squares[j] + fit.ridge * tables.gram[j, j]
    corner -= linalg.dot(scaled, tables.loadings[j])
    curvature = max(linalg.complement(fit.metric, full, corner), fit.ridge * leftover)
    return leftover, curvature, tables.moments[j] - linalg.dot(fit.level_means, tables.loadings[j])


@hot
def put(tables: Tables, fit: Fit, last: int, j: int) -> None:
    """Put column j in the last place."""
    leftover, curvature, moment = border(tables, fit, last, j)
    leftover = max(leftover, PERFECT)  # in another order, rounding may leave it nothing
    curvature = max(curvature, fit.ridge * leftover)
    linalg.append(fit.gram, fit.scratch[0, : last - len(fit.rows) + len(fit.gram)], leftover)
    linalg.append(fit.metric, fit.scratch[1, :last], curvature)
    fit.rows[last], fit.moments[last] = j, moment


@kernel
def fitted(target: Target, tables: Tables, state: State, subset: Ints, g: float, spare: int) -> Fit:
    """With room for `spare` more columns, and θ at 0."""
    k, noise, slots = len(target.companions), state.noise[0], len(subset) + spare + 1
    variances, means = tables.level_weights.copy(), tables.level_moments.copy()
    for level in range(len(variances)):
        variance = state.covariance[target.factors.entries[tables.factor]]
        variances[level] = 1 / (variances[level] + 1 / variance)
        means[level] *= variances[level]
    integrates = target.family.quadratic and target.learns_noise
    fit = Fit(
        rows=np.empty(k + slots, np.int64),
        size=np.full(1, len(subset)),
        theta=np.zeros(k + slots),
        gram=np.empty((slots, slots)),
        metric=np.empty((k + slots, k + slots)),
        moments=np.empty(k + slots),
        level_variances=variances,
        level_means=means,
        ridge=1 / g,
        total=tables.total - linalg.dot(means, tables.level_moments),
        freedom=target.total_weight - target.factors.effects[0] if integrates else 0.0,
        noise=noise,
        scratch=np.empty((5, k + slots)),
        by_level=np.empty((2, len(means))),
    )
    precision, scaled = companion_precision(target, state), fit.by_level[0]
    for t in range(k):
        row = fit.rows[t] = target.columns + t
        for level in range(len(scaled)):
            scaled[level] = tables.loadings[row, level] * variances[level]
        for other in range(t, k):
            shared = linalg.dot(scaled, tables.loadings[target.columns + other])
            fit.metric[t, other] = tables.metric[row, target.columns + other] - shared
            fit.metric[t, other] += noise * precision[t, other]
        fit.metric[t, t] += _RIDGE * tables.metric[row, row]
        fit.moments[t] = tables.moments[row] - linalg.dot(means, tables.loadings[row])
    linalg.cholesky(fit.metric, k)
    for place in range(len(subset)):
        put(tables, fit, k + place, subset[place])
    return fit


@hot
def whiten(fit: Fit, out: Floats) -> float:
    """out = R⁻ᵀb, over its own length. Returns the sum of squares that those columns explain."""
    linalg.copy(out, fit.moments)
    linalg.solve_transposed(fit.metric, out)
    return linalg.dot(out, out)


@hot
def unexplained(fit: Fit, explained: float) -> float:
    """A fit within rounding of perfect counts as just short of it."""
    return max(fit.total - explained, PERFECT * fit.total)


@hot
def log_height(fit: Fit, explained: float) -> float:
    """The part of the log evidence that rewards the fit."""
    if fit.freedom:
        return -0.5 * fit.freedom * math.log(unexplained(fit, explained))
    return 0.5 * explained / fit.noise


@hot
def log_evidence(fit: Fit, k: int) -> float:
    """log p(z | γ, g), up to a constant; -inf for dependent columns."""
    size = fit.size[0]
    for t in range(size):
        if fit.gram[t, t] ** 2 <= DEPENDENT:
            return -math.inf
    volume = linalg.log_root_determinant(fit.gram, size) + 0.5 * size * math.log(fit.ridge)
    volume -= linalg.log_root_determinant(fit.metric, k + size)
    return float(volume + log_height(fit, whiten(fit, fit.scratch[2, : k + size])))


@hot
def selected_squares(fit: Fit) -> float:
    """β'X̃'X̃β."""
    k, squares = len(fit.rows) - len(fit.gram), 0.0
    for t in range(fit.size[0]):
        squares += linalg.dot(fit.theta[k + t : k + fit.size[0]], fit.gram[t, t:]) ** 2
    return squares


@hot
def effect_means(tables: Tables, fit: Fit, theta: Floats, out: Floats) -> None:
    """out = the mean of the large factor's U, given the first entries of θ."""
    for level in range(len(out)):
        out[level] = 0.0
    linalg.combine(out, 1.0, theta, tables.loadings, fit.rows[: len(theta)])
    for level in range(len(out)):
        out[level] = fit.level_means[level] - fit.level_variances[level] * out[level]


@kernel
def large_effects(target: Target, tables: Tables, state: State) -> Floats:
    """The state's U of the large factor, as a view."""
    start = target.factors.effects[tables.factor] if tables.factor != NONE else 0
    return state.nuisance[start : start + len(tables.level_weights)]


@hot
def place(target: Target, tables: Tables, fit: Fit, state: State) -> None:
    """Put the subset and θ in the state."""
    k, size = len(target.companions), fit.size[0]
    for t in range(k):
        state.nuisance[target.companions[t]] = fit.theta[t]
    linalg.add(state.nuisance[: len(tables.anchor)], 1.0, tables.anchor)
    state.size[0] = size
    linalg.copy(state.subset[:size], fit.rows[k:])
    linalg.copy(state.beta[:size], fit.theta[k:])
