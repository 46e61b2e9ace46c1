"""The probit likelihood, and draws of its latent variable."""

import math

import numpy as np
from scipy.special import log_ndtr

from bayesieve.inference.kernels.compile import hot
from bayesieve.models.checks import Floats

_LOW, _HIGH, _PER_UNIT = -24.0, 8.5, 8


def _pieces() -> Floats:
    """Quintics that match log Φ at six Chebyshev points of each piece, to about 1e-11."""
    nodes = (1 - np.cos(np.pi * np.arange(6) / 5)) / 2
    starts = np.arange((_HIGH - _LOW) * _PER_UNIT + 1)
    values = log_ndtr(_LOW + (starts + nodes[:, None]) / _PER_UNIT)
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes, increasing=True), values).T)


_PIECES = _pieces()


@hot
def log_cdf(x: float) -> tuple[float, float]:
    """log Φ(x) and its slope."""
    if not x > _LOW:  # the asymptotic series of Mills' ratio
        w = 1 / (x * x)
        slope = -x / (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w))))
        return -0.5 * x * x - math.log(slope * math.sqrt(2 * math.pi)), slope
    position = (min(x, _HIGH) - _LOW) * _PER_UNIT
    piece = int(position)
    c, t = _PIECES[np.uint64(piece)], position - piece
    value = c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * c[5]))))
    slope = c[1] + t * (2 * c[2] + t * (3 * c[3] + t * (4 * c[4] + t * 5 * c[5])))
    return value, slope * _PER_UNIT


@hot
def log_likelihood(
    probit: bool, response: Floats, noise: float, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """log p(y | η) up to a constant. Fills in its slope, and minus its second derivative."""
    total = 0.0
    if probit:
        for i in range(len(eta)):
            x = response[i] * eta[i]
            value, ratio = log_cdf(x)
            total += value
            slope[i], curve[i] = response[i] * ratio, ratio * (ratio + x)
    else:
        for i in range(len(eta)):
            slope[i], curve[i] = (response[i] - eta[i]) / noise, 1 / noise
            total -= 0.5 * slope[i] * (response[i] - eta[i])
    return total


@hot
def positive_normal(rng: np.random.Generator, mean: float) -> float:
    """N(mean, 1) given that it is positive; far in the tail by Robert's exponential proposal."""
    if mean > -0.3:
        while True:
            value = mean + rng.standard_normal()
            if value > 0:
                return value
    rate = (math.sqrt(mean * mean + 4) - mean) / 2
    while True:
        value = rng.standard_exponential() / rate
        if not 0.5 * (value - mean - rate) ** 2 > rng.standard_exponential():
            return value
