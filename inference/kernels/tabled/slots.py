"""The move on one slot (see `moves.slots`), with all coefficients integrated out.

Each option is accepted in two stages (Christen and Fox 2005): by a rough evidence that takes one
pass over the subset, and then by the exact evidence over that. θ follows along the column's line,
as in `moves.joint`. So the move is reversible for the subset and θ together.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot
from bayesieve.inference.kernels.moves.slots import (
    STRONG,
    UNSCREENED,
    accepts,
    empty_option,
    open_slot,
    propose_given,
)
from bayesieve.inference.kernels.tabled.fit import (
    Fit,
    Tables,
    border,
    effect_means,
    log_height,
    put,
    unexplained,
    whiten,
)
from bayesieve.inference.kernels.types import NONE, PriorTables, Proposal
from bayesieve.models.projection import DEPENDENT

_WHITENED, _MEAN, _SHIFT = 2, 3, 4
"""Rows of `Fit.scratch`: the base's R⁻ᵀb and M⁻¹b, and R times the change in its θ."""

_TOO_STRONG = math.inf


@hot
def _gain(tables: Tables, fit: Fit, last: int, explained: float, j: int) -> float:
    """The log Bayes factor of option j, beside the base."""
    if j == NONE:
        return 0.0
    leftover, curvature, moment = border(tables, fit, last, j)
    if leftover <= DEPENDENT:
        return -math.inf
    slope = moment - linalg.dot(fit.scratch[_WHITENED, :last], fit.scratch[1])
    better = log_height(fit, explained + slope**2 / curvature) - log_height(fit, explained)
    return better + 0.5 * math.log(fit.ridge * leftover / curvature)


@hot
def _rough_gain(
    tables: Tables, proposal: Proposal, fit: Fit, last: int, noise: float, j: int
) -> float:
    """`_gain` at the column's typical curvature; `_TOO_STRONG` where only `_gain` will do."""
    if j == NONE:
        return 0.0
    k, mean, loadings = len(fit.rows) - len(fit.gram), fit.scratch[_MEAN], tables.loadings[j]
    slope, shared, column = tables.moments[j], 0.0, np.uint64(j)  # unsigned, so it is not checked
    for t in range(last):
        row, ridge = np.uint64(fit.rows[t]), fit.ridge if t >= k else 0.0
        slope -= (tables.metric[row, column] + ridge * tables.gram[row, column]) * mean[t]
    for level in range(len(loadings)):
        slope -= loadings[level] * fit.by_level[1, level]
        shared += loadings[level] ** 2 * fit.level_variances[level]
    kept = max(1 - shared / max(tables.squares[j], DEPENDENT), DEPENDENT)
    half_square = 0.5 * slope**2 / (noise * proposal.curvature[j] * kept)
    if half_square > STRONG:
        return _TOO_STRONG
    return float(half_square - 0.5 * math.log(1 + tables.squares[j] * kept / fit.ridge))


@hot
def _choose(
    rng: np.random.Generator,
    prior: PriorTables,
    tables: Tables,
    proposal: Proposal,
    fit: Fit,
    base: int,
    current: int,
    tries: int,
) -> int:
    """Metropolis steps among the options of the open slot. Returns the last one."""
    k = len(fit.rows) - len(fit.gram)
    subset, last, screens = fit.rows[k:], k + base, rng.random() >= UNSCREENED
    explained, mean = whiten(fit, fit.scratch[_WHITENED, :last]), fit.scratch[_MEAN, :last]
    linalg.copy(mean, fit.scratch[_WHITENED])
    linalg.solve(fit.metric, mean)
    effect_means(tables, fit, mean, fit.by_level[1])
    noise = unexplained(fit, explained) / fit.freedom if fit.freedom else fit.noise
    empty = empty_option(prior, proposal, base, 1)
    gain = _gain(tables, fit, last, explained, current)
    rough = _rough_gain(tables, proposal, fit, last, noise, current) if screens else 0.0
    if rough == _TOO_STRONG:
        rough = gain
    for _ in range(tries if screens else 1):
        option, odds = propose_given(rng, proposal, empty, subset[:base], current)
        if option == current:
            continue
        new_rough = _rough_gain(tables, proposal, fit, last, noise, option) if screens else 0.0
        is_strong = new_rough == _TOO_STRONG
        if is_strong:
            new_rough = _gain(tables, fit, last, explained, option)
        if screens:
            if not rough - new_rough - odds < rng.standard_exponential():
                continue
            odds = rough - new_rough
        new_gain = new_rough if is_strong else _gain(tables, fit, last, explained, option)
        if accepts(rng, prior, subset, base, current, option, odds + new_gain - gain):
            current, gain, rough = option, new_gain, new_rough
    return current


@hot
def slot_moves(
    rng: np.random.Generator,
    prior: PriorTables,
    tables: Tables,
    proposal: Proposal,
    fit: Fit,
    moves: int,
    tries: int,
) -> bool:
    """Refill one slot at a time. Returns whether any changed."""
    k, changed = len(fit.rows) - len(fit.gram), False
    for _ in range(moves):
        size = fit.size[0]
        place = open_slot(rng, prior, proposal, fit.rows[k : k + size])
        if place == NONE:
            continue
        base, current = size, NONE
        if place < size:
            linalg.rotate_to_end(fit.gram, size, place)
            linalg.rotate_to_end(fit.metric, k + size, k + place)
            linalg.shift_to_end(fit.rows[: k + size], k + place)
            linalg.shift_to_end(fit.theta[: k + size], k + place)
            linalg.shift_to_end(fit.moments[: k + size], k + place)
            base, current = size - 1, fit.rows[k + size - 1]
        option = _choose(rng, prior, tables, proposal, fit, base, current, tries)
        if option == current:
            continue
        last, changed = k + base, True
        shift = fit.scratch[_SHIFT, :last]
        for t in range(last):
            shift[t] = 0.0 if current == NONE else fit.metric[t, last] * fit.theta[last]
        fit.size[0] = base
        if option != NONE:
            put(tables, fit, last, option)
            fit.size[0], root = base + 1, fit.metric[last, last]
            slope = fit.moments[last] - linalg.dot(fit.scratch[_WHITENED, :last], fit.scratch[1])
            fit.theta[last] = (slope / root + math.sqrt(fit.noise) * rng.standard_normal()) / root
            linalg.add(shift, -fit.theta[last], fit.scratch[1])
        linalg.solve(fit.metric, shift)
        linalg.add(fit.theta[:last], 1.0, shift)
    return changed
