"""One subset's evidence, in any family, with all rows or as if one row's response were missing.

It is Laplace's approximation over the coefficients and the random effects, which is exact in the
Gaussian family. g, the variances and the family's own parameters stay at typical posterior values.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.inference.results.draws import Draws
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.families.likelihood import Likelihood
from bayesieve.models.model import Regression
from bayesieve.models.projection import DEPENDENT, product_design

if TYPE_CHECKING:  # only random effects need it, and it slows a first fit
    from scipy import sparse

_FLAT = 1e-9
"""The precision that stands for a flat prior: a covariate may lose its only row."""

_MOST_STEPS, _MOST_HALVINGS, _CONVERGED = 100, 30, 1e-4
"""Of Newton's method, which ends when a step promises less than this in log density."""


@dataclass(frozen=True, eq=False)
class SubsetFit:
    """What one subset makes of the data."""

    log_evidence: float  # up to a constant that all subsets share, on the same rows
    by_row: Floats  # the log-likelihood at the mode, of a row that counts at most once
    mode: Floats  # in units of their priors: the always-in, selected and random effects


class SubsetFitter:
    """Fits subsets of one model. `draws` give the parameters that are held fixed."""

    def __init__(self, model: Regression, draws: Draws) -> None:
        self.model, self.family = model, model.family
        self.g, self.sigma = float(np.median(draws.g)), float(np.median(draws.sigma))
        self.parameters = {
            name: np.median(values, axis=0) for name, values in draws.of_family(self.family).items()
        }
        self.likelihood = model.likelihood
        self.roots = np.where(model.design.roots > 0, model.design.roots, np.inf)
        if self.family.is_conjugate:
            none = np.zeros(len(model.X))
            self.likelihood = replace(self.likelihood, y=model.residual / self.roots, offset=none)
        self.fixed = model.design.fixed(model.design.training)
        self.fixed_precision = _FLAT if model.intercept_sd is None else model.intercept_sd**-2
        self.Z = _whitened_effects(model, draws) * self.sigma if model.factors else None

    def fit(self, subset: Ints, without: int | None = None) -> SubsetFit:
        """For sorted columns; `without` is the position of a row that counts once less."""
        likelihood, weights = self.likelihood, self.likelihood.weights.copy()
        if without is not None:
            weights[without] = max(weights[without] - 1, 0)
            likelihood = replace(likelihood, weights=weights)
        # All columns are scaled so that their coefficients are standard normal a priori.
        slab = self._basis(subset) * np.sqrt(self.g) / self.roots[:, None]
        dense = self.sigma * np.hstack([self.fixed / np.sqrt(self.fixed_precision), slab])
        theta, eta, log_volume = self._mode(dense, likelihood)
        by_row = likelihood.by_row(eta, self.parameters)
        if self.family.is_conjugate:  # σ integrates out, and one row can change it entirely
            squares = weights @ ((likelihood.y - eta) / self.sigma) ** 2 + theta @ theta
            height = -(weights.sum() - self.fixed.shape[1]) / 2 * np.log(squares)
        else:
            height = by_row.sum() - theta @ theta / 2
        return SubsetFit(float(height - log_volume / 2), by_row / np.maximum(weights, 1), theta)

    def _basis(self, subset: Ints) -> Floats:
        """(n, rank): orthonormal columns that span the subset's part of the design."""
        design = self.model.design
        if design.interactions:
            no_rows = design.training.take(slice(0))
            columns = product_design(design.projection, design.training, subset, no_rows)[0]
        else:
            columns = design.matrix(subset)
        values, vectors = np.linalg.eigh(columns @ columns.T)
        kept = values > DEPENDENT
        return np.asarray(columns.T @ (vectors[:, kept] / np.sqrt(values[kept])))

    def _mode(self, dense: Floats, likelihood: Likelihood) -> tuple[Floats, Floats, float]:
        """The coefficients, the linear predictor, and the log determinant of the curvature."""
        width = dense.shape[1]
        theta = np.zeros(width if self.Z is None else width + self.Z.shape[1])
        eta = np.zeros(len(dense))
        for _ in range(_MOST_STEPS):
            slope, weights = likelihood.derivatives(eta, self.parameters)
            step, log_volume = self._newton(dense, theta, slope, weights)
            move = dense @ step[:width]
            if self.Z is not None:
                move += self.Z @ step[width:]
            if self.family.is_conjugate:
                return step, move, log_volume
            if (weights @ move**2 + step @ step) / 2 < _CONVERGED:
                break
            height = self._height(theta, eta, likelihood)
            for _ in range(_MOST_HALVINGS):
                if self._height(theta + step, eta + move, likelihood) >= height:
                    break
                step, move = step / 2, move / 2
            theta, eta = theta + step, eta + move
        return theta, eta, log_volume

    def _height(self, theta: Floats, eta: Floats, likelihood: Likelihood) -> float:
        return float(likelihood.by_row(eta, self.parameters).sum() - theta @ theta / 2)

    def _newton(
        self, dense: Floats, theta: Floats, slope: Floats, weights: Floats
    ) -> tuple[Floats, float]:
        """A step, and the log determinant. The sparse random effects are eliminated first."""
        width, weighted = dense.shape[1], dense * weights[:, None]
        curvature, gradient = dense.T @ weighted + np.eye(width), slope @ dense - theta[:width]
        if self.Z is None:
            return np.linalg.solve(curvature, gradient), float(np.linalg.slogdet(curvature)[1])
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        own = self.Z.T @ (self.Z * weights[:, None]) + eye_array(self.Z.shape[1])
        factored, cross = splu(own.tocsc()), self.Z.T @ weighted
        solved = factored.solve(np.column_stack([cross, self.Z.T @ slope - theta[width:]]))
        shift, alone = solved[:, :-1], solved[:, -1]
        curvature -= cross.T @ shift
        step = np.linalg.solve(curvature, gradient - alone @ cross)
        log_volume = np.linalg.slogdet(curvature)[1] + np.log(np.abs(factored.U.diagonal())).sum()
        return np.append(step, alone - shift @ step), float(log_volume)


def _whitened_effects(model: Regression, draws: Draws) -> sparse.csr_array:
    """(n, Q): Z times a root of the random effects' covariance."""
    from scipy import sparse

    parts = []
    for factor, (_, covariance) in zip(model.factors, draws.by_factor(model), strict=True):
        if covariance.ndim == 1:
            values = factor.design * np.sqrt(np.median(covariance))
        else:  # medians, cell by cell, need not be a covariance
            values = factor.design @ np.linalg.cholesky(covariance.mean(axis=0))
        rows, terms = np.indices(values.shape)
        columns = factor.codes[:, None] * len(factor.terms) + terms
        cells = values.ravel(), (rows.ravel(), columns.ravel())
        parts.append(sparse.csr_array(cells, shape=(len(values), factor.size)))
    return sparse.csr_array(sparse.hstack(parts))
