"""The sweep for a Gaussian response. Only the rescaling of random effects passes over the rows."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.moves import conditionals, scales
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import Fit, Tables
from bayesieve.inference.kernels.tabled.jump import after_a_jump
from bayesieve.inference.kernels.tabled.slots import slot_moves
from bayesieve.inference.kernels.trace import record
from bayesieve.inference.kernels.types import (
    Explanations,
    Proposal,
    Schedule,
    State,
    Target,
    Trace,
)


@kernel
def _draw_the_rest(
    rng: np.random.Generator, target: Target, tables: Tables, fit: Fit, state: State
) -> None:
    """σ², θ and U given the subset, and then g given β."""
    k, size = len(target.companions), fit.size[0]
    theta, effects = fit.theta[: k + size], fits.large_effects(target, tables, state)
    squares = fits.unexplained(fit, fits.whiten(fit, theta))
    noise = state.noise[0] = 0.5 * squares / rng.standard_gamma(0.5 * fit.freedom)
    conditionals.draw_gaussian(rng, fit.metric, theta, noise)
    fits.place(target, tables, fit, state)
    fits.effect_means(tables, fit, theta, effects)
    for level in range(len(effects)):
        effects[level] += math.sqrt(noise * fit.level_variances[level]) * rng.standard_normal()
    if len(target.slab.log_density):
        scales.draw_g_given(rng, target.slab, state, fits.selected_squares(fit) / noise)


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
) -> None:
    """As `sweep.advance`."""
    for draw in range(len(trace.g)):
        for sweep in range(schedule.sweeps):
            is_full = sweep % schedule.jump_every == 0  # the others skip what is costly
            held = state.subset[: state.size[0]]
            fit = fits.fitted(target, tables, state, held, state.g[0], schedule.tabled)
            for _ in range(schedule.collapsed_jumps if is_full and len(found.log_mass) > 1 else 0):
                fit = after_a_jump(rng, target, tables, found, state, fit, schedule.tabled)
            slot_moves(rng, target.prior, tables, proposal, fit, schedule.tabled, schedule.tries)
            _draw_the_rest(rng, target, tables, fit, state)
            for f in range(len(target.factors.codes)):
                conditionals.draw_covariance(rng, target.factors, f, state)
                if is_full and schedule.rescale:
                    scales.rescale_factor(rng, target, state, f)
        record(trace, draw, state)
