"""The weighted-histogram method: one distribution of a score, from draws at several strengths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesieve.models.checks import Floats

_DECIMALS = 3
"""Scores that agree to this many decimals share a bin. A mean distance has many values."""

_CONVERGED = 1e-8
"""The slope of the loss at which its minimisation stops."""


class Rung(NamedTuple):
    """One step of a ladder of strengths."""

    strength: float
    scores: Floats  # that were drawn at it


def log_moments(rungs: Sequence[Rung], grid: Floats) -> Floats:
    """log E[exp(λ f)] at λ = 0's distribution of f, for each λ of `grid`."""
    values, logs = score_distribution(rungs)
    return np.asarray(logsumexp(logs + np.outer(grid, values), axis=1))


def score_distribution(rungs: Sequence[Rung]) -> tuple[Floats, Floats]:
    """The values of f that were drawn, and the log probability of each at λ = 0."""
    from scipy.optimize import minimize

    strengths = np.array([rung.strength for rung in rungs])
    drawn = np.concatenate([rung.scores for rung in rungs])
    values, counts = np.unique(drawn.round(_DECIMALS), return_counts=True)
    share, tilts = counts / counts.sum(), np.outer(strengths, values)

    def loss(constants: Floats) -> tuple[float, Floats]:
        """The histogram method's convex loss, in each rung's log normalising constant."""
        mixture = logsumexp(tilts - constants[:, None], axis=0)
        slope = 1 / len(rungs) - np.exp(tilts - constants[:, None] - mixture) @ share
        return float(share @ mixture + constants.mean()), slope

    order = np.argsort(strengths)
    means = np.array([rung.scores.mean() for rung in rungs])[order]
    start = np.zeros(len(rungs))  # by thermodynamic integration
    start[order[1:]] = np.cumsum(np.diff(strengths[order]) * (means[1:] + means[:-1]) / 2)
    constants = minimize(loss, start, jac=True, method="BFGS", options={"gtol": _CONVERGED}).x
    density = np.log(share) - logsumexp(tilts - constants[:, None], axis=0)
    return values, density - logsumexp(density)
