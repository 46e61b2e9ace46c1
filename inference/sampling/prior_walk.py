"""Chains under the prior alone, up a ladder of strengths, until the prior runs away.

A strength that rewards large subsets can outweigh the base prior's cost of them. No chain can
follow it there, so that is where a source's range of strengths ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesieve.inference.kernels.moves.slots import sample_prior
from bayesieve.inference.kernels.types import PriorTables, Proposal, Target
from bayesieve.inference.sampling import deadline, tuning
from bayesieve.inference.sampling.cover_cost import CoverSizes
from bayesieve.inference.sampling.histogram import Rung
from bayesieve.inference.sampling.target import base_prior, tilted
from bayesieve.models.checks import Floats, InputError
from bayesieve.models.knowledge import ScoreTable

DRAWS = 10_000
"""At each strength, after a tenth as many that are dropped. More would cost time in every fit."""

_MOVES_PER_DRAW, _MOVES_PER_DRAW_OF_A_COVER = 40, 10
"""More make the draws less alike, but a move that needs a cover is dear."""

_FIRST_PIECE = 200
"""Draws that take only a moment under any score."""

_STEPS = (0, 0.1, 0.2, 0.35, 0.5, 0.75, *np.arange(1, 5, 0.5), *(5 * 1.2 ** np.arange(60)))
"""The ladder's strengths: close together at first, where a network prior can tip over."""

_UNSEEN = 1e-6
"""The prior probability of sizes that a chain of `DRAWS` draws is unlikely to visit."""

_NEVER, _LEAST_RUNAWAY, _BEYOND_TWICE_THE_MEAN = 1e-9, 50, 10
"""A size counts as running away if the base prior gives it this probability at most, and it is at
least this large, and this far beyond twice the mean. A lower one would end a range by chance."""

_SHORT_OF_TIPPING = 0.8
"""Of the strength at which one huge subset outweighs the rest: its many neighbours add to it."""

_LINKED_SHARE = 0.5
"""How often columns are proposed for their links, beside once for their prior odds."""

_TINY = 1e-9
"""In place of a divisor of 0."""


class DenseSubsets(NamedTuple):
    """One subset of each size, with about the most edges."""

    log_prior: Floats  # under the base prior
    score: Floats


def refuse_runaway(target: Target, score: ScoreTable) -> None:
    """Refuse a fixed strength at which the prior runs away."""
    searchable(score, walk(np.random.default_rng(0), target, score, score.bounds[0]))


def searchable(score: ScoreTable, prior: list[Rung]) -> tuple[float, float]:
    """The part of the score's range that the prior's chains reached."""
    reached = [rung.strength for rung in prior] or [0.0]
    low, high = max(score.bounds[0], min(reached)), min(score.bounds[1], max(reached))
    if low > high:
        raise InputError(
            f"At strength {score.bounds[0]:g}, {score.name} pulls the prior to subsets far "
            f"larger than the base prior expects. Use a strength of at most {high:.2g}, or give "
            "the prior a max_size, or a lower one."
        )
    return low, high


def _ladder(end: float) -> list[float]:
    """Strengths from 0 to `end`."""
    return [float(np.copysign(step, end)) for step in _STEPS if step < abs(end)] + [end]


def runaway_size(target: Target, score: ScoreTable) -> tuple[int, CoverSizes | None]:
    """The size that counts as running away, and the sizes of covers if their cost has set it.

    A capped prior never runs away, unless its covers are too dear at the cap.
    """
    base = base_prior(target)
    p, cap = len(base.by_column), base.sizes[-1]
    mass = base.size_probabilities()
    tail = int(np.searchsorted(np.cumsum(mass), 1 - _NEVER))
    far_out = max(_LEAST_RUNAWAY, tail, int(2 * base.mean_size()) + _BEYOND_TWICE_THE_MEAN)
    room = cap + 1 if cap < p else min(p + 1, far_out)
    if score.kind != "cover":
        return room, None
    jumps_to = target.prior.largest if target.saturates else 0
    covers = CoverSizes.of(score, base.by_column, max(min(room, cap), jumps_to))
    if jumps_to > covers.passable:
        raise covers.refusal()
    if cap <= covers.bearable or room <= covers.passable:
        return room, None
    if mass[covers.passable :].sum() > _UNSEEN:
        raise covers.refusal()
    return covers.passable, covers


def proposal_for(target: Target, scores: Sequence[ScoreTable]) -> Proposal:
    """For a chain under the prior alone."""
    base = base_prior(target)
    links = [np.sqrt(np.count_nonzero(score.table, axis=1))[score.index] for score in scores]
    linked, mean = np.sum(links, axis=0) + _TINY, base.mean_size()
    share = softmax(base.by_column) + _LINKED_SHARE * linked / linked.sum()
    proposal = tuning.from_shares(target, share, np.ones(len(share)))
    return proposal._replace(size=mean, vacancies=max(1.0, mean))


def walk(rng: np.random.Generator, target: Target, score: ScoreTable, end: float) -> list[Rung]:
    """Scores under the prior alone, up to the strength at which it runs away."""
    base = base_prior(target)
    room, covers = runaway_size(target, score)
    dense = dense_subsets(target.prior, score)
    outweighs_from = -dense.log_prior[room:] / np.maximum(dense.score[room:], _TINY)
    tipping = _SHORT_OF_TIPPING * np.min(outweighs_from, initial=np.inf)
    proposal = proposal_for(target, [score])
    first = base.draw(rng, room - 1)
    subset, size = np.resize(np.append(first, 0), room), len(first)
    moves = _MOVES_PER_DRAW_OF_A_COVER if score.kind == "cover" else _MOVES_PER_DRAW
    rungs: list[Rung] = []
    for strength in _ladder(min(end, tipping)):
        prior = tilted(target, score, strength).prior._replace(largest=base.sizes[-1])
        values = np.empty(DRAWS + DRAWS // 10)
        for some in deadline.paced(len(values), _FIRST_PIECE):
            if size < room:
                size = sample_prior(rng, prior, proposal, subset, size, moves, values[some])
        if size == room:
            if covers and strength <= 0:  # not pulled there: the base prior reaches this size
                raise covers.refusal()
            break
        rungs.append(Rung(strength, values[-DRAWS:]))
    return rungs


def dense_subsets(prior: PriorTables, score: ScoreTable) -> DenseSubsets:
    """The log base prior and the MRF score of a dense subset of each size.

    A chain can sit for ever among sparse subsets while a few dense ones hold the prior's mass.
    These come from dropping the least connected column again and again, and bound the constant.
    """
    if score.kind != "edges":
        return DenseSubsets(np.full(1, -np.inf), np.zeros(1))
    columns, adjacency = np.flatnonzero(score.index), score.table[1:, 1:]
    degree = adjacency.sum(axis=1, dtype=float)
    lost = np.zeros((2, len(columns) + 1))
    for size in range(len(columns), 0, -1):
        weakest = int(np.argmin(degree))
        lost[:, size] = 2 * degree[weakest], prior.by_column[columns[weakest]]
        degree -= adjacency[weakest]
        degree[weakest] = np.inf
    edges, odds = lost.cumsum(axis=1)
    return DenseSubsets(prior.by_size[: len(edges)] + odds, edges)
