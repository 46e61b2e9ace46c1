"""The approximate posterior of an explanation, from the likelihood's value, slope and curvature.

An explanation is the part of a subset that is needed. Under a fixed size, or a prior that expects
many columns, the rest is filled with columns that explain nothing, and those are summed over.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesieve.inference.kernels import laplace
from bayesieve.inference.kernels.density import effect_precision
from bayesieve.inference.kernels.moves.effects import climb_effects
from bayesieve.inference.kernels.moves.parameters import climb_parameters, log_remainder
from bayesieve.inference.kernels.products import product_basis
from bayesieve.inference.kernels.scores import log_tilt
from bayesieve.inference.kernels.types import SlabTable, State, Target
from bayesieve.inference.sampling import deadline
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.terms import Terms

MOST_COLUMNS = 200
"""In one explanation. Each step of the search costs their square."""

_ROUNDS = 3
"""Of refitting g, the variances and the large factors. Ranking explanations needs no more."""

_PARAMETER_ROUNDS = 5
"""The same in a family with parameters of its own, which pull the coefficients along."""

_KNOTS_APART = 5
"""g is integrated on every fifth knot of its table, which resolves it up to 200 columns."""

_PERFECT = 1e-12
"""A fit counts as leaving at least this share of the empty subset's squares."""


@dataclass(frozen=True, eq=False)
class Mode:
    """One subset at its mode."""

    subset: Ints  # its columns
    terms: Ints
    log_density: float  # up to a constant that one `LaplaceEvidence` shares
    state: State  # holds the subset, its coefficients, and the fitted g and variances
    slope: Floats  # (n,): a column's product with it is the slope in its coefficient
    weights: Floats  # (n,): each row's curvature, in the same units as `slope`


