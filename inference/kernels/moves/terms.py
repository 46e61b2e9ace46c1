"""The slot moves (see `slots`) where a slot holds a term: several columns, or one with parents.

The state lists columns, in any order, and these moves keep a list of its terms beside it.
"""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.moves import collapsed, joint, jump
from bayesieve.inference.kernels.moves.collapsed import Collapsed
from bayesieve.inference.kernels.moves.joint import Joint
from bayesieve.inference.kernels.moves.slots import accepts, open_slot, propose, screen
from bayesieve.inference.kernels.scores import tilt
from bayesieve.inference.kernels.terms import columns_of, has_parents, is_parent, list_terms, width
from bayesieve.inference.kernels.types import NONE, Proposal, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.terms import END, FIRST

_ALIKE = 0.25
"""Two terms are rivals if their spans share this much of the narrower one."""

_FITTED_ANYWAY = 0.02
"""The chance of fitting any other change of a wide term. A fit costs about ten joint moves."""


@hot
def _open(rng: np.random.Generator, target: Target, proposal: Proposal, held: Ints) -> int:
    """Open a slot, and put its term last. Returns how many terms stay, or NONE to skip the move.

    A term that another needs is the only option for its slot.
    """
    place = open_slot(rng, target.prior, proposal, held)
    if place == NONE or place == len(held):
        return place
    if is_parent(target.layout, held, held[place]):
        return NONE
    linalg.shift_to_end(held, place)
    return len(held) - 1


@hot
def _may_enter(layout: Ints, base: Ints, option: int, room: int) -> bool:
    return width(layout, option) < room and has_parents(layout, base, option)


@hot
def _place_of(columns: Ints, column: int) -> int:
    place = 0
    while columns[place] != column:
        place += 1
    return place


@kernel
def collapsed_term_moves(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Collapsed,
    moves: int,
    tries: int,
) -> None:
    """Refill one slot at a time, with β integrated out."""
    prior, layout, subset = target.prior, target.layout, state.subset
    held, saved = np.empty(len(subset), np.int64), np.empty((len(subset), len(subset) + 3))
    count = list_terms(layout, subset[: state.size[0]], held)
    evidence = collapsed.subset_evidence(target, state, work, state.size[0])
    surrogate = collapsed.surrogate_of(target, proposal, state, work)
    for _ in range(moves):
        base, size = _open(rng, target, proposal, held[:count]), state.size[0]
        if base == NONE:
            continue
        current = held[base] if base < count else NONE
        kept = size - width(layout, current)
        for t in range(size - kept):
            collapsed.move_to_end(state, work, size, _place_of(subset, layout[current, FIRST] + t))
        if tries > 1:
            collapsed.prepare_screen(target, state, work, kept)
        terms = layout, subset[:kept]
        option, odds = screen(rng, prior, proposal, held[:base], current, tries, surrogate, terms)
        if option == current or not _may_enter(layout, held[:base], option, len(subset) - kept):
            continue
        for place in range(kept, size):
            collapsed.save_slot(state, work, place, saved[place - kept])
        new_size, independent = kept + width(layout, option), True
        for place in range(kept, new_size):
            column = layout[option, FIRST] + place - kept
            independent = independent and collapsed.put(target, state, work, place, column)
        new_evidence = -math.inf
        if independent:
            new_evidence = collapsed.subset_evidence(target, state, work, new_size)
        if accepts(rng, prior, held, base, current, option, odds + new_evidence - evidence):
            held[base], count = option, base if option == NONE else base + 1
            state.size[0], evidence = new_size, new_evidence
        else:
            for place in range(kept, size):
                collapsed.restore_slot(state, work, place, saved[place - kept])


@hot
def _take_out(
    target: Target, state: State, work: Joint, kept: int, size: int, weigh: bool
) -> float:
    """Set `work.base` to θ without its last columns, which leave one by one along their lines.

    With `weigh`, it returns the log of prior over proposal of bringing them back.
    """
    base, weight = work.base, 0.0
    joint.move(base, work.here, 0.0, work.here, size)
    for last in range(size - 1, kept - 1, -1):
        b = base.theta[last]
        joint.set_line(target, work, last)
        joint.move(base, base, -b, work.line, last + 1)
        if weigh:
            joint.likelihood_at(target, state, base)
            weight += joint.line_weight(work, last, b, joint.newton_step(target, state, work, last))
    return weight


