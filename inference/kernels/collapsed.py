"""Moves on γ with β integrated out, given a Gaussian response: y, or the latent L.

With r the response less all but X̃γβ, and c = g / (1 + g), the slides' integrated density is

    f(γ | r) ∝ P(γ) (1 + g)^(-rank/2) exp(c · explained / 2σ²),   explained = r'X̃γ(X̃γ'X̃γ)⁻¹X̃γ'r.

In the linear model σ² is integrated out too. R'R = X̃γ'X̃γ is kept as columns come and go.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.products import product_basis
from bayesieve.inference.kernels.scores import score
from bayesieve.inference.kernels.slots import Surrogate, accepts, contains, open_slot, screen
from bayesieve.inference.kernels.types import NONE, Proposal, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.design import DEPENDENT


class Collapsed(NamedTuple):
    """The regression of r on the selected columns."""

    response: Floats  # (n,): r
    total: float  # r'r, plus what the random effects' prior says of σ²
    freedom: int  # the number of Gaussian terms in `total`
    factor: Floats  # (K, K): R
    moments: Floats  # (K,): X̃γ'r
    whitened: Floats  # (K,), scratch
    column: Floats  # (K,), scratch
    residual: Floats  # (n,), scratch
    rough: Floats  # (n,), scratch in single precision


@kernel
def regress(
    target: Target, state: State, factor: Floats, response: Floats, total: float, freedom: int
) -> Collapsed:
    """Set up the regression afresh, so that rounding cannot build up."""
    slots, n = len(state.subset), len(response)
    vectors = np.empty(slots), np.empty(slots), np.empty(slots), np.empty(n)
    work = Collapsed(response, total, freedom, factor, *vectors, np.empty(n, np.float32))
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
    return max(work.total - explained, 1e-14 * work.total) + explained / (1 + g)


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
def _to_end(state: State, work: Collapsed, size: int, place: int) -> None:
    linalg.rotate_to_end(work.factor, size, place)
    linalg.shift_to_end(state.subset[:size], place)
    linalg.shift_to_end(work.moments[:size], place)


@hot
def _swap_out(state: State, work: Collapsed, place: int, saved: Floats, restore: bool) -> None:
    """Save, or restore, all that `put` overwrites at one place."""
    if restore:
        linalg.append(work.factor, saved[3 : place + 3], saved[2] ** 2)
        state.subset[place], work.moments[place] = int(saved[0]), saved[1]
    else:
        saved[0], saved[1] = state.subset[place], work.moments[place]
        saved[2] = work.factor[place, place]
        for t in range(place):
            saved[t + 3] = work.factor[t, place]


@hot
def rough_residual(target: Target, state: State, work: Collapsed, base: int) -> None:
    """Fill `work.rough` so that a column's product with it is its z-score, if it is all new."""
    shrink = state.g[0] / (1 + state.g[0])
    explained, noise = _explained(work, base), state.noise[0]
    if target.learns_noise:
        noise = unexplained(work, state.g[0], explained) / work.freedom
    linalg.solve(work.factor, work.whitened[:base])
    linalg.copy(work.residual, work.response)
    linalg.combine(work.residual, -1.0, work.whitened, target.table, state.subset[:base])
    scale = math.sqrt(shrink / noise)
    for i in range(len(work.rough)):
        work.rough[i] = scale * work.residual[i]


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
) -> int:
    """Refill one slot at a time (see `slots`). Returns how many moves were accepted."""
    prior, subset, accepted = target.prior, state.subset, 0
    evidence = subset_evidence(target, state, work, state.size[0])
    cost = 0.5 * math.log1p(state.g[0])
    surrogate = Surrogate(
        target.table, target.rough, work.rough, proposal.leftover, cost, work.factor, work.column
    )
    for _ in range(moves):
        size = state.size[0]
        place = open_slot(rng, prior, proposal, subset[:size])
        if place == NONE:
            continue
        base, current = size, NONE
        if place < size:
            _to_end(state, work, size, place)
            base, current = size - 1, subset[size - 1]
            _swap_out(state, work, base, saved, False)
        if tries > 1:
            rough_residual(target, state, work, base)
        option, odds = screen(rng, prior, proposal, subset[:base], current, tries, surrogate)
        if option == current or not (option == NONE or put(target, state, work, base, option)):
            continue
        new_size = base + (option != NONE)
        new_evidence = subset_evidence(target, state, work, new_size)
        if accepts(rng, prior, subset, base, current, option, odds + new_evidence - evidence):
            state.size[0], evidence, accepted = new_size, new_evidence, accepted + 1
        elif current != NONE:
            _swap_out(state, work, base, saved, True)
    return accepted


