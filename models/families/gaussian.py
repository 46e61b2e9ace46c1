"""A measurement with Gaussian noise: y ~ N(η, σ²). This is Hill et al.'s likelihood."""

from typing import Any

import numpy as np

from bayesieve.models.checks import Array, Floats
from bayesieve.models.families.base import Parameters
from bayesieve.models.families.measured import Measured


class Gaussian(Measured):
    """All coefficients, and σ, integrate out exactly."""

    name = "gaussian"
    is_conjugate = True

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Row by row."""
        variance = parameters["sigma"] ** 2
        return np.asarray(-0.5 * ((y - eta) ** 2 / variance + np.log(2 * np.pi * variance)))

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The slope and the curvature."""
        precision = parameters["sigma"] ** -2
        return (y - eta) * precision, np.broadcast_to(precision, eta.shape)

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """One y for each η."""
        return rng.normal(eta, parameters["sigma"])

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """Of a new y, not of its mean."""
        variance = variance + parameters["sigma"] ** 2
        return super().quantiles(eta, variance, parameters, noise, levels)

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ N(η, σ²)."""
        import pymc as pm

        pm.Normal("y", eta, sigma, observed=y, **shape)
