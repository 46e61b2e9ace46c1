"""The probit likelihood with weights. A weighted row has no one latent variable to draw."""

from bayesieve.inference.kernels.families.probit import log_cdfs
from bayesieve.models.checks import Floats


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ w log Φ(±η)."""
    return log_cdfs(data, eta, slope, curve, True)
