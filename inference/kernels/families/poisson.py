"""The Poisson likelihood, with a log link."""

from bayesieve.inference.kernels.elementary import exp
from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ yη - exp(η)."""
    y, total = data[0], 0.0
    for i in range(len(eta)):
        log_mean, scale = real_eta(data, eta, i), root(data, i)
        mean = exp(log_mean)
        total += scale * scale * (y[i] * log_mean - mean)
        slope[i], curve[i] = scale * (y[i] - mean), mean
    return total
