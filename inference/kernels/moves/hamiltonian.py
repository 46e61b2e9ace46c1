"""A Hamiltonian step on the coefficients of the companions and the selected columns."""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot
from bayesieve.inference.kernels.moves.joint import Joint, likelihood_at, move, whitened_gradient
from bayesieve.inference.kernels.types import Proposal, State, Target

_DURATION = 1.3
"""Of a trajectory. In whitened coordinates, π/2 would give an independent draw."""

_MOST_LEAPS = 10
"""Bounds the cost where the step must be small."""

_JITTER = 0.3
"""The step varies by this share either way, so that no one length can fail every time."""

_OTHER_DIMENSIONS = 5
"""About how many coefficients there are beside β. The step shrinks as their total grows."""


@hot
def trajectory(rng: np.random.Generator, step: float) -> tuple[float, int]:
    """The length and the number of the leapfrog steps."""
    leaps = min(_MOST_LEAPS, int(_DURATION / step) + 1)
    return step * (1 + _JITTER * (2 * rng.random() - 1)), leaps


@hot
def hamiltonian_step(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, work: Joint
) -> float:
    """A Hamiltonian step on θ with mass matrix M. Returns its acceptance probability."""
    size, point = len(work.precision) + state.size[0], work.trial
    momentum, force, velocity = (
        work.columns[0, :size],
        work.columns[1, :size],
        work.columns[2, :size],
    )
    growth = (state.size[0] + _OTHER_DIMENSIONS) / (proposal.size + _OTHER_DIMENSIONS)
    step, leaps = trajectory(rng, proposal.step_size / math.sqrt(max(1.0, growth)))
    move(point, work.here, 0.0, work.here, size)
    for t in range(size):
        momentum[t] = rng.standard_normal()
    energy = -likelihood_at(target, state, point) + 0.5 * whitened_gradient(
        target, work, point, force
    )
    start = energy + 0.5 * linalg.dot(momentum, momentum)
    for _ in range(leaps):
        linalg.add(momentum, 0.5 * step, force)
        linalg.copy(velocity, momentum)
        linalg.solve(work.metric, velocity)
        linalg.add(point.theta[:size], step, velocity)
        linalg.combine(point.eta, step, velocity, target.table, work.rows[:size])
        energy = -likelihood_at(target, state, point) + 0.5 * whitened_gradient(
            target, work, point, force
        )
        linalg.add(momentum, 0.5 * step, force)
    error = energy + 0.5 * linalg.dot(momentum, momentum) - start
    if error < rng.standard_exponential():
        move(work.here, point, 0.0, point, size)
    return 0.0 if math.isnan(error) else math.exp(-max(error, 0.0))
