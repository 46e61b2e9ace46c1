"""Moves on γ with β integrated out, given a Gaussian response: y, or the latent L.

With r the response less all but X̃γβ, and c = g / (1 + g), Baragatti's integrated density is

    f(γ | r) ∝ P(γ) (1 + g)^(-rank/2) exp(c · explained / 2σ²),   explained = r'X̃γ(X̃γ'X̃γ)⁻¹X̃γ'r.

In the linear model σ² is integrated out too. R'R = X̃γ'X̃γ is kept as columns come and go.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, inlined, kernel
from bayesieve.inference.kernels.density import (
    effect_squares,
    log_g_prior,
    log_subset_prior,
    nuisance_mean,
)
from bayesieve.inference.kernels.moves.slots import Surrogate, accepts, open_slot, screen
from bayesieve.inference.kernels.products import product_basis
from bayesieve.inference.kernels.types import NONE, Proposal, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT, PERFECT


class Collapsed(NamedTuple):
    """The regression of r on the selected columns."""

    response: Floats  # (n,): r
    total: float  # r'r, plus what the random effects' prior says of σ²
    freedom: float  # the number of Gaussian terms in `total`
    factor: Floats  # (K, K): R
    moments: Floats  # (K,): X̃γ'r
    whitened: Floats  # (K,), scratch
    column: Floats  # (K,), scratch
    residual: Floats  # (n,), scratch
    screen_residual: Floats  # (n,), scratch in single precision


@kernel
def regress(target: Target, state: State, factor: Floats) -> Collapsed:
    """Set up the regression afresh, so that rounding cannot build up."""
    response, fixed = state.latent.copy(), target.factors.effects[0]
    linalg.add(response, -1.0, nuisance_mean(target, state))
    slots, n = len(state.subset), len(response)
    freedom = target.total_weight + len(state.nuisance) - fixed
    if target.learns_noise:  # α and δ are flat and orthogonal to X̃, so they integrate out too
        rows, fitted = target.columns + np.arange(fixed), np.empty(fixed)
        linalg.gram(target.table, rows, factor)
        linalg.cholesky(factor, fixed)
        linalg.cross(target.table, rows, response, fitted)
        linalg.solve_transposed(factor, fitted)
        linalg.solve(factor, fitted)
        linalg.combine(response, -1.0, fitted, target.table, rows)
        freedom -= fixed
    work = Collapsed(
        response=response,
        total=linalg.dot(response, response) + effect_squares(target.factors, state),
        freedom=freedom,
        factor=factor,
        moments=np.empty(slots),
        whitened=np.empty(slots),
        column=np.empty(slots),
        residual=np.empty(n),
        screen_residual=np.empty(n, np.float32),
    )
    _refresh(target, state, work)
    return work


@hot
def _refresh(target: Target, state: State, work: Collapsed) -> None:
    subset = state.subset[: state.size[0]]
    linalg.gram(target.table, subset, work.factor)
    linalg.cholesky(work.factor, len(subset))
    linalg.cross(target.table, subset, work.response, work.moments)


@hot
def unexplained(work: Collapsed, g: float, explained: float) -> float:
    """total - c · explained, where a fit within rounding of perfect counts as just short of it."""
    return max(work.total - explained, PERFECT * work.total) + explained / (1 + g)


@hot
def log_evidence(
    target: Target, work: Collapsed, noise: float, g: float, explained: float, rank: int
) -> float:
    """log f(r | γ, g), up to a constant."""
    if target.learns_noise:
        fit = -0.5 * work.freedom * math.log(unexplained(work, g, explained))
    else:
        fit = 0.5 * explained * (g / (1 + g)) / noise
    return fit - 0.5 * rank * math.log1p(g)


@hot
def _explained(work: Collapsed, size: int) -> float:
    whitened = work.whitened[:size]
    linalg.copy(whitened, work.moments)
    linalg.solve_transposed(work.factor, whitened)
    return linalg.dot(whitened, whitened)


@kernel
def _explained_by_products(target: Target, work: Collapsed, subset: Ints) -> tuple[float, int]:
    basis, explained = product_basis(target, subset), 0.0
    for t in range(len(basis)):
        explained += linalg.dot(basis[t], work.response) ** 2
    return explained, len(basis)


@hot
def fit(target: Target, work: Collapsed, subset: Ints) -> tuple[float, int]:
    """The explained sum of squares and the rank of the subset that `work` holds."""
    if len(target.standardised):
        return _explained_by_products(target, work, subset)
    return _explained(work, len(subset)), len(subset)


@hot
def subset_evidence(target: Target, state: State, work: Collapsed, size: int) -> float:
    """`log_evidence` of the first `size` columns."""
    explained, rank = fit(target, work, state.subset[:size])
    return log_evidence(target, work, state.noise[0], state.g[0], explained, rank)


@hot
def put(target: Target, state: State, work: Collapsed, place: int, column: int) -> bool:
    """Put a column in the last place, unless it depends on those before it."""
    whitened = work.column[:place]
    linalg.cross(target.table, state.subset[:place], target.table[column], whitened)
    length = linalg.dot(target.table[column], target.table[column])
    leftover = linalg.complement(work.factor, whitened, length)
    if leftover <= DEPENDENT:
        return False
    linalg.append(work.factor, whitened, leftover)
    state.subset[place] = column
    work.moments[place] = linalg.dot(target.table[column], work.response)
    return True


@hot
def move_to_end(state: State, work: Collapsed, size: int, place: int) -> None:
    """Make a selected column the last."""
    linalg.rotate_to_end(work.factor, size, place)
    linalg.shift_to_end(state.subset[:size], place)
    linalg.shift_to_end(work.moments[:size], place)


@hot
def save_slot(state: State, work: Collapsed, place: int, saved: Floats) -> None:
    """Save all that `put` overwrites at one place: the column, its moment and its part of R."""
    saved[0], saved[1] = state.subset[place], work.moments[place]
    saved[2] = work.factor[place, place]
    for t in range(place):
        saved[t + 3] = work.factor[t, place]


@hot
def restore_slot(state: State, work: Collapsed, place: int, saved: Floats) -> None:
    """Undo a `put`, from what `save_slot` kept."""
    linalg.append(work.factor, saved[3 : place + 3], saved[2] ** 2)
    state.subset[place], work.moments[place] = int(saved[0]), saved[1]


@hot
def prepare_screen(target: Target, state: State, work: Collapsed, base: int) -> None:
    """Fill `work.screen_residual`: an all-new column's product with it is its z-score."""
    shrink = state.g[0] / (1 + state.g[0])
    explained, noise = _explained(work, base), state.noise[0]
    if target.learns_noise:
        noise = unexplained(work, state.g[0], explained) / work.freedom
    linalg.solve(work.factor, work.whitened[:base])
    linalg.copy(work.residual, work.response)
    linalg.combine(work.residual, -1.0, work.whitened, target.table, state.subset[:base])
    scale = math.sqrt(shrink / noise)
    for i in range(len(work.screen_residual)):
        work.screen_residual[i] = scale * work.residual[i]


