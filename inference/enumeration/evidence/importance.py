"""Any family: each subset's evidence by randomised quasi-Monte Carlo importance sampling.

g and the variances are integrated out of the prior. What is left is θ: the coefficients on the
subset's orthonormal basis, then the always-in coefficients, then U; and ψ, the logs of the family's
own parameters. The proposal is a normal approximation to their posterior, with heavier tails. Under
a weak prior on the variances θ is far from normal, and a `Funnel`'s coordinates take its place.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesieve.inference.enumeration.evidence.bases import Bases, bases, random_design
from bayesieve.inference.enumeration.evidence.funnel import Funnel, wide_components
from bayesieve.inference.enumeration.evidence.integrator import Integrals
from bayesieve.inference.enumeration.evidence.marginal_prior import MarginalPrior
from bayesieve.inference.enumeration.evidence.mode import (
    find_mode,
    log_prior_of_logs,
    named,
    parameter_names,
)
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.inference.results.draws import Draws
from bayesieve.models.checks import Array, Floats, InputError, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import blocks

REPLICATES = 8
"""Independent randomisations of each subset's points. Their spread gives the error."""

MAX_EFFECTS = 30
"""In more dimensions the weights vary too much for their spread to be trusted."""

_TAILS = 0.4
"""A normal point z becomes sinh(0.4 z) / 0.4, so that no weight is large in the tails."""

_BITS = 30
"""Of Sobol's points."""

_PILOT, _PILOT_PER_DIMENSION = 2**12, 64
"""From this many points a dimension on, a pilot run corrects the proposal; from 4,096, two do."""

_POINTS_PER_TASK = 2**12
"""Over its subsets: enough to hide the cost of sending it."""

_POINTS_PER_DRAW, _FEWEST_POINTS = 8, 128
"""Draws are resampled from this many weighted points, so that few are repeats."""


class _Proposal(NamedTuple):
    """For S subsets of one size."""

    basis: Bases
    design: Floats  # (S, d, n), times `unit`
    unit: Floats  # (S,): of θ; near σ, or 1
    mean: Floats  # (S, d + m): of θ, then ψ
    covariance: Floats  # (S, d + m, d + m)
    funnel: Funnel | None = None  # with one, the moments are those of its points, and not θ's

    def axes(self) -> tuple[Floats, Floats]:
        """A root of the covariance, and its log determinant.

        What matters most goes on Sobol's first, most even, coordinates: a funnel's variances, or
        else the widest directions.
        """
        if self.funnel is not None:
            root = np.linalg.cholesky(self.covariance)
            return root, np.linalg.slogdet(root)[1]
        values, axes = (part[..., ::-1] for part in np.linalg.eigh(self.covariance))
        return axes * np.sqrt(values)[:, None], np.log(values).sum(axis=1) / 2


@lru_cache(16)
def _sobol(dimension: int, count: int) -> Array:
    from scipy.stats.qmc import Sobol

    return np.asarray(Sobol(dimension, bits=_BITS, rng=0).random(count) * 2**_BITS, np.uint32)


