"""Moves on γ and the coefficients together, with L integrated out.

Given L, a selected column looks far more needed than it is, so these moves use the likelihood
itself. θ holds the companions' coefficients, then β; D holds their columns; P is θ's prior
precision; and M = D'WD + P, with learned weights W, approximates its posterior precision.

Each option for a slot is a line θ₀ + b·a, where a is 1 for the column and undoes its effect on
the base as far as M can tell. The shear has Jacobian 1, and b gets a Newton proposal.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, inlined, kernel
from bayesieve.inference.kernels.density import (
    companion_precision,
    linear_predictor,
    log_likelihood,
)
from bayesieve.inference.kernels.moves.slots import (
    Surrogate,
    accepts,
    open_slot,
    screen,
    slot_in_turn,
)
from bayesieve.inference.kernels.types import NONE, Proposal, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT

_NEWTON_STEPS = 5
"""The most steps towards b's mode. Each costs one pass over the likelihood."""

_FAR_STEEPER, _MOST_HALVINGS = 4.0, 20
"""A step is halved if it passes the mode and ends where the curvature is this many times larger.
So it does for a rare column with large counts, and Newton's method would take dozens to return."""

_NEAR_ENOUGH = 12.0
"""A squared step, in standard deviations, that leaves too little error to pay for another."""

_LEAST_SECANT = 0.05
"""Of the stand-in for the curvature. Where a likelihood is not concave, a secant may be flat."""


class Newton(NamedTuple):
    """The proposal N(mean, 1/precision) for b. The log prior is -b·drift - b²·stiffness/2."""

    mean: float
    precision: float
    drift: float
    stiffness: float


class Point(NamedTuple):
    """A value of θ with its linear predictor; or a direction in both."""

    theta: Floats  # (k + K,)
    eta: Floats  # (n,)
    pull: Floats  # (k + K,): Pθ
    slope: Floats  # (n,): of the log-likelihood
    curve: Floats  # (n,)


class Joint(NamedTuple):
    """The chain's position, and the factors that go with it."""

    rows: Ints  # (k + K,): of D in the table
    precision: Floats  # (k, k): the companions' block of P
    ridge: float  # 1 / gσ²: β's block of P is this times the Gram matrix
    gram: Floats  # the factor of the Gram matrix
    metric: Floats  # the factor of M
    here: Point
    base: Point
    trial: Point
    line: Point
    columns: Floats  # (3, k + K), scratch
    waiting: Ints  # (k + K,), scratch
    screen_residual: Floats  # (n,), scratch in single precision


@kernel
def _point(size: int, n: int) -> Point:
    return Point(np.zeros(size), np.zeros(n), np.zeros(size), np.zeros(n), np.zeros(n))


@kernel
def enter(target: Target, proposal: Proposal, state: State, gram: Floats, metric: Floats) -> Joint:
    """Gather θ from the state, and factor the Gram matrix and M afresh."""
    k, n, d = len(target.companions), len(target.offset), state.size[0]
    room, noise, ridge = k + len(state.subset), state.noise[0], 1 / (state.g[0] * state.noise[0])
    rows, here = np.empty(room, np.int64), _point(room, n)
    precision = companion_precision(target, state)
    for t in range(k + d):
        rows[t] = target.columns + t if t < k else state.subset[t - k]
        here.theta[t] = state.nuisance[target.companions[t]] if t < k else state.beta[t - k]
    linalg.copy(here.eta, linear_predictor(target, state))
    linalg.gram(target.table, rows[k : k + d], gram)
    linalg.weighted_gram(target.table, rows[: k + d], proposal.weights / noise, metric)
    for t in range(k + d):
        if t < k:
            linalg.add(metric[t, t:k], 1.0, precision[t, t:])
        else:
            linalg.add(metric[t, t : k + d], ridge, gram[t - k, t - k :])
    linalg.cholesky(gram, d)
    linalg.cholesky(metric, k + d)
    return Joint(
        rows=rows,
        precision=precision,
        ridge=ridge,
        gram=gram,
        metric=metric,
        here=here,
        base=_point(room, n),
        trial=_point(room, n),
        line=_point(room, n),
        columns=np.empty((3, room)),
        waiting=np.empty(room, np.int64),
        screen_residual=np.empty(n, np.float32),
    )


@hot
def leave(target: Target, state: State, work: Joint) -> None:
    """Put θ and γ back in the state."""
    k = len(target.companions)
    for t in range(k):
        state.nuisance[target.companions[t]] = work.here.theta[t]
    linalg.copy(state.subset[: state.size[0]], work.rows[k:])
    linalg.copy(state.beta[: state.size[0]], work.here.theta[k:])


@hot
def _weigh(out: Floats, weights: Floats, noise: float, column: Floats) -> None:
    for i in range(len(out)):
        out[i] = weights[i] * column[i] / noise


