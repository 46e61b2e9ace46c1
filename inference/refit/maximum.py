"""Maximum likelihood for a probit mixed model, and whether its estimates can be used."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linprog, minimize

from bayesieve.inference.refit.likelihood import MarginalLikelihood
from bayesieve.models.checks import Array, Floats, listing

_FLAT = 1e-10
"""Information per row below which finite differences see only rounding."""

_DIFFERENCE = 1e-4
"""The step of the finite differences. A shorter one shows rounding, a longer one the bend."""

_SINGULAR = 1e-9
"""An eigenvalue of the information below this share of the largest is 0."""

_SEPARATION = 1e-3
"""The gain in summed margins above which a direction is no artefact of the solver's tolerance."""

_CONVERGED = 1e-4
"""The log likelihood that Newton's method may still promise at a maximum."""

_RIDGE = 2.5**-2
"""The precision of the weak prior that keeps the estimates of separated classes finite."""

_RUNAWAY = 5.0
"""A random effect this many times the noise leaves its level one class."""

_VAGUE = 5.0
"""A standard error, per typical step of a term, whose interval spans every probability."""

_CERTAIN = 10.0
"""A standard error this many times that of least squares rests on rows of all but certain class."""


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best parameters for one design."""

    coefficients: Floats
    theta: Floats
    offset: Floats  # the fixed part of each row's predictor
    log_likelihood: float

    def criterion(self, penalty: float) -> float:
        """AIC for a penalty of 2, BIC for log n."""
        return penalty * (len(self.coefficients) + len(self.theta)) - 2 * self.log_likelihood


class Objective:
    """The likelihood under one design of full rank, in coordinates that make it orthogonal.

    `ridge` is the precision of a normal prior on every coordinate; at 0 there is none.
    """

    def __init__(self, likelihood: MarginalLikelihood, design: Floats, ridge: float = 0.0) -> None:
        basis, triangle = np.linalg.qr(design)
        self.likelihood, self.ridge = likelihood, ridge
        self.basis = basis * np.sqrt(len(design))
        self.triangle = triangle / np.sqrt(len(design))

    def loss(self, point: Floats) -> tuple[float, Floats]:
        """What is minimised, and its gradient."""
        fixed, theta = np.split(point, [len(self.triangle)])
        value, by_offset, by_theta = self.likelihood(self.basis @ fixed, theta)
        gradient = np.concatenate([by_offset @ self.basis, by_theta])
        return float(self.ridge * point @ point / 2 - value), self.ridge * point - gradient

    def maximise(self, near: Maximum | None = None, tolerance: float = 1e-6) -> Maximum:
        """Climb from the fixed part of `near`. θ starts afresh, since 0 would hold it."""
        n, k = self.basis.shape
        point = np.append(
            np.zeros(k) if near is None else near.offset @ self.basis / n, self.likelihood.start
        )
        if len(point):
            options = {"gtol": tolerance, "hess_inv0": np.eye(len(point)) * 4 / n}
            point = minimize(self.loss, point, jac=True, method="BFGS", options=options).x  # type: ignore[call-overload]
        offset, theta = self.basis @ point[:k], point[k:]
        coefficients = np.linalg.solve(self.triangle, point[:k])
        return Maximum(coefficients, theta, offset, self.likelihood(offset, theta)[0])

    def curvature(self, best: Maximum) -> tuple[Floats, float]:
        """The coefficients' standard errors, and the log likelihood that Newton could still gain.

        Both come from the observed information of all parameters, θ included.
        """
        point, k = np.append(self.triangle @ best.coefficients, best.theta), len(self.triangle)
        steps = _DIFFERENCE * np.eye(len(point))
        rises = [self.loss(point + step)[1] - self.loss(point - step)[1] for step in steps]
        information = np.reshape(rises, steps.shape) / (2 * _DIFFERENCE)
        gradient = self.loss(point)[1]
        gain = abs(gradient @ np.linalg.pinv(information, _SINGULAR, hermitian=True) @ gradient) / 2
        # A flat direction of θ alone is harmless: a variance of 0 has no correlations. One of the
        # coefficients must give a huge error, where a pseudo-inverse would give it none.
        of_theta = np.linalg.pinv(information[k:, k:], _SINGULAR, hermitian=True)
        profiled = information[:k, :k] - information[:k, k:] @ of_theta @ information[k:, :k]
        values, directions = np.linalg.eigh(profiled)
        flat = _FLAT * len(self.basis)
        values = np.where(values > -flat, np.maximum(values, flat), np.nan)  # NaN at a saddle
        variances = np.linalg.solve(self.triangle, directions) ** 2 @ (1 / values)
        return np.sqrt(variances), float(gain)

    def least_squares_errors(self) -> Floats:
        """The coefficients' standard errors if the latent response, of variance 1, were seen."""
        variances = (np.linalg.inv(self.triangle) ** 2).sum(axis=1) / len(self.basis)
        return np.asarray(np.sqrt(variances))

    def separated(self) -> bool:
        """Whether some direction helps a row and harms none, so that no maximum exists."""
        signed = self.likelihood.sign[:, None] * self.basis
        if not signed.size:
            return False
        found = linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1))
        return bool(found.fun is not None and found.fun < -_SEPARATION)


