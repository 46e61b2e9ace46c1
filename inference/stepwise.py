"""Maximum likelihood for a probit mixed model, and the stepwise search over its columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog, minimize

from bayesieve.inference.likelihood import Likelihood
from bayesieve.models.checks import Floats

_FLAT = 1e-10
"""Information per row below which finite differences see only rounding."""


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


class Problem:
    """The likelihood under one design of full rank, in coordinates that make it orthogonal.

    `ridge` is the precision of a normal prior on every coordinate; at 0 there is none.
    """

    def __init__(self, likelihood: Likelihood, design: Floats, ridge: float = 0.0) -> None:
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
        steps = 1e-4 * np.eye(len(point))
        rows = [(self.loss(point + step)[1] - self.loss(point - step)[1]) / 2e-4 for step in steps]
        information, gradient = np.reshape(rows, steps.shape), self.loss(point)[1]
        gain = abs(gradient @ np.linalg.pinv(information, 1e-9, hermitian=True) @ gradient) / 2
        # A flat direction of θ alone is harmless: a variance of 0 has no correlations. One of the
        # coefficients must give a huge error, where a pseudo-inverse would give it none.
        of_theta = np.linalg.pinv(information[k:, k:], 1e-9, hermitian=True)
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
        return bool(found.fun is not None and found.fun < -1e-3)


def search(
    fit: Callable[[list[int], Maximum | None], Maximum | None], columns: list[int], penalty: float
) -> list[tuple[list[int], float]]:
    """From no column, take the one addition or removal that most lowers the criterion.

    `fit` gives None for dependent columns. Returns each model on the way, with its criterion.
    """
    path: list[tuple[list[int], float]] = []
    moves: list[list[int]] = [[]]
    current, tried = None, set()
    while True:
        # A model that was tried before has lost to one that is no better than the current one.
        fits = [(move, fit(move, current)) for move in moves if frozenset(move) not in tried]
        tried |= set(map(frozenset, moves))
        scored = [(best.criterion(penalty), move, best) for move, best in fits if best]
        if not scored or (path and min(entry[0] for entry in scored) >= path[-1][1]):
            return path
        value, chosen, current = min(scored, key=lambda entry: entry[0])
        path.append((chosen, value))
        moves = [
            [c for c in chosen if c != column] if column in chosen else [*chosen, column]
            for column in columns
        ]
