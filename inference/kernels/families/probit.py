"""The probit likelihood, and draws of its latent variable. `data[0]` is y, as 0 and 1."""

import math

import numpy as np
from scipy.special import log_ndtr

from bayesieve.inference.kernels.compile import hot, inlined
from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats

_LOW, _HIGH, _PER_UNIT = -24.0, 8.5, 8
"""The table's range and pieces. Below it a series is exact; above it Φ rounds to 1."""

_TAIL = -0.3
"""Below this mean, the exponential proposal wastes fewer draws than plain rejection."""


def _pieces() -> Floats:
    """Quintics that match log Φ at six Chebyshev points of each piece, to about 1e-11."""
    nodes = (1 - np.cos(np.pi * np.arange(6) / 5)) / 2
    starts = np.arange((_HIGH - _LOW) * _PER_UNIT + 1)
    values = log_ndtr(_LOW + (starts + nodes[:, None]) / _PER_UNIT)
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes, increasing=True), values).T)


_PIECES = _pieces()


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ log Φ(±η), by table."""
    return log_cdfs(data, eta, slope, curve, False)


@inlined
def log_cdfs(data: Floats, eta: Floats, slope: Floats, curve: Floats, weighted: bool) -> float:
    """The log-likelihood. `weighted` is a constant, so that plain rows pay nothing for it."""
    y, total, beyond = data[0], 0.0, 0
    for i in range(len(eta)):  # free of calls and branches, so that it vectorises
        sign = 2 * y[i] - 1
        x = sign * (real_eta(data, eta, i) if weighted else eta[i])
        scale = root(data, i) if weighted else 1.0
        inside = x > _LOW
        position = ((min(x, _HIGH) if inside else _HIGH) - _LOW) * _PER_UNIT
        piece, t = np.uint64(np.int64(position)), position - np.floor(position)
        value = ratio = _PIECES[piece, 5]
        for power in range(4, 0, -1):
            value = value * t + _PIECES[piece, power]
            ratio = ratio * t + value
        total += scale * scale * (value * t + _PIECES[piece, 0])
        ratio *= _PER_UNIT
        slope[i], curve[i] = scale * sign * ratio, ratio * (ratio + x)
        beyond += not inside
    for i in range(len(eta) if beyond else 0):
        sign = 2 * y[i] - 1
        x, scale = sign * real_eta(data, eta, i), root(data, i)
        if not x > _LOW:  # the asymptotic series of Mills' ratio
            w = 1 / (x * x)
            ratio = -x / (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w))))
            total -= scale * scale * (0.5 * x * x + math.log(ratio * math.sqrt(2 * math.pi)))
            slope[i], curve[i] = scale * sign * ratio, 1 - w
    return total


@hot
def positive_normal(rng: np.random.Generator, mean: float) -> float:
    """N(mean, 1) given that it is positive; far in the tail by Robert's exponential proposal."""
    if mean > _TAIL:
        while True:
            value = mean + rng.standard_normal()
            if value > 0:
                return value
    rate = (math.sqrt(mean * mean + 4) - mean) / 2
    while True:
        value = rng.standard_exponential() / rate
        if not 0.5 * (value - mean - rate) ** 2 > rng.standard_exponential():
            return value


def draw_latent(rng: np.random.Generator, data: Floats, eta: Floats, latent: Floats) -> None:
    """L | η, y: truncated Gaussians."""
    for i in range(len(eta)):
        sign = 2 * data[0, i] - 1
        latent[i] = sign * positive_normal(rng, sign * eta[i])