@hot
def _pull(work: Joint, point: Point, size: int) -> float:
    """Fill in Pθ, and return θ'Pθ."""
    k, theta, pull = len(work.precision), point.theta[:size], point.pull[:size]
    for t in range(size):
        pull[t] = linalg.dot(work.precision[t], theta) if t < k else 0.0
    for t in range(k, size):
        row = work.gram[t - k, t - k :]
        linalg.add(pull[t:], work.ridge * linalg.dot(theta[t:], row), row)
    return linalg.dot(theta, pull)


@hot
def likelihood_at(target: Target, state: State, point: Point) -> float:
    """The log-likelihood at a point, whose slope and curve it fills in."""
    return log_likelihood(target, state, point.eta, point.slope, point.curve)


@hot
def move(out: Point, start: Point, b: float, line: Point, size: int) -> None:
    """out = start + b · line."""
    for t in range(size):
        out.theta[t] = start.theta[t] + b * line.theta[t]
    for i in range(len(out.eta)):
        out.eta[i] = start.eta[i] + b * line.eta[i]


@hot
def set_line(target: Target, work: Joint, last: int) -> None:
    """The line of the column in the last place: a = (-M⁻¹ M[:, last], 1), and Da."""
    line = work.line
    for t in range(last):
        line.theta[t] = -work.metric[t, last]
    linalg.solve(work.metric, line.theta[:last])
    line.theta[last] = 1.0
    linalg.copy(line.eta, target.table[work.rows[last]])
    linalg.combine(line.eta, 1.0, line.theta, target.table, work.rows[:last])


@hot
def _along(line: Point, point: Point) -> tuple[float, float]:
    """The log-likelihood's slope and curvature along the line."""
    slope = curve = 0.0
    for i in range(len(line.eta)):
        slope += line.eta[i] * point.slope[i]
        curve += line.eta[i] ** 2 * point.curve[i]
    return slope, curve


@hot
def newton_step(target: Target, state: State, work: Joint, last: int) -> Newton:
    """The proposal for b, from the base."""
    stiffness = _pull(work, work.line, last + 1)
    drift = linalg.dot(work.base.theta[:last], work.line.pull)
    mean, precision, point = 0.0, 1.0, work.base
    step = slope_before = 0.0
    steps, steepest = 0, math.inf
    for _ in range(_NEWTON_STEPS + _MOST_HALVINGS):
        slope, curve = _along(work.line, point)
        gradient = slope - drift - mean * stiffness
        if steps and not (gradient * step >= 0 or curve < steepest):  # also if it overflowed
            step /= 2
            mean -= step
        else:
            steepest = _FAR_STEEPER * (curve + stiffness)
            if target.family.rough_curvature and step != 0:  # the secant knows better
                curve = min(curve, max((slope_before - slope) / step, _LEAST_SECANT * curve))
            precision, slope_before = curve + stiffness, slope
            step, steps = gradient / precision, steps + 1
            mean += step
            is_near = step**2 * precision < _NEAR_ENOUGH or target.family.quadratic
            if is_near or steps == _NEWTON_STEPS:
                break
        point = work.trial
        move(point, work.base, mean, work.line, 0)
        likelihood_at(target, state, point)
    return Newton(mean, precision, drift, stiffness)


@hot
def line_weight(work: Joint, last: int, b: float, newton: Newton) -> float:
    """log of prior over proposal at b, relative to the prior of the base."""
    mean, precision, drift, stiffness = newton
    place = last - len(work.precision)
    normaliser = 0.5 * math.log(work.gram[place, place] ** 2 * work.ridge / precision)
    return normaliser - b * drift - 0.5 * b * b * stiffness + 0.5 * precision * (b - mean) ** 2


@hot
def put(target: Target, proposal: Proposal, state: State, work: Joint, last: int, j: int) -> bool:
    """Put column j in the last place, unless it depends on those before it."""
    k, column, weighted = len(work.precision), target.table[j], work.trial.eta
    plain, full = work.columns[0, : last - k], work.columns[1, :last]
    _weigh(weighted, proposal.weights, state.noise[0], column)
    linalg.cross(target.table, work.rows[k:last], column, plain)
    linalg.cross(target.table, work.rows[:last], weighted, full)
    linalg.add(full[k:], work.ridge, plain)
    length = linalg.dot(column, column)
    leftover = linalg.complement(work.gram, plain, length)
    if leftover <= DEPENDENT:
        return False
    corner = linalg.dot(column, weighted) + work.ridge * length
    curvature = max(linalg.complement(work.metric, full, corner), work.ridge * leftover)
    linalg.append(work.gram, plain, leftover)
    linalg.append(work.metric, full, curvature)
    work.rows[last] = j
    return True


@inlined
def move_to_end(work: Joint, size: int, place: int) -> None:
    """Make the selected column at this place the last of θ's `size`."""
    k = len(work.precision)
    linalg.rotate_to_end(work.gram, size - k, place)
    linalg.rotate_to_end(work.metric, size, k + place)
    linalg.shift_to_end(work.rows[:size], k + place)
    linalg.shift_to_end(work.here.theta[:size], k + place)


