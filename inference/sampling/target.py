"""A model, laid out as the arrays that the kernels read."""

import numpy as np

from bayesieve.inference.kernels import types
from bayesieve.inference.kernels.likelihood import FamilyKernel, functions_of
from bayesieve.inference.kernels.types import Factors, PriorTables, SlabTable, Target
from bayesieve.models.base import Candidates, Regression
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.design import blocks
from bayesieve.models.effects import Factor
from bayesieve.models.knowledge import ScoreTable
from bayesieve.models.linear import Linear
from bayesieve.models.probit import ProbitMixed

_MOST_COMPANIONS = 24
"""Factors move together with β while their effects number no more than this."""

_KINDS = {"cover": types.COVER, "distance": types.DISTANCE, "edges": types.EDGES}


def _plain(values: object, dtype: type = float) -> Array:
    """A writable array in C order: any other kind would make numba compile everything again."""
    return np.array(values, dtype, order="C")


def tilted(target: Target, score: ScoreTable, strength: float) -> Target:
    """The target under one knowledge score at one strength."""
    row, table = _plain(score.index, np.int64), np.require(score.table, None, ["C", "W"])
    kind, strength = _KINDS[score.kind], float(strength)
    prior = target.prior._replace(kind=kind, row=row, table=table, strength=strength)
    return target._replace(prior=prior)


def _starts(first: int, lengths: list[int]) -> Ints:
    return np.cumsum([first, *lengths], dtype=np.int64)


def _wishart(factor: Factor) -> tuple[float, Floats]:
    if factor.covariance_prior is not None:
        return factor.covariance_prior
    shape, scale = np.array(factor.variance_prior)
    return 2 * shape, np.array([[2 * scale]])


def _factors(factors: tuple[Factor, ...], fixed: int, n: int) -> Factors:
    priors, sizes = [_wishart(factor) for factor in factors], [factor.size for factor in factors]
    companion, order = np.zeros(len(factors), bool), np.argsort(sizes, kind="stable")
    companion[order] = np.cumsum(np.array(sizes)[order]) <= _MOST_COMPANIONS
    return Factors(
        codes=_plain([factor.codes for factor in factors], np.int64).reshape(-1, n),
        design=_plain([term for factor in factors for term in factor.design.T]).reshape(-1, n),
        terms=_starts(0, [len(factor.terms) for factor in factors]),
        effects=_starts(fixed, sizes),
        entries=_starts(0, [scale.size for _, scale in priors]),
        freedom=_plain([freedom for freedom, _ in priors]),
        scale=_plain([entry for _, scale in priors for entry in scale.flat]),
        companion=companion,
    )


def _saturates(model: Linear) -> bool:
    half = model.freedom / 2
    large = int(np.log2(half + 1) + 1 if model.interactions else half)
    mass = model.subset_prior.size_probabilities()[: model.sizes[-1] + 1]
    return len(model.sizes) > 1 and bool(mass[large:].sum() >= 1e-6 * mass.sum())


def family_kernel(name: str, response: Floats) -> FamilyKernel:
    """A family's compiled functions, with the response that they read."""
    functions = functions_of(f"bayesieve.inference.kernels.families.{name}")
    return FamilyKernel(functions, _plain(np.atleast_2d(response)), name == "gaussian")


def _slab(g: float | str, n: int) -> SlabTable:
    if not isinstance(g, str):
        return SlabTable(np.empty(0), 0.0, 1.0)
    logs = np.arange(-20, 60, 0.02)
    if g == "hyper-g":
        return SlabTable(np.log(0.5) + logs - 1.5 * np.log1p(np.exp(logs)), -20.0, 0.02)
    return SlabTable(-0.5 * logs - n / 2 * np.exp(-logs), -20.0, 0.02)


def to_target(model: Candidates) -> Target:
    """The target under the base prior. Bare candidates get their response from the step method."""
    (n, p), rows = model.X.shape, model.training
    fixed: Floats = np.empty((n, 0))
    response: Floats = np.zeros(n)
    if isinstance(model, Regression):
        fixed, response = model.fixed_design(rows), model.response
    factors = _factors(rows.factors, fixed.shape[1], n)
    small = np.flatnonzero(factors.companion)
    companions = np.column_stack([fixed, *(rows.factors[f].dense() for f in small)])
    places = [np.arange(factors.effects[f], factors.effects[f + 1]) for f in small]
    table = np.empty((p + companions.shape[1], n))
    table[p:] = companions.T
    for block in blocks(p, n):
        table[block] = model.design(block)
    prior = PriorTables(
        by_size=_plain(model.subset_prior.by_size),
        by_column=_plain(model.subset_prior.by_column),
        smallest=model.sizes[0],
        largest=model.sizes[-1],
        kind=types.NO_SCORE,
        row=np.zeros(0, np.int64),
        table=np.zeros((0, 0), np.uint8),
        strength=0.0,
    )
    products = model.projection.standardised(rows, slice(p if model.interactions else 0))
    return Target(
        columns=p,
        table=table,
        single=table[:p].astype(np.float32),
        companions=np.concatenate([np.arange(fixed.shape[1]), *places]),
        family=family_kernel("probit" if isinstance(model, ProbitMixed) else "gaussian", response),
        offset=np.zeros(n),
        noise_varies=isinstance(model, Linear),
        learns_noise=isinstance(model, Linear),
        saturates=isinstance(model, Linear) and _saturates(model),
        slab=_slab(model.g, n),
        fixed_precision=model.intercept_sd**-2 if isinstance(model, ProbitMixed) else 0.0,
        prior=prior,
        factors=factors,
        standardised=_plain(products),
        covariate_basis=_plain(model.projection.nuisance(rows).T[1:]),
    )
