"""Student's t likelihood. Its parameter is ν - 1, and `noise` is σ²."""

import math

from bayesieve.inference.kernels.elementary import log
from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats
from bayesieve.models.families.student import FREEDOM_PRIOR

_SHAPE, _RATE = FREEDOM_PRIOR


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """-(ν + 1)/2 Σ log(1 + (y - η)² / νσ²).

    The true curvature is negative at an outlier. The stand-in is the row's weight in reweighted
    least squares, scaled so that its mean is Fisher's information.
    """
    y, nu, total = data[0], 1 + parameters[0], 0.0
    for i in range(len(eta)):
        residual, scale = y[i] - real_eta(data, eta, i), root(data, i)
        spread = 1 + residual * residual / (nu * noise)
        pull = (nu + 1) / (nu * noise * spread)
        total += scale * scale * log(spread)
        slope[i], curve[i] = scale * pull * residual, pull * (nu + 1) / (nu + 3)
    return float(-0.5 * (nu + 1) * total)


def log_remainder(data: Floats, parameters: Floats) -> float:
    """The density's constant but for σ, and the gamma prior."""
    nu, count = 1 + parameters[0], 0.0
    for i in range(data.shape[1]):
        count += root(data, i) ** 2
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(nu)
    return float(count * constant + (_SHAPE - 1) * math.log(parameters[0]) - _RATE * parameters[0])