@hot
def vacate(target: Target, state: State, work: Joint, place: int) -> tuple[int, float]:
    """Move the slot last, and set `work.base` without it: its length and its log-likelihood."""
    k, size = len(work.precision), len(work.precision) + state.size[0]
    last, b = size, 0.0
    if k + place < size:
        move_to_end(work, size, place)
        last, b = size - 1, work.here.theta[size - 1]
        set_line(target, work, last)
    move(work.base, work.here, -b, work.line, last)
    work.base.theta[last] = 0.0
    return last, likelihood_at(target, state, work.base)


@hot
def whitened_gradient(target: Target, work: Joint, point: Point, out: Floats) -> float:
    """out = R⁻ᵀ ∇ log posterior, with R'R = M. Returns θ'Pθ."""
    squares = _pull(work, point, len(out))
    linalg.cross(target.table, work.rows[: len(out)], point.slope, out)
    linalg.add(out, -1.0, point.pull)
    linalg.solve_transposed(work.metric, out)
    return squares


@hot
def prepare_screen(
    target: Target, proposal: Proposal, state: State, work: Joint, last: int
) -> None:
    """Fill `work.screen_residual`: a column's product with it is σ times its line's slope."""
    step, change, base, noise = work.columns[0, :last], work.trial.eta, work.base, state.noise[0]
    whitened_gradient(target, work, base, step)
    linalg.solve(work.metric, step)
    for i in range(len(change)):
        change[i] = 0.0
    linalg.combine(change, 1.0, step, target.table, work.rows[:last])
    for i in range(len(change)):
        shrinkage = work.ridge * (base.eta[i] + change[i] - target.offset[i])
        slope = base.slope[i] - proposal.weights[i] / noise * change[i] - shrinkage
        work.screen_residual[i] = math.sqrt(noise) * slope


@hot
def save_last(work: Joint, last: int, saved: Floats) -> None:
    """Save the last columns of the two factors, which `put` overwrites."""
    place = last - len(work.precision)
    linalg.copy(saved[0, : last + 1], work.metric[:, last])
    linalg.copy(saved[1, : place + 1], work.gram[:, place])


@hot
def restore_last(work: Joint, last: int, saved: Floats) -> None:
    """Undo a `put`, from what `save_last` kept."""
    place = last - len(work.precision)
    linalg.copy(work.metric[: last + 1, last], saved[0])
    linalg.copy(work.gram[: place + 1, place], saved[1])


@inlined
def surrogate_of(target: Target, proposal: Proposal, state: State, work: Joint) -> Surrogate:
    """What the screen reads, once `prepare_screen` has run."""
    return Surrogate(
        target.table,
        target.single,
        work.screen_residual,
        proposal.curvature,
        0.5 * math.log1p(proposal.weights.mean() * state.g[0]),
        work.gram,
        work.columns[0],
    )


@hot
def joint_moves(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Joint,
    saved: Floats,
    moves: int,
    tries: int,
) -> None:
    """Refill one slot at a time (see `slots`)."""
    prior, k = target.prior, len(work.precision)
    subset, likelihood = work.rows[k:], likelihood_at(target, state, work.here)
    surrogate = surrogate_of(target, proposal, state, work)
    is_at_base = False  # then an empty slot has the base and the screen of the last move
    for turn in range(moves):
        if 0 < prior.smallest == prior.largest:
            place = slot_in_turn(rng, proposal, subset[: state.size[0]], work.waiting, turn)
        else:
            place = open_slot(rng, prior, proposal, subset[: state.size[0]])
        if place == NONE:
            continue
        current = subset[place] if place < state.size[0] else NONE
        last, new_likelihood = k + state.size[0], likelihood
        if current != NONE or not is_at_base:
            last, new_likelihood = vacate(target, state, work, place)
            if tries > 1:
                prepare_screen(target, proposal, state, work, last)
        is_at_base = current == NONE
        option, odds = screen(
            rng, prior, proposal, subset[: last - k], current, tries, surrogate, None
        )
        if option == current:
            continue
        log_ratio, b = odds - likelihood, 0.0
        if current != NONE:
            newton = newton_step(target, state, work, last)
            log_ratio -= line_weight(work, last, work.here.theta[last], newton)
            save_last(work, last, saved)
        if option != NONE:
            if not put(target, proposal, state, work, last, option):
                continue
            set_line(target, work, last)
            newton = newton_step(target, state, work, last)
            b = newton.mean + rng.standard_normal() / math.sqrt(newton.precision)
            move(work.trial, work.base, b, work.line, 0)
            new_likelihood = likelihood_at(target, state, work.trial)
            log_ratio += line_weight(work, last, b, newton)
        if accepts(rng, prior, subset, last - k, current, option, log_ratio + new_likelihood):
            move(work.here, work.base, b, work.line, last + 1)
            state.size[0] = last - k if option == NONE else last - k + 1
            likelihood, is_at_base = new_likelihood, option == NONE
        elif current != NONE:
            restore_last(work, last, saved)
            work.rows[last] = current
