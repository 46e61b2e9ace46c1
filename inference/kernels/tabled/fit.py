"""One subset's posterior under a quadratic log-likelihood, from tables of inner products.

The log-likelihood is -Σ w(z - η)² / 2φ. For a Gaussian y that is exact, and for another family it
is an expansion around the posterior. θ holds the companions' coefficients, then β, and T their
columns. With the prior precision P, in units of 1/φ, θ is N(M⁻¹b, φM⁻¹), where M = T'WT + P and
b = T'Wz. The effects U of one large factor are integrated out of M and b, level by level.

With R'R = M, θ is held as its deviation Rθ - R⁻ᵀb, which is N(0, φI) whatever the subset, g and
the variances are. So a move on those that leaves the deviation alone has θ integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, inlined, kernel
from bayesieve.inference.kernels.density import companion_precision
from bayesieve.inference.kernels.types import NONE, State, Target
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.projection import DEPENDENT, PERFECT

MEAN, DEVIATION = range(2)
"""The rows of `Fit.whitened`."""

_RIDGE = 1e-12
"""The share added to a companion's precision, which a factor that repeats α would round away."""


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
    """What integrating U out leaves, at one variance of the large factor. Many fits share it."""

    variances: Floats  # (Q,): of each U given θ, in units of φ
    means: Floats  # (Q,): of each U at θ = 0
    log_volume: float  # Σ log variances / 2
    total: float  # z'Wz, less what U explains
    metric: Floats  # (k, k): the upper triangle of the companions' block of M, without their prior
    moments: Floats  # (k,): their part of b


class Fit(NamedTuple):
    """The factors that go with a subset. They are updated as it changes.

    For a Gaussian y without factors, M's block for β is a multiple of the Gram matrix. One factor
    then serves for both, and `gram` is empty.
    """

    k: int  # the number of companions
    rows: Ints  # of θ's columns in the tables
    size: Ints  # (1,): how many of them are selected columns
    gram: Floats  # the factor of the selected columns' Gram matrix
    metric: Floats  # the factor R of M
    whitened: Floats  # (2, room): R⁻ᵀb, and θ's deviation
    levels: Levels
    ridge: float  # 1 / g
    freedom: float  # if σ is integrated out, the number of Gaussian terms; else 0
    noise: float  # φ, if it is not
    scratch: Floats  # (3, room). `border` takes the first two rows
    by_level: Floats  # (2, Q), scratch. `border` takes the first


class Border(NamedTuple):
    """What one more column adds to a fit."""

    leftover: float  # its Schur complement in the Gram matrix
    curvature: float  # and in M
    slope: float  # its entry of b, less what the others explain


@hot
def border(tables: Tables, fit: Fit, last: int, j: int) -> Border:
    """Column j after the first `last`. Its new columns of the factors are left in the scratch."""
    k, scaled, loadings = fit.k, fit.by_level[0], tables.loadings[j]
    plain, full = fit.scratch[0, : last - k], fit.scratch[1, :last]
    for level in range(len(scaled)):
        scaled[level] = loadings[level] * fit.levels.variances[level]
    linalg.cross(tables.loadings, fit.rows[:last], scaled, full)
    for t in range(last):  # unsigned indices are not checked
        full[t] = tables.metric[np.uint64(fit.rows[t]), np.uint64(j)] - full[t]
    for t in range(last - k):
        plain[t] = tables.gram[np.uint64(fit.rows[k + t]), np.uint64(j)]
        full[k + t] += fit.ridge * plain[t]
    corner = tables.squares[j] + fit.ridge * tables.gram[j, j] - linalg.dot(scaled, loadings)
    curvature = linalg.complement(fit.metric, full, corner)
    leftover = curvature / (1 + fit.ridge)
    if len(fit.gram):
        leftover = linalg.complement(fit.gram, plain, tables.gram[j, j])
    moment = tables.moments[j] - linalg.dot(fit.levels.means, loadings)
    slope = moment - linalg.dot(full, fit.whitened[MEAN])
    return Border(leftover, max(curvature, fit.ridge * leftover), slope)


@hot
def border_at(fit: Fit, place: int) -> Border:
    """What the column in this place of θ adds to those before it."""
    root, own = fit.metric[place, place], place - fit.k
    leftover = fit.gram[own, own] ** 2 if len(fit.gram) else root**2 / (1 + fit.ridge)
    return Border(leftover, root**2, root * fit.whitened[MEAN, place])


@hot
def append(fit: Fit, last: int, j: int, new: Border) -> None:
    """Put column j in the last place, just after its `border`."""
    leftover = max(new.leftover, PERFECT)  # in another order, rounding may leave it nothing
    if len(fit.gram):
        linalg.append(fit.gram, fit.scratch[0, : last - fit.k], leftover)
    linalg.append(fit.metric, fit.scratch[1, :last], max(new.curvature, fit.ridge * leftover))
    fit.rows[last], fit.whitened[MEAN, last] = j, new.slope / fit.metric[last, last]


@kernel
def integrated(target: Target, tables: Tables, state: State) -> Levels:
    """At the state's variance."""
    k, count, log_volume = len(target.companions), len(tables.level_weights), 0.0
    variances, means = np.empty(count), np.empty(count)
    for level in range(count):
        variance = state.covariance[target.factors.entries[tables.factor]]
        variances[level] = 1 / (tables.level_weights[level] + 1 / variance)
        means[level] = tables.level_moments[level] * variances[level]
        log_volume += 0.5 * math.log(variances[level])
    rows, metric, moments = np.empty(k, np.int64), np.empty((k, k)), np.empty(k)
    for t in range(k):
        rows[t] = target.columns + t
    linalg.weighted_gram(tables.loadings, rows, variances, metric)
    for t in range(k):
        for other in range(t, k):
            metric[t, other] = tables.metric[rows[t], rows[other]] - metric[t, other]
        metric[t, t] += _RIDGE * tables.squares[rows[t]]
        moments[t] = tables.moments[rows[t]] - linalg.dot(means, tables.loadings[rows[t]])
    total = tables.total - linalg.dot(means, tables.level_moments)
    return Levels(variances, means, log_volume, total, metric, moments)