@hot
def log_target(target: Target, state: State, work: Collapsed) -> float:
    """log f(γ | r), up to a constant."""
    prior, subset = target.prior, state.subset[: state.size[0]]
    total = prior.by_size[len(subset)] + prior.strength * score(prior, subset)
    for column in subset:
        total += prior.by_column[column]
    return float(total + subset_evidence(target, state, work, len(subset)))


@kernel
def published_moves(
    rng: np.random.Generator, target: Target, state: State, work: Collapsed, moves: int, swap: int
) -> int:
    """The slides' move: `swap` selected columns for as many others, all chosen uniformly."""
    size, p, accepted = state.size[0], len(target.rough), 0
    base, saved, entering = size - swap, np.empty((swap, size + 3)), np.empty(swap, np.int64)
    density = log_target(target, state, work)
    # With an even count of certain moves, a flat target on two subsets would never be left.
    for _ in range(moves - (rng.random() < 0.5)):
        for t in range(swap):
            _to_end(state, work, size, int(rng.random() * (size - t)))
            column = state.subset[0]
            while contains(state.subset[:size], column) or contains(entering[:t], column):
                column = int(rng.random() * p)
            entering[t] = column
        for t in range(swap):
            _swap_out(state, work, base + t, saved[t], False)
        independent = True
        for t in range(swap):
            independent = independent and put(target, state, work, base + t, entering[t])
        new_density = log_target(target, state, work) if independent else -math.inf
        if density - new_density < rng.standard_exponential():
            density, accepted = new_density, accepted + 1
        else:
            for t in range(swap):
                _swap_out(state, work, base + t, saved[t], True)
    return accepted


@kernel
def _refill(target: Target, state: State, work: Collapsed, subset: Ints) -> bool:
    state.size[0] = len(subset)
    independent = True
    for place in range(len(subset)):
        independent = independent and put(target, state, work, place, subset[place])
    return independent


@hot
def _log_jump_density(proposal: Proposal, subset: Ints) -> float:
    total = -math.inf
    for component in range(len(proposal.jump_empty)):
        density = proposal.jump_empty[component]
        for column in subset:
            density += proposal.jump_odds[component, column]
        total = np.logaddexp(total, density)
    return total


@kernel
def jump(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, work: Collapsed
) -> bool:
    """Propose a whole new subset, from a mixture of independent draws of each column.

    A subset with as many terms as rows fits any y, and has Bayes factor 1. A deep valley parts
    such subsets from the small ones, which no move of one slot can cross.
    """
    odds = proposal.jump_odds[int(rng.random() * len(proposal.jump_odds))]
    new, size = np.empty(len(odds), np.int64), 0
    for column in range(len(odds)):
        new[size] = column
        size += rng.logistic() < odds[column]
    if not target.prior.smallest <= size <= target.prior.largest:
        return False
    old = state.subset[: state.size[0]].copy()
    before = log_target(target, state, work) - _log_jump_density(proposal, old)
    if _refill(target, state, work, new[:size]):
        after = log_target(target, state, work) - _log_jump_density(proposal, new[:size])
        if before - after < rng.standard_exponential():
            return True
    state.size[0] = len(old)
    linalg.copy(state.subset[: len(old)], old)
    _refresh(target, state, work)
    return False