class LaplaceEvidence:
    """Laplace's approximation for any subset, with g, σ² and the variances near their best."""

    def __init__(self, target: Target, state: State) -> None:
        self.target, self.start = target, state.copy()
        self.freedom = len(target.offset) - int(target.factors.effects[0])
        self.weighted_freedom = target.total_weight - int(target.factors.effects[0])
        self.has_parameters = len(state.parameters) > 0
        self.largest = min(target.prior.largest, MOST_COLUMNS, max(1, self.freedom // 2))
        self.terms = Terms(target.layout)
        usual = min(MOST_COLUMNS, self.freedom // 2)
        self._most_columns = min(max(usual, self.terms.most_columns(2)), len(state.subset) - 1)
        self.learns_g = len(target.slab.log_density) > 0
        if self.learns_g:
            self.start.g[0] = target.slab.first
        self._knots = _Knots.of(target.slab)
        self.by_size = _summed_over_fillers(target, self.largest, float(self.start.g[0]))
        self._fits: dict[bytes, Mode] = {}

    def __call__(self, columns: Ints) -> Mode:
        """The fit of these columns. Dependent ones have a log density of -inf.

        A column brings its whole term, and that term's parents.
        """
        deadline.check()
        subset: Ints = np.sort(columns).astype(np.int64)
        if not self.terms.is_plain:
            subset = self.terms.completed(subset)
        if subset.tobytes() not in self._fits:
            self._fits[subset.tobytes()] = self._fit(subset)
        return self._fits[subset.tobytes()]

    def has_room(self, terms: Ints) -> bool:
        """Whether an explanation may be as large as these terms."""
        return (
            len(terms) <= self.largest and int(self.terms.widths(terms).sum()) <= self._most_columns
        )

    def _fit(self, subset: Ints) -> Mode:
        target, terms = self.target, self.terms.held(subset)
        state = self.start.copy()._replace(latent=self.start.latent)  # long, and never written to
        if not (self.terms.is_plain or self.has_room(terms)):
            return Mode(subset, terms, -np.inf, state, *np.zeros((2, len(target.offset))))
        k = len(target.companions)
        growth: Floats = np.ones(len(target.factors.codes))
        large = np.flatnonzero(~target.factors.companion).tolist()
        table, rows = self._table(subset)
        theta: Floats = np.empty(0)
        rounds = _ROUNDS if self.learns_g or len(growth) else 1
        for refits_left in reversed(range(_PARAMETER_ROUNDS if self.has_parameters else rounds)):
            mode, height = laplace.approximate(table, state, rows, state.g[0], theta)
            theta = mode.mode
            if height == -np.inf:
                return Mode(subset, terms, -np.inf, state, mode.slope, mode.curve)
            laplace.place(target, state, subset, np.resize(mode.mode, k + len(subset)))
            term = mode.mode[k:] @ table.table[rows]
            if len(target.standardised):  # the basis of the products is not the columns
                state.beta[:] = 0
            height += sum(climb_effects(target, state, f) for f in large)
            noise = float(state.noise[0])
            if target.noise_varies:
                squares = max(-2 * height, _PERFECT * self.weighted_freedom)
                noise *= squares / self.weighted_freedom
                height = -self.weighted_freedom / 2 * np.log(squares)
            g, over_g = float(state.g[0]), 0.0
            if self.learns_g:
                weight = max(float(mode.curve.mean() * state.noise[0]), _PERFECT)
                g, over_g = self._knots.over_g(g, float(term @ term) / noise, len(rows), weight)
            if g == state.g[0] and not (len(growth) or self.has_parameters):
                break
            if refits_left:
                growth, state.g[0] = self._refit_variances(state, noise), g
            if refits_left and self.has_parameters:
                climb_parameters(target, state)
        if self.has_parameters:
            scaled_by_sigma = target.total_weight + k - target.factors.effects[0]
            height += log_remainder(target, state)
            height -= target.learns_noise * scaled_by_sigma / 2 * np.log(noise)
        height += mode.log_slab_constant - np.log(mode.factor.diagonal()).sum()
        height += self._log_prior(terms) + self._log_variance_terms(growth) + over_g
        precision = state.noise[0] / noise
        slope = precision * (mode.slope - term / (state.g[0] * state.noise[0]))
        state.noise[0] = noise
        return Mode(subset, terms, float(height), state, slope, precision * mode.curve)

    def _table(self, subset: Ints) -> tuple[Target, Ints]:
        """A target and rows of its table that make the design. Products are not in the table."""
        target = self.target
        if not len(target.standardised):
            return target, subset
        basis = product_basis(target, subset)
        table = np.vstack([basis, target.table[target.columns :]])
        return target._replace(table=table, columns=len(basis)), np.arange(len(basis))

    def _log_prior(self, subset: Ints) -> float:
        prior = self.target.prior
        tilt = log_tilt(prior, subset) if len(prior.sources) else 0.0
        return float(self.by_size[len(subset)] + prior.by_column[subset].sum() + tilt)

    def _spread(self, f: int) -> tuple[Floats, float, float]:
        """At the start: a factor's A⁻¹; its prior's scale times that; and how firmly A is held."""
        factors, precision = (
            self.target.factors,
            effect_precision(self.target.factors, f, self.start),
        )
        scale = factors.scale[factors.entries[f] : factors.entries[f + 1]]
        width = len(precision) if len(scale) > 1 else 1
        count = factors.freedom[f] * width + factors.effects[f + 1] - factors.effects[f]
        return precision, float(scale @ precision[:width, :width].ravel()), float(count)

    def _refit_variances(self, state: State, noise: float) -> Floats:
        """Let each factor's A grow, as it must in units of σ² where σ² falls. Returns how much."""
        factors, growth = self.target.factors, np.ones(len(self.target.factors.codes))
        for f in range(len(growth)):
            precision, prior_squares, count = self._spread(f)
            effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
            by_level = effects.reshape(-1, len(precision))
            squares = (by_level @ precision * by_level).sum() / noise
            growth[f] = max(1.0, (prior_squares + squares) / count)
        state.covariance[:] = self.start.covariance * np.repeat(growth, np.diff(factors.entries))
        return growth

    def _log_variance_terms(self, growth: Floats) -> float:
        total = 0.0
        for f in np.flatnonzero(growth > 1).tolist():
            _, prior_squares, count = self._spread(f)
            total -= (count * np.log(growth[f]) + prior_squares * (1 / growth[f] - 1)) / 2
        return total


class _Knots(NamedTuple):
    """Where g is integrated."""

    g: Floats
    log_mass: Floats

    @classmethod
    def of(cls, slab: SlabTable) -> _Knots:
        knots = np.arange(0, len(slab.log_density), _KNOTS_APART)
        log_mass = slab.log_density[knots] + math.log(slab.step * _KNOTS_APART)
        return cls(np.exp(slab.start + slab.step * knots), log_mass)

    def over_g(self, g: float, squares: float, rank: int, weight: float) -> tuple[float, float]:
        """The best g; and the log of the evidence integrated over g, relative to that at this one.

        `squares` is β'X̃'X̃β / φ at this g, and `weight` a row's mean curvature times φ. Undoing
        the shrinkage gives a Wald statistic, with which the evidence at any g has a closed form.
        """
        own, scaled = g * weight, self.g * weight
        wald = squares * weight * ((1 + own) / own) ** 2
        logs = self.log_mass + (wald * scaled / (1 + scaled) - rank * np.log1p(scaled)) / 2
        best = int(logs.argmax())
        total = math.log(np.exp(logs - logs[best]).sum()) + logs[best]
        here = (wald * own / (1 + own) - rank * math.log1p(own)) / 2
        return float(self.g[best]), float(total - here)


def _summed_over_fillers(target: Target, largest: int, g: float) -> Floats:
    """By an explanation's size: the log prior of all subsets that hold it, times their evidence.

    A filler's Bayes factor is the mean over p columns of noise: the integral of
    exp(z²/2) / √(1 + g) under the normal density, out to the largest z to be expected.
    """
    prior, p, terms = target.prior, len(target.prior.by_column), Terms(target.layout)
    reach = np.sqrt(2 * np.log(p + 1))
    filler = min(0.0, np.log(2 * reach / np.sqrt(2 * np.pi * (1 + g))))
    odds = np.exp(prior.by_column + filler * (terms.widths(np.arange(p)) - 1))
    filler += np.log(max((odds * terms.allows(np.arange(p)[:, None])).mean(), _PERFECT))
    allowed = tuple(prior.by_size[prior.smallest : prior.largest + 1].tolist())
    return _summed(allowed, prior.smallest, p, largest, float(filler))


@lru_cache(maxsize=1)
def _summed(
    by_size: tuple[float, ...], smallest: int, p: int, largest: int, filler: float
) -> Floats:
    """`by_size` starts at the `smallest` size. Every search of a run asks for the same."""
    needed, size = np.arange(largest + 1)[:, None], smallest + np.arange(len(by_size))
    extra, counts = np.maximum(size - needed, 0), np.arange(size[-1] + 1)
    of_extra, of_size = counts * filler - gammaln(counts + 1), np.array(by_size)
    logs = np.where(size >= needed, of_extra[extra] + (of_size - gammaln(p - size + 1)), -np.inf)
    top = logs.max(axis=1, keepdims=True).clip(min=np.finfo(float).min)
    with np.errstate(divide="ignore"):
        sums = np.log(np.exp(logs - top).sum(axis=1, keepdims=True)) + top
    return np.asarray(sums + gammaln(p - needed + 1))[:, 0]
