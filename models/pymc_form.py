"""The two models, written in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesieve.models import distributions, terms
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError
from bayesieve.models.distributions import Tensor
from bayesieve.models.effects import Factor
from bayesieve.models.probit import ProbitMixed
from bayesieve.models.terms import Term


def build(model: Regression) -> pm.Model:
    """The model as a `pm.Model`. Each free variable carries the selection term as `tag.term`."""
    if model.interactions:
        raise InputError(
            "With interactions the number of coefficients changes with the subset's rank, so the "
            "model has no PyMC form. bs.sample and bs.exact take it as it is."
        )
    coords = {"row": range(len(model.X)), "covariate": list(model.covariate_names)}
    with pm.Model(model=None, coords=coords) as built:
        term = _probit(model) if isinstance(model, ProbitMixed) else _linear(model)
    for variable in built.free_RVs:
        variable.tag.term = term
    term.subset.tag.whole = {*built.basic_RVs, *built.potentials}
    return built


def _probit(model: ProbitMixed) -> Term:
    term = terms.built_in(model, model.g, None)
    mean = term.effect + _always_in(model, term, pm.Normal, sigma=model.intercept_sd)
    mean += sum(_random_effect(factor, 1.0) for factor in model.factors)
    rows = {"shape": len(model.X), "dims": "row"}
    y = distributions.Probit("y", mean, model.response, **rows)
    distributions.latent_given_sign("L", mean, y, model.response, **rows)
    return term


def _linear(model: Regression) -> Term:
    sigma, g = distributions.log_uniform("sigma"), model.g
    if g == "zellner-siow":
        g = pm.InverseGamma("g", 0.5, len(model.X) / 2)
    elif g == "hyper-g":
        g = distributions.hyper_g("g")
    term = terms.built_in(model, g, sigma)
    mean = term.effect + _always_in(model, term, pm.Flat)
    mean += sum(_random_effect(factor, sigma) for factor in model.factors)
    pm.Normal("y", mean, sigma, observed=model.response, shape=len(model.X), dims="row")
    return term


def _always_in(model: Regression, term: Term, prior: Tensor, **parameters: float) -> Tensor:
    """α + Wδ, with δ per standard deviation of W. `covariate_coef` is the effect at fixed X."""
    W = model.fixed_design(model.training)[:, int(model.intercept) :]
    alpha = prior("intercept", **parameters) if model.intercept else 0.0
    if not W.size:
        return alpha
    delta = prior("delta", shape=W.shape[1], dims="covariate", **parameters)
    adjusted = delta / model.projection.w_sd + terms.covariate_shift(model, term.subset, term.beta)
    pm.Deterministic("covariate_coef", adjusted, dims="covariate")
    return alpha + pt.dot(W, delta)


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
