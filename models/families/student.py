"""A measurement with outliers: y = η + σt, where t is Student's with ν degrees of freedom."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln

from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.families.base import Parameters, Response
from bayesieve.models.families.measured import Measured

if TYPE_CHECKING:
    from bayesieve.models.design import Design

FREEDOM_PRIOR = (2.0, 0.1)
"""The shape and the rate of the gamma prior on ν - 1. It spans heavy tails and nearly normal ones.

Above 1, y has a mean, and σ cannot collapse onto equal values unless they are half of all.
"""


class Student(Measured):
    """Its parameter is ν - 1."""

    name = "student"
    parameters = ("nu_minus_1",)
    has_rough_curvature = True
    scores_by_density = True

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """Numbers, of which fewer than half are equal."""
        response = super().code(y, positive, design)
        rest = response.values - design.training.offset
        values, which = np.unique(rest, return_inverse=True)
        shares = np.bincount(which, design.weights) / design.count
        if shares.max() >= 0.5:
            raise InputError(
                f"y is {values[shares.argmax()]:g} in {shares.max():.0%} of the rows, so Student's "
                "t would take all others for outliers. Use a family for classes or for counts."
            )
        return replace(response, centre=float(values[np.searchsorted(shares.cumsum(), 0.5)]))

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Row by row."""
        nu = 1 + parameters["nu_minus_1"]
        width = nu * parameters["sigma"] ** 2
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(np.pi * width) / 2
        return np.asarray(constant - (nu + 1) / 2 * np.log1p((y - eta) ** 2 / width))

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The curvature is that of reweighted least squares, scaled to Fisher's information."""
        nu = 1 + parameters["nu_minus_1"]
        weight = (nu + 1) / (nu * parameters["sigma"] ** 2 + (y - eta) ** 2)
        return weight * (y - eta), weight * (nu + 1) / (nu + 3)

    def log_prior(self, parameters: Parameters) -> Floats:
        """The gamma density."""
        (shape, rate), value = FREEDOM_PRIOR, parameters["nu_minus_1"]
        constant = shape * np.log(rate) - gammaln(shape)
        return np.asarray(constant + (shape - 1) * np.log(value) - rate * value)

    def derived(self, intercept: Floats, parameters: Parameters) -> dict[str, Floats]:
        """ν."""
        return {"nu": 1 + parameters["nu_minus_1"][:, 0]}

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """One y for each η."""
        return eta + parameters["sigma"] * rng.standard_t(1 + parameters["nu_minus_1"], eta.shape)

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """Of a new y, not of its mean. The rows share each draw's t, as they do its `noise`."""
        shared = self.draw(np.zeros(noise.shape), parameters, np.random.default_rng(1))
        return super().quantiles(eta + shared, variance, parameters, noise, levels)

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ t(ν, η, σ)."""
        import pymc as pm

        nu = pm.Deterministic("nu", 1 + pm.Gamma("nu_minus_1", *np.array(FREEDOM_PRIOR)))
        pm.StudentT("y", nu=nu, mu=eta, sigma=sigma, observed=y, **shape)
