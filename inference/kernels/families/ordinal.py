"""The cumulative logit likelihood. `data[0]` is the class, and the parameters are the gaps.

With F the logistic function, a class between the cut points a and b has the probability
F(b - η) · F(η - a) · (1 - exp(a - b)). The last factor is free of η.
"""

import math

from bayesieve.inference.kernels.elementary import exp, log
from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats
from bayesieve.models.families.ordinal import MEAN_GAP


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ log F(b - η) + log F(η - a). The first class has no a, and the last no b."""
    y, gaps, total = data[0], len(parameters), 0.0
    cut = 0.0  # the first, such that their mean is 0
    for k in range(gaps):
        cut -= parameters[k] * (gaps - k) / (gaps + 1)
    for i in range(len(eta)):  # for now, `slope` holds a and `curve` holds b
        slope[i], curve[i] = -math.inf, math.inf
    for k in range(gaps + 1):
        for i in range(len(eta)):
            slope[i], curve[i] = cut if y[i] == k + 1 else slope[i], cut if y[i] == k else curve[i]
        cut += parameters[k] if k < gaps else 0.0
    for i in range(len(eta)):
        at, scale = real_eta(data, eta, i), root(data, i)
        under, over = exp(slope[i] - at), exp(at - curve[i])
        total -= scale * scale * log((1 + under) * (1 + over))
        below, above = 1 / (1 + under), 1 / (1 + over)
        slope[i], curve[i] = scale * (above - below), below * (1 - below) + above * (1 - above)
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
