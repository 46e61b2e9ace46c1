"""What a family of likelihoods provides. Nothing else in the project knows one from another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError

if TYPE_CHECKING:
    from bayesieve.models.design import Design

type Parameters = Mapping[str, Floats]
"""A family's own parameters by name, and "sigma" if it has one. Each broadcasts against η."""

_NODES = 24
"""Of the Gauss-Hermite rule over a new level's effect: within 1e-3 for a spread up to 4."""


@dataclass(frozen=True, eq=False)
class Response:
    """y as a family codes it."""

    values: Floats  # (n,)
    labels: tuple[Any, ...] | None = None  # of the classes 0, 1, ..., if y holds classes


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of y given the linear predictor η.

    The sampler reads the compiled twin of this class, in the module `kernel`. The two share no
    code, so that the enumerator is an independent check.
    """

    name: ClassVar[str]
    scale: ClassVar[str]
    """What a coefficient is measured in, to finish "... per unit of the column, on the"."""

    parameters: ClassVar[tuple[str, ...]] = ()
    """The names of its own parameters, beside σ. All are positive."""

    has_sigma: ClassVar[bool] = False
    """Whether it has a noise σ, in units of which β and the random effects have their priors."""

    is_conjugate: ClassVar[bool] = False
    """Whether y ~ N(η, σ²). Then α and δ are flat, and all coefficients integrate out exactly."""

    has_latent: ClassVar[bool] = False
    """Whether y is the sign of a latent L ~ N(η, 1)."""

    @property
    def kernel(self) -> str:
        """The module with its compiled functions."""
        return f"bayesieve.inference.kernels.families.{self.name.replace('-', '_')}"

    @abstractmethod
    def code(self, y: pd.Series, positive: Any, design: Design) -> Response:
        """Check a complete response, and turn it into numbers."""

    @abstractmethod
    def inverse_link(self, eta: Floats) -> Floats:
        """The mean of y, which rises with η."""

    @abstractmethod
    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """log p(y | η), row by row along the last axis."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The log-likelihood's slope in η, and its curvature: minus the second derivative."""

    @abstractmethod
    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """One y for each η."""

    @abstractmethod
    def scores(self, y: Floats, mean: Floats) -> dict[str, float]:
        """How well predicted means match y, for validation."""

    @abstractmethod
    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """Add its own parameters, and the observed variable "y", to the current PyMC model."""

    def log_prior(self, parameters: Parameters) -> Floats | float:
        """The log density of its own parameters."""
        return 0.0

    def summed_log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Over the last axis. Enumeration spends its time here, so a family may have a fast way."""
        return np.asarray(self.log_likelihood(y, eta, parameters).sum(axis=-1))

    def mean(self, eta: Floats, variance: Floats) -> Floats:
        """The mean of y, where a new level adds an effect of this variance to η."""
        if not variance.any():
            return self.inverse_link(eta)
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        total, spread = np.zeros(eta.shape), np.sqrt(variance)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self.inverse_link(eta + node * spread)
        return total

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """(levels, n): of the mean, from (S, n) draws and a standard normal `noise` for each."""
        return self.inverse_link(np.quantile(eta + np.sqrt(variance) * noise, levels, axis=0))

    def refuse_positive(self, positive: Any) -> None:
        """For a family without classes."""
        if positive is not None:
            raise InputError(f"positive= is for a response of two classes, not a {self.name} one.")
