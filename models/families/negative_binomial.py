"""Counts with the mean μ = exp(η) and the variance μ + dispersion · μ²."""

from typing import Any

import numpy as np
from scipy.special import betaln, expit

from bayesieve.models.checks import Array, Floats
from bayesieve.models.families.base import Parameters
from bayesieve.models.families.counts import LARGEST_COUNT, Counts

LOG_DISPERSION = (-1.0, 2.0)
"""The mean and the standard deviation of its normal prior: 95% lies between 0.007 and 19."""


class NegativeBinomial(Counts):
    """R's θ and PyMC's alpha, here r, are 1 / dispersion."""

    name = "negative-binomial"
    parameters = ("dispersion",)

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Row by row."""
        r = 1 / parameters["dispersion"]
        log_odds, (counts, which) = eta - np.log(r), np.unique(y, return_inverse=True)
        ways = -betaln(r, counts + 1) - np.log(r + counts)  # log gammas would cancel at a huge r
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        return np.asarray(ways[..., which] + y * log_odds - (r + y) * softplus)

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The slope and the curvature."""
        r = 1 / parameters["dispersion"]
        share = expit(eta - np.log(r))
        return y - (r + y) * share, (r + y) * share * (1 - share)

    def log_prior(self, parameters: Parameters) -> Floats:
        """The log-normal density."""
        (centre, spread), log = LOG_DISPERSION, np.log(parameters["dispersion"])
        constant = np.log(2 * np.pi * spread**2)
        return np.asarray(-(((log - centre) / spread) ** 2 + constant) / 2 - log)

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """A Poisson count whose mean is a gamma variable."""
        dispersion = parameters["dispersion"]
        mean = rng.gamma(1 / dispersion, dispersion, eta.shape)
        mean *= np.minimum(self.inverse_link(eta), LARGEST_COUNT)
        return rng.poisson(np.minimum(mean, LARGEST_COUNT))

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ NegativeBinomial(exp(η), 1 / dispersion)."""
        import pymc as pm

        r = 1 / pm.LogNormal("dispersion", *np.array(LOG_DISPERSION))
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=r, observed=y.astype(np.int64), **shape)
