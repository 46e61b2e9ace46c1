"""The negative binomial's compiled twin. `data[0]` holds the counts."""

import math


def log_likelihood(data, noise, parameters, eta, slope, curve):
    y, r, total = data[0], parameters[0], 0.0
    for i in range(len(eta)):
        mean = math.exp(eta[i])
        total += y[i] * eta[i] - (r + y[i]) * math.log(r + mean)
        slope[i] = r * (y[i] - mean) / (r + mean)
        curve[i] = r * mean * (r + y[i]) / (r + mean) ** 2
    return total


def log_remainder(data, parameters):
    y, r = data[0], parameters[0]
    total = 2 * math.log(r) - r  # the prior
    for i in range(len(y)):
        total += math.lgamma(y[i] + r) - math.lgamma(r) + r * math.log(r)
    return total
