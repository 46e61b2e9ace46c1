"""The probit model: each subset's evidence by randomised quasi-Monte Carlo importance sampling.

The variances are integrated out in closed form. What is left is θ: the coefficients on the
subset's orthonormal basis, then the always-in coefficients, then U. The proposal is a normal
approximation to its posterior, with heavier tails.
"""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
from scipy.special import gammaln, log_ndtr, ndtri

from bayesieve.inference.draws import Draws
from bayesieve.inference.enumeration.bases import Bases, bases
from bayesieve.inference.enumeration.quadrature import random_design
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Array, Floats, InputError, Ints
from bayesieve.models.design import blocks
from bayesieve.models.effects import Factor
from bayesieve.models.probit import ProbitMixed

REPLICATES = 8
"""Independent randomisations of each subset's points. Their spread gives the error."""

MAX_EFFECTS = 30

_TAILS, _BITS, _PILOT = 0.4, 30, 2**12
_EDGE, _STEPS = 8, 128


@cache
def _log_cdf_table() -> Floats:
    """(3, knots): the parabola through log Φ at three Gauss points of each step."""
    offsets = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])
    at = (np.arange(2 * _EDGE * _STEPS + 1) + offsets[:, None]) / _STEPS - _EDGE
    return np.asarray(np.linalg.solve(offsets[:, None] ** np.arange(3), log_ndtr(at)))


def summed_log_cdf(eta: Floats) -> Floats:
    """Σ log Φ over the last axis, each term to 2e-9, at a fraction of the cost of `log_ndtr`."""
    position = np.clip(eta, -_EDGE, _EDGE)
    position *= _STEPS
    position += _EDGE * _STEPS
    whole = np.floor(position)
    position -= whole
    knot, (constant, slope, bend) = whole.astype(np.intp), _log_cdf_table()
    values = bend.take(knot, out=whole, mode="clip")
    values *= position
    values += slope.take(knot, mode="clip")
    values *= position
    values += constant.take(knot, mode="clip")
    if eta.min() < -_EDGE:
        far = eta < -_EDGE
        values[far] = log_ndtr(eta[far])
    return np.asarray(values @ np.ones(eta.shape[-1]))


@lru_cache(16)
def _sobol(dimension: int, count: int) -> Array:
    from scipy.stats.qmc import Sobol

    return np.asarray(Sobol(dimension, bits=_BITS, rng=0).random(count) * 2**_BITS, np.uint32)


def _wishart(factor: Factor) -> tuple[float, Floats, int]:
    """A factor's prior as inverse-Wishart: freedom, scale, and how many vectors share it."""
    if factor.covariance_prior is not None:
        return *factor.covariance_prior, len(factor.levels)
    shape, scale = np.array(factor.variance_prior)
    return 2 * shape, np.array([[2 * scale]]), factor.size


