"""The move on one slot (see `moves.slots`), with all coefficients integrated out.

The screen's evidence takes one pass over the subset, and the exact evidence one over its factor.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, inlined
from bayesieve.inference.kernels.moves.slots import (
    STRONG,
    UNSCREENED,
    accepts,
    empty_option,
    open_slot,
    propose_given,
)
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import DEVIATION, MEAN, Fit
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import NONE, PriorTables, Proposal
from bayesieve.models.checks import Floats
from bayesieve.models.projection import DEPENDENT

_NO_GUESS = math.inf


@inlined
def _rough_gain(tables: Tables, fit: Fit, mean: Floats, j: int, typical: float) -> float:
    """Column j's log Bayes factor at this typical curvature; `_NO_GUESS` if that is too rough.

    `mean` is the base's θ, and `fit.by_level[1]` its U.
    """
    if tables.is_grouped[j]:  # its curvature is nearly nothing, and changes with their variance
        return _NO_GUESS
    levels, column = fit.levels, np.uint64(j)  # unsigned, so it is not checked
    metric, slope, squares = tables.metric, tables.moments[j], tables.squares[j]
    if levels.first == 0:
        metric, slope, squares = levels.metric, levels.moments[j], levels.metric[j, j]
    else:
        for level in range(len(levels.variances)):
            slope -= tables.loadings[column, level] * fit.by_level[1, level]
            squares -= tables.loadings[column, level] ** 2 * levels.variances[level]
    for t in range(len(mean)):
        row, ridge = np.uint64(fit.rows[t]), fit.ridge if t >= fit.k else 0.0
        slope -= (metric[row, column] + ridge * tables.gram[row, column]) * mean[t]
    kept = max(squares / max(tables.squares[j], DEPENDENT), DEPENDENT)
    half_square = 0.5 * slope**2 / (typical * kept)
    if half_square > STRONG:
        return _NO_GUESS
    return float(half_square - 0.5 * math.log(1 + tables.squares[j] * kept / fit.ridge))


@hot
def _screen(
    rng: np.random.Generator,
    tables: Tables,
    proposal: Proposal,
    fit: Fit,
    empty: tuple[float, float],
    current: int,
    tries: int,
) -> tuple[int, float]:
    """As `moves.slots.screen`. The fit's size is the base's."""
    base, last = fits.selected(fit), fit.k + fit.size[0]
    before, mean = fits.explained(fit, last), fit.scratch[2, :last]
    noise = fits.unexplained(fit, before) / fit.freedom if fit.freedom else fit.noise
    linalg.copy(mean, fit.whitened[MEAN])
    linalg.solve(fit.metric, mean)
    if fit.levels.first:
        fits.effect_means(tables, fit, mean, fit.by_level[1])
    chosen, option = current, current
    first = evidence = odds = 0.0
    for step in range(tries + 1):  # step 0 weighs the current option
        if step:
            option, odds = propose_given(rng, proposal, empty, base, chosen)
            if option == chosen:
                continue
        new = 0.0
        if option != NONE:
            new = _rough_gain(tables, fit, mean, option, noise * proposal.curvature[option])
        if new == _NO_GUESS:
            own = option == current
            added = fits.border_at(fit, last) if own else fits.border(tables, fit, last, option)
            new = fits.log_gain(fit, before, added)
        if step == 0:
            first = evidence = new
        elif evidence - new - odds < rng.standard_exponential():
            chosen, evidence = option, new
    return chosen, first - evidence


@hot
def _take_out(fit: Fit, place: int) -> int:
    """Leave the fit without the column in this slot, which goes just past its end."""
    k, size, column = fit.k, fit.size[0], fit.rows[fit.k + place]
    if len(fit.gram):
        linalg.rotate_to_end(fit.gram, size, place)
    linalg.rotate_with(fit.metric, k + size, k + place, fit.whitened)
    linalg.shift_to_end(fit.rows[: k + size], k + place)
    fit.size[0] = size - 1
    return int(column)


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
    changed = False
    for _ in range(moves):
        place = open_slot(rng, prior, proposal, fits.selected(fit))
        if place == NONE:
            continue
        current = _take_out(fit, place) if place < fit.size[0] else NONE
        base, last = fit.size[0], fit.k + fit.size[0]
        empty = empty_option(prior, proposal, base, 1)
        if rng.random() < UNSCREENED:
            option, log_ratio = propose_given(rng, proposal, empty, fits.selected(fit), current)
        else:
            option, log_ratio = _screen(rng, tables, proposal, fit, empty, current, tries)
        if option != current:
            before, added = fits.explained(fit, last), fits.Border(0.0, 0.0, 0.0)
            if current != NONE:
                log_ratio -= fits.log_gain(fit, before, fits.border_at(fit, last))
            if option != NONE:
                added = fits.border(tables, fit, last, option)
                log_ratio += fits.log_gain(fit, before, added)
            if accepts(rng, prior, fit.rows[fit.k :], base, current, option, log_ratio):
                current, changed = option, True
                if option != NONE:
                    fits.append(fit, last, option, added)
                    fit.whitened[DEVIATION, last] = math.sqrt(fit.noise) * rng.standard_normal()
        fit.size[0] += current != NONE
    return changed
