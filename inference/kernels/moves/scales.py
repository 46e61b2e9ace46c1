"""Moves on g and on the effects' variances.

Given its coefficients a variance is narrow, and given the variance so are they. Where the data
say little, each therefore holds the other back. A rescaling multiplies the coefficients by c and
their variance by c², which leaves their prior as it is.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import (
    add_factor,
    effect_precision,
    linear_predictor,
    log_g_prior,
    log_likelihood,
)
from bayesieve.inference.kernels.moves.conditionals import G_STEP_SIZE, G_STEPS
from bayesieve.inference.kernels.types import Factors, SlabTable, State, Target
from bayesieve.models.checks import Floats

_WIDEST, _NARROWEST = 1.5, 0.03
"""A step in log c has a spread drawn between these, so that it needs no tuning."""


@hot
def log_step(rng: np.random.Generator, narrowest: float) -> float:
    """A proposal of log c."""
    return float(rng.standard_normal() * _WIDEST * (narrowest / _WIDEST) ** rng.random())


@kernel
def _gain(target: Target, state: State, part: Floats, c: float) -> float:
    """The change in the log-likelihood if this part of η is multiplied by c."""
    eta, slope, curve = linear_predictor(target, state), np.empty(len(part)), np.empty(len(part))
    before = log_likelihood(target, state, eta, slope, curve)
    linalg.add(eta, c - 1, part)
    return log_likelihood(target, state, eta, slope, curve) - before


@kernel
def selected_part(target: Target, state: State) -> Floats:
    part = np.zeros(len(target.offset))
    linalg.combine(part, 1.0, state.beta, target.table, state.subset[: state.size[0]])
    return part


@kernel
def draw_g(rng: np.random.Generator, target: Target, state: State) -> None:
    """g | β."""
    part = selected_part(target, state)
    draw_g_given(rng, target.slab, state, linalg.dot(part, part) / state.noise[0])


@hot
def draw_g_given(rng: np.random.Generator, slab: SlabTable, state: State, squares: float) -> None:
    """g given β'X̃'X̃β / φ, by Metropolis steps on log g."""
    size, g = state.size[0], state.g[0]
    for _ in range(G_STEPS):
        step = rng.standard_normal() * G_STEP_SIZE / math.sqrt(1 + size)
        new = g * math.exp(step)
        log_ratio = log_g_prior(slab, new) - log_g_prior(slab, g)
        log_ratio -= 0.5 * (size * step + squares * (1 / new - 1 / g))
        if -log_ratio < rng.standard_exponential():
            g = new
    state.g[0] = g


@kernel
def rescale_slab(rng: np.random.Generator, target: Target, state: State) -> None:
    """β and g together."""
    c, g = math.exp(log_step(rng, _NARROWEST)), state.g[0]
    log_ratio = log_g_prior(target.slab, c * c * g) - log_g_prior(target.slab, g)
    log_ratio += _gain(target, state, selected_part(target, state), c)
    if -log_ratio < rng.standard_exponential():
        state.g[0] = c * c * g
        linalg.add(state.beta[: state.size[0]], c - 1, state.beta)


@kernel
def log_prior_gain(factors: Factors, f: int, state: State, log_c: float) -> float:
    """The change in the log prior of a factor's A if it is multiplied by c², with the Jacobian."""
    first, last = factors.entries[f], factors.entries[f + 1]
    precision = effect_precision(factors, f, state)
    width = 1 if last - first == 1 else len(precision)
    trace = 0.0  # of the inverse-Wishart's scale times A⁻¹
    for t in range(width):
        trace += linalg.dot(precision[t, :width], factors.scale[first + t * width :])
    return float(-factors.freedom[f] * width * log_c - 0.5 * trace * math.expm1(-2 * log_c))


@kernel
def rescale_factor(rng: np.random.Generator, target: Target, state: State, f: int) -> None:
    """One factor's U and A together."""
    factors, log_c = target.factors, log_step(rng, _NARROWEST)
    c, first, last = math.exp(log_c), factors.entries[f], factors.entries[f + 1]
    part = np.zeros(len(target.offset))
    add_factor(part, 1.0, factors, f, state.nuisance)
    log_ratio = log_prior_gain(factors, f, state, log_c)
    if -log_ratio - _gain(target, state, part, c) < rng.standard_exponential():
        effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
        linalg.add(effects, c - 1, effects)
        linalg.add(state.covariance[first:last], c * c - 1, state.covariance[first:last])
