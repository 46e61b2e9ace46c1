"""The sweep for a Gaussian response. It never passes over the rows."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.moves.conditionals import draw_covariance
from bayesieve.inference.kernels.moves.scales import draw_g_given
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import DEVIATION, Fit
from bayesieve.inference.kernels.tabled.jump import after_a_jump
from bayesieve.inference.kernels.tabled.levels import Tables, first_effect, integrated
from bayesieve.inference.kernels.tabled.scales import mixed_moves
from bayesieve.inference.kernels.tabled.slots import slot_moves
from bayesieve.inference.kernels.trace import record
from bayesieve.inference.kernels.types import (
    Explanations,
    Factors,
    Proposal,
    Schedule,
    State,
    Target,
    Trace,
)


@hot
def _selected_squares(tables: Tables, state: State) -> float:
    """β'X̃'X̃β."""
    squares = 0.0
    for t in range(state.size[0]):
        row, beta = tables.gram[state.subset[t]], state.beta[t]
        squares += beta**2 * row[state.subset[t]]
        for other in range(t):
            squares += 2 * beta * row[state.subset[other]] * state.beta[other]
    return max(squares, 0.0)


@hot
def _draw_the_rest(
    rng: np.random.Generator, target: Target, tables: Tables, fit: Fit, state: State
) -> None:
    """σ², θ and U given the subset, and then g given β."""
    count, effects = fit.k + fit.size[0], state.nuisance[first_effect(target, tables) :]
    squares = fits.unexplained(fit, fits.explained(fit, count))
    noise = state.noise[0] = 0.5 * squares / rng.standard_gamma(0.5 * fit.freedom)
    for t in range(count):
        fit.whitened[DEVIATION, t] = math.sqrt(noise) * rng.standard_normal()
    fits.place(target, tables, fit, state, effects[: len(fit.levels.variances)])
    for level in range(len(fit.levels.variances)):
        effects[level] += math.sqrt(noise * fit.levels.variances[level]) * rng.standard_normal()
    if len(target.slab.log_density):
        draw_g_given(rng, target.slab, state, _selected_squares(tables, state) / noise)


@kernel
def advance(
    rng: np.random.Generator,
    target: Target,
    tables: Tables,
    proposal: Proposal,
    found: Explanations,
    schedule: Schedule,
    state: State,
    trace: Trace,
    factors: Factors | None,
) -> None:
    """As `sweep.advance`. `factors` are the target's, or None if it has none."""
    moves = schedule.tabled
    for draw in range(len(trace.g)):
        for _ in range(schedule.sweeps):
            levels, held = integrated(target, tables, state), state.subset[: state.size[0]]
            fit = fits.fitted(target, tables, levels, state, held, state.g[0], moves)
            for _ in range(schedule.collapsed_jumps if len(found.log_mass) > 1 else 0):
                fit = after_a_jump(rng, target, tables, found, state, fit, moves)
            if factors is None:
                slot_moves(rng, target.prior, tables, proposal, fit, moves, schedule.tries)
                _draw_the_rest(rng, target, tables, fit, state)
            else:
                fit = mixed_moves(rng, target, tables, proposal, schedule, state, fit, moves)[0]
                _draw_the_rest(rng, target, tables, fit, state)
                for f in range(len(factors.codes)):
                    draw_covariance(rng, factors, f, state)
        record(trace, draw, state)
