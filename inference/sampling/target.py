"""A model, laid out as the arrays that the kernels read."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from bayesieve.inference.averaging import Average
from bayesieve.inference.kernels import types
from bayesieve.inference.kernels.cover import cover_function
from bayesieve.inference.kernels.families import weighted
from bayesieve.inference.kernels.likelihood import FamilyKernel, functions_of
from bayesieve.inference.kernels.types import Factors, PriorTables, SlabTable, Target
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.effects import Factor
from bayesieve.models.families.base import Family
from bayesieve.models.knowledge import ScoreTable
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.priors import SubsetPrior
from bayesieve.models.projection import blocks
from bayesieve.models.slabs import LearnedG, Slab
from bayesieve.models.spans import orthonormalise
from bayesieve.models.terms import Terms

_MOST_COMPANIONS = 24
"""Factors move together with β while their effects number no more than this."""

_REACHED = 1e-6
"""The prior mass from which sizes count as reached."""

_PHANTOM_SCALE = 1e3
"""The column of an α that is no part of the model. So long a column leaves α as good as flat."""

_KINDS = {"cover": types.COVER, "distance": types.DISTANCE, "edges": types.EDGES}


def _plain(values: object, dtype: type = float) -> Array:
    """A writable array in C order: any other kind would make numba compile everything again."""
    return np.array(values, dtype, order="C")


def base_prior(target: Target) -> SubsetPrior:
    """The prior over subsets, without any knowledge."""
    return SubsetPrior(target.prior.by_size, target.prior.by_column)


def terms_of(target: Target) -> Terms:
    """The terms that the target's columns make up."""
    return Terms(target.layout)


def tilted(target: Target, score: ScoreTable, strength: float) -> Target:
    """The target under one knowledge score at one strength."""
    tables = np.require(score.table, None, ["C", "W"]).ravel()
    return _with_knowledge(target, [score], tables, [1], _plain([[0.0, strength]]))


def joined_tables(scores: Sequence[ScoreTable]) -> Array:
    """`PriorTables.tables`. It is a copy, and a network's table can be large."""
    return np.concatenate([score.table.ravel() for score in scores])


def averaged(
    target: Target, scores: Sequence[ScoreTable], tables: Array, average: Average
) -> Target:
    """The target under the average over these scores, whose `joined_tables` are given."""
    terms = _plain(np.column_stack([average.log_weight, average.strength]))
    return _with_knowledge(target, scores, tables, np.bincount(average.source).tolist(), terms)


def _with_knowledge(
    target: Target, scores: Sequence[ScoreTable], tables: Array, counts: list[int], terms: Floats
) -> Target:
    starts, ends = _starts(0, [score.table.size for score in scores]), _starts(0, counts)
    sources = [
        (_KINDS[score.kind], starts[at], *score.table.shape, ends[at], ends[at + 1])
        for at, score in enumerate(scores)
    ]
    prior = target.prior._replace(
        sources=_plain(sources, np.int64),
        rows=_plain([score.index for score in scores], np.int64),
        tables=tables,
        terms=terms,
        cover=cover_function(any(score.kind == "cover" for score in scores)),
    )
    return target._replace(prior=prior)


def _starts(first: int, lengths: list[int]) -> Ints:
    return np.cumsum([first, *lengths], dtype=np.int64)


def _factors(factors: tuple[Factor, ...], fixed: int, roots: Floats) -> Factors:
    n, terms = len(roots), [term * roots for factor in factors for term in factor.design.T]
    priors, sizes = [factor.wishart for factor in factors], [factor.size for factor in factors]
    order = np.argsort(sizes, kind="stable")
    companion = np.zeros(len(factors), bool)
    companion[order] = np.cumsum(np.array(sizes)[order]) <= _MOST_COMPANIONS
    return Factors(
        codes=_plain([factor.codes for factor in factors], np.int64).reshape(-1, n),
        design=_plain(terms).reshape(-1, n),
        terms=_starts(0, [len(factor.terms) for factor in factors]),
        effects=_starts(fixed, sizes),
        entries=_starts(0, [scale.size for _, scale in priors]),
        freedom=_plain([freedom for freedom, _ in priors]),
        scale=_plain([entry for _, scale in priors for entry in scale.flat]),
        companion=companion,
    )


