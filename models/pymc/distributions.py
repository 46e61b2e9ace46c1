"""The PyMC distributions that selection needs, each with its true log-density."""

from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp, wrap_py
from pytensor.graph.basic import Apply

from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.knowledge import is_given
from bayesieve.models.model import Candidates
from bayesieve.models.pymc.selected import combination, log_volume
from bayesieve.models.slabs import LearnedG, Slab

type Tensor = Any

SUBSET, G_PRIOR, G = "Subset", "GPrior", "PriorOfG"
"""The names of the distributions of γ, β and g. Unlike tags, they survive a copy of the model."""

_CACHED_SCORES = 4096
"""Subsets whose knowledge score is remembered, since a cover takes an integer program."""

_MOST_PRIOR_TRIES = 10_000
"""Draws of a subset, after which the prior counts as having no independent ones."""


class _AnyLength(TypeCastingOp):  # type: ignore[misc]
    """A vector with its length hidden, so that γ and β take a trace of any number of slots."""

    def make_node(self, vector: Tensor) -> Apply:
        return Apply(self, [vector], [vector.type.clone(shape=(None,))()])

    def do_constant_folding(self, fgraph: object, node: Apply) -> bool:
        return False


def selection_prior(
    prefix: str, model: Candidates, design: Tensor, variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Add γ and β ~ N(0, variance · (X̃γ'X̃γ)⁻¹) to the PyMC model. `design` is X̃."""
    if not is_given(model.scores):
        raise InputError(
            "A PyMC model takes one knowledge source, at a fixed strength=. To learn them, "
            "fit with bs.sample or bs.exact first, and read post.knowledge."
        )
    length = pt.constant(np.nan_to_num(model.design.projection.length, posinf=1.0))

    def log_density(beta: Tensor, subset: Tensor, variance: Tensor) -> Tensor:
        squares = (combination(design, subset, beta * length[subset]) ** 2).sum()
        spread = (subset >= 0).sum() * pt.log(2 * np.pi * variance)
        return log_volume(design, subset, length) - (spread + squares / variance) / 2

    def draw(subset: Ints, variance: Floats, rng: np.random.Generator, size: object) -> Floats:
        columns, beta = subset[subset >= 0], np.zeros(len(subset))
        triangle = np.linalg.qr(model.design.matrix(columns).T, mode="r")
        unit = np.linalg.solve(triangle, np.sqrt(variance) * rng.standard_normal(len(columns)))
        beta[: len(columns)] = unit / model.design.projection.length[columns]
        return beta

    subset = _subset(f"{prefix}subset", model)
    beta = pm.CustomDist(
        f"{prefix}beta",
        subset,
        pt.as_tensor(variance, dtype="float64"),
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, subset, variance: pt.zeros(subset.shape),
        signature="(k),()->(k)",
        class_name=G_PRIOR,
    )
    return subset, beta


def slots_of(model: Candidates) -> int:
    """The length of γ and β."""
    return max(1, min(model.design.terms.most_columns(model.sizes[-1]), model.design.most_rank))


def _subset(name: str, model: Candidates) -> Tensor:
    """γ as column indices. With knowledge, its density lacks the normalising constant."""
    prior, p, terms = model.subset_prior, len(model.design.coded), model.design.terms
    slots = slots_of(model)

    def padded(columns: Ints) -> Ints:
        return np.pad(columns, (0, slots - len(columns)), constant_values=-1)

    @lru_cache(maxsize=_CACHED_SCORES)
    def tilt(columns: tuple[int, ...]) -> float:
        return sum(score.bounds[0] * score.of(np.array(columns, int)) for score in model.scores)

    def log_density(subset: Tensor, start: Tensor) -> Tensor:
        real = subset >= 0
        columns = pt.clip(subset, 0, p - 1)
        if terms.is_plain:
            value = (
                pt.constant(prior.by_size)[real.sum()]
                + (pt.constant(prior.by_column)[columns] * real).sum()
            )
        else:
            value = _log_prior_of_terms(model, columns, real)
        if model.scores:
            on_array = wrap_py([pt.lvector], [pt.dscalar])(
                lambda array: np.array(tilt(tuple(terms.held(array[array >= 0]))), float)
            )
            value += on_array(pt.minimum(subset, p - 1))
        keys = pt.switch(real, subset, p + pt.arange(subset.shape[0]))
        valid = pt.all(keys[1:] > keys[:-1]) & pt.all((subset >= -1) & (subset < p))
        return pt.switch(valid, value, -np.inf)

    def draw(start: Ints, rng: np.random.Generator, size: object) -> Ints:
        if model.scores:
            raise InputError("A prior with knowledge= has no direct draws. Leave it out for this.")
        for _ in range(_MOST_PRIOR_TRIES):
            columns = terms.columns(prior.draw(rng, model.sizes[-1]))
            if model.allows(columns):
                return padded(columns)
        raise InputError(
            "Nearly all subsets of this prior are linearly dependent. Use smaller ones."
        )

    first = padded(terms.columns(np.sort(model.design.first_independent(model.sizes[0]))))
    return pm.CustomDist(
        name,
        _AnyLength()(pt.constant(first, dtype="int64")),
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, start: start,
        signature="(k)->(k)",
        dtype="int64",
        class_name=SUBSET,
    )


def _log_prior_of_terms(model: Candidates, columns: Tensor, real: Tensor) -> Tensor:
    """The base prior; -inf unless the columns make up whole terms, each with its parents."""
    prior, terms, count = model.subset_prior, model.design.terms, len(model.columns)
    present = pt.zeros(count)[pt.constant(model.design.owners)[columns]].inc(real)
    held = present > 0
    allowed = pt.all(pt.eq(present, held * terms.widths(np.arange(count))))
    children, places = np.nonzero(terms.parents >= 0)
    if len(children):
        allowed &= pt.all(held[children] <= held[terms.parents[children, places]])
    value = pt.constant(prior.by_size)[held.sum()] + (held * prior.by_column).sum()
    return pt.switch(allowed, value, -np.inf)


def inverse_wishart(name: str, freedom: float, scale: Floats) -> Tensor:
    """A covariance matrix with an inverse-Wishart prior."""
    from scipy.special import multigammaln
    from scipy.stats import invwishart

    t = len(scale)
    constant = 0.5 * freedom * np.linalg.slogdet(scale / 2)[1] - multigammaln(freedom / 2, t)

    def log_density(matrix: Tensor, scale: Tensor) -> Tensor:
        half_log_det = pt.log(pt.diag(pt.linalg.cholesky(matrix))).sum()
        spread = pt.trace(pt.linalg.solve(matrix, scale))
        return constant - (freedom + t + 1) * half_log_det - 0.5 * spread

    return pm.CustomDist(
        name,
        scale,
        logp=log_density,
        random=lambda scale, rng, size: np.reshape(invwishart.rvs(freedom, scale, 1, rng), (t, t)),
        support_point=lambda rv, size, scale: scale / (freedom + t + 1),
        signature="(t,t)->(t,t)",
        class_name="InverseWishart",
    )


def log_uniform(name: str) -> Tensor:
    """p(σ) ∝ 1/σ. As a `pm.Potential`, it would make PyMC warn about every predictive draw."""

    def draw(rng: np.random.Generator, size: object) -> Floats:
        raise NotImplementedError(f"The prior of {name} is improper, so it has no draws.")

    return pm.CustomDist(
        name,
        logp=lambda value: pt.switch(value > 0, -pt.log(value), -np.inf),
        random=draw,
        support_point=lambda rv, size: pt.ones(()),
        default_transform=pm.distributions.transforms.log,
        class_name="LogUniform",
    )


def g_of(name: str, slab: Slab) -> Tensor:
    """The number g, or a variable with its prior."""
    if not isinstance(slab, LearnedG):
        return slab.g
    log_g, logs = slab.table
    constant = logs.max() - slab.log_density(log_g[logs.argmax()])

    def log_density(g: Tensor) -> Tensor:
        return pt.switch(g > 0, constant + slab.log_density(pt.log(g), pt) - pt.log(g), -np.inf)

    return pm.CustomDist(
        name,
        logp=log_density,
        random=lambda rng, size: slab.draw(rng, size),
        support_point=lambda rv, size: pt.constant(slab.start, dtype="float64"),
        default_transform=pm.distributions.transforms.log,
        class_name=G,
    )
