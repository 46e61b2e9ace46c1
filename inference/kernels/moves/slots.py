"""The frame of every default subset move: open one slot, then choose what fills it.

Opening a slot leaves a base B. The options are then any column outside B, or none. Choosing
the slot is a draw of an auxiliary variable, so each option's target is its posterior times the
chance that it would have opened this slot. Swaps, births and deaths are all this one move.

Many options are screened cheaply, by Metropolis steps on a surrogate that has the exact base
prior and an approximate likelihood. These steps are reversible, so the move that called them need
only correct the last option: exact over approximate, new over old.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels.compile import hot
from bayesieve.inference.kernels.linalg import complement, copy, cross, dot, shift_to_end
from bayesieve.inference.kernels.prefetch import prefetch
from bayesieve.inference.kernels.scores import score, tilt
from bayesieve.inference.kernels.types import NONE, PriorTables, Proposal
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.terms import END, FIRST

UNSCREENED = 0.1
"""The share of moves that skip the surrogate, and so get through where it misleads."""

_WITHIN_A_CLUSTER = 0.35
"""The share of options drawn from columns like the slot's own, which are its likeliest heirs."""

STRONG = 5.0
"""The approximate evidence above which an error in a column's typical curvature would matter."""

_FLATTENED_FROM = 20.0
"""The approximate evidence above which it counts half, as its errors grow with it."""

_MOST_OF_A_TERM = 20.0
"""The errors of several columns add up, so strong terms are left for the exact evidence to rank."""

_LEAST_LEFTOVER = 1e-4
"""Below this share of a column's sum of squares, single precision cannot tell its slope."""


class Surrogate(NamedTuple):
    """What the approximate likelihood reads."""

    table: Floats  # X̃
    single: Floats  # X̃ in single precision
    residual: Floats  # (n,): a column's product with it is the slope in its coefficient
    curvature: Floats  # (p,): typical, in its coefficient
    cost: float  # of one more coefficient, in log evidence
    gram: Floats  # the factor of the base's Gram matrix
    scratch: Floats


@hot
def vacancies(prior: PriorTables, proposal: Proposal, size: int) -> float:
    """The weight of the empty slots at this size, where a filled one weighs 1."""
    return proposal.vacancies + max(0.0, size - proposal.size) if size < prior.largest else 0.0


@hot
def open_slot(
    rng: np.random.Generator, prior: PriorTables, proposal: Proposal, subset: Ints
) -> int:
    """A place in `subset`, or its length for an empty slot; NONE to skip this move."""
    place = int(rng.random() * (len(subset) + vacancies(prior, proposal, len(subset))))
    if place >= len(subset):
        return len(subset) if len(subset) < prior.largest else NONE
    return place if rng.random() < proposal.refill_chance[subset[place]] else NONE


@hot
def slot_in_turn(
    rng: np.random.Generator, proposal: Proposal, subset: Ints, waiting: Ints, move: int
) -> int:
    """As `open_slot`, at a fixed size: all slots come in a random order before any comes again.

    A column leaves only in its own slot's turn, so those `waiting` are known by their columns.
    """
    size = len(subset)
    done = move % size
    if done == 0:
        copy(waiting[:size], subset)
    pick = done + int(rng.random() * (size - done))
    column, waiting[pick] = waiting[pick], waiting[done]
    place = 0
    while subset[place] != column:
        place += 1
    return place if rng.random() < proposal.refill_chance[column] else NONE


@hot
def screen_evidence(surrogate: Surrogate, proposal: Proposal, base: Ints, j: int) -> float:
    """Half the squared z-score of column j, less the cost.

    A column's curvature halves when its near-twin is in the base, so a strong column's is
    worked out for this base.
    """
    half_square = 0.5 * dot(surrogate.single[j], surrogate.residual) ** 2 / surrogate.curvature[j]
    if half_square > STRONG:
        overlap = surrogate.scratch[: len(base)]
        cross(surrogate.table, base, surrogate.table[j], overlap)
        leftover = max(complement(surrogate.gram, overlap, 1.0), _LEAST_LEFTOVER)
        half_square *= proposal.leftover[j] / leftover
    if half_square > _FLATTENED_FROM:
        half_square = (half_square + _FLATTENED_FROM) / 2
    return float(half_square - surrogate.cost)


@hot
def empty_option(
    prior: PriorTables, proposal: Proposal, size: int, tries: int
) -> tuple[float, float]:
    """The chance of proposing to leave the slot empty, and that option's log weight."""
    if size < prior.smallest:
        return 0.0, -math.inf
    chance = min(0.5, 2 / tries)  # about twice in a screen
    empty = vacancies(prior, proposal, size)
    openings = (size + 1 + vacancies(prior, proposal, size + 1)) * empty / (size + empty)
    odds = openings * (1 - chance) / chance
    return chance, prior.by_size[size] - prior.by_size[size + 1] + math.log(odds)


