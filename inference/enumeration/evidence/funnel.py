"""A change of variables that makes the posterior nearly normal under a weak prior on variances.

Where the data allow both a small and a large variance, U's posterior is a spike on a wide base,
which no normal covers. Given the covariances it is nearly normal. So the first coordinates of a
point choose the covariances, by the quantiles of their approximate posterior, and the others choose
θ, by its normal approximation given those. Where classes are nearly separated, g is to β as
a variance is to U. The approximations cost precision, and bias nothing.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from bayesieve.inference.enumeration.evidence.mode import Mode, damping, named
from bayesieve.inference.enumeration.evidence.variance_components import (
    Bartlett,
    LogG,
    VarianceComponent,
)
from bayesieve.models.checks import Floats
from bayesieve.models.model import Regression
from bayesieve.models.projection import blocks
from bayesieve.models.slabs import LearnedG

_ANCHORS = np.array([-3.0, 0.0, 3.0, 6.0, 10.0, 15.0, 22.0])
"""Log variances at which the likelihood is expanded. In a level of one class it flattens as U
grows, so that one expansion would miss the whole tail."""

_AHEAD = 2.0
"""The expansion is taken from this much further out in the log variance. A flatter one wastes some
points where the likelihood is one-sided, but a steeper one leaves rare, heavy weights."""

_MOST_STEPS, _SETTLED = 30, 0.1
"""Of Newton's method at an anchor, and the change in any row's η at which it stops."""

_GRID = np.sinh(np.linspace(-4, 4, 41))
"""Around a coordinate's median: fine for the narrowest posterior, and wide for the flattest."""

_KNOTS = np.linspace(-4, 4, 33)
"""The normal quantiles at which each coordinate's own are tabulated."""

_LEAST_SLOPE = 0.02
"""Of a coordinate in its normal quantile, so that the map reaches beyond the grid's ends too."""

_DEEPEST = 60.0
"""A log density counts as at most this far below its peak, which keeps the quantiles apart."""

_FARTHEST = 200.0
"""No coordinate goes beyond this, where squares of variances would overflow."""

_RIDGE = 1e-10
"""The share added to a precision's diagonal. Under huge variances it is singular to rounding."""


class _Expansion(NamedTuple):
    """For S subsets at each anchor: log p(y, β, α, δ | U) ≈ height + slope'θ - θ'curvature θ/2."""

    height: Floats  # (S, anchors)
    slope: Floats  # (S, anchors, d)
    curvature: Floats  # (S, anchors, d, d)


class _Given(NamedTuple):
    """θ's normal approximation, given each of P covariances. Its precision is root root'."""

    root: Floats  # (S, P, d, d)
    whitened_mean: Floats  # (S, P, d): root' times the mean
    height: Floats  # (S, P): the expansion's
    log_prior: Floats  # (S, P): of the coordinates, and of U = 0
    prior_roots: list[Floats]  # by component: see `Bartlett.prior`

    def log_volume(self) -> Floats:
        """Of the map from standard normals to θ."""
        return np.asarray(-np.log(np.diagonal(self.root, axis1=-2, axis2=-1)).sum(axis=-1))


def wide_components(model: Regression, precision: Floats) -> tuple[VarianceComponent, ...]:
    """Those that call for a funnel, given the (S, d, d) prior precision that EM found for θ."""
    slab, factors = model.slab, model.factors
    starts = precision.shape[-1] - np.cumsum([factor.size for factor in factors][::-1])[::-1]
    rank = int(min([precision.shape[-1], *starts])) - len(model.design.fixed_names)
    components: list[VarianceComponent] = [
        Bartlett.of(f, int(at)) for f, at in zip(factors, starts, strict=True)
    ]
    if not isinstance(slab, LearnedG):
        # A prior that has a mean is firm enough for one normal, which is cheaper.
        firm = all(freedom > len(scale) + 1 for freedom, scale in (f.wishart for f in factors))
        return () if firm else tuple(components)
    # A g beyond n is a sign of nearly separated classes, where β has the long tail of g's prior.
    if rank and precision[:, 0, 0].min() < 1 / slab.n:
        components.append(LogG(slice(0, rank), slab))
    return tuple(components)


