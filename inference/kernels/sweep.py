"""The order of the moves, and the pass over all columns from which proposals are learned."""

import math

import numpy as np

from bayesieve.inference.kernels import collapsed, conditionals, joint, linalg
from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.types import Proposal, Schedule, State, Target, Trace
from bayesieve.models.checks import Floats


@kernel
def regression(target: Target, state: State, factor: Floats) -> collapsed.Collapsed:
    """The regression that the collapsed moves condition on."""
    response = state.latent.copy()
    linalg.add(response, -1.0, conditionals.nuisance_mean(target, state))
    fixed = target.factors.effects[0]
    freedom = len(response) + len(state.nuisance) - fixed
    if target.learns_noise:  # α and δ are flat and orthogonal to X̃, so they integrate out too
        rows, fit = len(target.rough) + np.arange(fixed), np.empty(fixed)
        linalg.gram(target.table, rows, factor)
        linalg.cholesky(factor, fixed)
        linalg.cross(target.table, rows, response, fit)
        linalg.solve_transposed(factor, fit)
        linalg.solve(factor, fit)
        linalg.combine(response, -1.0, fit, target.table, rows)
        freedom -= fixed
    total = linalg.dot(response, response) + conditionals.effect_squares(target.factors, state)
    return collapsed.regress(target, state, factor, response, total, freedom)


@kernel
def _gibbs(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    schedule: Schedule,
    state: State,
    factor: Floats,
    saved: Floats,
) -> int:
    """The slides' sweep. Whatever a move integrates out is redrawn before it is used again."""
    if target.probit:
        conditionals.draw_latent(rng, target, state)
    work = regression(target, state, factor)
    accepted = collapsed.collapsed_moves(
        rng, target, proposal, state, work, saved, schedule.collapsed, schedule.tries
    )
    if schedule.jump and rng.random() < schedule.jump:
        accepted += collapsed.jump(rng, target, proposal, state, work)
    if schedule.published:
        accepted += collapsed.published_moves(
            rng, target, state, work, schedule.published, schedule.swap
        )
    if target.learns_noise:
        conditionals.draw_g_and_noise(rng, target, state, work)
    conditionals.draw_coefficients(rng, target, state)
    conditionals.draw_covariances(rng, target.factors, state)
    return accepted


@kernel
def advance(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    schedule: Schedule,
    state: State,
    trace: Trace,
) -> None:
    """Fill `trace` with draws. Its subsets come in any order, and its padding is left alone."""
    room, fixed = len(target.companions) + len(state.subset), target.factors.effects[0]
    gram, metric, saved = np.empty((room, room)), np.empty((room, room)), np.empty((2, room + 3))
    for draw in range(len(trace.g)):
        accepted, acceptance = 0, 0.0
        for _ in range(schedule.sweeps):
            accepted += _gibbs(rng, target, proposal, schedule, state, gram, saved[0])
            due = schedule.joint_chance == 1 or rng.random() < schedule.joint_chance
            if due and (schedule.joint or schedule.hamiltonian):
                work, rounds = (
                    joint.enter(target, proposal, state, gram, metric),
                    schedule.hamiltonian,
                )
                for _ in range(max(1, rounds)):
                    moves = schedule.joint // max(1, rounds)
                    accepted += joint.joint_moves(
                        rng, target, proposal, state, work, saved, moves, schedule.tries
                    )
                    if rounds:
                        acceptance += joint.hamiltonian_step(rng, target, proposal, state, work)
                joint.leave(target, state, work)
        if target.probit:
            conditionals.draw_latent(rng, target, state)
        linalg.copy(trace.subset[draw, : state.size[0]], state.subset)
        linalg.copy(trace.beta[draw, : state.size[0]], state.beta)
        linalg.copy(trace.fixed[draw], state.nuisance)
        linalg.copy(trace.effects[draw], state.nuisance[fixed:])
        linalg.copy(trace.covariance[draw], state.covariance)
        trace.sigma[draw], trace.g[draw] = math.sqrt(state.noise[0]), state.g[0]
        trace.accepted[draw, 0] = accepted
        trace.accepted[draw, 1] = acceptance / max(1, schedule.sweeps * schedule.hamiltonian)


@kernel
def survey(
    target: Target, proposal: Proposal, state: State, place: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Open one slot, and try every column in it.

    Returns each column's approximate log Bayes factor (-inf if it cannot enter), its leftover and
    curvature (0 if it is dependent), and each row's curvature. The state is left as it was.
    """
    k, p, noise = len(target.companions), len(target.rough), state.noise[0]
    room = k + len(state.subset)
    work = joint.enter(target, proposal, state, np.empty((room, room)), np.empty((room, room)))
    joint.likelihood_at(target, state, work.here)
    evidence, leftover, curvature = np.full(p, -np.inf), np.zeros(p), np.zeros(p)
    for _ in range(state.size[0]):  # each selected column in turn comes last, beside the others
        last, _ = joint.vacate(target, state, work, 0)
        leftover[work.rows[last]] = work.gram[last - k, last - k] ** 2
        curvature[work.rows[last]] = work.metric[last, last] ** 2 * noise
    last, _ = joint.vacate(target, state, work, place)
    joint.rough_residual(target, proposal, state, work, last)
    for j in range(p):
        if joint.put(target, proposal, state, work, last, j):
            leftover[j] = work.gram[last - k, last - k] ** 2
            curvature[j] = work.metric[last, last] ** 2 * noise
            fit = linalg.dot(target.rough[j], work.rough) ** 2 / curvature[j]
            evidence[j] = 0.5 * (fit + math.log(leftover[j] / (state.g[0] * curvature[j])))
    return evidence, leftover, curvature, work.here.curve
