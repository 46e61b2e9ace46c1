"""A whole model, written in PyMC."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesieve.models.checks import InputError
from bayesieve.models.effects import Factor
from bayesieve.models.model import Regression
from bayesieve.models.pymc import distributions, terms
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term


def build(model: Regression) -> pm.Model:
    """The model as a `pm.Model`. Each free variable carries the selection term as `tag.term`."""
    if model.interactions:
        raise InputError(
            "With interactions the number of coefficients changes with the subset's rank, so the "
            "model has no PyMC form. bs.sample and bs.exact take it as it is."
        )
    coords = {"row": range(len(model.X)), "covariate": list(model.design.covariate_names)}
    with pm.Model(model=None, coords=coords) as built:
        sigma = distributions.log_uniform("sigma") if model.family.has_sigma else None
        term = terms.built_in(model, distributions.g_of("g", model.slab), sigma)
        eta = term.effect + _always_in(model, term)
        for factor in model.factors:
            eta += _random_effect(factor, 1.0 if sigma is None else sigma)
        if model.offset is not None:
            eta += model.offset
        shape = {"shape": len(model.X), "dims": "row"}
        model.family.weighted_to_pymc(model.response, model.weights, eta, sigma, **shape)
    for variable in built.free_RVs:
        variable.tag.term = term
    term.subset.tag.whole = {*built.basic_RVs, *built.potentials}
    return built


def _always_in(model: Regression, term: Term) -> Tensor:
    """α + Wδ, with δ per standard deviation of W. `covariate_coef` is the effect at fixed X."""
    W = model.design.fixed(model.design.training)[:, int(model.intercept) :]
    prior = pm.Flat if model.intercept_sd is None else partial(pm.Normal, sigma=model.intercept_sd)
    centred = {} if model.intercept_sd is None else {"mu": np.float64(model.intercept_centre)}
    alpha = prior("intercept", **centred) if model.intercept else 0.0
    if not W.size:
        return alpha
    delta = prior("delta", shape=W.shape[1], dims="covariate")
    shift = terms.covariate_shift(model, term.subset, term.beta)
    adjusted = delta / model.design.projection.w_sd + shift
    pm.Deterministic("covariate_coef", adjusted, dims="covariate")
    return alpha + pt.dot(W, delta)


def _random_effect(factor: Factor, sigma: Tensor) -> Tensor:
    """ZU, for one factor."""
    shape = factor.shape
    if factor.covariance_prior is None:
        variance = pm.InverseGamma(factor.covariance_name, *np.array(factor.variance_prior))
        effects = pm.Normal(factor.effects_name, 0.0, sigma * pt.sqrt(variance), shape=shape)
    else:
        covariance = distributions.inverse_wishart(factor.covariance_name, *factor.covariance_prior)
        effects = pm.MvNormal(
            factor.effects_name, np.zeros(shape[1]), sigma**2 * covariance, shape=shape
        )
    return (effects.reshape((len(factor.levels), -1))[factor.codes] * factor.design).sum(axis=1)