@dataclass(frozen=True, eq=False)
class Funnel:
    """For S subsets of one size: the map from nearly standard normal points to θ."""

    components: tuple[VarianceComponent, ...]
    expansion: _Expansion
    quantiles: Floats  # (S, coordinates, knots)

    @classmethod
    def fit(
        cls,
        model: Regression,
        components: tuple[VarianceComponent, ...],
        design: Floats,
        start: Mode,
    ) -> Funnel:
        """From the (S, d, n) design. `start` gives all that no component governs."""
        funnel = cls(components, _expand(model, components, design, start), np.empty(0))
        medians = np.tile(_uncorrelated(components, 0.0), (len(design), 1))
        count = medians.shape[1]
        quantiles = np.empty((len(design), count, len(_KNOTS)))
        for _ in range(2):  # the first round finds where to lay the grids
            for which in range(count):
                trials = np.repeat(medians[:, None], len(_GRID), axis=1)
                trials[:, :, which] += _GRID
                given = funnel._given(trials)
                logs = given.height + given.log_prior + given.log_volume()
                logs += np.vecdot(given.whitened_mean, given.whitened_mean) / 2
                quantiles[:, which] = medians[:, which, None] + _quantiles(logs)
                medians[:, which] = quantiles[:, which, len(_KNOTS) // 2]
        return replace(funnel, quantiles=quantiles)

    @property
    def coordinates(self) -> int:
        """How many more dimensions a point has than θ."""
        return int(self.quantiles.shape[1])

    @property
    def holds_g(self) -> bool:
        """Whether β's prior is among the components' part."""
        return isinstance(self.components[-1], LogG)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """θ, (S, P, d); and the log of the Jacobian times the components' part of the prior."""
        S, P, width = points.shape
        d = width - self.coordinates
        theta, logs = np.empty((S, P, d)), np.empty((S, P))
        for some in blocks(P, 4 * S * d * d):
            theta[:, some], logs[:, some] = self._mapped(points[:, some])
        return theta, logs

    def _mapped(self, points: Floats) -> tuple[Floats, Floats]:
        first, normal = np.split(points, [self.coordinates], axis=-1)
        spacing = _KNOTS[1] - _KNOTS[0]
        knot = np.clip(np.searchsorted(_KNOTS, first) - 1, 0, len(_KNOTS) - 2)
        low, high = (np.take_along_axis(self.quantiles.mT, at, axis=1) for at in (knot, knot + 1))
        slopes = (high - low) / spacing
        coordinates = low + slopes * (first - _KNOTS[knot])

        given = self._given(np.clip(coordinates, -_FARTHEST, _FARTHEST))
        theta = _solve_upper(given.root.mT, given.whitened_mean + normal)
        logs = given.log_prior + given.log_volume() + np.log(slopes).sum(axis=-1)
        for component, root in zip(self.components, given.prior_roots, strict=True):
            by_level = theta[..., component.place].reshape(*logs.shape, -1, root.shape[-1])
            logs -= (np.einsum("spla,spab->splb", by_level, root) ** 2).sum(axis=(-2, -1)) / 2
        return theta, np.where(np.abs(coordinates).max(axis=-1) < _FARTHEST, logs, -np.inf)

    def _given(self, coordinates: Floats) -> _Given:
        parts = list(zip(self.components, _by_component(self.components, coordinates), strict=True))
        shares = np.ones((*coordinates.shape[:-1], 1))
        for kind in _kinds(self.components):
            largest = np.max([s.largest(own) for s, own in parts if type(s) is kind], axis=0)
            shares = shares[..., None] * _shares(largest + _AHEAD)[..., None, :]
            shares = shares.reshape(*largest.shape, -1)
        height, slope, curvature = self.expansion
        flat = shares @ curvature.reshape(*height.shape, -1)
        precision = flat.reshape(*shares.shape[:-1], *curvature.shape[2:])
        roots, log_priors = zip(*(component.prior(own) for component, own in parts), strict=True)
        _add_priors(precision, self.components, list(roots))
        root = np.linalg.cholesky(precision)
        mean = _solve_lower(root, shares @ slope)
        return _Given(
            root, mean, np.matvec(shares, height), np.sum(log_priors, axis=0), list(roots)
        )


def _kinds(components: tuple[VarianceComponent, ...]) -> list[type[VarianceComponent]]:
    """The factors share one axis of anchors, and g has its own."""
    return list(dict.fromkeys(type(component) for component in components))


def _shares(log_variance: Floats) -> Floats:
    """(..., anchors): weights that interpolate in 1 / variance, as the curvature goes."""
    at, anchors = -np.exp(-log_variance), -np.exp(-_ANCHORS)
    return np.stack([np.interp(at, anchors, hat) for hat in np.eye(len(anchors))], axis=-1)


def _uncorrelated(components: tuple[VarianceComponent, ...], log_variance: float) -> Floats:
    return np.concatenate([component.uncorrelated(log_variance) for component in components])


def _by_component(components: tuple[VarianceComponent, ...], coordinates: Floats) -> list[Floats]:
    ends = np.cumsum([component.count for component in components])
    return np.split(coordinates, ends[:-1], axis=-1)


def _add_priors(
    precision: Floats, components: tuple[VarianceComponent, ...], roots: list[Floats]
) -> None:
    """Add the prior precision of what the components govern, in place."""
    for component, root in zip(components, roots, strict=True):
        of_level, width = np.einsum("...ac,...bc->...ab", root, root), root.shape[-1]
        for start in range(component.place.start, component.place.stop, width):
            precision[..., start : start + width, start : start + width] += of_level
    diagonal = np.einsum("...ii->...i", precision)
    diagonal *= 1 + _RIDGE


def _expand(
    model: Regression, components: tuple[VarianceComponent, ...], design: Floats, start: Mode
) -> _Expansion:
    """Around θ's mode at each anchor. Newton's method starts from the mode one anchor in."""
    likelihood, others = model.likelihood, start.precision.copy()
    parameters = named(model.family, start.logs)
    # With a σ the likelihood is not concave, and a climb from 0 might not reach the mode.
    first = start.theta if model.family.has_sigma else np.zeros(design.shape[:2])
    for component in components:
        others[:, component.place, component.place] = 0
    kinds, found = _kinds(components), []
    modes: dict[tuple[int, ...], Floats] = {}
    for cell in product(range(len(_ANCHORS)), repeat=len(kinds)):
        anchors = dict(zip(kinds, _ANCHORS[list(cell)].tolist(), strict=True))
        roots = [
            component.prior(component.uncorrelated(anchors[type(component)]))[0]
            for component in components
        ]
        mode = modes.get(tuple(max(step - 1, 0) for step in cell), first)
        for _ in range(_MOST_STEPS):
            at, eta = mode, np.vecmat(mode, design)
            gradient, information = likelihood.expansion(design, eta, parameters)
            pull, total = np.matvec(information, at), information + others
            _add_priors(total, components, roots)
            mode = np.linalg.solve(total, (gradient + pull)[..., None])[..., 0]
            change = np.vecmat(mode, design) - eta
            if model.family.longest_step < np.inf:
                mode = at + (mode - at) * damping(model.family, change)
            if (np.abs(change).max(axis=1) < _SETTLED * start.unit).all():
                break
        modes[cell] = mode
        height = likelihood.total(eta, parameters) - np.vecdot(gradient + pull / 2, at)
        found.append((height, gradient + pull, information + others))
    return _Expansion(*(np.stack(part, axis=1) for part in zip(*found, strict=True)))


def _quantiles(logs: Floats) -> Floats:
    """(S, knots), from log densities on the grid."""
    logs = np.maximum(logs - logs.max(axis=1, keepdims=True), -_DEEPEST)
    cells = (logs[:, 1:] + logs[:, :-1]) / 2 + np.log(np.diff(_GRID))
    below = np.logaddexp.accumulate(cells, axis=1)
    above = np.logaddexp.accumulate(cells[:, ::-1], axis=1)[:, ::-1]
    # Each tail is summed from its own end, where it is not lost in rounding.
    lower, upper = below[:, :-1] - below[:, -1:], above[:, 1:] - above[:, :1]
    normal = ndtri_exp(np.minimum(lower, upper)) * np.where(lower < upper, 1, -1)
    found = np.array([np.interp(_KNOTS, own, _GRID[1:-1]) for own in normal])
    return np.asarray(found + _LEAST_SLOPE * _KNOTS)


def _solve_lower(triangle: Floats, vector: Floats) -> Floats:
    """By substitution, for many small systems at once. SciPy would loop over them in Python."""
    solved = np.empty(vector.shape)
    for i in range(vector.shape[-1]):
        known = np.einsum("...j,...j->...", triangle[..., i, :i], solved[..., :i])
        solved[..., i] = (vector[..., i] - known) / triangle[..., i, i]
    return solved


def _solve_upper(triangle: Floats, vector: Floats) -> Floats:
    return _solve_lower(triangle[..., ::-1, ::-1], vector[..., ::-1])[..., ::-1]
