"""A proposal of a whole new subset, from a mixture of independent draws of each column.

A subset with as many terms as rows fits any y, and has Bayes factor 1. A deep valley parts such
subsets from the small ones, which no move of one slot can cross.
"""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.moves.collapsed import Collapsed, try_subset
from bayesieve.inference.kernels.terms import columns_of, log_prior_odds, terms_of
from bayesieve.inference.kernels.types import Proposal, State, Target
from bayesieve.models.checks import Ints


@hot
def _log_density(proposal: Proposal, subset: Ints) -> float:
    total = -math.inf
    for component in range(len(proposal.redraw_empty)):
        density = proposal.redraw_empty[component] + len(subset) * proposal.redraw_shifts[component]
        for column in subset:
            density += proposal.redraw_odds[proposal.redraw_rows[component], column]
        total = np.logaddexp(total, density)
    return total


@kernel
def redraw(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Collapsed,
    layout: Ints | None,
) -> None:
    """One Metropolis-Hastings step."""
    component = int(rng.random() * len(proposal.redraw_rows))
    odds = proposal.redraw_odds[proposal.redraw_rows[component]]
    new, size = np.empty(len(odds), np.int64), 0
    for column in range(len(odds)):
        if rng.logistic() < odds[column] + proposal.redraw_shifts[component]:
            new[size] = column
            size += 1
    held = terms_of(layout, state.subset[: state.size[0]])
    log_ratio = _log_density(proposal, held) - _log_density(proposal, new[:size])
    log_ratio += log_prior_odds(target.prior, layout, new[:size], held)
    try_subset(rng, target, state, work, columns_of(layout, new[:size]), state.g[0], log_ratio)
