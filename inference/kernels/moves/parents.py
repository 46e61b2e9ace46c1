"""An interaction enters or leaves together with its parents.

Where only the interaction matters, each main effect alone costs evidence and gains none. Moves on
one slot would have to cross that valley.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.moves.collapsed import Collapsed, try_subset
from bayesieve.inference.kernels.moves.jump import try_fitted
from bayesieve.inference.kernels.moves.slots import contains
from bayesieve.inference.kernels.terms import columns_of, list_terms, log_prior_odds
from bayesieve.inference.kernels.types import NONE, Proposal, State, Target
from bayesieve.models.checks import Ints
from bayesieve.models.terms import PARENTS


@hot
def _without(terms: Ints, size: int, term: int) -> int:
    """Take a term out of the first `size`. Returns the new size."""
    for place in range(size):
        if terms[place] == term:
            terms[place] = terms[size - 1]
            break
    return size - 1


@kernel
def _propose(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State
) -> tuple[Ints, float]:
    """New columns, and the log ratio of proposals and priors; -inf if there is nothing to try.

    A term is drawn, whatever the subset. If it is out, it enters with the parents that are out. If
    it is in, it leaves, and so does each parent with chance one half.
    """
    layout, term = target.layout, proposal.lookup[int(rng.random() * len(proposal.lookup))]
    held = np.empty(len(state.subset), np.int64)
    held = held[: list_terms(layout, state.subset[: state.size[0]], held)]
    new, size = np.empty(len(held) + layout.shape[1], np.int64), len(held)
    linalg.copy(new[:size], held)
    leaves, log_ratio = contains(held, term), 0.0
    for parent in layout[term, PARENTS:]:
        if parent == NONE:
            break
        log_ratio += math.log(2) if leaves else -math.log(2)
        if leaves and rng.random() < 0.5:
            size = _without(new, size, parent)
        elif not contains(held, parent):
            new[size] = parent
            size += 1
    if size == len(held):  # no parent changes, so the moves on one slot serve
        return held, -math.inf
    if leaves:
        size = _without(new, size, term)
    else:
        new[size] = term
        size += 1
    log_ratio += log_prior_odds(target.prior, layout, new[:size], held)
    return columns_of(layout, new[:size]), log_ratio


@kernel
def collapsed_with_parents(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, work: Collapsed
) -> None:
    """With β integrated out."""
    columns, log_ratio = _propose(rng, target, proposal, state)
    try_subset(rng, target, state, work, columns, state.g[0], log_ratio)


@kernel
def fitted_with_parents(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State
) -> None:
    """Under the likelihood itself, with θ proposed from its normal approximation."""
    columns, log_ratio = _propose(rng, target, proposal, state)
    try_fitted(rng, target, state, columns, state.g[0], log_ratio)
