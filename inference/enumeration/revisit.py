"""Second passes over the subsets, for what the first pass does not sum."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesieve.inference.enumeration.job import Job, keep_memory
from bayesieve.inference.enumeration.linear import LinearEvidence
from bayesieve.inference.enumeration.strength import Tilt
from bayesieve.inference.enumeration.subsets import Block, indicator
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Floats, Ints

NEGLIGIBLE = 1e-13
"""The total probability that a second pass may skip."""


def thinned(weights: Floats, unit: float, offset: float) -> tuple[Ints, Floats]:
    """Positions and weights that stand for all: a weight under `unit` is sampled, systematically."""
    steps = np.floor(np.minimum(weights * (1 / unit), 1).cumsum() + offset)
    kept = np.flatnonzero((np.diff(steps, prepend=0.0) > 0) | (weights >= unit))
    return kept, np.maximum(weights[kept], unit)


def _unit(weights: Floats, count: int) -> float:
    """The unit at which `thinned` keeps about `count` of the weights, which are more than that."""
    ordered = np.sort(weights)[::-1]
    units = ordered[::-1].cumsum()[::-1][:count] / (count - np.arange(count))
    return float(units[np.argmax(units >= ordered[:count])])


def at_most(weights: Floats, count: int) -> tuple[Ints, Floats]:
    """`thinned` to about `count`, with weights that sum to 1. Fewer than that are all kept."""
    kept = np.flatnonzero(weights > NEGLIGIBLE / len(weights))
    shares = weights[kept]
    if len(kept) > count:
        which, shares = thinned(shares, _unit(shares, count), 0.5)
        kept = kept[which]
    return kept, shares / shares.sum()


@dataclass(frozen=True, eq=False)
class Revisit:
    """The posterior under one tilt, computed anew for the shards that matter."""

    job: Job
    ledger: Floats  # rows of (source, shard, score, peak, log mass)
    tilt: Tilt

    @cached_property
    def _shards(self) -> tuple[float, Floats, Floats]:
        """The log of the total mass; each shard's probability, and its best subset's log of it."""
        _, shard, score, peak, log_mass = self.ledger[self.ledger[:, 0] == self.tilt.source].T
        tilt, peaks = self.tilt.strength * score, np.full(self.job.shards, -np.inf)
        total = float(log_sum_exp(log_mass + tilt))
        np.maximum.at(peaks, shard.astype(int), peak + tilt - total)
        shares = np.bincount(shard.astype(int), np.exp(log_mass + tilt - total), len(peaks))
        return total, shares, peaks

    @property
    def _width(self) -> int:
        return max(self.job.model.sizes[-1], 1)

    def _logs(self, block: Block, evidence: Floats) -> Floats:
        """Turn a block's log evidence, in place, into log posterior probabilities."""
        evidence += block.log_prior(self.job.model.subset_prior)
        evidence -= self._shards[0]
        if self.tilt.strength:
            values, codes = self.job.scorers[self.tilt.source](block)
            evidence += (self.tilt.strength * values).take(codes)
        return evidence

    def _weights(self, block: Block) -> Floats:
        logs = self._logs(block, self.job.evidence(block))
        return np.exp(logs, out=logs)

    def _blocks(self) -> Iterator[Block]:
        keep_memory()
        order = np.argsort(shares := self._shards[1])
        for shard in np.sort(order[shares[order].cumsum() > NEGLIGIBLE]).tolist():
            yield from self.job.blocks(shard)

    def best(self, count: int) -> tuple[Ints, Floats]:
        """The most probable subsets, and their probabilities. It visits at most `count` shards."""
        peaks = self._shards[2]
        subsets, logs, least = np.empty((0, self._width), np.intp), np.empty(0), -1e299
        for shard in np.argsort(-peaks, kind="stable").tolist():
            if peaks[shard] <= least:
                break
            for block in self.job.blocks(shard):
                found = self._logs(block, self.job.evidence(block)).ravel()
                cells = np.flatnonzero(found > least)
                if len(cells) > count:
                    cells = np.sort(cells[np.argpartition(-found[cells], count)[:count]])
                logs = np.append(logs, found[cells])
                order = np.argsort(-logs, kind="stable")[:count]
                subsets = np.vstack([subsets, block.subsets(cells, self._width)])[order]
                logs = logs[order]
                least = logs[-1] if len(logs) == count else least
        return subsets, np.exp(logs)

    def joint(self, columns: Ints) -> Floats:
        """The probability that both of two distinct columns are in."""
        joint = np.zeros((len(columns), len(columns)))
        for block in self._blocks():
            weights = self._weights(block)
            heads, tails = indicator(block.heads, columns), indicator(block.tails, columns)
            some = np.flatnonzero(tails.any(axis=0))
            tails = tails[:, some]
            across = tails.T @ weights @ heads
            joint += (heads.T * weights.sum(axis=0)) @ heads
            joint[np.ix_(some, some)] += (tails.T * weights.sum(axis=1)) @ tails
            joint[some] += across
            joint[:, some] += across.T
        return joint

    def moments(self, evidence: LinearEvidence) -> Floats:
        """(2, p): the first two moments of the coefficients of a model without interactions."""
        sums = np.zeros((2, len(self.job.model.columns)))
        for block in self._blocks():
            if block.tails.size:
                fit = evidence.fit(block)
                logs = self._logs(block, evidence.of_fit(block, fit.unexplained.copy()))
                sums += evidence.block_moments(fit, block.sizes, np.exp(logs, out=logs))
        return sums

    def support(self, count: int) -> tuple[Ints, Floats]:
        """About `count` weighted subsets that stand for all; exactly all, if no more matter."""
        subsets, weights, rng = [], np.empty(0), np.random.default_rng(0)
        unit = NEGLIGIBLE / (len(self.job.plan) * 2**16)
        for block in self._blocks():
            cells, shares = thinned(self._weights(block).ravel(), unit, rng.random())
            weights = np.append(weights, shares)
            if len(weights) > 2 * count:
                kept, weights = thinned(weights, unit := _unit(weights, count), rng.random())
                earlier = np.vstack([*subsets, np.empty((0, self._width), np.intp)])
                subsets = [earlier[kept[kept < len(earlier)]]]
                cells = cells[kept[kept >= len(earlier)] - len(earlier)]
            subsets.append(block.subsets(cells, self._width))
        return np.vstack(subsets), weights / weights.sum()

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Independent draws of the subset."""
        shares, drawn = self._shards[1], []
        counts = rng.multinomial(count, shares / shares.sum())
        keep_memory()
        for shard in np.flatnonzero(counts).tolist():
            # Uniform points on the shard's stretch of the cumulative probability.
            points = np.sort(rng.random(counts[shard])) * shares[shard] * (1 - 1e-9)
            for block in self.job.blocks(shard):
                if len(points):
                    edges = self._weights(block).cumsum()
                    inside = points[points < edges[-1]]
                    drawn.append(block.subsets(edges.searchsorted(inside, "right"), self._width))
                    points = points[len(inside) :] - edges[-1]
        return rng.permutation(np.vstack(drawn))
