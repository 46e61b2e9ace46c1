"""Logistic regression: P(y = 1) = 1 / (1 + exp(-η)), so a coefficient is a log odds ratio."""

from typing import Any

import numpy as np
from scipy.special import expit

from bayesieve.models.checks import Floats
from bayesieve.models.families.base import Parameters
from bayesieve.models.families.binary import Binary


class Logit(Binary):
    """It has no latent variable, so the sampler moves under the likelihood itself."""

    name = "logit"
    scale = "log-odds scale"
    ratio = "odds ratio"

    def inverse_link(self, eta: Floats) -> Floats:
        """The logistic function."""
        return np.asarray(expit(eta))

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """-log(1 + exp(∓η)), in a form that cannot overflow."""
        margin = (2 * y - 1) * eta
        return np.asarray(np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin))))

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """y less its mean, and its variance."""
        mean = expit(eta)
        return y - mean, mean * (1 - mean)

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ Bernoulli(logistic(η))."""
        import pymc as pm

        pm.Bernoulli("y", logit_p=eta, observed=y.astype(np.int64), **shape)
