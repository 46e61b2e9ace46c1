"""Second passes over the subsets, for what the first pass does not sum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from bayesieve.inference.averaging import Weighting
from bayesieve.inference.enumeration.runner import Runner
from bayesieve.inference.enumeration.shards import Enumeration, keep_memory
from bayesieve.inference.enumeration.subsets import Block, indicator
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.inference.enumeration.thinning import NEGLIGIBLE, thinned
from bayesieve.inference.results.sources import Tilt
from bayesieve.models.checks import Array, Floats, Ints

SUPPORT = 2**16
"""The most subsets that stand for a posterior. A posterior over no more is kept whole."""

_LOG_SMALLEST = np.log(1e-300)
"""A less probable subset is never listed: its probability would underflow."""

_SHORT_OF_THE_END = 1 - 1e-9
"""Points are drawn in by this factor, so that rounding leaves none past a shard's end."""

type Visitor = Callable[[BlockPosterior, int], Array]


def log_knowledge(enumeration: Enumeration, weighting: Weighting, block: Block) -> Floats:
    """The log of the knowledge's factor on the base prior. It broadcasts to (T, H)."""
    if isinstance(weighting, Tilt) and not weighting.strength:
        return np.zeros(1)
    factors = []
    for source in weighting.sources:
        values, codes = enumeration.scorers[source](block)
        factors.append(weighting.log_factor(source, values).take(codes))
    return reduce(np.logaddexp, factors)


@dataclass(frozen=True, eq=False)
class BlockPosterior:
    """The posterior under one prior, for any block. Its public methods each visit one shard."""

    enumeration: Enumeration
    weighting: Weighting
    log_total: float

    @property
    def width(self) -> int:
        """The length of a padded subset."""
        return max(self.enumeration.model.sizes[-1], 1)

    def log_rest(self, block: Block) -> Floats:
        """(T, H): the log posterior probability, less the log evidence."""
        logs = block.log_prior(self.enumeration.model.subset_prior) - self.log_total
        logs = logs + log_knowledge(self.enumeration, self.weighting, block)
        return np.broadcast_to(logs, block.shape)

    def logs(self, block: Block) -> Floats:
        """(T, H): the log posterior probability."""
        logs = self.enumeration.evidence(block)
        logs += self.log_rest(block)
        return logs

    def average(self, shard: int, part: Callable[[Block, Floats], Floats]) -> Floats:
        """The sum of `part(block, log_rest)` over the subsets that are not empty."""
        parts = (part(b, self.log_rest(b)) for b in self.enumeration.blocks(shard) if b.tails.size)
        return np.asarray(sum(parts), float)

    def joint(self, shard: int, columns: Ints) -> Floats:
        """The probability that both of two distinct columns are in."""
        joint = np.zeros((len(columns), len(columns)))
        for block in self.enumeration.blocks(shard):
            weights = np.exp(self.logs(block))
            heads, tails = indicator(block.heads, columns), indicator(block.tails, columns)
            first, second = np.flatnonzero(tails.any(axis=0)), np.flatnonzero(heads.any(axis=0))
            tails, heads = tails[:, first], heads[:, second]
            across = tails.T @ weights @ heads
            joint[np.ix_(first, first)] += (tails.T * weights.sum(axis=1)) @ tails
            joint[np.ix_(second, second)] += (heads.T * weights.sum(axis=0)) @ heads
            joint[np.ix_(first, second)] += across
            joint[np.ix_(second, first)] += across.T
        return joint

    def support(self, shard: int, unit: float, shares: Floats) -> Floats:
        """Rows of a weight and a subset: each subset above `unit`, and a sample of the others."""
        # A shard lighter than `unit` was itself sampled, and gives one subset on average.
        step = min(unit, shares[shard])
        rng = np.random.default_rng(shard)
        found = []
        for block in self.enumeration.blocks(shard):
            cells, weights = thinned(np.exp(self.logs(block)).ravel(), step, rng.random())
            found.append(np.column_stack([weights.clip(unit), block.subsets(cells, self.width)]))
        return np.vstack(found)

    def located(self, shard: int, points: Floats, edges: Floats) -> Ints:
        """The subsets at sorted points of the cumulative probability, which has these edges."""
        points = points[slice(*points.searchsorted(edges[shard : shard + 2]))] - edges[shard]
        points = points * _SHORT_OF_THE_END
        found = []
        for block in self.enumeration.blocks(shard):
            ends = np.exp(self.logs(block)).cumsum()
            inside = points[points < ends[-1]]
            found.append(block.subsets(ends.searchsorted(inside, "right"), self.width))
            if not len(points := points[len(inside) :] - ends[-1]):
                break
        return np.vstack(found)


def _visit(shared: tuple[BlockPosterior, Visitor, bool], shards: list[int]) -> Array:
    keep_memory()
    posterior, visitor, stack = shared
    return _combined([visitor(posterior, shard) for shard in shards], stack)


