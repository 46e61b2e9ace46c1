"""The likelihood of a probit mixed model, with the random effects integrated out.

Row i has the predictor η = offset + a'u, where u ~ N(0, I) and a = Λ'z: z is the row's
random-effect design, and ΛΛ' the effects' covariance. The integral over u is taken around the
integrand's mode, and its gradient follows that mode as it moves, so it is exact for the
approximation. Below, r is the derivative of a row's log likelihood in η, and w = -r'.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.special import log_ndtr

from bayesieve.models.checks import Floats, InputError
from bayesieve.models.effects import Factor

POINTS = 25
"""Nodes of the adaptive Gauss-Hermite rule."""

MAX_EFFECTS = 3_000
"""The most random effects under the Laplace approximation, which inverts a matrix that wide."""

_MOST_STEPS, _CONVERGED = 100, 1e-18
"""Of Newton's method for the mode. It must be close, since the gradient is then differenced."""

_ROUNDING = 1e-10
"""A step may lower the log integrand by this share, and not be halved."""

_FIRST_SD = 0.5
"""Where the search for each random effect's standard deviation starts. 0 would hold it."""

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(POINTS)
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2 - _LOG_ROOT_2PI

type Integral = tuple[float, Floats, Floats]  # the log likelihood; its gradients in offset and a


