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
from bayesieve.inference.kernels.tabled.levels import Levels, Tables
from bayesieve.inference.kernels.types import State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT, PERFECT

MEAN, DEVIATION = range(2)
"""The rows of `Fit.whitened`."""

_RIDGE = 1e-12
"""The share added to a companion's precision, which a factor that repeats α would round away."""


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
def _beside_the_levels(tables: Tables, fit: Fit, j: int, out: Floats) -> tuple[float, float]:
    """Column j's entries of M, without the prior, and of b. `out` gets those beside θ's columns."""
    levels, rows = fit.levels, fit.rows[: len(out)]
    if levels.first == 0:
        for t in range(len(out)):
            out[t] = levels.metric[j, rows[t]]
        return levels.metric[j, j], levels.moments[j]
    scaled, loadings = fit.by_level[0], tables.loadings[j]
    for level in range(len(scaled)):
        scaled[level] = loadings[level] * levels.variances[level]
    linalg.cross(tables.loadings, rows, scaled, out)
    for t in range(len(out)):  # unsigned indices are not checked
        out[t] = tables.metric[np.uint64(rows[t]), np.uint64(j)] - out[t]
    squares = tables.squares[j] - linalg.dot(scaled, loadings)
    return squares, tables.moments[j] - linalg.dot(levels.means, loadings)


@hot
def border(tables: Tables, fit: Fit, last: int, j: int) -> Border:
    """Column j after the first `last`. Its new columns of the factors are left in the scratch."""
    plain, full = fit.scratch[0, : last - fit.k], fit.scratch[1, :last]
    squares, moment = _beside_the_levels(tables, fit, j, full)
    for t in range(len(plain)):
        plain[t] = tables.gram[np.uint64(fit.rows[fit.k + t]), np.uint64(j)]
        full[fit.k + t] += fit.ridge * plain[t]
    curvature = linalg.complement(fit.metric, full, squares + fit.ridge * tables.gram[j, j])
    leftover = curvature / (1 + fit.ridge)
    if len(fit.gram):
        leftover = linalg.complement(fit.gram, plain, tables.gram[j, j])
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
    k, start = fit.k, first - fit.levels.first
    for t in range(k):
        fit.rows[t], fit.whitened[MEAN, t] = first + t, fit.levels.moments[start + t]
        linalg.copy(fit.metric[t, :k], fit.levels.metric[start + t, start:])
        linalg.add(fit.metric[t, :k], fit.noise, precision[t])
        fit.metric[t, t] += _RIDGE * tables.squares[first + t]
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