@inlined
def surrogate_of(target: Target, proposal: Proposal, state: State, work: Collapsed) -> Surrogate:
    """What the screen reads, once `prepare_screen` has run."""
    return Surrogate(
        target.table,
        target.single,
        work.screen_residual,
        proposal.leftover,
        0.5 * math.log1p(state.g[0]),
        work.factor,
        work.column,
    )


@hot
def collapsed_moves(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Collapsed,
    saved: Floats,
    moves: int,
    tries: int,
) -> None:
    """Refill one slot at a time (see `slots`)."""
    prior, subset = target.prior, state.subset
    evidence = subset_evidence(target, state, work, state.size[0])
    surrogate = surrogate_of(target, proposal, state, work)
    is_at_base = False  # then an empty slot has the screen of the last move
    for _ in range(moves):
        size = state.size[0]
        place = open_slot(rng, prior, proposal, subset[:size])
        if place == NONE:
            continue
        base, current = size, NONE
        if place < size:
            move_to_end(state, work, size, place)
            base, current = size - 1, subset[size - 1]
            save_slot(state, work, base, saved)
        if tries > 1 and (current != NONE or not is_at_base):
            prepare_screen(target, state, work, base)
        is_at_base = current == NONE
        option, odds = screen(rng, prior, proposal, subset[:base], current, tries, surrogate, None)
        if option == current or not (option == NONE or put(target, state, work, base, option)):
            continue
        new_size = base if option == NONE else base + 1
        new_evidence = subset_evidence(target, state, work, new_size)
        if accepts(rng, prior, subset, base, current, option, odds + new_evidence - evidence):
            state.size[0], evidence, is_at_base = new_size, new_evidence, option == NONE
        elif current != NONE:
            restore_slot(state, work, base, saved)


@hot
def log_target(target: Target, state: State, work: Collapsed) -> float:
    """log f(γ, log g | r), up to a constant."""
    subset = state.subset[: state.size[0]]
    prior = log_subset_prior(target.prior, subset) + log_g_prior(target.slab, state.g[0])
    return prior + subset_evidence(target, state, work, len(subset))


@hot
def refill(target: Target, state: State, work: Collapsed, subset: Ints) -> bool:
    """Replace the whole subset. Returns whether its columns are independent."""
    state.size[0] = len(subset)
    independent = True
    for place in range(len(subset)):
        independent = independent and put(target, state, work, place, subset[place])
    return independent


@kernel
def try_subset(
    rng: np.random.Generator,
    target: Target,
    state: State,
    work: Collapsed,
    new: Ints,
    new_g: float,
    log_ratio: float,
) -> None:
    """A Metropolis-Hastings step to whole new columns and g.

    `log_ratio` is that of the proposals, and of the subsets' priors.
    """
    if log_ratio == -math.inf or len(new) >= len(state.subset):
        return
    old, old_g = state.subset[: state.size[0]].copy(), state.g[0]
    log_ratio -= subset_evidence(target, state, work, len(old)) + log_g_prior(target.slab, old_g)
    state.g[0] = new_g
    if refill(target, state, work, new):
        log_ratio += subset_evidence(target, state, work, len(new))
        log_ratio += log_g_prior(target.slab, new_g)
        if -log_ratio < rng.standard_exponential():
            return
    state.size[0], state.g[0] = len(old), old_g
    linalg.copy(state.subset[: len(old)], old)
    _refresh(target, state, work)