def _saturates(model: Regression) -> bool:
    """Whether the prior reaches subsets with half as many terms as there are rows."""
    if not model.family.is_conjugate or len(model.sizes) == 1:
        return False
    half = model.design.freedom / 2
    large = (
        int(np.log2(half + 1) + 1) if model.interactions else model.design.terms.fewest_with(half)
    )
    mass = model.subset_prior.size_probabilities()[: model.sizes[-1] + 1]
    return bool(mass[large:].sum() >= _REACHED * mass.sum())


def family_kernel(family: Family, response: Floats, weights: Floats | None = None) -> FamilyKernel:
    """A family's compiled functions, with the response that they read."""
    lay_out = getattr(import_module(family.kernel), "lay_out", weighted.lay_out)
    return FamilyKernel(
        functions=functions_of(family.kernel),
        data=_plain(np.atleast_2d(lay_out(response, weights))),
        parameters=len(family.parameters),
        quadratic=family.is_conjugate,
        rough_curvature=family.has_rough_curvature,
    )


def _slab_table(slab: Slab) -> SlabTable:
    if not isinstance(slab, LearnedG):
        return SlabTable(np.empty(0), start=0.0, step=1.0, first=slab.start)
    log_g, log_density = slab.table
    step = float(log_g[1] - log_g[0])
    return SlabTable(_plain(log_density), start=float(log_g[0]), step=step, first=slab.start)


def to_target(model: Regression) -> Target:
    """The target under the base prior."""
    family, design = model.family, model.design
    fixed = design.fixed(design.training)
    if family.is_partial:  # its kernel says why it needs an α
        fixed = np.column_stack([np.full(len(fixed), _PHANTOM_SCALE), fixed])
    kernel = family_kernel(family, model.response, design.weights if design.is_weighted else None)
    return term_target(model, kernel, fixed)._replace(
        offset=_plain(design.roots * model.likelihood.offset),
        intercept_centre=model.intercept_centre,
        phantoms=int(family.is_partial),
        learns_noise=family.has_sigma,
        noise_varies=family.is_conjugate,
        saturates=_saturates(model),
        fixed_precision=0.0 if model.intercept_sd is None else model.intercept_sd**-2,
    )


def term_target(model: Candidates, family: FamilyKernel, fixed: Floats) -> Target:
    """The target where something else, such as a user's PyMC model, sets σ and the offset."""
    rows = model.design.training
    n, p = rows.X.shape
    factors = _factors(rows.factors, fixed.shape[1], model.design.roots)
    small = np.flatnonzero(factors.companion)
    companions = np.column_stack([fixed, *(rows.factors[f].dense() for f in small)])
    places = [np.arange(factors.effects[f], factors.effects[f + 1]) for f in small]
    table = np.empty((p + companions.shape[1], n))
    table[p:] = companions.T * model.design.roots
    for block in blocks(p, n):
        table[block] = model.design.matrix(block)
    prior = PriorTables(
        by_size=_plain(model.subset_prior.by_size),
        by_column=_plain(model.subset_prior.by_column),
        smallest=model.sizes[0],
        largest=model.sizes[-1],
        sources=np.zeros((0, 0), np.int64),
        rows=np.zeros((0, 0), np.int64),
        tables=np.zeros(0, np.uint8),
        terms=np.zeros((0, 2)),
        cover=cover_function(False),
    )
    products = model.design.projection.standardised(rows, slice(p if model.interactions else 0))
    return Target(
        columns=p,
        total_weight=float(model.design.count),
        table=table,
        single=orthonormalise(table[:p], model.design.terms, np.float32),
        companions=np.concatenate([np.arange(fixed.shape[1]), *places]),
        family=family,
        offset=np.zeros(n),
        intercept_centre=0.0,
        phantoms=0,
        learns_noise=False,
        noise_varies=False,
        saturates=False,
        slab=_slab_table(model.slab),
        fixed_precision=0.0,
        prior=prior,
        factors=factors,
        standardised=_plain(products),
        covariate_basis=_plain(model.design.projection.nuisance(rows).T[1:]),
        layout=_plain(model.design.terms.layout, np.int64),
    )
