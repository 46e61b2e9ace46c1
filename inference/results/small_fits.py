"""The Bayes factors of many small subsets against the empty one, in any family, all at once.

It is Laplace's approximation at the mode of each subset's coefficients and of the family's own
parameters, with g integrated over. The random effects' variances stay as they are without any
column, and the effects follow the coefficients as they do near that fit, up to one last Newton
step. In the Gaussian family this is exact, given the variances.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.null_fit import NullFit, log_prior_of_logs, named
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import DEPENDENT, blocks

_MOST_STEPS, _MOST_HALVINGS, _CONVERGED = 60, 20, 1e-3
"""Of Newton's method, which ends when a step promises less than this in log density."""

_NUDGE, _WIDE_NUDGE = 1e-6, 1e-2
"""In the log of a parameter, for its slope and its curvature by differences."""

_REFITS, _WORTH_A_REFIT = 2, 2.0
"""A subset with a log Bayes factor above this is fitted again so often, at the g that it favours.
A weaker one's likelihood is close enough to a normal curve to serve for every g."""

_PERFECT = 1e-14
"""No fit leaves a smaller share of the response unexplained: less is rounding."""


@dataclass(frozen=True, eq=False)
class _Batch:
    """S subsets, each with d coefficients θ: those of the always-in columns, and then its own.

    η is the empty fit's plus θ · design. The log prior is -(θ'Pθ/2 - θ · pull + constant) / σ².
    """

    design: Floats  # (S, d, n)
    taken: Floats  # (S, d, Q): by how much the random effects fall as each coefficient rises
    precision: Floats  # (S, d, d): P, but for the slab's part
    pull: Floats  # (S, d)
    g: Floats  # (S,)
    theta: Floats  # (S, d)
    logs: Floats  # (S, parameters)

    def take(self, which: Array) -> _Batch:
        return _Batch(*(getattr(self, field.name)[which] for field in fields(self)))