@kernel
def fitted(
    target: Target, tables: Tables, levels: Levels, state: State, subset: Ints, g: float, spare: int
) -> Fit:
    """With room for `spare` more columns, and θ at its mean."""
    k, slots = len(target.companions), len(subset) + spare + 1
    integrates = target.family.quadratic and target.learns_noise
    has_one_factor = target.family.quadratic and not len(target.factors.codes)
    fit = Fit(
        k=k,
        rows=np.empty(k + slots, np.int64),
        size=np.empty(1, np.int64),
        gram=np.empty((0 if has_one_factor else slots, slots)),
        metric=np.empty((k + slots, k + slots)),
        whitened=np.zeros((2, k + slots)),
        levels=levels,
        ridge=1 / g,
        freedom=target.total_weight - target.factors.effects[0] if integrates else 0.0,
        noise=state.noise[0],
        scratch=np.empty((3, k + slots)),
        by_level=np.empty((2, len(levels.means))),
    )
    _fill(tables, fit, target.columns, companion_precision(target, state), subset)
    return fit


@hot
def _fill(tables: Tables, fit: Fit, first: int, precision: Floats, subset: Ints) -> None:
    """The companions, whose rows start at `first` and whose prior is `precision`; then `subset`."""
    k = fit.k
    for t in range(k):
        fit.rows[t], fit.whitened[MEAN, t] = first + t, fit.levels.moments[t]
        for other in range(t, k):
            fit.metric[t, other] = fit.levels.metric[t, other] + fit.noise * precision[t, other]
    linalg.cholesky(fit.metric, k)
    linalg.solve_transposed(fit.metric, fit.whitened[MEAN, :k])
    for place in range(len(subset)):
        append(fit, k + place, subset[place], border(tables, fit, k + place, subset[place]))
    fit.size[0] = len(subset)


@inlined
def selected(fit: Fit) -> Ints:
    """The subset, as a view."""
    return fit.rows[fit.k : fit.k + fit.size[0]]


@hot
def explained(fit: Fit, count: int) -> float:
    """The sum of squares that the first `count` of θ's columns explain."""
    return linalg.dot(fit.whitened[MEAN, :count], fit.whitened[MEAN])


@hot
def unexplained(fit: Fit, squares: float) -> float:
    """What these explained squares leave. A fit within rounding of perfect is just short of it."""
    return max(fit.levels.total - squares, PERFECT * fit.levels.total)


@hot
def log_gain(fit: Fit, before: float, new: Border) -> float:
    """The log Bayes factor of a column, beside others that explain `before`; -inf if dependent."""
    if new.leftover <= DEPENDENT:
        return -math.inf
    more = new.slope**2 / new.curvature
    better = more / fit.noise
    if fit.freedom:
        better = fit.freedom * math.log(unexplained(fit, before) / unexplained(fit, before + more))
    return 0.5 * (better + math.log(fit.ridge * new.leftover / new.curvature))


@hot
def log_evidence(fit: Fit) -> float:
    """log p(z | γ, g, the variances), but for the determinant of the random effects' prior."""
    before = explained(fit, fit.k)
    total = (before - fit.levels.total) / fit.noise
    if fit.freedom:
        total = -fit.freedom * math.log(unexplained(fit, before))
    total = 0.5 * total + fit.levels.log_volume - linalg.log_root_determinant(fit.metric, fit.k)
    for place in range(fit.k, fit.k + fit.size[0]):
        total += log_gain(fit, before, border_at(fit, place))
        before += fit.whitened[MEAN, place] ** 2
    return total


@hot
def effect_means(tables: Tables, fit: Fit, theta: Floats, out: Floats) -> None:
    """out = the mean of the large factor's U, given the first entries of θ."""
    if not len(out):
        return
    for level in range(len(out)):
        out[level] = 0.0
    linalg.combine(out, 1.0, theta, tables.loadings, fit.rows[: len(theta)])
    for level in range(len(out)):
        out[level] = fit.levels.means[level] - fit.levels.variances[level] * out[level]


@hot
def first_effect(target: Target, tables: Tables) -> int:
    """Where the large factor's U starts in `State.nuisance`."""
    return int(target.factors.effects[tables.factor]) if tables.factor != NONE else 0


@hot
def place(target: Target, tables: Tables, fit: Fit, state: State, means: Floats) -> None:
    """Put the subset and θ in the state, and the mean of the large factor's U in `means`."""
    k, size = fit.k, fit.size[0]
    theta = fit.scratch[0, : k + size]
    for t in range(k + size):
        theta[t] = fit.whitened[MEAN, t] + fit.whitened[DEVIATION, t]
    linalg.solve(fit.metric, theta)
    effect_means(tables, fit, theta, means)
    for t in range(k):
        state.nuisance[target.companions[t]] = theta[t]
    linalg.add(state.nuisance[: len(tables.anchor)], 1.0, tables.anchor)
    state.size[0] = size
    linalg.copy(state.subset[:size], fit.rows[k:])
    linalg.copy(state.beta[:size], theta[k:])
