"""A measurement with Gaussian noise: y ~ N(η, σ²). This is Hill et al.'s likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.families.base import Family, Parameters, Response
from bayesieve.models.inputs import data
from bayesieve.models.projection import DEPENDENT

if TYPE_CHECKING:
    from bayesieve.models.design import Design

_WIDEST = 1e100
"""The range of y, or its inverse, beyond which its squares leave floating point."""


class Gaussian(Family):
    """p(σ²) ∝ 1/σ²."""

    name = "gaussian"
    scale = "scale of the response"
    has_sigma = True
    is_conjugate = True

    def code(self, y: pd.Series, positive: Any, design: Design) -> Response:
        """Numbers that vary beyond what the covariates explain."""
        self.refuse_positive(positive)
        values = data.measurements("y", y.to_frame()).to_numpy()[:, 0]
        if np.ptp(values) == 0:
            raise InputError(f"y is constant (all {values[0]:g}): there is nothing to explain.")
        if not 1 / _WIDEST < np.ptp(values) < _WIDEST:
            raise InputError(f"y spans {np.ptp(values):.3g}. Put it on a moderate scale.")
        centred = values - values.mean() if design.intercept else values
        if np.linalg.norm(design.residual(values)) <= DEPENDENT * np.linalg.norm(centred):
            raise InputError("The covariates explain y exactly: there is nothing left to explain.")
        return Response(values)

    def inverse_link(self, eta: Floats) -> Floats:
        """η itself."""
        return eta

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

    def mean(self, eta: Floats, variance: Floats) -> Floats:
        """A new level's effect averages to 0."""
        return eta

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """Of a new y, not of its mean."""
        variance = variance + parameters["sigma"] ** 2
        return super().quantiles(eta, variance, parameters, noise, levels)

    def scores(self, y: Floats, mean: Floats) -> dict[str, float]:
        """The root mean squared error and the mean absolute error."""
        errors = np.abs(y - mean)
        return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ N(η, σ²)."""
        import pymc as pm

        pm.Normal("y", eta, sigma, observed=y, **shape)
