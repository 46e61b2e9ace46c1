"""The two models, written in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesieve.models import distributions
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError
from bayesieve.models.distributions import Tensor
from bayesieve.models.effects import Factor
from bayesieve.models.probit import ProbitMixed


def build(model: Regression) -> pm.Model:
    """The model as a `pm.Model`. Each free variable carries the selection term as `tag.term`."""
    if model.interactions:
        raise InputError(
            "With interactions the number of coefficients changes with the subset's rank, so the "
            "model has no PyMC form. bs.sample and bs.exact take it as it is."
        )
    with pm.Model(model=None) as built:
        term = _probit(model) if isinstance(model, ProbitMixed) else _linear(model)
    for variable in built.free_RVs:
        variable.tag.term = term
    term.subset.tag.whole = {*built.basic_RVs, *built.potentials}
    return built


def _probit(model: ProbitMixed) -> distributions.Term:
    term = distributions.term("", model, model.g, None)
    mean = term.effect + _always_in(model, pm.Normal, sigma=model.intercept_sd)
    mean += sum(_random_effect(factor, 1.0) for factor in model.factors)
    latent = pm.Normal("L", mean, 1.0, initval=2 * model.response - 1)
    distributions.sign_of("y", latent, model.response)
    return term


def _linear(model: Regression) -> distributions.Term:
    sigma, g = pm.HalfFlat("sigma"), model.g
    pm.Potential("sigma_prior", -pt.log(sigma))
    if g == "zellner-siow":
        g = pm.InverseGamma("g", 0.5, len(model.X) / 2)
    elif g == "hyper-g":
        g = pm.HalfFlat("g")
        pm.Potential("g_prior", np.log(0.5) - 1.5 * pt.log1p(g))
    term = distributions.term("", model, g, sigma)
    mean = term.effect + _always_in(model, pm.Flat)
    mean += sum(_random_effect(factor, sigma) for factor in model.factors)
    pm.Normal("y", mean, sigma, observed=model.response)
    return term


def _always_in(model: Regression, prior: Tensor, **parameters: float) -> Tensor:
    """α + Wδ, with δ per standard deviation of W."""
    W = model.fixed_design(model.training)[:, int(model.intercept) :]
    alpha = prior("intercept", **parameters) if model.intercept else 0.0
    return alpha + (pt.dot(W, prior("delta", shape=W.shape[1], **parameters)) if W.size else 0.0)


def _random_effect(factor: Factor, sigma: Tensor) -> Tensor:
    """ZU, for one factor."""
    name, shape = factor.key, factor.shape
    if factor.covariance_prior is None:
        variance = pm.InverseGamma(f"variance_{name}", *np.array(factor.variance_prior))
        effects = pm.Normal(f"U_{name}", 0.0, sigma * pt.sqrt(variance), shape=shape)
    else:
        covariance = distributions.inverse_wishart(f"covariance_{name}", *factor.covariance_prior)
        effects = pm.MvNormal(f"U_{name}", np.zeros(shape[1]), sigma**2 * covariance, shape=shape)
    return (effects.reshape((len(factor.levels), -1))[factor.codes] * factor.design).sum(axis=1)
