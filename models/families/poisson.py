"""Counts whose variance equals their mean: y ~ Poisson(exp(η))."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bayesieve.models.checks import Array, Floats
from bayesieve.models.families.base import Parameters
from bayesieve.models.families.counts import LARGEST_COUNT, Counts

_OVERDISPERSED, _BEYOND_CHANCE = 1.3, 3.0
"""A warning needs this ratio of variance to mean, and this many standard errors above 1."""


class Poisson(Counts):
    """It has no parameter of its own."""

    name = "poisson"
    can_misfit = True

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Row by row."""
        return np.asarray(y * eta - self.inverse_link(eta) - gammaln(y + 1))

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """y less its mean, and that mean."""
        mean = self.inverse_link(eta)
        return y - mean, mean

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """One y for each η."""
        return rng.poisson(np.minimum(self.inverse_link(eta), LARGEST_COUNT))

    def misfit(self, y: Floats, eta: Floats, weights: Floats) -> list[str]:
        """Counts that vary more than they should make columns of noise look certain."""
        mean, count = self.inverse_link(eta), weights.sum()
        ratio = np.median((y - mean) ** 2 / mean @ weights) / count
        error = np.sqrt(np.median((2 + 1 / mean) @ weights)) / count
        if ratio < max(_OVERDISPERSED, 1 + _BEYOND_CHANCE * error):
            return []
        return [
            f"The counts vary {ratio:.3g} times as much as the Poisson family allows, so it "
            'selects too many columns, and is too sure of them. Use family="negative-binomial".'
        ]

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ Poisson(exp(η))."""
        import pymc as pm

        pm.Poisson("y", pm.math.exp(eta), observed=y.astype(np.int64), **shape)
