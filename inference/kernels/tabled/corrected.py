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
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.fit import DEVIATION, MEAN, Fit
from bayesieve.inference.kernels.tabled.jump import after_a_jump
from bayesieve.inference.kernels.tabled.levels import Levels, Tables, first_effect, integrated
from bayesieve.inference.kernels.tabled.scales import mixed_moves
from bayesieve.inference.kernels.types import Explanations, Proposal, Schedule, State, Target
from bayesieve.models.checks import Floats

_REFRESHES, _LEAST_REFRESH = 3, 0.2
"""Steps on θ alone in a sweep. Each renews a share of it, between this and all."""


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
def _at(
    target: Target, tables: Tables, levels: Levels, state: State, spare: int, means: Floats
) -> Fit:
    """The inverse of `fits.place`."""
    k, size = len(target.companions), state.size[0]
    fit = fits.fitted(target, tables, levels, state, state.subset[:size], state.g[0], spare)
    theta = fit.scratch[0, : k + size]
    for t in range(k + size):
        theta[t] = state.nuisance[target.companions[t]] if t < k else state.beta[t - k]
    for t in range(k + size):
        whitened = linalg.dot(theta[t:], fit.metric[t, t:])
        fit.whitened[DEVIATION, t] = whitened - fit.whitened[MEAN, t]
    fits.effect_means(tables, fit, theta, means)
    return fit


@hot
def _refresh(rng: np.random.Generator, fit: Fit, share: float) -> None:
    """A Crank-Nicolson step: towards an independent draw of θ, by this share."""
    for t in range(fit.k + fit.size[0]):
        fit.whitened[DEVIATION, t] *= math.sqrt(1 - share**2)
        fit.whitened[DEVIATION, t] += share * math.sqrt(fit.noise) * rng.standard_normal()


@hot
def _copy(new: State, old: State) -> None:
    new.size[0], new.g[0] = old.size[0], old.g[0]
    linalg.copy(new.subset[: old.size[0]], old.subset)
    linalg.copy(new.beta[: old.size[0]], old.beta)
    linalg.copy(new.nuisance, old.nuisance)
    linalg.copy(new.covariance, old.covariance)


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
    """Jumps, `mixed_moves` in batches of `length`, and steps on θ.

    Returns the batches' acceptance. `spare` is a state of the same shape, to keep the last
    accepted one in.
    """
    count, levels = -(-schedule.tabled // length), integrated(target, tables, state)
    effects = state.nuisance[first_effect(target, tables) :][: len(levels.means)]
    before, after, room = np.empty(len(effects)), np.empty(len(effects)), count * length
    fit, error = _at(target, tables, levels, state, room, before), _log_error(target, tables, state)
    jumps = schedule.collapsed_jumps if len(found.log_mass) > 1 else 0
    accepted = tried = 0.0
    for batch in range(-jumps, count + _REFRESHES):
        _copy(spare, state)
        if batch < 0:
            rows, fit = fit.rows, after_a_jump(rng, target, tables, found, state, fit, room)
            if fit.rows is rows:
                continue
            _refresh(rng, fit, 1.0)
        elif batch < count:
            fit, changed = mixed_moves(rng, target, tables, proposal, schedule, state, fit, length)
            if not changed:
                continue
        else:
            _refresh(rng, fit, _LEAST_REFRESH ** rng.random())
        fits.place(target, tables, fit, state, after)
        linalg.add(effects, 1.0, after)
        linalg.add(effects, -1.0, before)
        new_error = _log_error(target, tables, state)
        if 0 <= batch < count:
            tried += 1
            accepted += math.exp(new_error - error) if new_error < error else new_error >= error
        if error - new_error < rng.standard_exponential():
            error = new_error
            linalg.copy(before, after)
        else:
            _copy(state, spare)
            fit = _at(target, tables, levels, state, room, before)
    return accepted / tried if tried else 1.0
