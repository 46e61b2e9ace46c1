"""The response given the draws: its log likelihood, and new values of it."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from bayesieve.inference.draws import Draws, linear_predictor
from bayesieve.models import effects
from bayesieve.models.base import Regression
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.design import Rows
from bayesieve.models.linear import Linear


def log_likelihood(model: Regression, eta: Floats, sigma: Floats) -> Floats:
    """(S, n): log p(y | η, σ) of the training rows, with the latent L integrated out."""
    if isinstance(model, Linear):
        squares = ((model.response - eta) / sigma[:, None]) ** 2
        return np.asarray(-0.5 * (squares + np.log(2 * np.pi * sigma[:, None] ** 2)))
    return np.asarray(log_ndtr((2 * model.response - 1) * eta))


def draw_response(model: Regression, eta: Floats, sigma: Floats, rng: np.random.Generator) -> Array:
    """(S, n): one y for each η; 0 or 1 in the probit model."""
    latent = rng.normal(eta, sigma[:, None])
    return latent if isinstance(model, Linear) else (latent > 0).astype(np.int8)


def draw_new_rows(
    model: Regression, draws: Draws, rows: Rows, groups: Any, rng: np.random.Generator
) -> Array:
    """(S, n): one y per draw and row. Rows that share a new level share its effect."""
    eta = linear_predictor(model, draws, rows)[0]
    parts = zip(rows.factors, _levels(model, rows, groups), draws.by_factor(model), strict=True)
    for factor, levels, (_, spread) in parts:
        new = factor.codes < 0
        distinct, level = np.unique(levels[new], return_inverse=True)
        drawn = rng.standard_normal((len(eta), len(distinct), len(factor.terms)))
        if spread.ndim == 1:
            drawn *= np.sqrt(spread)[:, None, None]
        else:
            drawn = drawn @ np.linalg.cholesky(spread).mT
        for term, values in enumerate(factor.design[new].T):
            eta[:, new] += draws.sigma[:, None] * drawn[:, level, term] * values
    return draw_response(model, eta, draws.sigma, rng)


def _levels(model: Regression, rows: Rows, groups: Any) -> list[Ints]:
    """Per factor, a number for each row's level. A row without a label has a level of its own."""
    n = len(rows.index)
    given = effects.as_effects([groups] * n if np.isscalar(groups) else groups, rows.index)
    by_position: list[Ints] = [np.arange(n) for _ in rows.factors]
    by_name = {}
    for position, effect in enumerate(given):
        if effect.groups is not None or effect.Z is not None:
            (factor,) = effects.factors((effect,), model.variance_prior)
            by_position[position] = by_name[frozenset(factor.name.split(":"))] = factor.codes
    # Factors are matched as `effects.on_new_rows` matches them: by name if all are named.
    names = [frozenset(factor.name.split(":")) for factor in rows.factors]
    return [by_name[name] for name in names] if set(names) <= set(by_name) else by_position
