"""Tabled moves in any other family, corrected by the likelihood itself (Liu 2001, section 9.4.3).

A batch of moves that are reversible under the quadratic expansion is one proposal. It is accepted
by how the likelihood over its expansion changes, which takes a single pass over the rows. So the
posterior is exact however poor the expansion is, and a poor one only shortens the batches.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import linear_predictor, log_likelihood
from bayesieve.inference.kernels.moves.conditionals import draw_covariance, draw_gaussian
from bayesieve.inference.kernels.moves.scales import draw_g_given
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import Fit, Tables
from bayesieve.inference.kernels.tabled.jump import after_a_jump
from bayesieve.inference.kernels.tabled.slots import slot_moves
from bayesieve.inference.kernels.types import Explanations, Proposal, Schedule, State, Target

_REFRESHES, _LEAST_REFRESH = 3, 0.2
"""Steps on θ alone in a sweep. Each renews a share of it, between this and all."""

_MOVES_PER_ROUND = 8
"""Slot moves between two draws of g and the variances, after each of which the fit is rebuilt."""


@kernel
def _log_error(target: Target, tables: Tables, state: State) -> float:
    """The log-likelihood less its expansion."""
    eta = linear_predictor(target, state)
    total = log_likelihood(target, state, eta, np.empty(len(eta)), np.empty(len(eta)))
    for i in range(len(eta)):
        residual = tables.response[i] + target.offset[i] - eta[i]
        total += 0.5 * tables.weights[i] * residual**2 / state.noise[0]
    return total


@kernel
def _at(target: Target, tables: Tables, state: State, spare: int) -> Fit:
    k, size = len(target.companions), state.size[0]
    fit = fits.fitted(target, tables, state, state.subset[:size], state.g[0], spare)
    for t in range(k + size):
        fit.theta[t] = state.nuisance[target.companions[t]] if t < k else state.beta[t - k]
    return fit


@hot
def _refresh(rng: np.random.Generator, fit: Fit, size: int, share: float) -> None:
    """A Crank-Nicolson step: towards an independent draw of θ, by this share."""
    kept, drawn = math.sqrt(1 - share**2), fit.scratch[2, :size]
    fits.whiten(fit, drawn)
    linalg.add(drawn, -kept, drawn)
    draw_gaussian(rng, fit.metric, drawn, share**2 * fit.noise)
    for t in range(size):
        fit.theta[t] = kept * fit.theta[t] + drawn[t]


@hot
def _copy(new: State, old: State) -> None:
    new.size[0], new.g[0] = old.size[0], old.g[0]
    linalg.copy(new.subset[: old.size[0]], old.subset)
    linalg.copy(new.beta[: old.size[0]], old.beta)
    linalg.copy(new.nuisance, old.nuisance)
    linalg.copy(new.covariance, old.covariance)


@kernel
def _after_rounds(
    rng: np.random.Generator,
    target: Target,
    tables: Tables,
    proposal: Proposal,
    schedule: Schedule,
    state: State,
    fit: Fit,
) -> Fit:
    """Draws of g and the companions' variances, with new θ and slot moves in between.

    A column that stands in for a group's effect can only change as fast as they do. The order of
    the moves reads the same backwards, so the whole is reversible.
    """
    k = len(target.companions)
    for done in range(schedule.tabled_scales + 1):
        if done:
            _refresh(rng, fit, k + fit.size[0], 1.0)
            slot_moves(rng, target.prior, tables, proposal, fit, _MOVES_PER_ROUND, schedule.tries)
            _refresh(rng, fit, k + fit.size[0], 1.0)
            fits.place(target, tables, fit, state)
        if len(target.slab.log_density):
            draw_g_given(rng, target.slab, state, fits.selected_squares(fit) / fit.noise)
        for f in range(len(target.factors.codes)):
            if target.factors.companion[f]:
                draw_covariance(rng, target.factors, f, state)
        fit = _at(target, tables, state, _MOVES_PER_ROUND)
    return fit


@kernel
def batches(
    rng: np.random.Generator,
    target: Target,
    tables: Tables,
    proposal: Proposal,
    found: Explanations,
    schedule: Schedule,
    state: State,
    spare: State,
    length: int,
) -> float:
    """Jumps, slot moves in batches of `length`, steps on θ, and the rounds with the variances.

    Returns the batches' acceptance. `spare` is a state of the same shape, to keep the last
    accepted one in.
    """
    k, count = len(target.companions), -(-schedule.tabled // length)
    fit, error = _at(target, tables, state, count * length), _log_error(target, tables, state)
    effects = fits.large_effects(target, tables, state)
    before, after = np.empty(len(effects)), np.empty(len(effects))
    jumps = schedule.collapsed_jumps if len(found.log_mass) > 1 else 0
    accepted = tried = 0.0
    for batch in range(-jumps, count + _REFRESHES + min(schedule.tabled_scales, 1)):
        fits.effect_means(tables, fit, fit.theta[: k + fit.size[0]], before)
        _copy(spare, state)
        if batch < 0:
            rows, fit = (
                fit.rows,
                after_a_jump(rng, target, tables, found, state, fit, count * length),
            )
            if fit.rows is rows:
                continue
            _refresh(rng, fit, k + fit.size[0], 1.0)
        elif batch == count + _REFRESHES:
            fit = _after_rounds(rng, target, tables, proposal, schedule, state, fit)
        elif batch >= count:
            _refresh(rng, fit, k + fit.size[0], _LEAST_REFRESH ** rng.random())
        elif not slot_moves(rng, target.prior, tables, proposal, fit, length, schedule.tries):
            continue
        fits.place(target, tables, fit, state)
        fits.effect_means(tables, fit, fit.theta[: k + fit.size[0]], after)
        linalg.add(effects, 1.0, after)
        linalg.add(effects, -1.0, before)
        new_error = _log_error(target, tables, state)
        if 0 <= batch < count:
            tried += 1
            accepted += math.exp(new_error - error) if new_error < error else new_error >= error
        if error - new_error < rng.standard_exponential():
            error = new_error
        else:
            _copy(state, spare)
            fit = _at(target, tables, state, count * length)
    return accepted / tried if tried else 1.0