def _combined(parts: list[Array], stack: bool) -> Array:
    return np.vstack(parts) if stack else np.asarray(sum(parts))


@dataclass(frozen=True, eq=False)
class Revisit:
    """Passes over the shards that matter under one prior, by the first pass's ledger."""

    enumeration: Enumeration
    ledger: Floats  # rows of (source, shard, score, peak, log mass)
    weighting: Weighting
    cores: int
    progressbar: bool

    @cached_property
    def _shards(self) -> tuple[BlockPosterior, Floats, Floats]:
        """The posterior; each shard's probability; and a log bound on that of its best subset."""
        count, sources = self.enumeration.shards, self.weighting.sources
        peaks = np.full((len(sources), count), -np.inf)
        shards, log_masses = [], []
        for own_peaks, source in zip(peaks, sources, strict=True):
            _, shard, score, peak, log_mass = self.ledger[self.ledger[:, 0] == source].T
            factor = self.weighting.log_factor(source, score)
            np.maximum.at(own_peaks, shard.astype(int), peak + factor)
            shards.append(shard.astype(int))
            log_masses.append(log_mass + factor)
        logs = np.concatenate(log_masses)
        total = float(log_sum_exp(logs))
        shares = np.bincount(np.concatenate(shards), np.exp(logs - total), count)
        bounds = np.logaddexp.reduce(peaks) - total
        return BlockPosterior(self.enumeration, self.weighting, total), shares, bounds

    def _pass(self, visitor: Visitor, stack: bool = False, shards: Ints | None = None) -> Array:
        """The sum, or the stack, of the visitor's results; by default on all shards that matter."""
        posterior, shares, _ = self._shards
        if shards is None:
            order = np.argsort(shares)
            shards = np.sort(order[shares[order].cumsum() > NEGLIGIBLE])
        runner = Runner(self.cores, None, self.progressbar)
        runner.fold(
            "Averaging",
            _visit,
            (posterior, visitor, stack),
            self.enumeration.tasks(shards.tolist()),
            lambda state, _, part: {"all": _combined([*state.values(), part], stack)},
        )
        return runner.state["all"]

    def summed(self, visitor: Visitor) -> Floats:
        """The sum of the visitor's results over the shards that matter."""
        return self._pass(visitor)

    def on_every_shard(self, visitor: Visitor) -> Floats:
        """The stack of its results, also where the posterior has no mass."""
        return self._pass(visitor, stack=True, shards=np.arange(self.enumeration.shards))

    def average(self, part: Callable[[Block, Floats], Floats]) -> Floats:
        """A posterior average that the evidence can sum by block. It is 0 for the empty subset."""
        return self._pass(partial(BlockPosterior.average, part=part))

    def joint(self, columns: Ints) -> Floats:
        """The probability that both of two distinct columns are in."""
        return self._pass(partial(BlockPosterior.joint, columns=columns))

    def support(self, count: int) -> tuple[Ints, Floats]:
        """Weighted subsets that stand for all `count` of them."""
        unit = 1 / SUPPORT if count > SUPPORT else NEGLIGIBLE / count
        shares = self._shards[1]
        visitor = partial(BlockPosterior.support, unit=unit, shares=shares)
        rows = self._pass(visitor, stack=True, shards=np.sort(thinned(shares, unit, 0.5)[0]))
        return rows[:, 1:].astype(np.intp), rows[:, 0] / rows[:, 0].sum()

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Independent draws of the subset."""
        edges = np.append(0, self._shards[1].cumsum())
        points = np.sort(rng.random(count)) * edges[-1]
        shards = np.unique(edges.searchsorted(points, "right") - 1)
        visitor = partial(BlockPosterior.located, points=points, edges=edges)
        return rng.permutation(self._pass(visitor, stack=True, shards=shards))

    def best(self, count: int) -> tuple[Ints, Floats]:
        """The most probable subsets, and their probabilities. It skips shards that hold none."""
        posterior, _, peaks = self._shards
        subsets, logs = np.empty((0, posterior.width), np.intp), np.empty(0)
        least = _LOG_SMALLEST
        for shard in np.argsort(-peaks, kind="stable").tolist():
            if peaks[shard] <= least:
                break
            for block in self.enumeration.blocks(shard):
                found = posterior.logs(block).ravel()
                cells = np.flatnonzero(found > least)
                if len(cells) > count:
                    cells = np.sort(cells[np.argpartition(-found[cells], count)[:count]])
                logs = np.append(logs, found[cells])
                order = np.argsort(-logs, kind="stable")[:count]
                subsets = np.vstack([subsets, block.subsets(cells, posterior.width)])[order]
                logs = logs[order]
                least = logs[-1] if len(logs) == count else least
        return subsets, np.exp(logs)
