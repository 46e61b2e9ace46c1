"""A family that the package does not know, with a parameter of its own: the negative binomial."""

import numpy as np
from scipy import stats

from bayesieve.models.families.base import Family, Response


class NegativeBinomial(Family):
    """y has the mean exp(η) and the variance mean + mean² / r, with r ~ Gamma(3, 1)."""

    name = "own-counts"
    scale = "log scale"
    parameters = ("r",)
    kernel = "own_family.kernel"

    def code(self, y, positive, design):
        self.refuse_positive(positive)
        return Response(y.to_numpy(float))

    def inverse_link(self, eta):
        return np.exp(eta)

    def log_likelihood(self, y, eta, parameters):
        r = parameters["r"]
        return stats.nbinom.logpmf(y, r, r / (r + np.exp(eta)))

    def derivatives(self, y, eta, parameters):
        r, mean = parameters["r"], np.exp(eta)
        return r * (y - mean) / (r + mean), r * mean * (r + y) / (r + mean) ** 2

    def log_prior(self, parameters):
        return stats.gamma.logpdf(parameters["r"], 3)

    def draw(self, eta, parameters, rng):
        r = parameters["r"]
        return rng.negative_binomial(r, r / (r + np.exp(eta)))

    def scores(self, y, mean, weights):
        return {"mae": float(np.abs(y - mean).mean())}

    def to_pymc(self, y, eta, sigma, **shape):
        import pymc as pm

        r = pm.Gamma("r", 3, 1)
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=r, observed=y.astype(int), **shape)
