"""The cumulative logit likelihood. `data[0]` is the class, and the parameters are the gaps.

With F the logistic function, a class between the cut points a and b has the probability
F(b - η) · F(η - a) · (1 - exp(a - b)). The last factor is free of η.
"""

import math

from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats
from bayesieve.models.families.ordinal import MEAN_GAP

_FARTHEST = 300.0
"""No exponent goes beyond this, so that the product of a row's two factors is finite."""


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ log F(b - η) + log F(η - a). The first class has no a, and the last no b."""
    y, gaps, total = data[0], len(parameters), 0.0
    lowest = 0.0  # the first cut point, such that their mean is 0
    for k in range(gaps):
        lowest -= parameters[k] * (gaps - k) / (gaps + 1)
    for i in range(len(eta)):
        own, at, scale = int(y[i]), real_eta(data, eta, i), root(data, i)
        lower = upper = lowest
        for k in range(gaps):
            lower += parameters[k] if k + 1 < own else 0.0
            upper += parameters[k] if k < own else 0.0
        over = math.exp(min(at - upper, _FARTHEST)) if own <= gaps else 0.0
        under = math.exp(min(lower - at, _FARTHEST)) if own > 0 else 0.0
        total -= scale * scale * math.log((1 + over) * (1 + under))
        if max(over, under) >= math.exp(_FARTHEST):
            total = -math.inf
        down, up = over / (1 + over), under / (1 + under)
        slope[i], curve[i] = scale * (up - down), down * (1 - down) + up * (1 - up)
    return total


def log_remainder(data: Floats, parameters: Floats) -> float:
    """Σ log(1 - exp(-gap)) over the rows of the inner classes, and the exponential priors."""
    y, total = data[0], 0.0
    for k in range(len(parameters)):
        count = 0.0
        for i in range(len(y)):
            count += root(data, i) ** 2 if y[i] == k + 1 else 0.0
        total += count * math.log(-math.expm1(-parameters[k])) - parameters[k] / MEAN_GAP
    return float(total)
