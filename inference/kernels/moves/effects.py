"""Moves on the effects of a large factor, from the likelihood's value, slope and curvature.

Each costs a few passes over the rows, however many levels the factor has.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import (
    add_factor,
    effect_precision,
    linear_predictor,
    log_likelihood,
)
from bayesieve.inference.kernels.moves.hamiltonian import trajectory
from bayesieve.inference.kernels.types import Factors, Proposal, State, Target
from bayesieve.models.checks import Floats

_STEP = 1.2
"""The leapfrog step for one effect. Over q effects it is q^(1/4) times shorter, to be accepted."""

_CAUTIOUS = 0.2
"""The share of trajectories whose step is this share too, for where the curvature is misjudged."""

_MOST_HALVINGS = 20
"""Of a climbing step. From far below a large count, a whole one would overflow."""


@hot
def _by_effect(factors: Factors, f: int, values: Floats, power: int, out: Floats) -> None:
    """out += (Z ** power)' values, for one factor."""
    terms, codes = factors.terms[f + 1] - factors.terms[f], factors.codes[f]
    for term in range(terms):
        design = factors.design[factors.terms[f] + term]
        for i in range(len(values)):
            entry = design[i] if power == 1 else design[i] * design[i]
            out[codes[i] * terms + term] += entry * values[i]


@hot
def _pull(precision: Floats, noise: float, effects: Floats, out: Floats) -> float:
    """out = -PU, the slope of the log prior. Returns the log prior, -U'PU / 2."""
    for start in range(0, len(effects), len(precision)):
        for t in range(len(precision)):
            out[start + t] = -linalg.dot(precision[t], effects[start:]) / noise
    return 0.5 * linalg.dot(effects, out)


@kernel
def _masses(factors: Factors, f: int, precision: Floats, noise: float, weights: Floats) -> Floats:
    """The diagonal of U's posterior precision, given the rows' curvatures times φ."""
    mass = np.zeros(factors.effects[f + 1] - factors.effects[f])
    _by_effect(factors, f, weights, 2, mass)
    terms = len(precision)
    for j in range(len(mass)):
        mass[j] = (mass[j] + precision[j % terms, j % terms]) / noise
    return mass


@kernel
def _log_density(
    target: Target, state: State, f: int, precision: Floats, eta: Floats, force: Floats
) -> float:
    """The log-likelihood at η plus the log prior of the state's U. Fills in its slope in U."""
    factors, slope = target.factors, np.empty(len(eta))
    effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
    total = _pull(precision, state.noise[0], effects, force)
    total += log_likelihood(target, state, eta, slope, np.empty(len(eta)))
    _by_effect(factors, f, slope, 1, force)
    return total


@kernel
def hamiltonian_effects(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, f: int
) -> None:
    """A Hamiltonian step on one factor's U, with a diagonal mass matrix."""
    factors, precision = target.factors, effect_precision(target.factors, f, state)
    effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
    mass = _masses(factors, f, precision, state.noise[0], proposal.weights)
    step, leaps = trajectory(rng, _STEP / len(mass) ** 0.25)
    if rng.random() < _CAUTIOUS:
        step *= _CAUTIOUS
    before, eta = effects.copy(), linear_predictor(target, state)
    force, momentum = np.empty(len(mass)), np.empty(len(mass))
    error = density = _log_density(target, state, f, precision, eta, force)
    for j in range(len(mass)):
        momentum[j] = math.sqrt(mass[j]) * rng.standard_normal()
        error -= 0.5 * momentum[j] ** 2 / mass[j]
    for _ in range(leaps):
        linalg.add(momentum, 0.5 * step, force)
        add_factor(eta, -1.0, factors, f, state.nuisance)
        for j in range(len(mass)):
            effects[j] += step * momentum[j] / mass[j]
        add_factor(eta, 1.0, factors, f, state.nuisance)
        density = _log_density(target, state, f, precision, eta, force)
        linalg.add(momentum, 0.5 * step, force)
    error -= density
    for j in range(len(mass)):
        error += 0.5 * momentum[j] ** 2 / mass[j]
    if not error < rng.standard_exponential():
        linalg.copy(effects, before)


@kernel
def trade_with_fixed(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, f: int, t: int
) -> None:
    """Raise the fixed coefficient t, and lower U by as much as can make up for it.

    The data pin down α + U far better than either, so that moves of one at a time would crawl.
    The step along this line has a Newton proposal.
    """
    factors, noise, n = target.factors, state.noise[0], len(target.offset)
    precision = effect_precision(factors, f, state)
    mass = _masses(factors, f, precision, noise, proposal.weights)
    line, weighted = np.zeros(len(state.nuisance)), np.empty(n)
    on_effects = line[factors.effects[f] : factors.effects[f + 1]]
    on_rows = target.table[target.columns + t].copy()
    for i in range(n):
        weighted[i] = proposal.weights[i] * on_rows[i] / noise
    _by_effect(factors, f, weighted, 1, on_effects)
    line[t] = 1.0
    for j in range(len(mass)):
        on_effects[j] /= -mass[j]
    add_factor(on_rows, 1.0, factors, f, line)

    # Along the line the log prior is b·drift - b²·stiffness/2.
    pull = np.empty(len(mass))
    stiffness = target.fixed_precision - 2 * _pull(precision, noise, on_effects, pull)
    drift = linalg.dot(pull, state.nuisance[factors.effects[f] :])
    drift -= target.fixed_precision * state.nuisance[t]
    curvature = stiffness
    for i in range(n):
        curvature += proposal.weights[i] * on_rows[i] ** 2 / noise
    eta, slope, curve = linear_predictor(target, state), np.empty(n), np.empty(n)
    log_ratio = -log_likelihood(target, state, eta, slope, curve)
    forth = (linalg.dot(on_rows, slope) + drift) / curvature
    b = forth + rng.standard_normal() / math.sqrt(curvature)
    linalg.add(eta, b, on_rows)
    log_ratio += log_likelihood(target, state, eta, slope, curve)
    back = (linalg.dot(on_rows, slope) + drift - b * stiffness) / curvature
    log_ratio += b * drift - 0.5 * b * b * stiffness
    log_ratio += 0.5 * curvature * ((b - forth) ** 2 - (b + back) ** 2)
    if -log_ratio < rng.standard_exponential():
        linalg.add(state.nuisance, b, line)


@kernel
def climb_effects(target: Target, state: State, f: int) -> float:
    """For the search: a damped Newton step of one factor's U. Returns its log prior before."""
    factors, precision = target.factors, effect_precision(target.factors, f, state)
    effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
    eta, force = linear_predictor(target, state), np.empty(len(effects))
    slope, weights = np.empty(len(eta)), np.empty(len(eta))
    height = log_likelihood(target, state, eta, slope, weights)
    for i in range(len(eta)):
        weights[i] *= state.noise[0]
    mass = _masses(factors, f, precision, state.noise[0], weights)
    log_prior = _pull(precision, state.noise[0], effects, force)
    _by_effect(factors, f, slope, 1, force)
    before, unused = effects.copy(), np.empty(len(effects))
    share = 1 / len(precision)  # a level's terms share the step
    for _ in range(_MOST_HALVINGS):
        for j in range(len(effects)):
            effects[j] = before[j] + share * force[j] / mass[j]
        eta = linear_predictor(target, state)
        if _log_density(target, state, f, precision, eta, unused) >= height + log_prior:
            return log_prior
        share /= 2
    linalg.copy(effects, before)
    return log_prior
