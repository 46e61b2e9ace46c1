"""The frame of every default subset move: open one slot, then choose what fills it.

Opening a slot leaves a base B. The options are then any column outside B, or none. Choosing
the slot is a draw of an auxiliary variable, so each option's target is its posterior times the
chance that it would have opened this slot. Swaps, births and deaths are all this one move.

Many options are screened cheaply, by Metropolis steps on a surrogate that has the exact base
prior and a rough likelihood. These steps are reversible, so the move that called them need only
correct the last option: exact over rough likelihood, new over old.
"""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot
from bayesieve.inference.kernels.linalg import dot, shift_to_end
from bayesieve.inference.kernels.scores import score, tilt
from bayesieve.inference.kernels.types import NONE, Prior, Proposal
from bayesieve.models.checks import Floats, Ints

_UNSCREENED = 0.1
"""The share of moves that skip the surrogate, and so get through where it misleads."""


@hot
def vacancies(prior: Prior, proposal: Proposal, size: int) -> float:
    """The weight of the empty slots at this size, where a filled one weighs 1."""
    return proposal.vacancies + max(0.0, size - proposal.size) if size < prior.largest else 0.0


@hot
def open_slot(rng: np.random.Generator, prior: Prior, proposal: Proposal, subset: Ints) -> int:
    """A place in `subset`, or its length for an empty slot; NONE to skip this move."""
    place = int(rng.random() * (len(subset) + vacancies(prior, proposal, len(subset))))
    if place >= len(subset):
        return len(subset) if len(subset) < prior.largest else NONE
    return place if rng.random() < proposal.attempt[subset[place]] else NONE


@hot
def rough_evidence(column: Floats, residual: Floats, curvature: float) -> float:
    """Half the squared z-score, flattened where errors in `curvature` would dominate."""
    half_square = 0.5 * dot(column, residual) ** 2 / curvature
    return min(half_square, 9.0 + 0.25 * half_square)


@hot
def screen(
    rng: np.random.Generator,
    prior: Prior,
    proposal: Proposal,
    base: Ints,
    current: int,
    tries: int,
    rough: Floats,
    residual: Floats,
    curvature: Floats,
    cost: float,
) -> tuple[int, float]:
    """The option to put forward, and its rough log evidence less that of `current`.

    A column's rough log evidence is `rough_evidence` less `cost`. With one try it is zero.
    """
    size = len(base)
    empty = vacancies(prior, proposal, size)
    if tries > 1 and rng.random() < _UNSCREENED:
        tries = 1
    to_empty = min(0.5, 2 / tries) if size >= prior.smallest else 0.0
    empty_weight = -math.inf
    if to_empty:
        openings = (size + 1 + vacancies(prior, proposal, size + 1)) * empty / (size + empty)
        odds = openings * (1 - to_empty) / to_empty
        empty_weight = prior.by_size[size] - prior.by_size[size + 1] + math.log(odds)

    chosen, option = current, current
    first = evidence = weight = 0.0
    for step in range(tries + 1):  # step 0 weighs the current option
        new_evidence, new_weight = 0.0, empty_weight
        if option != NONE:
            if tries > 1:
                new_evidence = rough_evidence(rough[option], residual, curvature[option]) - cost
            new_weight = new_evidence + proposal.bias[option]
        if step == 0:
            first, evidence, weight = new_evidence, new_evidence, new_weight
        elif weight - new_weight < rng.standard_exponential() and not contains(base, option):
            chosen, evidence, weight = option, new_evidence, new_weight
        ticket = (rng.random() - to_empty) / (1 - to_empty) * len(proposal.urn)
        option = NONE if ticket < 0 else proposal.urn[min(int(ticket), len(proposal.urn) - 1)]
    return chosen, evidence - first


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
    prior: Prior,
    subset: Ints,
    base: int,
    current: int,
    option: int,
    log_ratio: float,
) -> bool:
    """The last stage: `log_ratio`, of exact over rough evidence, with the knowledge score."""
    log_ratio += tilt(prior, subset, base, option) - tilt(prior, subset, base, current)
    return bool(-log_ratio < rng.standard_exponential())


@hot
def sample_prior(
    rng: np.random.Generator,
    prior: Prior,
    proposal: Proposal,
    subset: Ints,
    size: int,
    moves: int,
    scores: Floats,
    unused: Floats,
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
            option, _ = screen(
                rng, prior, proposal, subset[:base], current, 1, unused, unused[0], proposal.bias, 0
            )
            if option != current and accepts(rng, prior, subset, base, current, option, 0.0):
                subset[base], size = option, base + (option != NONE)
                if size == len(subset):
                    return size
        scores[draw] = score(prior, subset[:size])
    return size
