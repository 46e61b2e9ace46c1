"""Subsets from the prior with its knowledge, which has no closed form."""

import numpy as np

from bayesieve.inference.averaging import Average, Weighting
from bayesieve.inference.kernels.moves.slots import sample_prior
from bayesieve.inference.sampling import prior_walk, target
from bayesieve.models.checks import Ints
from bayesieve.models.families import as_family
from bayesieve.models.model import Candidates

_DRAWS, _MOVES_PER_DRAW = 50_000, 20
"""A few seconds' work. A set of prior probability 0.01 gets it to about a tenth."""

_NEVER = -50.0
"""Added to the log odds of a column that cannot be selected, such as a constant one."""


def prior_subsets(model: Candidates, weighting: Weighting) -> Ints:
    """One chain's draws, padded with -1. Its seed is fixed: the prior depends on no run."""
    n = len(model.X)
    never_read = target.family_kernel(as_family("gaussian"), np.zeros(n))
    plain = target.term_target(model, never_read, np.empty((n, 0)))
    never = np.where(model.design.usable, 0, _NEVER)
    plain = plain._replace(prior=plain.prior._replace(by_column=plain.prior.by_column + never))
    if isinstance(weighting, Average):
        tilted = target.averaged(plain, model.scores, target.joined_tables(model.scores), weighting)
    else:
        tilted = target.tilted(plain, model.scores[weighting.source], weighting.strength)
    scores = [model.scores[source] for source in weighting.sources]
    room = min(prior_walk.runaway_size(plain, score)[0] for score in scores)
    proposal, rng = prior_walk.proposal_for(plain, scores), np.random.default_rng(0)
    first = target.base_prior(plain).draw(rng, min(room - 1, model.sizes[-1]))
    kept = [first]
    subset, unused = np.resize(np.append(first, 0), room), np.empty(1)
    for _ in range(_DRAWS + _DRAWS // 10):
        last = kept[-1]
        subset[: len(last)] = last
        size = sample_prior(rng, tilted.prior, proposal, subset, len(last), _MOVES_PER_DRAW, unused)
        kept.append(last if size == room else subset[:size].copy())  # no step to a runaway size
    padded = np.full((_DRAWS, max(1, *map(len, kept))), -1)
    for row, drawn in zip(padded, kept[-_DRAWS:], strict=True):
        row[: len(drawn)] = drawn
    return padded
