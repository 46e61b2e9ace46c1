"""Moves on a family's own parameters, and on σ where it has no Gibbs draw.

All are positive, and move on the log scale. They are numbered as in the state, with σ last.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import effect_squares, linear_predictor, log_likelihood
from bayesieve.inference.kernels.likelihood import call_log_remainder
from bayesieve.inference.kernels.moves.scales import selected_part
from bayesieve.inference.kernels.types import State, Target
from bayesieve.models.checks import Floats

_SLICE_WIDTH = 4.0
"""The first bracket around the log of a parameter. It only shrinks."""

_MOST_SHRINKS = 60
"""By then the bracket is lost in rounding."""

_MOST_STEPS, _LONGEST_STEP, _SETTLED, _NUDGE = 6, 1.0, 0.02, 0.01
"""Of Newton's method in a log parameter, which takes its derivatives from nudges either way."""


class Given(NamedTuple):
    """What the parameters' density takes from the rest of the state."""

    eta: Floats
    scratch: Floats  # (2, n)
    terms: float  # how many rows and coefficients have σ as their scale
    squares: float  # of those coefficients, over their prior variances in units of σ²


@kernel
def _given(target: Target, state: State) -> Given:
    eta, part = linear_predictor(target, state), selected_part(target, state)
    terms = target.total_weight + state.size[0] + len(state.nuisance) - target.factors.effects[0]
    squares = linalg.dot(part, part) / state.g[0] + effect_squares(target.factors, state)
    return Given(eta, np.empty((2, len(eta))), terms, squares)


@hot
def _log_value(state: State, which: int) -> float:
    if which == len(state.parameters):
        return 0.5 * math.log(state.noise[0])
    return math.log(state.parameters[which])


@hot
def _put(state: State, which: int, log_value: float) -> None:
    if which == len(state.parameters):
        state.noise[0] = math.exp(2 * log_value)
    else:
        state.parameters[which] = math.exp(log_value)


@hot
def log_remainder(target: Target, state: State) -> float:
    """The part of the log-likelihood without η, plus the prior of the logs of the parameters."""
    if not len(state.parameters):
        return 0.0
    arguments = target.family.data, state.parameters
    total = call_log_remainder(target.family.functions.log_remainder, arguments)
    for value in state.parameters:
        total += math.log(value)
    return float(total)


@hot
def _log_posterior(
    target: Target, state: State, given: Given, which: int, log_value: float
) -> float:
    """Set one parameter, and give the density of its log."""
    _put(state, which, log_value)
    total = log_likelihood(target, state, given.eta, given.scratch[0], given.scratch[1])
    if which == len(state.parameters):
        return float(total - given.terms * log_value - 0.5 * given.squares / state.noise[0])
    return total + log_remainder(target, state)


@kernel
def draw_parameters(rng: np.random.Generator, target: Target, state: State) -> None:
    """Each parameter given η, by a slice step on its log (Neal 2003)."""
    given = _given(target, state)
    for which in range(len(state.parameters) + target.learns_noise):
        start = _log_value(state, which)
        level = _log_posterior(target, state, given, which, start) - rng.standard_exponential()
        low = start - _SLICE_WIDTH * rng.random()
        high = low + _SLICE_WIDTH
        for _ in range(_MOST_SHRINKS):
            trial = low + (high - low) * rng.random()
            if _log_posterior(target, state, given, which, trial) > level:
                break
            low, high = (trial, high) if trial < start else (low, trial)
            _put(state, which, start)


@kernel
def climb_parameters(target: Target, state: State) -> None:
    """For the search: each parameter in turn to its mode given η."""
    given = _given(target, state)
    for which in range(len(state.parameters) + target.learns_noise):
        at = _log_value(state, which)
        for _ in range(_MOST_STEPS):
            below = _log_posterior(target, state, given, which, at - _NUDGE)
            above = _log_posterior(target, state, given, which, at + _NUDGE)
            here = _log_posterior(target, state, given, which, at)
            slope, curve = (above - below) / (2 * _NUDGE), (2 * here - above - below) / _NUDGE**2
            step = slope / max(curve, abs(slope) / _LONGEST_STEP)
            if not abs(step) > _SETTLED:
                break
            at += step
            _put(state, which, at)