class Estimate(NamedTuple):
    """A maximum, judged."""

    best: Maximum
    errors: Floats  # NaN where they cannot be trusted
    separated: bool
    warnings: list[str]


def estimate(likelihood: MarginalLikelihood, design: Floats, terms: pd.Index) -> Estimate:
    """The maximum, its standard errors, whether the classes are separated, and what to say."""
    problem, unknown = Objective(likelihood, design), np.full(design.shape[1], np.nan)
    cause = "The columns separate the classes, wholly or in part"
    if not problem.separated():
        best = problem.maximise()
        cause = "With the random effects, the classes are separated or nearly so"
        if np.abs(best.theta).max(initial=0) < _RUNAWAY:
            errors, gain = problem.curvature(best)
            steps = np.array([_typical_step(column) for column in design.T])
            certain = errors > _CERTAIN * problem.least_squares_errors()
            flat = certain & (errors * steps > _VAGUE)
            if flat.any():
                cause = f"The classes are nearly separated where {listing(terms[flat])} vary"
            elif gain < _CONVERGED and np.isfinite(errors).all():
                vague = errors * np.maximum(steps, design.std(axis=0)) > _VAGUE
                messages = _vague_terms(terms, vague, certain)
                return Estimate(best, errors, separated=False, warnings=messages)
            else:
                message = "The search for the maximum did not converge. Use fewer random effects."
                return Estimate(best, unknown, separated=False, warnings=[message])
    message = (
        f"{cause}, so maximum likelihood gives no usable estimate. These estimates are kept "
        "finite by a weak prior, and have no standard errors or p-values. Use fewer terms, or "
        "report the Bayesian fit."
    )
    best = Objective(likelihood, design, _RIDGE).maximise()
    return Estimate(best, unknown, separated=True, warnings=[message])


def _typical_step(column: Floats) -> float:
    """The median distance from the median, of the values that differ: 1 for any indicator."""
    distances = np.abs(column - np.quantile(column, 0.5, method="lower"))
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def _vague_terms(terms: pd.Index, vague: Array, certain: Array) -> list[str]:
    """What to say of standard errors that are huge although the maximum is sound."""
    messages = []
    if len(dependent := terms[vague & ~certain]):
        messages.append(
            f"The standard errors of {listing(dependent)} are huge, since these nearly depend on "
            "each other, on other terms or on the groups. Leave one out, or let stepwise= choose."
        )
    if len(outlying := terms[vague & certain]):
        messages.append(
            f"The spread of {listing(outlying)} comes from rows whose class is all but certain, "
            "which say nothing about the coefficient. Look for outliers."
        )
    return messages
