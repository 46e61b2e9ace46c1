"""The posterior predictive distribution on new rows: draws, densities and survival curves."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesieve.inference.results.draws import (
    Draws,
    family_parameters,
    linear_predictor,
    shared_noise,
)
from bayesieve.models import effects
from bayesieve.models.checks import Array, Floats, InputError, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows, blocks

_MOST_DRAWS = 4000
"""For a density or a curve, whose own uncertainty is then far above that from the draws."""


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
    if rows.variance:
        eta += np.sqrt(rows.variance) * rng.standard_normal(eta.shape)
    return model.family.draw(eta, family_parameters(model, draws, rng), rng)


def _with_new_levels(model: Regression, draws: Draws, rows: Rows) -> Floats:
    """(S, n): η, with a draw of each new level's effect."""
    eta, variance = linear_predictor(model, draws, rows)
    return np.asarray(eta + np.sqrt(variance) * shared_noise(draws))


def log_densities(model: Regression, draws: Draws, rows: Rows, y: Floats) -> Floats:
    """(n,): the log of each new y's predictive density."""
    draws, logs = draws.thinned(_MOST_DRAWS), np.empty(len(y))
    for block in blocks(len(y), len(draws.g)):
        eta = _with_new_levels(model, draws, rows.take(block))
        each = model.family.log_likelihood(y[block], eta, draws.of_family(model.family))
        logs[block] = logsumexp(each, axis=0) - np.log(len(each))
    return logs


def survival_curves(
    model: Regression, draws: Draws, rows: Rows, times: Any, levels: Floats
) -> tuple[Floats, Floats]:
    """The T times; and (1 + levels, T, n): the mean and the quantiles of outliving each."""
    if not model.family.is_partial:
        raise InputError(f"A {model.family.name} model has no survival curves. Use predict.")
    draws = draws.thinned(_MOST_DRAWS)
    baseline = family_parameters(model, draws, np.random.default_rng(1))
    times = np.union1d(0, baseline["times"]) if times is None else _checked_times(model, times)
    log_hazard = np.pad(baseline["log_hazard"], ((0, 0), (1, 0)), constant_values=-np.inf)
    log_hazard = log_hazard[:, np.searchsorted(baseline["times"], times, side="right")]
    curves = np.empty((1 + len(levels), len(times), len(rows.index)))
    for block in blocks(len(rows.index), log_hazard.size):
        eta = _with_new_levels(model, draws, rows.take(block))
        with np.errstate(over="ignore"):
            drawn = np.exp(-np.exp(log_hazard[:, :, None] + eta[:, None]))
        curves[0, :, block] = drawn.mean(axis=0)
        if len(levels):
            curves[1:, :, block] = np.quantile(drawn, levels, axis=0)
    return times, curves


def _checked_times(model: Regression, times: Any) -> Floats:
    given, last = np.atleast_1d(times), model.response[model.design.weights > 0, 0].max()
    is_numbers = given.ndim == 1 and given.size and given.dtype.kind in "iuf"
    if not is_numbers or not ((given >= 0) & (given <= last)).all():
        raise InputError(
            f"times must be numbers from 0 to {last:g}, the longest follow-up, not {times!r}. "
            "Cox's model says nothing about later times."
        )
    return np.asarray(given, float)


def _levels(model: Regression, rows: Rows, groups: Any) -> list[Ints]:
    """Per factor, a number for each row's level. A row without a label has a level of its own."""
    given = model.design.new_groups(groups, rows.index)[1]
    levels: list[Ints] = [np.arange(len(rows.index)) for _ in rows.factors]
    for number, effect in enumerate(given):
        if effect.groups is not None or effect.Z is not None:
            levels[number] = effects.factors((effect,), model.variance_prior)[0].codes
    return levels