class SmallFits:
    """For one model. `draws` from its posterior say where to start."""

    def __init__(self, model: Regression, draws: Draws) -> None:
        self.model, self.family = model, model.family
        self.null = NullFit.of(model, draws)
        self.fitter, self.eta = self.null.fitter, self.null.eta
        self.likelihood, self.k = self.fitter.likelihood, len(self.null.fixed)
        self.effects = self.fitter.sigma * self.null.effects
        squares = self.fitter.fixed_precision * self.null.fixed @ self.null.fixed
        self.constant = (squares + self.effects @ self.effects) / 2

    def log_bayes_factors(self, subsets: Ints) -> Floats:
        """For (S, w) columns of X̃. It is -inf where they are linearly dependent."""
        (count, width), n = subsets.shape, len(self.eta)
        found = np.full(count, -np.inf) if width else np.zeros(count)
        for block in blocks(count, (self.k + width) * n) if width else ():
            columns = self.model.design.matrix(subsets[block].ravel()).reshape(-1, width, n)
            values, vectors = np.linalg.eigh(columns @ columns.mT)
            if (free := values[:, 0] > DEPENDENT).any():
                bases = (vectors[free] / np.sqrt(values[free, None])).mT @ columns[free]
                batch = self._batch(bases / self.fitter.roots)
                evidence = self._closed_form if self.family.is_conjugate else self._laplace
                found[block][free] = evidence(batch)
        return found

    def _batch(self, bases: Floats) -> _Batch:
        """At the empty fit, for (S, w, n) orthonormal columns."""
        count, width, n = bases.shape
        design = np.hstack([np.broadcast_to(self.fitter.fixed.T, (count, self.k, n)), bases])
        fixed_precision = np.pad(np.full(self.k, self.fitter.fixed_precision), (0, width))
        precision = np.tile(np.diag(fixed_precision), (count, 1, 1))
        pull = np.tile(-fixed_precision * np.pad(self.null.fixed, (0, width)), (count, 1))
        taken = np.zeros((*pull.shape, len(self.effects)))
        if (Z := self.fitter.Z) is not None and design.size:
            flat = self._effects_solver.solve(((design.reshape(-1, n) * self._weights) @ Z).T).T
            design -= (flat @ Z.T).reshape(design.shape)
            taken = flat.reshape(taken.shape)
            precision += self.fitter.sigma**2 * taken @ taken.mT
            pull += self.fitter.sigma * taken @ self.effects
        g, logs = np.full(count, self.model.slab.start), np.tile(self.null.logs, (count, 1))
        return _Batch(design, taken, precision, pull, g, np.zeros(pull.shape), logs)

    @cached_property
    def _weights(self) -> Floats:
        return self.likelihood.derivatives(self.eta, self.fitter.parameters)[1]

    @cached_property
    def _effects_solver(self) -> Any:
        """For the random effects' curvature in the empty fit."""
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        Z = self.fitter.Z
        assert Z is not None
        return splu((Z.T @ (Z * self._weights[:, None]) + eye_array(Z.shape[1])).tocsc())

    def _closed_form(self, batch: _Batch) -> Floats:
        """With σ integrated out."""
        gradient, curvature = self._expansion(batch)
        width, weights = batch.theta.shape[1] - self.k, self.likelihood.weights
        beta = self.fitter.sigma**2 * np.linalg.solve(curvature, gradient[..., None])[..., 0]
        information, score = self._for_the_slab(batch, curvature, beta)
        g, log_weights = self.model.slab.nodes(width)
        log_volume, explained = _over_g(information, score, g)
        squares = weights @ (self.likelihood.y - self.eta) ** 2 + 2 * self.constant
        left = np.log(np.maximum(1 - explained / squares, _PERFECT))
        logs = log_weights - (log_volume + self.model.design.freedom * left) / 2
        return np.asarray(logsumexp(logs, axis=1))

    def _laplace(self, batch: _Batch) -> Floats:
        found, batch = self._integrated(batch)
        if self.model.slab.is_learned and len(strong := np.flatnonzero(found > _WORTH_A_REFIT)):
            batch = batch.take(strong)
            for _ in range(_REFITS):
                found[strong], batch = self._integrated(batch)
        return found

    def _integrated(self, batch: _Batch) -> tuple[Floats, _Batch]:
        """The log Bayes factors; and the batch at its modes, with the g that each favours."""
        evidence, curvature = self._climb(batch)
        width = batch.theta.shape[1] - self.k
        beta = batch.theta / self._sigma(batch)[:, None]
        information, score = self._for_the_slab(batch, curvature, beta)
        g, log_weights = self.model.slab.nodes(width)
        log_volume, explained = _over_g(information, score, g)
        own_volume, own = _over_g(information, score, batch.g[:, None])
        logs = log_weights + (explained - own - log_volume + own_volume) / 2
        found = evidence - self._null_evidence + logsumexp(logs, axis=1)
        return found, replace(batch, g=np.exp(softmax(logs, axis=1) @ np.log(g)))

    def _for_the_slab(
        self, batch: _Batch, curvature: Floats, mode: Floats
    ) -> tuple[Floats, Floats]:
        """(S, w) each: the likelihood's information and score at β = 0, along its main axes."""
        values, axes = np.linalg.eigh(np.linalg.inv(curvature)[:, self.k :, self.k :])
        score = np.vecmat(mode[:, self.k :], axes) / values
        return np.maximum(1 / values - 1 / batch.g[:, None], 0), score

    @cached_property
    def _null_evidence(self) -> float:
        return float(self._climb(self._batch(np.empty((1, 0, len(self.eta)))))[0][0])

    def _climb(self, batch: _Batch) -> tuple[Floats, Floats]:
        """Move the batch to its modes, in place. Returns the log evidence, and the curvature."""
        height, curvature = self._height(batch), np.empty(batch.precision.shape)
        moving = np.arange(len(height))
        for _ in range(_MOST_STEPS):
            some = batch.take(moving)
            gradient, curvature[moving] = self._expansion(some)
            step = np.linalg.solve(curvature[moving], gradient[..., None])[..., 0]
            step *= self._sigma(some)[:, None] ** 2
            slope = self._parameter_slopes(some, height[moving])
            shift = (slope @ self._parameter_covariance).clip(-1, 1)
            is_far = (np.vecdot(step, gradient) + np.vecdot(shift, slope)) / 2 > _CONVERGED
            trying, step, shift = moving[is_far], step[is_far], shift[is_far]
            moving = moving[:0]
            for _ in range(_MOST_HALVINGS):
                if not len(trying):
                    break
                trial = batch.take(trying)
                trial = replace(trial, theta=trial.theta + step, logs=trial.logs + shift)
                rises = (found := self._height(trial)) > height[trying]
                moved = trying[rises]
                batch.theta[moved], batch.logs[moved] = trial.theta[rises], trial.logs[rises]
                height[moved], moving = found[rises], np.append(moving, moved)
                trying, step, shift = trying[~rises], step[~rises] / 2, shift[~rises] / 2
            if not len(moving):
                break
        log_volume = np.linalg.slogdet(curvature)[1] - 2 * self.k * np.log(self._sigma(batch))
        log_volume += (batch.theta.shape[1] - self.k) * np.log(batch.g)
        return height - log_volume / 2 + self._freeing_the_effects(batch), curvature

    def _freeing_the_effects(self, batch: _Batch) -> Floats | float:
        """What a Newton step in them would gain, less half the log determinant, by its diagonal."""
        if (Z := self.fitter.Z) is None:
            return 0.0
        eta = self.eta + np.vecmat(batch.theta, batch.design)
        slope, weights = self.likelihood.derivatives(eta, named(self.family, batch.logs))
        widening = (self._sigma(batch)[:, None] / self.fitter.sigma) ** 2
        effects = self.null.effects - np.vecmat(batch.theta, batch.taken)
        gradient = slope @ Z - effects / widening
        gain = np.vecdot(widening * gradient, self._effects_solver.solve(gradient.T).T)
        return np.asarray(gain - np.log1p(widening * (weights @ Z**2)).sum(axis=1)) / 2

    def _sigma(self, batch: _Batch) -> Floats:
        return np.exp(batch.logs[:, -1]) if self.family.has_sigma else np.ones(len(batch.g))

    def _whole_precision(self, batch: _Batch) -> Floats:
        is_own = np.arange(batch.theta.shape[1]) >= self.k
        return np.asarray(batch.precision + np.diag(is_own) / batch.g[:, None, None])

    def _height(self, batch: _Batch) -> Floats:
        theta, eta = batch.theta, self.eta + np.vecmat(batch.theta, batch.design)
        slope = np.matvec(self._whole_precision(batch), theta) / 2 - batch.pull
        penalty = (np.vecdot(slope, theta) + self.constant) / self._sigma(batch) ** 2
        with np.errstate(over="ignore", invalid="ignore"):  # a step too long is halved
            total = self.likelihood.total(eta, named(self.family, batch.logs))
        return np.asarray(total + log_prior_of_logs(self.family, batch.logs) - penalty)

    def _expansion(self, batch: _Batch) -> tuple[Floats, Floats]:
        """The gradient in θ, and σ² times the curvature."""
        eta, variance = self.eta + np.vecmat(batch.theta, batch.design), self._sigma(batch) ** 2
        parameters, precision = named(self.family, batch.logs), self._whole_precision(batch)
        gradient, curvature = self.likelihood.expansion(batch.design, eta, parameters)
        gradient += (batch.pull - np.matvec(precision, batch.theta)) / variance[:, None]
        return gradient, curvature * variance[:, None, None] + precision

    def _parameter_slopes(self, batch: _Batch, height: Floats) -> Floats:
        nudges = _NUDGE * np.eye(batch.logs.shape[1])
        heights = [self._height(replace(batch, logs=batch.logs + nudge)) for nudge in nudges]
        return np.asarray((np.reshape(heights, (len(nudges), len(height))) - height).T / _NUDGE)

    @cached_property
    def _parameter_covariance(self) -> Floats:
        """Of their logarithms in the empty fit, which serves every subset's Newton steps."""
        logs, height = self.null.logs, self.null.height
        nudges = _WIDE_NUDGE * np.eye(len(logs))
        bends = [
            height(logs + a - b)
            + height(logs - a + b)
            - height(logs + a + b)
            - height(logs - a - b)
            for a in nudges
            for b in nudges
        ]
        values, axes = np.linalg.eigh(np.reshape(bends, nudges.shape) / (2 * _WIDE_NUDGE) ** 2)
        return np.asarray(axes / np.maximum(values, 1) @ axes.T)


def _over_g(information: Floats, score: Floats, g: Floats) -> tuple[Floats, Floats]:
    """(S, values of g) each: the log volume that the slab loses, and the squares explained."""
    growth = 1 + g[..., None] * information[:, None]
    return np.log(growth).sum(axis=2), g * (score[:, None] ** 2 / growth).sum(axis=2)
