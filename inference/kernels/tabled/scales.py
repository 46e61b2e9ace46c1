"""Moves on g and the factors' variances, with all coefficients integrated out.

A column that is constant within groups stands in for their effects. It can then change only as
fast as g and their variance do, and given the coefficients those are narrow.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import log_g_prior
from bayesieve.inference.kernels.moves.scales import log_prior_gain, log_step
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import DEVIATION, Fit
from bayesieve.inference.kernels.tabled.levels import Tables, integrated
from bayesieve.inference.kernels.tabled.slots import slot_moves
from bayesieve.inference.kernels.types import NONE, Proposal, Schedule, State, Target


@hot
def _draw_a_scale(rng: np.random.Generator, target: Target, size: int) -> tuple[int, float]:
    """A factor, or NONE for g; and about the spread of log c given the coefficients.

    A scale is drawn in proportion to that, since a narrow one holds nothing back. The large factor
    is costly, so its share is squared.
    """
    factors, spread = target.factors, 1 / math.sqrt(1 + size)
    chosen, total = NONE, spread
    for f in range(len(factors.codes)):
        # A corrected batch keeps the large factor's U at its distance from the mean.
        if target.family.quadratic or factors.companion[f]:
            own = 1 / math.sqrt(1 + factors.effects[f + 1] - factors.effects[f])
            share = own if factors.companion[f] else own**2
            total += share
            if rng.random() * total <= share:
                chosen, spread = f, own
    return chosen, spread


@kernel
def _after_a_step(
    rng: np.random.Generator, target: Target, tables: Tables, state: State, fit: Fit
) -> Fit:
    """`fit`; or that with g or one factor's variance multiplied by c², which the state then has."""
    factors, old_g, size = target.factors, state.g[0], fit.size[0]
    f, spread = _draw_a_scale(rng, target, size)
    log_c, g, scaled = log_step(rng, spread), old_g, state.covariance[:0]
    if f == NONE:
        if not len(target.slab.log_density):
            return fit
        g *= math.exp(2 * log_c)
        log_ratio = log_g_prior(target.slab, g) - log_g_prior(target.slab, old_g)
    else:
        effects = factors.effects[f + 1] - factors.effects[f]
        scaled = state.covariance[factors.entries[f] : factors.entries[f + 1]]
        log_ratio = log_prior_gain(factors, f, state, log_c) - effects * log_c
    linalg.add(scaled, math.expm1(2 * log_c), scaled)
    levels, spare = fit.levels, len(fit.rows) - fit.k - size - 1
    if f != NONE and f == tables.factor:
        levels = integrated(target, tables, state)
    there = fits.fitted(target, tables, levels, state, fits.selected(fit), g, spare)
    log_ratio += fits.log_evidence(there) - fits.log_evidence(fit)
    if not -log_ratio < rng.standard_exponential():
        linalg.add(scaled, math.expm1(-2 * log_c), scaled)
        return fit
    state.g[0] = g
    linalg.copy(there.whitened[DEVIATION, : fit.k], fit.whitened[DEVIATION])
    # β's deviation depends on the order of the columns, which no move restores. So it is not kept.
    for t in range(fit.k, fit.k + size):
        there.whitened[DEVIATION, t] = math.sqrt(fit.noise) * rng.standard_normal()
    return there


@kernel
def mixed_moves(
    rng: np.random.Generator,
    target: Target,
    tables: Tables,
    proposal: Proposal,
    schedule: Schedule,
    state: State,
    fit: Fit,
    moves: int,
) -> tuple[Fit, bool]:
    """The fit after these many moves, and whether any changed it.

    Each is a step on a scale, or else a slot move, by chance. So the whole is reversible.
    """
    changed, rate = False, -math.log1p(-schedule.scale_share)
    while moves > 0:
        run = int(min(rng.standard_exponential() / rate, moves)) if rate else moves
        changed |= slot_moves(rng, target.prior, tables, proposal, fit, run, schedule.tries)
        if run < moves:
            rows, fit = fit.rows, _after_a_step(rng, target, tables, state, fit)
            changed |= fit.rows is not rows
        moves -= run + 1
    return fit, changed