class Importance:
    """Integrals over θ for the subsets of one model."""

    def __init__(self, model: ProbitMixed) -> None:
        if (effects := sum(factor.size for factor in model.factors)) > MAX_EFFECTS:
            raise InputError(
                f"bs.exact cannot integrate {effects:,} random effects to a stated accuracy: in "
                f"the probit model its limit is {MAX_EFFECTS}. Use bs.sample."
            )
        self.model, self.sign = model, 2 * model.response - 1
        fixed = model.fixed_design(model.training)
        self.fixed = fixed.shape[1]
        self.shared = np.vstack([fixed.T, random_design(model.training).T]) * self.sign
        self.priors = [_wishart(factor) for factor in model.factors]

    def _variances(self, dimension: int) -> Floats:
        """The prior variances of the entries of θ before U."""
        counts = [dimension - len(self.shared), self.fixed]
        return np.repeat([self.model.g, self.model.intercept_sd**2], counts)

    def _factors(self, dimension: int) -> Iterator[tuple[slice, float, Floats, int]]:
        """Each factor's place in θ, with its prior."""
        start = dimension - len(self.shared) + self.fixed
        for freedom, scale, count in self.priors:
            yield slice(start, start + count * len(scale)), freedom, scale, count
            start += count * len(scale)

    def log_prior(self, theta: Floats) -> Floats:
        """The density of θ, along the last axis; U's is a matrix t."""
        variances = self._variances(theta.shape[-1])
        logs = theta[..., : len(variances)] ** 2 @ (-0.5 / variances)
        logs -= np.log(2 * np.pi * variances).sum() / 2
        for place, freedom, scale, count in self._factors(theta.shape[-1]):
            U, halves = theta[..., place], (freedom - np.arange(len(scale))) / 2
            logs += (
                gammaln(halves + count / 2) - gammaln(halves) - count / 2 * np.log(np.pi)
            ).sum()
            if len(scale) == 1:
                volume = np.log(scale.item() + np.vecdot(U, U))
            else:
                U = U.reshape(*U.shape[:-1], count, -1)
                volume = np.linalg.slogdet(scale + U.mT @ U)[1]
            logs += freedom / 2 * np.linalg.slogdet(scale)[1] - (freedom + count) / 2 * volume
        return np.asarray(logs)

    def _normal_approximation(self, design: Floats) -> tuple[Floats, Floats]:
        """Mean (S, d) and covariance: Newton's method, with the variances re-estimated by EM."""
        S, d, _ = design.shape
        mean, covariance, precision = np.zeros((S, d)), np.zeros((S, d, d)), np.zeros((S, d, d))
        own = np.arange(len(variances := self._variances(d)))
        precision[:, own, own] = 1 / variances
        for _ in range(40):
            for place, freedom, scale, count in self._factors(d):
                second = covariance[:, place, place] + mean[:, place, None] * mean[:, None, place]
                scatter = np.einsum("slalb->sab", second.reshape(S, *(count, len(scale)) * 2))
                inverse = np.linalg.inv(scale + scatter) * (freedom + count)
                precision[:, place, place] = np.kron(np.eye(count), inverse)
            eta = np.vecmat(mean, design)
            hazard = np.exp(-(eta**2) / 2 - log_ndtr(eta)) / np.sqrt(2 * np.pi)
            curvature = (design * (hazard * (hazard + eta))[:, None]) @ design.mT
            covariance = np.linalg.inv(curvature + precision)
            gradient = np.matvec(design, hazard) - np.matvec(precision, mean)
            mean += (step := np.matvec(covariance, gradient))
            if np.vecdot(step, gradient).max() < 1e-2:
                break
        return mean, covariance

    def _weighted(
        self,
        design: Floats,
        mean: Floats,
        covariance: Floats,
        points: int,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """θ, (S, points, d), and its log weights, from one digital shift of Sobol's points each."""
        S, d, n = design.shape
        shifts = rng.integers(2**_BITS, size=(S, 1, d), dtype=np.uint32)
        normal = ndtri(((_sobol(d, points) ^ shifts) + 0.5) / 2**_BITS)
        # Principal axes put the widest directions on Sobol's first, most even, coordinates.
        values, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
        stretched = np.sinh(_TAILS * normal)
        theta = mean[:, None] + stretched @ (axes * np.sqrt(values)[:, None] / _TAILS).mT
        logs = self.log_prior(theta) + np.log(2 * np.pi * values).sum(axis=1)[:, None] / 2
        logs += (normal**2 + np.log1p(stretched**2)) @ np.full(d, 0.5)
        for these in blocks(S, 64 * n * points):
            for some in blocks(points, 64 * n):
                logs[these, some] += summed_log_cdf(theta[these, some] @ design[these])
        return theta, logs

    def _proposals(
        self, subsets: Ints, points: int, rng: np.random.Generator
    ) -> Iterator[tuple[Bases, Floats, Floats, Floats]]:
        """Bases, signed designs, means and covariances; from a pilot run if the points are many."""
        for many in bases(self.model, subsets):
            d = many.training.shape[1] + len(self.shared)
            for some in blocks(len(many.which), 4 * d * max(points, len(self.sign))):
                basis = many.take(some)
                shared = np.broadcast_to(self.shared, (len(basis.which), *self.shared.shape))
                design = np.concatenate([basis.training * self.sign, shared], axis=1)
                mean, covariance = self._normal_approximation(design)
                for _ in range(int(points >= 64 * d) + int(points >= _PILOT)):
                    theta, logs = self._weighted(design, mean, covariance, min(points, _PILOT), rng)
                    weights = np.exp(logs - log_sum_exp(logs)[:, None])
                    trust = 1 / (1 + 2 * d * (weights**2).sum(axis=1))[:, None]
                    mean = mean + trust * (np.vecmat(weights, theta) - mean)
                    centred = theta - mean[:, None]
                    found = (centred * weights[:, :, None]).mT @ centred
                    covariance = covariance + trust[:, :, None] * (found - covariance)
                yield basis, design, mean, covariance

    def integrate(self, subsets: Ints, points: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Each subset's log evidence, the variance of that, and its coefficients' two moments."""
        logs, variance = np.empty(len(subsets)), np.empty(len(subsets))
        moments = np.zeros((len(subsets), 2, subsets.shape[1]))
        for basis, design, mean, covariance in self._proposals(subsets, points, rng):
            k, totals, parts = basis.mains.shape[2], [], []
            for _ in range(REPLICATES):
                theta, terms = self._weighted(design, mean, covariance, points, rng)
                totals.append(log_sum_exp(terms))
                weights, beta = np.exp(terms - totals[-1][:, None]), theta[:, :, :k] @ basis.mains
                parts.append([np.vecmat(weights, beta), np.vecmat(weights, beta**2)])
            total = log_sum_exp(np.array(totals), axis=0)
            shares = np.exp(np.array(totals) - total)
            logs[basis.which] = np.where(
                basis.independent, total - np.log(REPLICATES * points), -np.inf
            )
            variance[basis.which] = REPLICATES * shares.var(axis=0, ddof=1)
            moments[basis.which, :, :k] = np.einsum("rs,rmsk->smk", shares, np.array(parts))
        return {"log_evidence": logs, "variance": variance, "moments": moments}

    def draws(self, subsets: Ints, rng: np.random.Generator) -> Draws:
        """A draw of all parameters for each row of `subsets`, by resampling weighted points."""
        distinct, which, counts = np.unique(
            subsets, axis=0, return_inverse=True, return_counts=True
        )
        places = np.split(np.argsort(which, kind="stable"), counts.cumsum())
        beta, rest = np.zeros(subsets.shape), np.empty((len(subsets), len(self.shared)))
        needed = 2 ** np.ceil(np.log2(np.maximum(8 * counts, 128))).astype(int)
        for points in np.unique(needed).tolist():
            alike = np.flatnonzero(needed == points)
            for basis, design, mean, covariance in self._proposals(distinct[alike], points, rng):
                theta, logs = self._weighted(design, mean, covariance, points, rng)
                weights, k = np.exp(logs - log_sum_exp(logs)[:, None]), basis.mains.shape[2]
                for own, number in enumerate(alike[basis.which]):
                    drawn = rng.choice(theta[own], counts[number], p=weights[own])
                    beta[places[number], :k] = drawn[:, :k] @ basis.mains[own]
                    rest[places[number]] = drawn[:, k:]
        covariances: list[Floats] = [rest[:, :0]]
        ones = np.ones(len(subsets))
        for place, freedom, scale, count in self._factors(len(self.shared)):
            U = rest[:, place].reshape(len(rest), count, -1)
            covariances.append(_inverse_wishart(freedom + count, scale + U.mT @ U, rng))
        fixed, effects = np.split(rest, [self.fixed], axis=1)
        return Draws(
            subsets, beta, fixed, effects, np.hstack(covariances), ones, ones * self.model.g
        )


def _inverse_wishart(freedom: float, scales: Floats, rng: np.random.Generator) -> Floats:
    """One flattened draw for each scale matrix, by Bartlett's decomposition."""
    diagonal = np.arange(scales.shape[1])
    triangle = np.tril(rng.standard_normal(scales.shape))
    triangle[:, diagonal, diagonal] = np.sqrt(rng.chisquare(freedom - diagonal, scales.shape[:2]))
    root = np.linalg.cholesky(scales) @ np.linalg.inv(triangle).mT
    return np.reshape(root @ root.mT, (len(scales), -1))