def _probit(sign: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each row's log likelihood, and r."""
    margin = sign * eta
    log_cdf = log_ndtr(margin)
    return log_cdf, sign * np.exp(-(margin**2) / 2 - _LOG_ROOT_2PI - log_cdf)


def _curvature(eta: Floats, r: Floats) -> Floats:
    """Each row's w."""
    return np.asarray(np.clip(r * (r + eta), 0, 1))


class MarginalLikelihood:
    """The log likelihood as a function of the fixed part and of the parameters θ of Λ.

    A factor with one shared variance has one parameter; any other has Λ's lower triangle.
    θ is per unit of each term's root mean square. The last mode starts the next search.
    """

    def __init__(self, response: Floats, factors: Sequence[Factor]) -> None:
        self.sign, self.factors = 2 * response - 1, factors
        self._mode = np.zeros(sum(factor.size for factor in factors))
        self._maps = [_Root(factor) for factor in factors]
        self.start = np.concatenate([np.empty(0), *(root.start for root in self._maps)])
        self._integral: Callable[[Floats, Floats], Integral] = self._laplace
        self.method = "the Laplace approximation" if factors else "no random effects"
        if [len(factor.terms) for factor in factors] == [1]:
            self._integral, self.method = self._quadrature, f"{POINTS}-point adaptive quadrature"
        elif len(self._mode) > MAX_EFFECTS:
            raise InputError(
                f"The model has {len(self._mode):,} random effects; with slopes or several "
                f"factors, the limit of refit is {MAX_EFFECTS:,}."
            )
        first, positions = 0, []
        for factor in factors:
            width = len(factor.terms)
            positions.append(first + factor.codes[:, None] * width + np.arange(width))
            first += factor.size
        self._positions = np.hstack([np.empty((len(response), 0), int), *positions])

    def __call__(self, offset: Floats, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and its gradients in `offset` and `theta`."""
        if not self.factors:
            log_cdf, r = _probit(self.sign, offset)
            return float(log_cdf.sum()), r, theta
        a = np.hstack([f.design @ L for f, L in zip(self.factors, self.roots(theta), strict=True)])
        value, by_offset, by_a = self._integral(offset, a)
        parts = _split(by_a, [len(factor.terms) for factor in self.factors])
        by_theta = [root.gradient(part) for root, part in zip(self._maps, parts, strict=True)]
        return value, by_offset, np.concatenate(by_theta)

    def roots(self, theta: Floats) -> list[Floats]:
        """Λ of each factor."""
        parts = _split(theta, [len(root.start) for root in self._maps])
        return [root(part) for root, part in zip(self._maps, parts, strict=True)]

    def effects(self, offset: Floats, theta: Floats) -> list[Floats]:
        """Per factor, (levels, terms): the most probable random effects given the parameters."""
        self(offset, theta)
        modes = _split(self._mode, [factor.size for factor in self.factors])
        return [u.reshape(-1, len(L)) @ L.T for u, L in zip(modes, self.roots(theta), strict=True)]

    def _find_mode(
        self, offset: Floats, a: Floats, solve: Callable[[Floats, Floats], Floats]
    ) -> tuple[float, Floats, Floats]:
        """Damped Newton; `solve(w, b)` is (I + A'WA)⁻¹b. Returns the log integrand, η and r."""

        def at(u: Floats) -> tuple[float, Floats, Floats]:
            eta = offset + (a * u[self._positions]).sum(axis=1)
            log_cdf, r = _probit(self.sign, eta)
            return float(log_cdf.sum() - u @ u / 2), eta, r

        u = self._mode
        value, eta, r = at(u)
        for _ in range(_MOST_STEPS):
            slope = self._sum_by_effect(a * r[:, None]) - u
            step = solve(_curvature(eta, r), slope)
            if slope @ step < _CONVERGED:
                break
            while (trial := at(u + step))[0] < value - _ROUNDING * (1 + abs(value)):
                step = step / 2
            u = u + step
            value, eta, r = trial
        self._mode = u
        return value, eta, r

    def _sum_by_effect(self, entries: Floats) -> Floats:
        return np.asarray(np.bincount(self._positions.ravel(), entries.ravel(), len(self._mode)))

    def _quadrature(self, offset: Floats, column: Floats) -> Integral:
        """One effect per level: each level is a separate integral in one dimension."""
        a, level, total = column[:, 0], self._positions[:, 0], self._sum_by_effect
        _, eta, r = self._find_mode(offset, column, lambda w, b: b / (1 + total(w * a**2)))
        w = _curvature(eta, r)
        sd = (1 + total(w * a**2)) ** -0.5
        u = self._mode + sd * _NODES[:, None]  # (points, levels)
        log_cdf, r_at = _probit(self.sign, offset + a * u[:, level])
        cell = (level + len(sd) * np.arange(POINTS)[:, None]).ravel()
        log_terms = np.bincount(cell, log_cdf.ravel()).reshape(u.shape) - u**2 / 2
        log_terms += _LOG_WEIGHTS[:, None]
        log_sums = np.logaddexp.reduce(log_terms)
        share = np.exp(log_terms - log_sums)
        # The nodes move with the mode and with its curvature, and the sum moves with them.
        by_node = share * (np.bincount(cell, (a * r_at).ravel()).reshape(u.shape) - u)
        by_curvature = (-(sd**2) / 2 * (1 + sd * (_NODES @ by_node)))[level]
        by_eta = by_curvature * (r - w * (2 * r + eta)) * a**2
        pull = (sd**2 * (by_node.sum(axis=0) + total(by_eta * a)))[level]
        moved, direct = by_eta - w * a * pull, share[:, level] * r_at
        by_a = (direct * u[:, level]).sum(axis=0) + moved * self._mode[level]
        by_a += r * pull + 2 * by_curvature * w * a
        return float((log_sums + np.log(sd)).sum()), direct.sum(axis=0) + moved, by_a[:, None]

    def _laplace(self, offset: Floats, a: Floats) -> Integral:
        """The integrand at its mode, over the root of the determinant of I + A'WA.

        In the determinant W is the expected information, not the observed w. That is the
        convention of R's lme4, whose log likelihood, AIC and BIC these then equal.
        """
        n, width = a.shape
        positions, identity = self._positions, np.eye(len(self._mode))
        A = csr_array((a.ravel(), positions.ravel(), np.arange(n + 1) * width), (n, len(identity)))

        def factored(w: Floats) -> Any:
            return cho_factor(identity + A.T @ (A * w[:, None]))

        value, eta, r = self._find_mode(offset, a, lambda w, b: cho_solve(factored(w), b))
        w = _curvature(eta, r)
        other = _probit(-self.sign, eta)[1]  # r, had the response been the other one
        fisher = -r * other
        cholesky = factored(fisher)
        spread = np.take_along_axis(A @ cho_solve(cholesky, identity), positions, axis=1)
        by_eta = fisher * (2 * eta + r + other) * (spread * a).sum(axis=1) / 2
        pull = cho_solve(factored(w), A.T @ by_eta)
        by_offset = r + by_eta - w * (A @ pull)
        by_a = by_offset[:, None] * self._mode[positions] + r[:, None] * pull[positions]
        value -= float(np.log(cholesky[0].diagonal()).sum())
        return value, by_offset, by_a - fisher[:, None] * spread


def _split(values: Floats, sizes: list[int]) -> list[Floats]:
    return [
        values[..., end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ]


class _Root:
    """The linear map from one factor's parameters to its Λ."""

    def __init__(self, factor: Factor) -> None:
        self.design, width = factor.design, len(factor.terms)
        square = (self.design**2).mean(axis=0)
        if factor.covariance_prior is None:
            self.entries = np.diag_indices(width)
            self.source, square = np.zeros(width, int), np.full(width, square.sum())
            self.start = np.array([_FIRST_SD])
        else:
            self.entries = np.tril_indices(width)
            self.source = np.arange(len(self.entries[0]))
            self.start = _FIRST_SD * np.eye(width)[self.entries]
        self.scale = np.where(square > 0, square, np.inf)[self.entries[0]] ** -0.5

    def __call__(self, theta: Floats) -> Floats:
        root = np.zeros((self.design.shape[1],) * 2)
        root[self.entries] = theta[self.source] * self.scale
        return root

    def gradient(self, by_a: Floats) -> Floats:
        """From the gradient in the rows a to that in the parameters."""
        return np.asarray(
            np.bincount(self.source, (self.design.T @ by_a)[self.entries] * self.scale)
        )
