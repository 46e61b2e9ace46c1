"""What a family of likelihoods provides. Nothing else in the project knows one from another."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.families.likelihood import Likelihood
from bayesieve.models.families.likelihood import Parameters as Parameters

if TYPE_CHECKING:
    from bayesieve.models.design import Design

_NODES = 24
"""Of the Gauss-Hermite rule over a new level's effect: within 1e-3 for a spread up to 4."""


@dataclass(frozen=True, eq=False)
class Response:
    """y as a family codes it."""

    values: Floats  # (n,), or (n, columns)
    labels: tuple[Any, ...] | None = None  # of the classes 0, 1, ..., if y holds classes
    family: Family | None = None  # the family fitted to these data, if it depends on them
    centre: float = 0.0  # α's prior mean; if α is flat, a value to start from


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of y given the linear predictor η.

    The sampler reads the compiled twin of this class, in the module `kernel`. The two share no
    code, so that the enumerator is an independent check.
    """

    name: ClassVar[str]
    scale: ClassVar[str]
    """What a coefficient is measured in, to finish "... per unit of the column, on the"."""

    ratio: ClassVar[str | None] = None
    """What exp of a coefficient is called, if it means anything."""

    response_columns: ClassVar[tuple[str, ...]] = ("y",)
    """What each column of the response holds."""

    has_sigma: ClassVar[bool] = False
    """Whether it has a noise σ. Then α and δ are flat, and β and U have priors in units of σ."""

    is_conjugate: ClassVar[bool] = False
    """Whether y ~ N(η, σ²), so that all coefficients integrate out exactly."""

    is_partial: ClassVar[bool] = False
    """Whether the likelihood only compares rows. It then has no α, and no part for each row."""

    needs_intercept: ClassVar[bool] = False
    """Whether intercept=False makes no sense."""

    has_rough_curvature: ClassVar[bool] = False
    """Whether the curvature that it gives is a stand-in, and may be several times the true one."""

    longest_step: ClassVar[float] = np.inf
    """The most that a step of Newton's method may change a row's η, lest it overshoot."""

    can_misfit: ClassVar[bool] = False
    """Whether `misfit` ever has something to say, and so is worth the draws that it takes."""

    scores_by_density: ClassVar[bool] = False
    """Whether validation should add a log score, for which the predicted mean is not enough."""

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of its own parameters, beside σ. All are positive."""
        return ()

    @property
    def has_latent(self) -> bool:
        """Whether y is the sign of a latent L ~ N(η, 1)."""
        return False

    @property
    def kernel(self) -> str:
        """The module with its compiled functions."""
        return f"bayesieve.inference.kernels.families.{self.name.replace('-', '_')}"

    @abstractmethod
    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """Check a complete response, and turn it into numbers. With one column it is a Series."""

    @abstractmethod
    def inverse_link(self, eta: Floats) -> Floats:
        """The mean of y, which rises with η."""

    @abstractmethod
    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """log p(y | η), row by row along the last axis."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The log-likelihood's slope in η; and minus its second derivative, or a stand-in ≥ 0."""

    @abstractmethod
    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """One y for each η."""

    @abstractmethod
    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """How well predictions match y, for validation."""

    @abstractmethod
    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """Add its own parameters and the observed variable "y" to the current PyMC model."""

    def weighted_to_pymc(
        self, y: Floats, weights: Floats | None, eta: Any, sigma: Any, **shape: Any
    ) -> None:
        """`to_pymc`, with each row counted as often as its weight says."""
        import pymc as pm

        self.to_pymc(y, eta, sigma, **shape)
        if weights is not None:
            observed = pm.modelcontext(None)["y"]
            logs = pm.logp(observed, y.astype(observed.dtype), warn_rvs=False)
            pm.Potential("weights", (weights - 1) * logs)

    def likelihood(self, y: Floats, weights: Floats, offset: Floats) -> Likelihood:
        """Of one data set."""
        return Likelihood(self, y, weights, offset)

    def log_prior(self, parameters: Parameters) -> Floats | float:
        """The log density of its own parameters."""
        return 0.0

    def derived(self, intercept: Floats, parameters: Parameters) -> dict[str, Floats]:
        """Draws of what users would rather read than its parameters: (S,) or (S, several)."""
        return {}

    def quick_log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """`log_likelihood`, for a family that has a faster way that is nearly exact."""
        return self.log_likelihood(y, eta, parameters)

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """(n,) or (n, classes), from (S, n) draws. A new level adds an effect of this variance."""
        return over_new_levels(self.inverse_link, eta, variance)

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """(levels, n, ...): of what `predict` averages, with a standard normal `noise` a draw."""
        return self.inverse_link(np.quantile(eta + np.sqrt(variance) * noise, levels, axis=0))

    def misfit(self, y: Floats, eta: Floats, weights: Floats) -> list[str]:
        """Warnings that the family does not suit the data, given (S, n) draws of η."""
        return []

    def refuse_positive(self, positive: Any) -> None:
        """For a family without two classes."""
        if positive is not None:
            raise InputError(f"positive= is for a response of two classes, not a {self.name} one.")


def over_new_levels(function: Callable[[Floats], Floats], eta: Floats, variance: Floats) -> Floats:
    """The mean of a function of η, over the draws and over an effect of this variance."""
    if not variance.any():
        return np.asarray(function(eta).mean(axis=0))
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    spread = np.sqrt(variance)
    means = [function(eta + node * spread).mean(axis=0) for node in nodes]
    return np.asarray(np.average(means, axis=0, weights=weights))


def errors(y: Floats, mean: Floats, weights: Floats) -> dict[str, float]:
    """The root mean squared error and the mean absolute error."""
    squared, absolute = np.average([(y - mean) ** 2, np.abs(y - mean)], axis=1, weights=weights)
    return {"rmse": float(np.sqrt(squared)), "mae": float(absolute)}