@hot
def _option_on(ticket: float, proposal: Proposal, to_empty: float, now: int) -> int:
    """For a uniform ticket: any option, or one in the cluster of what the slot holds `now`.

    Either way, two columns' chances are in the ratio of their entries in the look-up table.
    """
    start, end = 0, len(proposal.lookup)
    if ticket >= _WITHIN_A_CLUSTER:
        ticket = ((ticket - _WITHIN_A_CLUSTER) / (1 - _WITHIN_A_CLUSTER) - to_empty) / (
            1 - to_empty
        )
    elif now == NONE:
        return NONE
    else:
        start, end = proposal.clusters[now, 0], proposal.clusters[now, 1]
        ticket /= _WITHIN_A_CLUSTER
    if ticket < 0:
        return NONE
    return int(proposal.lookup[min(start + int(ticket * (end - start)), end - 1)])


@hot
def propose(
    rng: np.random.Generator, prior: PriorTables, proposal: Proposal, base: Ints, current: int
) -> tuple[int, float]:
    """An option without a screen, and its Metropolis-Hastings log ratio but for evidence."""
    return propose_given(rng, proposal, empty_option(prior, proposal, len(base), 1), base, current)


@hot
def propose_given(
    rng: np.random.Generator,
    proposal: Proposal,
    empty: tuple[float, float],
    base: Ints,
    current: int,
) -> tuple[int, float]:
    """The same, given the base's `empty_option`."""
    to_empty, empty_weight = empty
    option = _option_on(rng.random(), proposal, to_empty, current)
    if contains(base, option):
        return current, 0.0
    new = empty_weight if option == NONE else proposal.bias[option]
    return option, new - (empty_weight if current == NONE else proposal.bias[current])


@hot
def screen(
    rng: np.random.Generator,
    prior: PriorTables,
    proposal: Proposal,
    base: Ints,
    current: int,
    tries: int,
    surrogate: Surrogate,
    terms: tuple[Ints, Ints] | None,
) -> tuple[int, float]:
    """The option to put forward, and its log acceptance ratio but for the exact evidence.

    Where the options are terms, `terms` holds their layout and the columns of the base.
    """
    if tries == 1 or rng.random() < UNSCREENED:
        return propose(rng, prior, proposal, base, current)
    to_empty, empty_weight = empty_option(prior, proposal, len(base), tries)
    chosen, option = current, current
    first = evidence = weight = 0.0
    for step in range(tries + 1):  # step 0 weighs the current option
        ticket = rng.random()
        upcoming, before = _option_on(ticket, proposal, to_empty, chosen), chosen
        if terms is None and upcoming != NONE:  # a random column is seldom in the cache
            prefetch(surrogate.single[upcoming])
        if step == 0 or (option != chosen and not contains(base, option)):
            new_evidence, new_weight = 0.0, empty_weight
            if option != NONE:
                if terms is None:
                    new_evidence = screen_evidence(surrogate, proposal, base, option)
                else:
                    layout, columns = terms
                    for j in range(layout[option, FIRST], layout[option, END]):
                        new_evidence += screen_evidence(surrogate, proposal, columns, j)
                    if layout[option, END] - layout[option, FIRST] > 1:
                        new_evidence = min(new_evidence, _MOST_OF_A_TERM)
                new_weight = new_evidence + proposal.bias[option]
            if step == 0:
                first = new_evidence
            if step == 0 or weight - new_weight < rng.standard_exponential():
                chosen, evidence, weight = option, new_evidence, new_weight
        option = upcoming if chosen == before else _option_on(ticket, proposal, to_empty, chosen)
    return chosen, first - evidence


@hot
def contains(subset: Ints, column: int) -> bool:
    """Whether the column is selected."""
    found = False
    for t in range(len(subset)):
        found |= subset[t] == column
    return found


@hot
def accepts(
    rng: np.random.Generator,
    prior: PriorTables,
    subset: Ints,
    base: int,
    current: int,
    option: int,
    log_ratio: float,
) -> bool:
    """The last stage: `log_ratio`, which holds the exact evidence, with the knowledge score."""
    log_ratio += tilt(prior, subset, base, option) - tilt(prior, subset, base, current)
    return bool(-log_ratio < rng.standard_exponential())


@hot
def sample_prior(
    rng: np.random.Generator,
    prior: PriorTables,
    proposal: Proposal,
    subset: Ints,
    size: int,
    moves: int,
    scores: Floats,
) -> int:
    """Fill `scores` with f(γ) under the prior alone, `moves` moves apart.

    Returns the last size. It stops early, at len(subset), if the subset outgrows its room.
    """
    for draw in range(len(scores)):
        for _ in range(moves):
            place = open_slot(rng, prior, proposal, subset[:size])
            if place == NONE:
                continue
            base, current = size, NONE
            if place < size:
                shift_to_end(subset[:size], place)
                base, current = size - 1, subset[size - 1]
            option, log_ratio = propose(rng, prior, proposal, subset[:base], current)
            if option != current and accepts(rng, prior, subset, base, current, option, log_ratio):
                subset[base], size = option, base if option == NONE else base + 1
                if size == len(subset):
                    return size
        scores[draw] = score(prior, subset[:size])
    return size
