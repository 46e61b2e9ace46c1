"""A result's probabilities under another prior, without a fit, where that can be trusted.

Each subset or draw is weighted by the new prior over the old. That fails where the new posterior
lies in places that the old one seldom reached, so the weights are judged before they are used.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.enumeration.revisit import SUPPORT
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.posterior import Posterior
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.knowledge import is_averaged, is_given
from bayesieve.models.model import Regression
from bayesieve.models.priors import FixedSize, Prior, SubsetPrior
from bayesieve.models.projection import blocks
from bayesieve.models.slabs import Slab, as_slab

_HEAVIEST = 20.0
"""No weight may exceed the mean by more than this factor, or a few draws would carry the answer.
Nor may a column's odds change by more: equal weights say nothing of a column in every draw."""

_LEAST_EFFECTIVE = 0.25
"""The share of the draws that the weights must leave, by Kish's effective size."""

_LARGEST_ERROR = 0.02
"""Of a reweighted probability, unless the fit's own errors are larger."""

_BATCHES = 32
"""Runs of consecutive draws, whose spread gives the errors."""

type Estimate = tuple[Floats, Floats]


def under(
    post: Posterior, model: Regression, prior: Prior | None = None, g: float | str | None = None
) -> Estimate | None:
    """The probabilities and their errors under another prior, or another g. None if unreliable."""
    if prior is not None:
        # Learned knowledge is normalised against the base prior, and so changes with it.
        if isinstance(prior, FixedSize) or not is_given(model.scores):
            return None
        return _under_prior(post, prior.bind(model.columns))
    keeps_knowledge = is_given(model.scores) or is_averaged(model.scores, model.knowledge_rule)
    if not isinstance(post, SampledPosterior) or model.interactions or not keeps_knowledge:
        return None
    sizes, squares = _slab_statistics(model, post.draws)
    new = as_slab(g, model.slab.n, model.slab.p)
    # Each of a term's coefficients costs it about the root of g.
    widest = model.design.terms.widths(np.flatnonzero(post.pip > 0.5)).max(initial=0)
    if widest / 2 * np.log(new.start / np.median(post.draws.g)) > np.log(_HEAVIEST):
        return None
    logs = _log_slab(new, sizes, squares) - _log_slab(model.slab, sizes, squares)
    return _from_draws(post, logs)


def _under_prior(post: Posterior, new: SubsetPrior) -> Estimate | None:
    old = post.model.subset_prior

    def log_ratio(subsets: Ints) -> Floats:
        sizes = (subsets >= 0).sum(axis=1)
        by_column = np.append(new.by_column - old.by_column, 0)[subsets].sum(axis=1)
        return np.asarray(new.by_size[sizes] - old.by_size[sizes] + by_column)

    if isinstance(post, SampledPosterior):
        if _largest_step(old, new, int((post.subsets >= 0).sum(axis=1).max())) > np.log(_HEAVIEST):
            return None
        logs = log_ratio(post.subsets)
        # An explanation that the search found may matter under the new prior, though never drawn.
        rivals = post.explanations[np.isin((post.explanations >= 0).sum(axis=1), old.sizes)]
        limit = logsumexp(logs) + np.log(_HEAVIEST / len(logs))
        return None if (log_ratio(rivals) > limit).any() else _from_draws(post, logs)
    assert isinstance(post, ExactPosterior)
    if post.run.subsets > SUPPORT:
        return None
    subsets, weights = post._weighted_subsets()
    logs = log_ratio(subsets)
    gain = np.exp(logs.max() - logsumexp(logs, b=weights))
    if gain > _HEAVIEST:
        return None
    pip = _by_column(subsets, softmax(logs + np.log(weights)), len(post.pip))
    return pip, gain * post.mcse.to_numpy()


def _largest_step(old: SubsetPrior, new: SubsetPrior, largest: int) -> float:
    """The most by which the log odds of a column change, up to one size beyond `largest`."""
    sizes = np.array([size for size in old.sizes if size <= largest + 1])
    by_size, by_column = (
        np.diff(new.by_size[sizes] - old.by_size[sizes]),
        new.by_column - old.by_column,
    )
    return float(np.abs(np.add.outer(by_size, [by_column.min(), by_column.max()])).max(initial=0))


def _by_column(subsets: Ints, weights: Floats, p: int) -> Floats:
    row, slot = np.nonzero(subsets >= 0)
    return np.bincount(subsets[row, slot], weights[row], p).astype(float)


def _from_draws(post: SampledPosterior, logs: Floats) -> Estimate | None:
    subsets, weights, p = post.subsets, softmax(logs), len(post.pip)
    effective = 1 / (weights @ weights) / len(weights)
    if weights.max() * len(weights) > _HEAVIEST or effective < _LEAST_EFFECTIVE:
        return None
    pip = _by_column(subsets, weights, p)
    batches = np.array_split(np.arange(len(weights)), min(_BATCHES, len(weights)))
    deviations = [_by_column(subsets[b], weights[b], p) - pip * weights[b].sum() for b in batches]
    error = np.sqrt(np.square(deviations).sum(axis=0) * len(batches) / (len(batches) - 1))
    # Batches cannot see what the chains never reached, for which the fit's own errors allow.
    error = np.maximum(error, post.mcse.to_numpy())
    if error.max() > max(_LARGEST_ERROR, post.mcse.max()):
        return None
    return np.clip(pip, 0, 1), error


def _slab_statistics(model: Regression, draws: Draws) -> tuple[Ints, Floats]:
    """All that the slab reads of each draw: the number of coefficients, and β'X̃'X̃β / φ."""
    columns, beta = draws.sparse_beta()
    design = model.design.matrix(columns)
    squares = [
        ((beta[some] @ design) ** 2).sum(axis=1) for some in blocks(len(draws.g), len(model.X))
    ]
    return (draws.subset >= 0).sum(axis=1), np.concatenate(squares) / draws.sigma**2


def _log_slab(slab: Slab, sizes: Ints, squares: Floats) -> Floats:
    """The log density of β with g integrated out, less what does not depend on the slab."""
    g, log_weights = slab.nodes(int(sizes.max()))
    parts = [
        logsumexp(
            log_weights - (sizes[some, None] * np.log(g) + squares[some, None] / g) / 2, axis=1
        )
        for some in blocks(len(sizes), len(g))
    ]
    return np.concatenate(parts)
