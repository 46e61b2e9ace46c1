"""Jumps between explanations that lie several columns apart.

A jump from explanation a to b empties each slot of a that b lacks, and fills each slot of b that
a lacks. The rest of the subset stays. A slot is filled by drawing an option with its chance q,
and emptied by drawing among its options that are selected, again in proportion to q. So a slot
enters the proposal ratio only by the total chance of what it could have emptied.

Half of the time, and always at a fixed size, the side with fewer slots is made up with wild ones,
which take any column with equal chance. The pair (a, b) is as likely as (b, a).
"""

import math

import numpy as np

from bayesieve.inference.kernels import laplace, linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import log_g_prior
from bayesieve.inference.kernels.moves.collapsed import Collapsed, try_subset
from bayesieve.inference.kernels.moves.slots import contains
from bayesieve.inference.kernels.terms import columns_of, log_prior_odds, terms_of
from bayesieve.inference.kernels.types import NONE, Explanations, State, Target
from bayesieve.models.checks import Floats, Ints

_WILD = -1
"""In place of a slot's number."""

_TEMPERING = 0.5
"""An explanation is tried in proportion to this power of its mass, which is only an estimate."""

_NEVER_EMPTY = 1e-9
"""A chance of staying empty below this is the rounding of a sum."""


@hot
def _draw_explanation(rng: np.random.Generator, found: Explanations) -> int:
    chosen, best = 0, -math.inf
    for number in range(len(found.log_mass)):
        key = _TEMPERING * found.log_mass[number] - math.log(rng.standard_exponential())
        if key > best:
            chosen, best = number, key
    return chosen


@hot
def _own_slots(found: Explanations, a: int, b: int, slots: Ints) -> int:
    """List the slots of a whose column b lacks, then wild ones. Returns the count of the first."""
    count = 0
    for slot in range(len(slots)):
        slots[slot] = _WILD
    for slot in range(len(slots)):
        column = found.options[a, slot, 0]
        shared = column == NONE
        for other in range(len(slots)):
            shared |= found.options[b, other, 0] == column
        if not shared:
            slots[count] = slot
            count += 1
    return count


@hot
def _chance(target: Target, found: Explanations, a: int, slot: int, column: int) -> float:
    """That a slot is filled with this column, or with NONE."""
    if slot == _WILD:
        return 0.0 if column == NONE else 1 / len(target.prior.by_column)
    total = own = 0.0
    for option in range(found.options.shape[2]):
        total += found.chances[a, slot, option]
        if found.options[a, slot, option] == column:
            own += found.chances[a, slot, option]
    if column == NONE:
        return 1 - total if 1 - total > _NEVER_EMPTY else 0.0
    return own


@hot
def _total_chance(target: Target, found: Explanations, a: int, slot: int, subset: Ints) -> float:
    total = _chance(target, found, a, slot, NONE)
    for column in subset:
        total += _chance(target, found, a, slot, column)
    return total


@hot
def _draw_option(
    rng: np.random.Generator, target: Target, found: Explanations, a: int, slot: int
) -> int:
    if slot == _WILD:
        return int(rng.random() * len(target.prior.by_column))
    ticket = rng.random()
    for option in range(found.options.shape[2]):
        ticket -= found.chances[a, slot, option]
        if ticket < 0:
            return int(found.options[a, slot, option])
    return NONE


