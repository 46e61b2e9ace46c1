"""The order of the moves."""

import numpy as np

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.moves import (
    collapsed,
    conditionals,
    effects,
    joint,
    jump,
    parameters,
    parents,
    scales,
    terms,
)
from bayesieve.inference.kernels.moves.hamiltonian import hamiltonian_step
from bayesieve.inference.kernels.moves.published import published_moves
from bayesieve.inference.kernels.moves.redraw import redraw
from bayesieve.inference.kernels.trace import record
from bayesieve.inference.kernels.types import (
    Explanations,
    Proposal,
    Schedule,
    State,
    Target,
    Trace,
)
from bayesieve.models.checks import Floats, Ints


@kernel
def _gibbs(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    found: Explanations,
    schedule: Schedule,
    state: State,
    factor: Floats,
    saved: Floats,
    jumps: int,
    layout: Ints | None,
) -> None:
    """Baragatti's sweep. Whatever a move integrates out is redrawn before it is used again."""
    if not target.family.quadratic:
        conditionals.draw_latent(rng, target, state)
    work = collapsed.regress(target, state, factor)
    moves, tries = schedule.collapsed, schedule.tries
    if layout is None:
        collapsed.collapsed_moves(rng, target, proposal, state, work, saved, moves, tries)
    else:
        terms.collapsed_term_moves(rng, target, proposal, state, work, moves, tries)
        for _ in range(schedule.collapsed_with_parents):
            parents.collapsed_with_parents(rng, target, proposal, state, work)
    if schedule.redraw and rng.random() < schedule.redraw:
        redraw(rng, target, proposal, state, work, layout)
    for _ in range(jumps):
        jump.collapsed_jump(rng, target, found, state, work, layout)
    if schedule.published:
        published_moves(rng, target, state, work, schedule.published, schedule.swap)
    if target.learns_noise or len(target.slab.log_density):
        conditionals.draw_g_and_noise(rng, target, state, work)
    conditionals.draw_coefficients(rng, target, state)


@kernel
def _without_a_latent(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State
) -> None:
    """What the Gibbs sweep would have moved, and the joint moves do not."""
    for f in range(len(target.factors.codes)):
        if not target.factors.companion[f]:
            effects.hamiltonian_effects(rng, target, proposal, state, f)
            for t in range(target.factors.effects[0]):
                effects.trade_with_fixed(rng, target, proposal, state, f, t)
    if len(target.slab.log_density):
        scales.draw_g(rng, target, state)
    if len(state.parameters) or target.learns_noise:
        parameters.draw_parameters(rng, target, state)


@kernel
def _joint(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    schedule: Schedule,
    state: State,
    gram: Floats,
    metric: Floats,
    saved: Floats,
    layout: Ints | None,
) -> float:
    """The moves under the likelihood itself. Returns the Hamiltonian steps' summed acceptance."""
    acceptance = 0.0
    if schedule.joint or schedule.hamiltonian:
        work = joint.enter(target, proposal, state, gram, metric)
        rounds = max(1, schedule.hamiltonian)
        for _ in range(rounds):
            moves, tries = schedule.joint // rounds, schedule.tries
            if layout is None:
                joint.joint_moves(rng, target, proposal, state, work, saved, moves, tries)
            else:
                terms.joint_term_moves(rng, target, proposal, state, work, moves, tries)
            if schedule.hamiltonian:
                acceptance += hamiltonian_step(rng, target, proposal, state, work)
        joint.leave(target, state, work)
    if layout is not None:
        terms.fitted_term_moves(rng, target, proposal, state, schedule.fitted)
        for _ in range(schedule.fitted_with_parents):
            parents.fitted_with_parents(rng, target, proposal, state)
    for _ in range(schedule.rescale):
        if len(target.slab.log_density):
            scales.rescale_slab(rng, target, state)
        for f in range(len(target.factors.codes)):
            scales.rescale_factor(rng, target, state, f)
    return acceptance


@kernel
def advance(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    found: Explanations,
    schedule: Schedule,
    state: State,
    trace: Trace,
    layout: Ints | None,
    gibbs: bool | None,
    no_gibbs: bool | None,
    direct: bool | None,
) -> None:
    """Fill `trace` with draws. Its subsets come in any order, and its padding is left alone.

    The last four are None for what the sweep does not need, which numba then does not compile:
    the target's layout of terms; the Gibbs moves, or those in their place; and the moves under the
    likelihood itself.
    """
    room = len(target.companions) + len(state.subset)
    gram, metric, saved = np.empty((room, room)), np.empty((room, room)), np.empty((2, room + 3))
    rivals = len(found.log_mass) > 1
    for draw in range(len(trace.g)):
        acceptance, joint_sweeps = 0.0, 0
        for sweep in range(schedule.sweeps):
            may_jump = rivals and sweep % schedule.jump_every == 0
            if gibbs is not None:
                jumps = schedule.collapsed_jumps if may_jump else 0
                _gibbs(rng, target, proposal, found, schedule, state, gram, saved[0], jumps, layout)
            if no_gibbs is not None:
                _without_a_latent(rng, target, proposal, state)
            for f in range(len(target.factors.codes)):
                conditionals.draw_covariance(rng, target.factors, f, state)
            if direct is None:
                continue
            if schedule.joint_chance == 1 or rng.random() < schedule.joint_chance:
                joint_sweeps += 1
                acceptance += _joint(
                    rng, target, proposal, schedule, state, gram, metric, saved, layout
                )
                for _ in range(schedule.joint_jumps if may_jump else 0):
                    jump.joint_jump(rng, target, found, state, layout)
        if gibbs is not None and joint_sweeps and not target.family.quadratic:  # they left L behind
            conditionals.draw_latent(rng, target, state)
        record(trace, draw, state)
        trace.acceptance[draw] = acceptance / (joint_sweeps * schedule.hamiltonian)  # NaN if none
