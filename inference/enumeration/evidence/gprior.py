"""The Bayes factor and the shrinkage of a linear fit under the g-prior and its mixtures.

A fit enters through its rank r and the share u = 1 - R² that it leaves unexplained.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from bayesieve.inference.enumeration.tally import NOTHING, log_sum_exp
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.slabs import Slab

PERFECT = 1e-14
"""Under a mixture, a fit counts as leaving at least this share; less is rounding."""

_MOST_MULTIPLIED = 256
"""Degrees of freedom from which a power takes too many steps to beat a log and an exp."""

_KNOTS = 600
"""Of the cubics in a fit's R², which then miss the quadrature by under 1e-6."""


@dataclass(frozen=True)
class GPrior:
    """The prior on g, for m degrees of freedom and fits up to some rank."""

    slab: Slab
    m: float
    largest_rank: int

    @classmethod
    def of(cls, model: Regression) -> GPrior:
        """A model's own."""
        size = model.sizes[-1]
        rank = min(2**size - 1, int(model.design.freedom)) if model.interactions else size
        if not model.design.terms.is_plain:
            rank = min(model.design.terms.most_columns(size), model.design.most_rank)
        return cls(model.slab, model.design.freedom, rank)

    @cached_property
    def nodes(self) -> tuple[Floats, Floats]:
        """Values of g and their log weights: the trapezoid rule in log g."""
        return self.slab.nodes(self.largest_rank)

    @property
    def noise(self) -> float:
        """The posterior mean of σ² per unit of the sum of squares; NaN if there is none."""
        return 1 / (self.m - 2) if self.m > 2 else np.nan

    def log_terms(self, rank: int, unexplained: Floats) -> Floats:
        """(..., nodes): each node's part of the Bayes factor."""
        g, log_weights = self.nodes
        fit = np.log1p(g * np.maximum(unexplained, PERFECT)[..., None])
        return np.asarray(log_weights + (self.m - rank) / 2 * np.log1p(g) - self.m / 2 * fit)

    def log_bayes_factor(self, rank: Ints, unexplained: Floats) -> Floats:
        """Against the empty model; -inf where `unexplained` is NaN. It overwrites `unexplained`."""
        lowest = unexplained.min()  # NaN if any is, which is quicker to see than by a mask
        dependent = np.isnan(unexplained) if np.isnan(lowest) else None
        if self.slab.is_learned:
            logs = self._interpolated(0, rank, unexplained)
        else:
            logs = unexplained if lowest >= 0 else np.fmax(unexplained, 0, out=unexplained)
            logs += 1 / self.slab.start
            np.log(logs, out=logs)
            logs *= -self.m / 2
            ranks = np.arange(self.largest_rank + 1)
            by_rank = self.m * np.log1p(1 / self.slab.start) - ranks * np.log1p(self.slab.start)
            logs += (by_rank / 2).take(rank, mode="clip")
        if dependent is not None:
            np.putmask(logs, dependent, -np.inf)
        return logs

    @property
    def is_a_power(self) -> bool:
        """Whether `relative` applies."""
        return not self.slab.is_learned and self.m in range(2, _MOST_MULTIPLIED)

    def relative(self, rank: int, unexplained: Floats) -> tuple[float, Floats]:
        """The largest log Bayes factor, and each factor in units of that; 0 for NaN and inf.

        A few squarings take far less time than a log and an exp. It overwrites `unexplained`.
        """
        if not (lowest := unexplained.min()) >= 0:
            np.putmask(unexplained, np.isnan(unexplained), np.inf)
            lowest = np.maximum(unexplained, 0, out=unexplained).min()
        if lowest == np.inf:
            return NOTHING, np.zeros_like(unexplained)
        unexplained += 1 / self.slab.start
        ratio = np.divide(lowest + 1 / self.slab.start, unexplained, out=unexplained)
        whole, half = divmod(int(self.m), 2)
        factors = ratio.copy()
        for bit in f"{whole:b}"[1:]:
            factors *= factors
            if bit == "1":
                factors *= ratio
        if half:
            factors *= np.sqrt(ratio, out=ratio)
        return self.log_bayes_factor(np.array([rank]), np.array([lowest])).item(), factors

    def moments(self, rank: Ints, unexplained: Floats) -> tuple[Floats, Floats, Floats]:
        """The posterior means of s, s² and sσ², with s = g/(1+g) and y at length 1."""
        if self.slab.is_learned:
            first, second = (self._interpolated(power, rank, unexplained) for power in (1, 2))
        else:
            first = np.array(self.slab.start / (1 + self.slab.start))
            second = first**2
        spread = np.fmax(unexplained, 0)
        spread *= second * self.noise
        spread += (first - second) * self.noise
        return first, second, spread

    def _interpolated(self, which: int, rank: Ints, unexplained: Floats) -> Floats:
        position = np.fmax(unexplained, PERFECT)
        np.log(np.minimum(position, 1, out=position), out=position)
        position *= -self.m / 2
        position += 1
        np.log(position, out=position)  # log1p is far slower, and only absolute errors matter
        position *= 1 / _knot_step(self.m)
        knot = position.astype(np.intp)
        position -= knot
        lowest, highest = np.minimum([rank.min(), rank.max()], self.largest_rank).tolist()
        cubics = np.hstack([_cubics(self, r)[which] for r in range(lowest, highest + 1)])
        if lowest < highest:
            knot += (np.minimum(rank, highest) - lowest) * (_KNOTS + 1)
        values = cubics[3].take(knot)
        for power in (2, 1, 0):
            values *= position
            values += cubics[power].take(knot)
        return np.asarray(values)


def _knot_step(m: float) -> float:
    return float(np.log1p(-m / 2 * np.log(PERFECT)) / _KNOTS)


@lru_cache(256)
def _cubics(prior: GPrior, rank: int) -> Floats:
    """(3, 4, knots): Hermite cubics for the log Bayes factor, E s and E s².

    The knots are even in log(1 - m/2 · log u), in which all three are smooth.
    """
    step, g = _knot_step(prior.m), prior.nodes[0]
    gain = np.expm1(step * np.arange(_KNOTS + 1))
    unexplained = np.exp(-2 / prior.m * gain)
    terms = prior.log_terms(rank, unexplained)
    logs = log_sum_exp(terms)
    weights = np.exp(terms - logs[:, None])
    shrinkage = (g / (1 + g))[:, None] ** [1, 2]
    pull = weights * (1 - 1 / (1 + g * unexplained[:, None])) * (step * (1 + gain))[:, None]
    means, slope = (weights @ shrinkage).T, pull.sum(axis=1)
    value = np.vstack([logs, means])
    slope = np.vstack([slope, (pull @ shrinkage).T - means * slope])
    rise, next_slope = np.diff(value, append=value[:, -1:]), np.roll(slope, -1, axis=1)
    bends = 3 * rise - 2 * slope - next_slope, slope + next_slope - 2 * rise
    return np.stack([value, slope, *bends], axis=1)