class Importance:
    """Integrals over θ for the subsets of one model."""

    is_random = True

    def __init__(self, model: Regression) -> None:
        if (effects := sum(factor.size for factor in model.factors)) > MAX_EFFECTS:
            raise InputError(
                f"bs.exact cannot integrate {effects:,} random effects to a stated accuracy: in "
                f"the {model.family.name} model its limit is {MAX_EFFECTS}. Use bs.sample."
            )
        rows = model.design.training
        self.model, self.prior = model, MarginalPrior(model)
        self.shared = np.vstack([model.design.fixed(rows).T, random_design(rows).T])
        self.parameters = len(parameter_names(model.family))

    def batch(self, points: int) -> int:
        """How many subsets make a task."""
        return max(1, _POINTS_PER_TASK // points)

    def _first_proposal(self, basis: Bases, design: Floats) -> _Proposal:
        mode, (S, d, _) = find_mode(self.model, self.prior, design), design.shape
        if self.model.family.has_sigma:
            design = design * mode.unit[:, None, None]
        components = wide_components(self.model, mode.precision)
        if not components:
            mean = np.hstack([mode.theta, mode.logs])
            return _Proposal(basis, design, mode.unit, mean, mode.covariance)
        funnel = Funnel.fit(self.model, components, design, mode)
        width = d + funnel.coordinates
        mean = np.hstack([np.zeros((S, width)), mode.logs])
        covariance = np.tile(np.eye(width + self.parameters), (S, 1, 1))
        covariance[:, width:, width:] = mode.covariance[:, d:, d:]
        return _Proposal(basis, design, mode.unit, mean, covariance, funnel)

    def _weighted(
        self, proposal: _Proposal, points: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Points (S, points, d), their θ and their log weights: a digital shift of Sobol's each."""
        family, n = self.model.family, len(self.model.X)
        S, d = proposal.mean.shape
        shifts = rng.integers(2**_BITS, size=(S, 1, d), dtype=np.uint32)
        normal = ndtri(((_sobol(d, points) ^ shifts) + 0.5) / 2**_BITS)
        root, log_volume = proposal.axes()
        stretched = np.sinh(_TAILS * normal)
        drawn = proposal.mean[:, None] + stretched @ (root / _TAILS).mT
        theta, psi = np.split(drawn, [d - self.parameters], axis=-1)
        if proposal.funnel is None:
            logs = self.prior.log_density(theta)
        else:
            theta, logs = proposal.funnel(theta)
            logs += self.prior.log_density_of_fixed(theta)
            if not proposal.funnel.holds_g:
                logs += self.prior.log_density_of_beta(theta)
        if self.parameters:
            logs += log_prior_of_logs(family, psi)
        if family.has_sigma:
            logs += self._for_sigma(theta, psi[..., -1], np.log(proposal.unit)[:, None])
        logs += log_volume[:, None] + d / 2 * np.log(2 * np.pi)
        logs += (normal**2 + np.log1p(stretched**2)) @ np.full(d, 0.5)
        for these in blocks(S, 64 * n * points):  # in pieces that stay in the cache
            for some in blocks(points, 64 * n):
                eta = theta[these, some] @ proposal.design[these]
                parameters = named(family, psi[these, some])
                logs[these, some] += self.model.likelihood.total(eta, parameters)
        if family.has_sigma:
            theta = theta * proposal.unit[:, None, None]
        return drawn, theta, logs

    def _for_sigma(self, theta: Floats, log_sigma: Floats, log_unit: Floats) -> Floats:
        """What turns the log prior of θ given σ = unit into that given each point's own σ."""
        rise, prior = log_sigma - log_unit, self.prior
        ratio = prior.log_density(theta * np.exp(-rise)[..., None]) - prior.log_density(theta)
        jacobian = prior.fixed * log_unit - (theta.shape[-1] - prior.fixed) * rise
        return np.asarray(ratio + jacobian)

    def _proposals(
        self, subsets: Ints, points: int, rng: np.random.Generator
    ) -> Iterator[_Proposal]:
        for many in bases(self.model, subsets):
            d = many.training.shape[1] + len(self.shared)
            for some in blocks(len(many.which), 4 * d * max(points, len(self.model.X))):
                basis = many.take(some)
                shared = np.broadcast_to(self.shared, (len(basis.which), *self.shared.shape))
                design = np.concatenate([self._unweighted(basis.training), shared], axis=1)
                proposal = self._first_proposal(basis, design)
                for least in (_PILOT_PER_DIMENSION * d, _PILOT):
                    if points >= least:
                        proposal = self._corrected(proposal, min(points, _PILOT), rng)
                yield proposal

    def _unweighted(self, basis: Floats) -> Floats:
        """The basis as it enters η. A row of weight 0 counts for nothing, whatever its η."""
        design = self.model.design
        return basis / np.where(design.roots > 0, design.roots, 1) if design.is_weighted else basis

    def _corrected(self, old: _Proposal, points: int, rng: np.random.Generator) -> _Proposal:
        """Moved towards a pilot run's moments, as far as its effective size warrants."""
        drawn, _, logs = self._weighted(old, points, rng)
        weights = np.exp(logs - log_sum_exp(logs)[:, None])
        trust = 1 / (1 + 2 * drawn.shape[-1] * (weights**2).sum(axis=1))[:, None]
        mean = old.mean + trust * (np.vecmat(weights, drawn) - old.mean)
        centred = drawn - mean[:, None]
        found = (centred * weights[:, :, None]).mT @ centred
        covariance = old.covariance + trust[:, :, None] * (found - old.covariance)
        return old._replace(mean=mean, covariance=covariance)

    def integrate(self, subsets: Ints, points: int, rng: np.random.Generator) -> Integrals:
        """Each subset's integrals, from `REPLICATES` times `points` points."""
        logs, variance = np.empty(len(subsets)), np.empty(len(subsets))
        moments = np.zeros((len(subsets), 2, subsets.shape[1]))
        for proposal in self._proposals(subsets, points, rng):
            basis, totals, parts = proposal.basis, [], []
            k = basis.mains.shape[2]
            for _ in range(REPLICATES):
                _, theta, terms = self._weighted(proposal, points, rng)
                totals.append(log_sum_exp(terms))
                weights = np.exp(terms - totals[-1][:, None])
                beta = theta[:, :, :k] @ basis.mains
                parts.append([np.vecmat(weights, beta), np.vecmat(weights, beta**2)])
            total = log_sum_exp(np.array(totals), axis=0)
            shares = np.exp(np.array(totals) - total)
            mean = total - np.log(REPLICATES * points)
            logs[basis.which] = np.where(basis.independent, mean, -np.inf)
            variance[basis.which] = REPLICATES * shares.var(axis=0, ddof=1)
            moments[basis.which, :, :k] = np.einsum("rs,rmsk->smk", shares, np.array(parts))
        return Integrals(logs, variance, moments)

    def draws(self, subsets: Ints, rng: np.random.Generator) -> Draws:
        """A draw of all parameters for each row of `subsets`, by resampling weighted points."""
        distinct, which, counts = np.unique(
            subsets, axis=0, return_inverse=True, return_counts=True
        )
        places = np.split(np.argsort(which, kind="stable"), counts.cumsum())
        beta, rest = np.zeros(subsets.shape), np.empty((len(subsets), len(self.shared)))
        squares, psi = np.empty(len(subsets)), np.empty((len(subsets), self.parameters))
        wanted = np.maximum(_POINTS_PER_DRAW * counts, _FEWEST_POINTS)
        needed = 2 ** np.ceil(np.log2(wanted)).astype(int)
        for points in np.unique(needed).tolist():
            alike = np.flatnonzero(needed == points)
            for proposal in self._proposals(distinct[alike], points, rng):
                every, theta, logs = self._weighted(proposal, points, rng)
                weights = np.exp(logs - log_sum_exp(logs)[:, None])
                mains = proposal.basis.mains
                k = mains.shape[2]
                for own, number in enumerate(alike[proposal.basis.which]):
                    chosen = rng.choice(points, counts[number], p=weights[own])
                    drawn = theta[own, chosen]
                    psi[places[number]] = every[own, chosen, every.shape[2] - self.parameters :]
                    beta[places[number], :k] = drawn[:, :k] @ mains[own]
                    squares[places[number]] = np.vecdot(drawn[:, :k], drawn[:, :k])
                    rest[places[number]] = drawn[:, k:]
        fixed, effects = np.split(rest, [self.prior.fixed], axis=1)
        fixed[:, : int(self.model.intercept)] += self.model.intercept_centre
        parameters, count = np.exp(psi), len(self.model.family.parameters)
        sigma = parameters[:, -1] if self.model.family.has_sigma else np.ones(len(subsets))
        return Draws(
            subset=subsets,
            beta=beta,
            fixed=fixed,
            effects=effects,
            covariance=self.prior.draw_covariances(rest / sigma[:, None], rng),
            sigma=sigma,
            g=self.prior.draw_g((subsets >= 0).sum(axis=1), squares / sigma**2, rng),
            parameters=parameters[:, :count],
        )
