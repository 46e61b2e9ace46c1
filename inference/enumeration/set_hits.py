"""The probability that a set of columns holds a selected one, summed over all subsets."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from bayesieve.inference.enumeration.integrals import ListedPosterior
from bayesieve.inference.enumeration.revisit import BlockPosterior, Revisit
from bayesieve.inference.enumeration.subsets import Block
from bayesieve.inference.results.pathways import holds_any
from bayesieve.models.checks import Floats
from bayesieve.models.projection import blocks


def posterior_hits(revisit: Revisit, members: csr_array) -> Floats:
    """For each set, given the data."""
    sums = revisit.summed(partial(_sums, members=members))
    return np.asarray(sums[1:] / sums[0])


def prior_hits(revisit: Revisit, members: csr_array) -> Floats:
    """For each set, under the prior with its knowledge."""
    visitor = partial(_log_sums_of_the_prior, members=members)
    logs = np.logaddexp.reduce(revisit.on_every_shard(visitor), axis=0)
    return np.asarray(np.exp(logs[1:] - logs[0]))


def errors(listed: ListedPosterior, variance: Floats, members: csr_array, hits: Floats) -> Floats:
    """Where each subset's log evidence is an estimate with this variance; by the delta method."""
    parts = listed.weights**2 * variance
    held = parts @ holds_any(listed.subsets, members)
    squares = held * (1 - hits) ** 2 + (parts.sum() - held) * hits**2
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _of_block(block: Block, weights: Floats, members: csr_array) -> Floats:
    """The sum of (T, H) weights; then, for each set, that over the subsets which meet it."""
    heads, tails = holds_any(block.heads, members), holds_any(block.tails, members)
    both = np.zeros(members.shape[1])
    if tails.nnz:
        for some in blocks(len(both), sum(block.shape)):
            both[some] = tails[:, some].multiply(weights @ heads[:, some]).sum(axis=0)
    either = weights.sum(axis=0) @ heads + weights.sum(axis=1) @ tails - both
    return np.append(weights.sum(), either)


def _sums(posterior: BlockPosterior, shard: int, members: csr_array) -> Floats:
    every = posterior.enumeration.blocks(shard)
    return np.sum([_of_block(b, np.exp(posterior.logs(b)), members) for b in every], axis=0)


def _log_sums_of_the_prior(posterior: BlockPosterior, shard: int, members: csr_array) -> Floats:
    """In logarithms, since the prior's unit is the evidence, which may be huge."""
    total = np.full(members.shape[1] + 1, -np.inf)
    model = posterior.enumeration.model
    usable = np.append(model.design.usable, True)  # the last is for the padding
    for block in posterior.enumeration.blocks(shard):
        possible = usable[block.tails].all(axis=1)[:, None] & usable[block.heads].all(axis=1)
        possible &= block.sizes <= model.sizes[-1]
        logs = np.where(possible, posterior.log_rest(block), -np.inf)
        if np.isfinite(peak := logs.max()):
            with np.errstate(divide="ignore"):
                sums = np.log(np.maximum(_of_block(block, np.exp(logs - peak), members), 0))
            total = np.logaddexp(total, peak + sums)
    return total