@kernel
def propose(
    rng: np.random.Generator, target: Target, found: Explanations, state: State, held: Ints
) -> tuple[Ints, float, float]:
    """A subset, a g, and the log proposal ratio, which is -inf if there is nothing to try.

    `held` is the state's subset of terms, and the new subset is of terms too.
    """
    a, b = _draw_explanation(rng, found), _draw_explanation(rng, found)
    room, size = found.options.shape[1], len(held)
    subset = np.empty(size + room, np.int64)
    if a == b:
        return subset, state.g[0], -math.inf
    linalg.copy(subset[:size], held)
    leaving, entering = np.empty(room, np.int64), np.empty(room, np.int64)
    leaves, enters = _own_slots(found, a, b, leaving), _own_slots(found, b, a, entering)
    if target.prior.smallest == target.prior.largest or rng.random() < 0.5:
        leaves = enters = max(leaves, enters)
    log_ratio = 0.0
    for slot in leaving[:leaves]:
        total = _total_chance(target, found, a, slot, subset[:size])
        if total == 0:
            return subset, state.g[0], -math.inf
        log_ratio += math.log(total)
        ticket = rng.random() * total
        for place in range(size):
            ticket -= _chance(target, found, a, slot, subset[place])
            if ticket < 0:
                size -= 1
                subset[place] = subset[size]
                break
    for number in range(enters - 1, -1, -1):  # the way back empties them from the first on
        slot = entering[number]
        column = _draw_option(rng, target, found, b, slot)
        if contains(subset[:size], column):
            return subset, state.g[0], -math.inf
        if column != NONE:
            subset[size] = column
            size += 1
        log_ratio -= math.log(_total_chance(target, found, b, slot, subset[:size]))
    g = state.g[0]
    if len(target.slab.log_density):
        g *= math.exp(found.log_g[b] - found.log_g[a])
    return subset[:size], g, log_ratio


@kernel
def collapsed_jump(
    rng: np.random.Generator,
    target: Target,
    found: Explanations,
    state: State,
    work: Collapsed,
    layout: Ints | None,
) -> None:
    """A jump with β integrated out, given a Gaussian response."""
    held = terms_of(layout, state.subset[: state.size[0]])
    new, g, log_ratio = propose(rng, target, found, state, held)
    if log_ratio > -math.inf:
        log_ratio += log_prior_odds(target.prior, layout, new, held)
        try_subset(rng, target, state, work, columns_of(layout, new), g, log_ratio)


@kernel
def _log_weight(
    target: Target, state: State, fit: laplace.Laplace, theta: Floats, g: float
) -> float:
    """log of the posterior over its normal approximation, at θ, but for the subset's prior."""
    size, total = len(theta), log_g_prior(target.slab, g)
    total += laplace.log_kernel(target, state, fit, theta) + fit.log_slab_constant
    distance = theta.copy()
    linalg.add(distance, -1.0, fit.mode)
    for t in range(size):
        total += 0.5 * linalg.dot(distance[t:], fit.factor[t, t:]) ** 2
    return total - linalg.log_root_determinant(fit.factor, size)


@kernel
def joint_jump(
    rng: np.random.Generator, target: Target, found: Explanations, state: State, layout: Ints | None
) -> None:
    """A jump under the likelihood itself, with θ proposed from its normal approximation."""
    held = terms_of(layout, state.subset[: state.size[0]])
    new, g, log_ratio = propose(rng, target, found, state, held)
    if log_ratio > -math.inf:
        log_ratio += log_prior_odds(target.prior, layout, new, held)
        try_fitted(rng, target, state, columns_of(layout, new), g, log_ratio)


@kernel
def try_fitted(
    rng: np.random.Generator, target: Target, state: State, subset: Ints, g: float, log_ratio: float
) -> None:
    """As `try_subset`, with θ proposed from its normal approximation."""
    if log_ratio == -math.inf or len(subset) >= len(state.subset):
        return
    held, zero = state.subset[: state.size[0]], np.empty(0)
    there, height = laplace.approximate(target, state, subset, g, zero)
    if height == -math.inf:
        return
    here, height = laplace.approximate(target, state, held, state.g[0], zero)
    if height == -math.inf:
        return
    k, old, new = len(target.companions), np.empty(len(here.mode)), np.empty(len(there.mode))
    for t in range(k):
        old[t] = state.nuisance[target.companions[t]]
    linalg.copy(old[k:], state.beta)
    for t in range(len(new)):
        new[t] = rng.standard_normal()
    linalg.solve(there.factor, new)
    linalg.add(new, 1.0, there.mode)
    log_ratio += _log_weight(target, state, there, new, g)
    log_ratio -= _log_weight(target, state, here, old, state.g[0])
    if -log_ratio < rng.standard_exponential():
        laplace.place(target, state, subset, new)
        state.g[0] = g
