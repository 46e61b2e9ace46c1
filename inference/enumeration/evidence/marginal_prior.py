"""The prior of θ = (β, α, δ, U), with g and the random effects' variances integrated out.

β is on an orthonormal basis, so its density depends only on its rank and its sum of squares.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import blocks
from bayesieve.models.slabs import Slab

_LOWEST, _HIGHEST, _STEP = -25.0, 40.0, 0.01
"""The knots in log β'β at which its density is tabulated. Lines between them miss it by 1e-4."""


class _FactorPrior(NamedTuple):
    """One factor's place in θ, and its inverse-Wishart prior."""

    place: slice
    freedom: float
    scale: Floats
    vectors: int  # how many share the covariance


def _log_terms(slab: Slab, rank: int, squares: Floats) -> Floats:
    """(..., nodes): each value of g's part of the density of β."""
    g, log_weights = slab.nodes(rank)
    return np.asarray(log_weights - rank / 2 * np.log(2 * np.pi * g) - squares[..., None] / (2 * g))


@lru_cache(64)
def _table(slab: Slab, rank: int) -> tuple[Floats, Floats, Floats]:
    """The knots; and there the log density of β, and the mean of 1/g."""
    knots = np.arange(_LOWEST, _HIGHEST, _STEP)
    terms = _log_terms(slab, rank, np.exp(knots))
    logs = log_sum_exp(terms)
    return knots, logs, np.exp(terms - logs[:, None]) @ (1 / slab.nodes(rank)[0])


class MarginalPrior:
    """For any subset of one model. The length of θ tells the subset's rank."""

    def __init__(self, model: Regression) -> None:
        self.slab, self.factors = model.slab, model.factors
        self.fixed = len(model.design.fixed_names)
        self.fixed_variance = (model.intercept_sd or np.inf) ** 2
        self.shared = self.fixed + sum(factor.size for factor in model.factors)

    def _factor_priors(self, dimension: int) -> Iterator[_FactorPrior]:
        start = dimension - self.shared + self.fixed
        for factor in self.factors:
            freedom, scale = factor.wishart
            yield _FactorPrior(
                slice(start, start + factor.size), freedom, scale, factor.size // len(scale)
            )
            start += factor.size

    def log_density_of_beta(self, theta: Floats) -> Floats:
        """Along the last axis."""
        rank, g = theta.shape[-1] - self.shared, self.slab.start
        squares = np.vecdot(theta[..., :rank], theta[..., :rank])
        if self.slab.is_learned and rank:
            knots, table, _ = _table(self.slab, rank)
            return np.asarray(np.interp(np.log(squares), knots, table))
        return np.asarray(-(rank * np.log(2 * np.pi * g) + squares / g) / 2)

    def log_density_of_fixed(self, theta: Floats) -> Floats:
        """Of α and δ, along the last axis."""
        if self.fixed_variance == np.inf:
            return np.zeros(theta.shape[:-1])
        fixed = theta[..., theta.shape[-1] - self.shared :][..., : self.fixed]
        volume = self.fixed * np.log(2 * np.pi * self.fixed_variance)
        return np.asarray(-(volume + np.vecdot(fixed, fixed) / self.fixed_variance) / 2)

    def log_density(self, theta: Floats) -> Floats:
        """Along the last axis; U's is a matrix t."""
        logs = self.log_density_of_beta(theta) + self.log_density_of_fixed(theta)
        for place, freedom, scale, count in self._factor_priors(theta.shape[-1]):
            U, halves = theta[..., place], (freedom - np.arange(len(scale))) / 2
            logs += np.sum(
                gammaln(halves + count / 2) - gammaln(halves) - count / 2 * np.log(np.pi)
            )
            if len(scale) == 1:
                volume = np.log(scale.item() + np.vecdot(U, U))
            else:
                U = U.reshape(*U.shape[:-1], count, -1)
                volume = np.linalg.slogdet(scale + U.mT @ U)[1]
            logs += freedom / 2 * np.linalg.slogdet(scale)[1] - (freedom + count) / 2 * volume
        return np.asarray(logs)

    def first(self, subsets: int, dimension: int) -> Floats:
        """(S, d, d): a precision to start from."""
        rank, precision = dimension - self.shared, np.zeros((subsets, dimension, dimension))
        variances = np.repeat([self.slab.start, self.fixed_variance], [rank, self.fixed])
        own = np.arange(len(variances))
        precision[:, own, own] = 1 / variances
        for place, freedom, scale, count in self._factor_priors(dimension):
            inverse = np.linalg.inv(scale) * (freedom + count)
            precision[:, place, place] = np.kron(np.eye(count), inverse)
        return precision

    def refit(self, precision: Floats, mean: Floats, covariance: Floats) -> None:
        """Set `precision` to its expectation, if θ has these moments."""
        S, d = mean.shape
        own = np.arange(d - self.shared)
        if self.slab.is_learned and len(own):
            squares = (mean[:, own] ** 2 + covariance[:, own, own]).sum(axis=1)
            knots, _, inverse_g = _table(self.slab, len(own))
            precision[:, own, own] = np.interp(np.log(squares), knots, inverse_g)[:, None]
        for place, freedom, scale, count in self._factor_priors(d):
            second = covariance[:, place, place] + mean[:, place, None] * mean[:, None, place]
            by_level = second.reshape(S, count, len(scale), count, len(scale))
            inverse = np.linalg.inv(scale + np.einsum("slalb->sab", by_level)) * (freedom + count)
            precision[:, place, place] = np.kron(np.eye(count), inverse)

    def draw_covariances(self, shared: Floats, rng: np.random.Generator) -> Floats:
        """Each factor's, flattened and side by side, given draws of (α, δ, U)."""
        parts = [shared[:, :0]]
        for place, freedom, scale, count in self._factor_priors(self.shared):
            U = shared[:, place].reshape(len(shared), count, -1)
            parts.append(_inverse_wishart(freedom + count, scale + U.mT @ U, rng))
        return np.hstack(parts)

    def draw_g(self, ranks: Ints, squares: Floats, rng: np.random.Generator) -> Floats:
        """Given each draw's β'β. The values lie on the nodes of g's quadrature."""
        g = np.full(len(ranks), self.slab.start)
        if not self.slab.is_learned:
            return g
        for rank in np.unique(ranks).tolist():
            alike, nodes = np.flatnonzero(ranks == rank), self.slab.nodes(rank)[0]
            for some in blocks(len(alike), len(nodes)):
                terms = _log_terms(self.slab, rank, squares[alike[some]])
                g[alike[some]] = nodes[np.argmax(terms + rng.gumbel(size=terms.shape), axis=1)]
        return g


def _inverse_wishart(freedom: float, scales: Floats, rng: np.random.Generator) -> Floats:
    """One flattened draw for each scale matrix, by Bartlett's decomposition."""
    diagonal = np.arange(scales.shape[1])
    triangle = np.tril(rng.standard_normal(scales.shape))
    triangle[:, diagonal, diagonal] = np.sqrt(rng.chisquare(freedom - diagonal, scales.shape[:2]))
    root = np.linalg.cholesky(scales) @ np.linalg.inv(triangle).mT
    return np.reshape(root @ root.mT, (len(scales), -1))
