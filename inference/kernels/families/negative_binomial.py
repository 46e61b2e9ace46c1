"""The negative binomial likelihood, with a log link. Its parameter is the dispersion, 1 / r."""

import math

import numpy as np

from bayesieve.inference.kernels.elementary import exp, log
from bayesieve.inference.kernels.families.weighted import real_eta, root, roots_and_inverses
from bayesieve.models.checks import Floats
from bayesieve.models.families.negative_binomial import LOG_DISPERSION

_CENTRE, _SPREAD = LOG_DISPERSION


def lay_out(y: Floats, weights: Floats | None) -> Floats:
    """`data`: that of any weighted family, then the distinct counts and their total weights."""
    weights = np.ones(len(y)) if weights is None else weights
    counts, which = np.unique(y, return_inverse=True)
    distinct = np.pad([counts, np.bincount(which, weights)], ((0, 0), (0, len(y) - len(counts))))
    return np.array([y, *roots_and_inverses(weights), *distinct])


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ yη - (r + y) log(1 + exp(η) / r)."""
    y, r, total = data[0], 1 / parameters[0], 0.0
    for i in range(len(eta)):
        log_mean, scale = real_eta(data, eta, i), root(data, i)
        odds = exp(log_mean) * parameters[0]
        rest = 1 / (1 + odds)
        total += scale * scale * (y[i] * log_mean - (r + y[i]) * log(1 + odds))
        slope[i] = scale * (y[i] - r * odds) * rest
        curve[i] = (r + y[i]) * odds * rest * rest
    return total


def log_remainder(data: Floats, parameters: Floats) -> float:
    """Σ log Γ(r + y) / (Γ(r) r^y), and the log-normal prior."""
    r = 1 / parameters[0]
    log_r, log_gamma = math.log(r), math.lgamma(r)
    total = log_r - 0.5 * ((log_r + _CENTRE) / _SPREAD) ** 2
    for i in range(data.shape[1]):
        count, weight = data[3, i], data[4, i]
        if weight:
            total += weight * (math.lgamma(r + count) - log_gamma - count * log_r)
    return total