@hot
def _bring_in(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Joint,
    kept: int,
    term: int,
) -> tuple[float, float]:
    """Add a term's columns to `work.base`, one by one along their lines.

    Returns the log of prior over proposal, -inf for a dependent term; and the log-likelihood.
    The lines are orthogonal under M, so each step leaves the earlier ones as good as they were.
    """
    layout, base, weight = target.layout, work.base, 0.0
    likelihood = joint.likelihood_at(target, state, base)
    for last in range(kept, kept + width(layout, term)):
        if not joint.put(target, proposal, state, work, last, layout[term, FIRST] + last - kept):
            return -math.inf, likelihood
        joint.set_line(target, work, last)
        base.theta[last] = 0.0
        newton = joint.newton_step(target, state, work, last)
        b = newton.mean + rng.standard_normal() / math.sqrt(newton.precision)
        weight += joint.line_weight(work, last, b, newton)
        joint.move(base, base, b, work.line, last + 1)
        likelihood = joint.likelihood_at(target, state, base)
    return weight, likelihood


@kernel
def joint_term_moves(
    rng: np.random.Generator,
    target: Target,
    proposal: Proposal,
    state: State,
    work: Joint,
    moves: int,
    tries: int,
) -> None:
    """Refill one slot at a time, under the likelihood itself."""
    prior, layout, k = target.prior, target.layout, len(work.precision)
    rows, held = work.rows, np.empty(len(state.subset), np.int64)
    saved = np.empty((len(held), 2, len(rows)))
    count = list_terms(layout, rows[k : k + state.size[0]], held)
    likelihood = joint.likelihood_at(target, state, work.here)
    surrogate = joint.surrogate_of(target, proposal, state, work)
    for _ in range(moves):
        base, size = _open(rng, target, proposal, held[:count]), k + state.size[0]
        if base == NONE:
            continue
        current = held[base] if base < count else NONE
        kept = size - width(layout, current)
        for t in range(size - kept):
            joint.move_to_end(work, size, _place_of(rows[k:], layout[current, FIRST] + t))
        if tries > 1:
            _take_out(target, state, work, kept, size, False)
            joint.likelihood_at(target, state, work.base)
            joint.prepare_screen(target, proposal, state, work, kept)
        terms = layout, rows[k:kept]
        option, odds = screen(rng, prior, proposal, held[:base], current, tries, surrogate, terms)
        if option == current or not _may_enter(layout, held[:base], option, len(rows) - kept):
            continue
        log_ratio = odds - likelihood - _take_out(target, state, work, kept, size, True)
        for last in range(kept, size):
            joint.save_last(work, last, saved[last - kept])
        weight, new_likelihood = _bring_in(rng, target, proposal, state, work, kept, option)
        if accepts(rng, prior, held, base, current, option, log_ratio + weight + new_likelihood):
            held[base], count = option, base if option == NONE else base + 1
            new_size, likelihood = kept + width(layout, option), new_likelihood
            joint.move(work.here, work.base, 0.0, work.base, new_size)
            state.size[0] = new_size - k
        else:
            for last in range(kept, size):
                joint.restore_last(work, last, saved[last - kept])
                rows[last] = layout[current, FIRST] + last - kept


@hot
def _are_rivals(bases: Floats, layout: Ints, one: int, other: int) -> bool:
    if one == NONE or other == NONE:
        return False
    shared = 0.0
    for a in range(layout[one, FIRST], layout[one, END]):
        for b in range(layout[other, FIRST], layout[other, END]):
            shared += linalg.dot(bases[a], bases[b]) ** 2
    return shared > _ALIKE * min(width(layout, one), width(layout, other))


@kernel
def fitted_term_moves(
    rng: np.random.Generator, target: Target, proposal: Proposal, state: State, moves: int
) -> None:
    """Refill a slot with all of θ proposed from its normal approximation.

    Column by column, a strong term's coefficients are proposed too small where the likelihood is
    far from Gaussian, so it could never take the place of a rival.
    """
    prior, layout = target.prior, target.layout
    held = np.empty(len(state.subset), np.int64)
    for _ in range(moves):
        count = list_terms(layout, state.subset[: state.size[0]], held)
        base = _open(rng, target, proposal, held[:count])
        if base == NONE:
            continue
        current = held[base] if base < count else NONE
        option, log_ratio = propose(rng, prior, proposal, held[:base], current)
        if option == current or max(width(layout, current), width(layout, option)) < 2:
            continue
        if (
            not _are_rivals(target.single, layout, current, option)
            and rng.random() > _FITTED_ANYWAY
        ):
            continue
        if has_parents(layout, held[:base], option):
            log_ratio += tilt(prior, held, base, option) - tilt(prior, held, base, current)
            held[base] = option
            new = columns_of(layout, held[: base if option == NONE else base + 1])
            jump.try_fitted(rng, target, state, new, state.g[0], log_ratio)
