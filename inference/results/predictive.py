"""Posterior predictive draws of the response on new rows."""

from typing import Any

import numpy as np

from bayesieve.inference.results.draws import Draws, linear_predictor
from bayesieve.models import effects
from bayesieve.models.checks import Array, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows


def draw_new_rows(
    model: Regression, draws: Draws, rows: Rows, groups: Any, rng: np.random.Generator
) -> Array:
    """(S, n): one y per draw and row. Rows that share a new level share its effect."""
    eta = linear_predictor(model, draws, rows)[0]
    parts = zip(rows.factors, _levels(model, rows, groups), draws.by_factor(model), strict=True)
    for factor, levels, (_, covariance) in parts:
        new = factor.codes < 0
        distinct, level = np.unique(levels[new], return_inverse=True)
        drawn = rng.standard_normal((len(eta), len(distinct), len(factor.terms)))
        if covariance.ndim == 1:
            drawn *= np.sqrt(covariance)[:, None, None]
        else:
            drawn = drawn @ np.linalg.cholesky(covariance).mT
        for term, values in enumerate(factor.design[new].T):
            eta[:, new] += draws.sigma[:, None] * drawn[:, level, term] * values
    return model.family.draw(eta, draws.of_family(model.family), rng)


def _levels(model: Regression, rows: Rows, groups: Any) -> list[Ints]:
    """Per factor, a number for each row's level. A row without a label has a level of its own."""
    given = model.design.new_groups(groups, rows.index)[1]
    levels: list[Ints] = [np.arange(len(rows.index)) for _ in rows.factors]
    for number, effect in enumerate(given):
        if effect.groups is not None or effect.Z is not None:
            levels[number] = effects.factors((effect,), model.variance_prior)[0].codes
    return levels
