"""The linear model with random effects: quadrature over their variances and over g.

Given the variances A, let M = (I + Z̃AZ̃')⁻¹ and let the rows of Q be a subset's orthonormal
basis. In the eigenvectors of QMQ' the coefficients are independent, and everything is closed.
Without random effects there is one node, M = I, which is how the plain model's draws are made.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.evidence.bases import Bases, bases, random_design
from bayesieve.inference.enumeration.evidence.gprior import PERFECT, GPrior
from bayesieve.inference.enumeration.evidence.integrator import Integrals
from bayesieve.inference.enumeration.evidence.student import mixture_quantile
from bayesieve.inference.enumeration.evidence.variances import (
    check_size,
    extremes,
    reached_g,
    variance_nodes,
)
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.inference.enumeration.thinning import at_most
from bayesieve.inference.results.draws import Draws
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows, blocks

COMPONENTS = 2**10
"""About the most components of a predictive distribution."""

_NODES_PER_TASK = 2**19
"""Over its subsets: enough to hide the cost of sending it."""

_ROUNDING = 1e-10
"""A column of Z is 0 if the always-in columns leave less than this share of it."""


@dataclass(frozen=True, eq=False)
class Conditional:
    """S subsets at K nodes of the variances and G of g, with y at length 1."""

    basis: Bases
    log_terms: Floats  # (S, K, G): each node's part of the evidence
    squares: Floats  # (S, K, G): σ² is this over a χ² with m degrees of freedom
    rotation: Floats  # (S, K, R, R): the eigenvectors, as columns
    mean: Floats  # (S, K, G, R): of the rotated coefficients
    variance: Floats  # (S, K, G, R): in units of σ²

    def weights(self) -> Floats:
        """(S, K, G): the posterior over nodes, given the subset."""
        logs = self.log_terms
        return np.exp(logs - log_sum_exp(logs.reshape(len(logs), -1))[:, None, None])


class Quadrature:
    """A linear model's nodes, and what follows from them: for all its subsets, or those listed."""

    is_random = False

    def __init__(self, model: Regression, subsets: Ints | None = None) -> None:
        self.model, self.prior = model, GPrior.of(model)
        self.scale = float(np.linalg.norm(model.residual))
        self.response = y = model.residual / self.scale
        check_size(model)
        rows, roots = model.design.training, model.design.roots
        fixed, Z = model.design.fixed(rows) * roots[:, None], random_design(rows) * roots[:, None]
        measured = roots * (model.response - rows.offset)
        solved = np.linalg.lstsq(fixed, np.column_stack([Z, measured]))[0]
        self.fixed_by_effect, self.fixed_estimate = solved[:, :-1], solved[:, -1]
        self.fixed_root = np.linalg.inv(np.linalg.qr(fixed, mode="r"))
        rest = Z - fixed @ self.fixed_by_effect
        remains = np.abs(rest).max(axis=0) > _ROUNDING * np.abs(Z).max(axis=0)
        self.Z = Z = rest * remains
        fits = extremes(model, Z, y, subsets)
        self.variances, log_weights = variance_nodes(model, Z, y, fits)
        self.g, self.log_g_weights = reached_g(self.prior.nodes, self.prior.m, fits)

        # Given the rest, U has covariance σ² · root root', and M = I - Z̃ root root' Z̃'.
        sizes = np.array([factor.size for factor in model.factors], int)
        sd = np.sqrt(np.repeat(self.variances, sizes, axis=1))
        triangle = np.linalg.qr(np.vstack([Z, np.zeros((Z.shape[1],) * 2)]), mode="r")
        _, singular, vectors = np.linalg.svd(triangle * sd[:, None, :])
        values = 1 + singular**2
        self.root = sd[:, :, None] * vectors.mT / np.sqrt(values)[:, None, :]
        self.log_weights = log_weights - np.log(values).sum(axis=1) / 2
        self.on_y = y @ Z @ self.root

    @property
    def nodes(self) -> int:
        """How many nodes each subset takes."""
        return len(self.variances) * len(self.g)

    def conditionals(self, subsets: Ints, rows: Rows | None = None) -> Iterator[Conditional]:
        """A few subsets at a time."""
        g, log_weights = self.g, self.log_g_weights
        for many in bases(self.model, subsets, rows):
            terms = many.training.shape[1]
            width = (terms + 1) * (self.nodes + len(self.variances) * (terms + self.Z.shape[1]))
            for some in blocks(len(many.which), 4 * width):
                basis = many.take(some)
                on_effects = (basis.training @ self.Z)[:, None] @ self.root
                values, rotation = np.linalg.eigh(on_effects @ on_effects.mT)
                cross = (basis.training @ self.response)[:, None] - np.matvec(on_effects, self.on_y)
                cross = np.vecmat(cross, rotation)[:, :, None]
                growth = 1 + g[:, None] * np.maximum(1 - values, 0)[:, :, None]
                variance = g[:, None] / growth
                mean = variance * cross
                total = np.maximum(1 - (self.on_y**2).sum(axis=1), PERFECT)[:, None]
                squares = np.maximum(total - np.vecdot(mean, cross), total / (1 + g) + PERFECT)
                dropped = (terms - basis.rank)[:, None, None] * np.log1p(g)
                volume = np.log(growth).sum(axis=-1) - dropped + self.prior.m * np.log(squares)
                logs = self.log_weights[:, None] + log_weights - volume / 2
                yield Conditional(basis, logs, squares, rotation, mean, variance)

    def batch(self, points: int) -> int:
        """How many subsets make a task."""
        return max(1, _NODES_PER_TASK // self.nodes)

    def integrate(self, subsets: Ints, points: int = 0, rng: object = None) -> Integrals:
        """Each subset's integrals. Nothing in them is random."""
        logs, moments = np.empty(len(subsets)), np.zeros((len(subsets), 2, subsets.shape[1]))
        for part in self.conditionals(subsets):
            basis, weights = part.basis, part.weights()
            total = log_sum_exp(part.log_terms.reshape(len(weights), -1))
            logs[basis.which] = np.where(basis.independent, total, -np.inf)
            mains = part.rotation.mT @ basis.mains[:, None]
            mean = part.mean @ mains
            noise = part.squares[..., None] * self.prior.noise
            square = mean**2 + noise * (part.variance @ mains**2)
            for power, values in enumerate((mean * self.scale, square * self.scale**2)):
                average = np.einsum("skg,skgj->sj", weights, values)
                moments[basis.which, power, : mean.shape[-1]] = average
        return Integrals(logs, np.zeros(len(logs)), moments)

    def predict(self, subsets: Ints, weights: Floats, rows: Rows) -> Floats:
        """The mean response on new rows, over weighted subsets."""
        term, pull = np.zeros(len(rows.X)), np.zeros(self.on_y.shape)
        for part in self.conditionals(subsets, rows):
            shares = part.weights() * weights[part.basis.which, None, None]
            coefficients = np.matvec(part.rotation, np.vecmat(shares, part.mean))
            term += np.vecmat(coefficients.sum(axis=1), part.basis.new).sum(axis=0)
            pull += shares.sum(axis=(0, 2))[:, None] * (self.response @ self.Z)
            pull -= (coefficients @ (part.basis.training @ self.Z)).sum(axis=0)
        effects = self.scale * np.matvec(self.root, np.vecmat(pull, self.root)).sum(axis=0)
        fixed = self.model.design.fixed(rows) @ (
            self.fixed_estimate - self.fixed_by_effect @ effects
        )
        return np.asarray(self.scale * term + fixed + random_design(rows) @ effects)

    def quantiles(self, subsets: Ints, weights: Floats, rows: Rows, levels: Floats) -> Floats:
        """(levels, rows): of a new y, which is Student's t given the subset and the node."""
        kept, weights = at_most(weights, COMPONENTS)
        parts = (rows.take(some) for some in blocks(len(rows.X), 4 * COMPONENTS))
        return np.hstack([self._quantiles(subsets[kept], weights, part, levels) for part in parts])

    def _quantiles(self, subsets: Ints, weights: Floats, rows: Rows, levels: Floats) -> Floats:
        fixed, mixture = self.model.design.fixed(rows), []
        loading = random_design(rows) - fixed @ self.fixed_by_effect
        unseen = np.reshape(
            [(f.design**2).sum(axis=1) * (f.codes < 0) for f in rows.factors], (-1, len(fixed))
        )
        alone = 1 + ((fixed @ self.fixed_root) ** 2).sum(axis=1)
        for part in self.conditionals(subsets, rows):
            every = (part.weights() * weights[part.basis.which, None, None]).ravel()
            cells, shares = at_most(every, len(part.mean) + int(COMPONENTS * every.sum()))
            at = np.unravel_index(cells, part.squares.shape)
            own, node, _ = at
            on_effects = self.root[node].mT @ loading.T
            shift = (part.basis.training @ self.Z)[own] @ self.root[node] @ on_effects
            terms = part.rotation[own, node].mT @ (part.basis.new[own] - shift)
            centre = np.vecmat(part.mean[at], terms) + np.vecmat(self.on_y[node], on_effects)
            variance = np.vecmat(part.variance[at], terms**2) + (on_effects**2).sum(axis=1)
            variance += alone + self.variances[node] @ unseen
            scale = np.sqrt(variance * part.squares[at][:, None] / self.prior.m)
            mixture.append((shares, centre, scale))
        shares, centres, scales = map(np.concatenate, zip(*mixture, strict=True))
        found = [mixture_quantile(level, shares, centres, scales, self.prior.m) for level in levels]
        return np.asarray(self.scale * np.array(found) + fixed @ self.fixed_estimate)

    def draws(self, subsets: Ints, rng: np.random.Generator) -> Draws:
        """One independent draw of all parameters for each row of `subsets`."""
        count, g = len(subsets), self.g
        beta, pull = np.zeros(subsets.shape), np.empty((count, self.Z.shape[1]))
        sigma, nodes = np.empty(count), np.empty((2, count), np.intp)
        distinct, which = np.unique(subsets, axis=0, return_inverse=True)
        for part in self.conditionals(distinct):
            mine = np.flatnonzero(np.isin(which, part.basis.which))
            own = part.basis.which.searchsorted(which[mine])
            flat = part.weights().ravel().cumsum().searchsorted(own + rng.random(len(own)))
            node = np.divmod(np.clip(flat - own * self.nodes, 0, self.nodes - 1), len(g))
            nodes[:, mine] = node
            at = (own, *node)
            sigma[mine] = np.sqrt(part.squares[at] / rng.chisquare(self.prior.m, len(own)))
            noise = sigma[mine, None] * rng.standard_normal(part.mean[at].shape)
            rotated = part.mean[at] + np.sqrt(part.variance[at]) * noise
            coefficients = np.matvec(part.rotation[at[:2]], rotated)
            beta[mine, : part.basis.mains.shape[2]] = np.vecmat(coefficients, part.basis.mains[own])
            explained = np.vecmat(coefficients, (part.basis.training @ self.Z)[own])
            pull[mine] = self.response @ self.Z - explained
        effects = sigma[:, None] * rng.standard_normal(pull.shape)
        for node in np.unique(nodes[0]):
            there = nodes[0] == node
            effects[there] = (effects[there] + pull[there] @ self.root[node]) @ self.root[node].T
        for values in (beta, effects, sigma):
            values *= self.scale
        noise = (
            sigma[:, None] * rng.standard_normal((count, len(self.fixed_root))) @ self.fixed_root.T
        )
        fixed = self.fixed_estimate - effects @ self.fixed_by_effect.T + noise
        return Draws(
            subset=subsets,
            beta=beta,
            fixed=fixed,
            effects=effects,
            covariance=self.variances[nodes[0]],
            sigma=sigma,
            g=g[nodes[1]],
            parameters=np.empty((count, 0)),
        )
