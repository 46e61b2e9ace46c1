"""Draws of all parameters, and the coefficients and predictions that follow from them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.inference.results.records import record
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.families.base import Family, Parameters
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.projection import Rows, blocks, product_design

_WIDER_WITH_PRODUCTS = 16
"""With interactions each block of rows refits every subset, so it has this many times the rows."""


@record
@dataclass(frozen=True, eq=False)
class Draws:
    """S equally likely draws. Every array has the draws on its first axis."""

    subset: Ints  # (S, slots): sorted column indices, padded with -1
    beta: Floats  # (S, slots): on the columns of `model.design.matrix()`, 0 in padding
    fixed: Floats  # (S, k): on the columns of `model.design.fixed`
    effects: Floats  # (S, Q): U, factor by factor and level by level, on the response's scale
    covariance: Floats  # (S, ...): per factor, one variance or a flattened matrix; in units of σ²
    sigma: Floats  # (S,): 1 in a family without one
    g: Floats  # (S,)
    parameters: Floats  # (S, ...): the family's own, in the order of their names

    def of_family(self, family: Family) -> Parameters:
        """(S, 1) each: σ and the family's own parameters, by name."""
        named = dict(zip(family.parameters, self.parameters.T[:, :, None], strict=True))
        return named | {"sigma": self.sigma[:, None]} if family.has_sigma else named

    def take(self, which: Array | slice) -> Draws:
        """Some of the draws."""
        return Draws(*(getattr(self, field.name)[which] for field in fields(self)))

    def thinned(self, most: int) -> Draws:
        """At most this many, evenly spaced."""
        return self.take(slice(None, None, -(-len(self.g) // most)))

    def trimmed(self) -> Draws:
        """Without the slots that no draw fills."""
        width = max(1, int((self.subset >= 0).any(axis=0).sum()))
        return replace(self, subset=self.subset[:, :width], beta=self.beta[:, :width])

    def sparse_beta(self) -> tuple[Ints, Any]:
        """The k columns that some draw holds, and their coefficients as a sparse (S, k) matrix."""
        from scipy.sparse import csr_array

        draw, slot = np.nonzero(self.subset >= 0)
        columns, position = np.unique(self.subset[draw, slot], return_inverse=True)
        shape = len(self.g), len(columns)
        return columns, csr_array((self.beta[draw, slot], (draw, position)), shape)

    def by_factor(self, model: Regression) -> list[tuple[Floats, Floats]]:
        """Per factor: U as (S, levels, terms), and its variance (S,) or covariance (S, t, t)."""
        parts, start, first = [], 0, 0
        for factor in model.factors:
            t = len(factor.terms)
            shape = () if factor.covariance_prior is None else (t, t)
            last = first + int(np.prod(shape))
            effects = self.effects[:, start : start + factor.size].reshape(len(self.g), -1, t)
            parts.append((effects, self.covariance[:, first:last].reshape(-1, *shape)))
            start, first = start + factor.size, last
        return parts


def coefficient_moments(model: Candidates, draws: Draws) -> tuple[Floats, Floats]:
    """Mean and standard deviation of each column's coefficient, on the user's scale."""
    used = draws.subset >= 0
    columns, beta = draws.subset[used], draws.beta[used]
    p, count = len(model.design.coded), len(used)
    length = model.design.projection.length
    mean = np.bincount(columns, beta, p) / count
    square = np.bincount(columns, beta**2, p) / count
    return mean / length, np.sqrt(np.maximum(square - mean**2, 0)) / length


def _random_part(model: Regression, draws: Draws, rows: Rows) -> tuple[Floats, Floats]:
    """(S, n) each: ZU for the known levels, and its variance for the new ones."""
    mean, variance = np.zeros((2, len(draws.g), len(rows.index)))
    for factor, (effects, covariance) in zip(rows.factors, draws.by_factor(model), strict=True):
        known = factor.design * (factor.codes >= 0)[:, None]
        for term, values in enumerate(known.T):
            mean += effects[:, factor.codes, term] * values
        new = factor.design - known
        if covariance.ndim == 1:
            variance += covariance[:, None] * (new**2).sum(axis=1)
        else:
            variance += np.einsum("sab,na,nb->sn", covariance, new, new, optimize=True)
    return mean, variance * draws.sigma[:, None] ** 2


def with_products(model: Regression, draws: Draws, rows: Rows) -> tuple[Draws, Floats]:
    """Draw the coefficients of a model with interactions, given the rest of each draw.

    Returns the draws with their main effects in `beta`, and the whole term on `rows`, (S, n).
    The generator is fixed, so every call sees the same coefficients.
    """
    rng = np.random.default_rng(0)
    beta, term = np.zeros(draws.subset.shape), np.zeros((len(draws.g), len(rows.index)))
    subsets, which = np.unique(draws.subset, axis=0, return_inverse=True)
    grouped = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    for padded, alike in zip(subsets, grouped, strict=True):
        subset, some = padded[padded >= 0], draws.take(alike)
        design, new = product_design(model.design.projection, model.design.training, subset, rows)
        basis, triangle = np.linalg.qr(design.T)
        residual = model.residual - _random_part(model, some, model.design.training)[0]
        shrink = (some.g / (1 + some.g))[:, None]
        noise = rng.standard_normal((len(alike), len(design))) * some.sigma[:, None]
        whitened = shrink * (residual @ basis) + np.sqrt(shrink) * noise
        coefficients = np.linalg.solve(triangle, whitened.T).T
        beta[alike, : len(subset)] = coefficients[:, : len(subset)]
        term[alike] = coefficients @ new
    return replace(draws, beta=beta), term


def fixed_part(model: Regression, draws: Draws, rows: Rows) -> Floats:
    """(S, n): the linear predictor without the random effects."""
    if model.interactions:
        term = with_products(model, draws, rows)[1]
    else:
        columns, beta = draws.sparse_beta()
        term = beta @ model.design.projection.design(rows, columns)
    return np.asarray(term + draws.fixed @ model.design.fixed(rows).T)


def linear_predictor(model: Regression, draws: Draws, rows: Rows) -> tuple[Floats, Floats]:
    """(S, n) each: the linear predictor, and the variance from new levels and absent columns."""
    random, variance = _random_part(model, draws, rows)
    if model.design.is_relative:  # as the columns are centred, so that the average row has η = 0
        random -= _average_effect(model, draws)[:, None]
    return fixed_part(model, draws, rows) + random + rows.offset, variance + rows.variance


def _average_effect(model: Regression, draws: Draws) -> Floats:
    """(S,): the mean of ZU and the offset over the training rows."""
    shares = model.design.weights / model.design.count
    total = np.full(len(draws.g), np.sum(shares * model.design.training.offset))
    for factor, (effects, _) in zip(model.factors, draws.by_factor(model), strict=True):
        for term, values in enumerate(factor.design.T):
            total += effects[:, :, term] @ np.bincount(
                factor.codes, shares * values, len(factor.levels)
            )
    return total


def family_parameters(model: Regression, draws: Draws, rng: np.random.Generator) -> Parameters:
    """All that y depends on beside η, with draws of the baseline of a partial likelihood."""
    if not model.family.is_partial:
        return draws.of_family(model.family)
    eta = linear_predictor(model, draws, replace(model.design.training, offset=0.0))[0]
    return model.likelihood.baseline(eta, rng)


def adjusted_effects(model: Regression, draws: Draws) -> tuple[Floats, Floats]:
    """The predictor at the average of X and W, (S,), and its slope in each covariate, (S, k).

    They are not `draws.fixed`. That holds the coefficients beside X̃, which has W projected out,
    so δ takes over what W shares with the selected columns and with their products.
    """
    projection, k = model.design.projection, len(model.design.covariate_names)
    steps = np.vstack([np.zeros(k), np.diag(projection.w_sd)])
    X = np.broadcast_to(projection.mean, (k + 1, len(model.design.coded)))
    rows = Rows(pd.RangeIndex(k + 1), X, projection.w_mean + steps, ())
    eta = fixed_part(model, draws, rows)
    return eta[:, 0], (eta[:, 1:] - eta[:, :1]) / projection.w_sd


def _in_blocks(model: Regression, draws: Draws, rows: Rows) -> list[Rows]:
    """Few rows at a time, to stay in cache."""
    width = len(draws.g) // _WIDER_WITH_PRODUCTS if model.interactions else len(draws.g)
    width *= max(1, len(model.labels or ()) - 1)
    return [rows.take(block) for block in blocks(len(rows.index), width)]


def predict_mean(model: Regression, draws: Draws, rows: Rows) -> Floats:
    """The family's prediction, with the effects of new levels integrated over."""
    means, parameters = [], draws.of_family(model.family)
    for block in _in_blocks(model, draws, rows):
        means.append(model.family.predict(*linear_predictor(model, draws, block), parameters))
    return np.concatenate(means)


def shared_noise(draws: Draws) -> Floats:
    """(S, 1) deviates for new levels. The rows share them, so that none depends on the others."""
    return np.random.default_rng(0).standard_normal((len(draws.g), 1))


def predict_quantiles(model: Regression, draws: Draws, rows: Rows, levels: Floats) -> Floats:
    """(levels, n, ...): quantiles of a new y, or of its mean, a new level's effect included."""
    noise, parts = shared_noise(draws), []
    for block in _in_blocks(model, draws, rows):
        eta, variance = linear_predictor(model, draws, block)
        parameters = draws.of_family(model.family)
        parts.append(model.family.quantiles(eta, variance, parameters, noise, levels))
    return np.concatenate(parts, axis=1)
