"""The one enumeration layer: a plan of blocks, their evidence, the prior and the scores."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from math import ceil

import numpy as np

from bayesieve.inference.enumeration.evidence.closed_form import LinearEvidence, ProductEvidence
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.limits import fills_cube, visited_sizes
from bayesieve.inference.enumeration.scores import MAX_COVERED, MAX_TABULATED, Scorer
from bayesieve.inference.enumeration.subsets import Block, Cube, Growth, Listed, Plan, count_subsets
from bayesieve.inference.enumeration.tally import (
    NOTHING,
    Tally,
    plain_tally,
    scaled_tally,
    scored_tally,
    together,
)
from bayesieve.models.checks import Floats
from bayesieve.models.model import Regression

TASK_BLOCKS, TASK_BLOCKS_WITH_PRODUCTS = 64, 4
"""About how many blocks a worker takes at a time."""

_QUICK_COVER = 4
"""Finding a subset's cover costs as much as 2^(size - 4) entries of the table of all covers."""


@dataclass(frozen=True, eq=False)
class StoredEvidence:
    """Evidence that was integrated beforehand, in the order of a `Listed` plan."""

    log_evidence: Floats

    def __call__(self, block: Block) -> Floats:
        """(1, H)."""
        return self.log_evidence[None, block.start : block.start + len(block.heads)].copy()


@dataclass(frozen=True, eq=False)
class Enumeration:
    """All that a worker needs. A shard is a run of blocks, whatever the number of workers."""

    model: Regression
    layout: Layout
    plan: Plan
    evidence: Callable[[Block], Floats]
    scorers: tuple[Scorer, ...]

    @classmethod
    def of(cls, model: Regression, layout: Layout, log_evidence: Floats | None) -> Enumeration:
        """That of a model; with each subset's `log_evidence` if that has no closed form."""
        p, sizes = len(model.columns), visited_sizes(model)
        count = count_subsets(p, sizes)
        covered = max((score.matched for score in model.scores if score.kind == "cover"), default=0)
        cube = fills_cube(model, count, layout)
        worthwhile = cube or 2**covered <= count * 2 ** max(sizes[-1] - _QUICK_COVER, 0)
        tabulated = (worthwhile and covered <= MAX_TABULATED) or sizes[-1] > MAX_COVERED
        scorers = tuple(Scorer.of(score, tabulated) for score in model.scores)
        if log_evidence is not None:
            return cls(
                model, layout, Listed.of(p, sizes, layout), StoredEvidence(log_evidence), scorers
            )
        plan: Plan = Growth(p, sizes, layout, model.interactions)
        if cube and tabulated:
            plan = Cube(p, layout)
        evidence = ProductEvidence(model) if model.interactions else LinearEvidence(model)
        return cls(model, layout, plan, evidence, scorers)

    @property
    def stride(self) -> int:
        """The number of blocks in a shard."""
        most_shards = self.layout.scored_shards if self.scorers else self.layout.shards
        return ceil(len(self.plan) / most_shards)

    @property
    def shards(self) -> int:
        """The number of shards."""
        return ceil(len(self.plan) / self.stride)

    def tasks(self, shards: list[int]) -> list[list[int]]:
        """Shards in runs that are worth sending to a worker."""
        blocks = TASK_BLOCKS_WITH_PRODUCTS if self.model.interactions else TASK_BLOCKS
        step = ceil(blocks / self.stride)
        return [shards[start : start + step] for start in range(0, len(shards), step)]

    def blocks(self, shard: int) -> Iterator[Block]:
        """The blocks of one shard."""
        numbers = range(len(self.plan))[shard * self.stride :][: self.stride]
        return (self.plan[number] for number in numbers)

    def tallies(self, block: Block) -> list[Tally]:
        """One tally for each source of knowledge, or a single one if there is none."""
        shape = len(self.model.columns), self.model.sizes[-1]
        prior = self.model.subset_prior
        by_size_alone = not (self.scorers or prior.by_column.any())
        if (
            by_size_alone
            and isinstance(self.evidence, LinearEvidence)
            and (found := self.evidence.relative(block))
        ):
            peak = found[0] + prior.by_size[block.sizes.item()]
            if peak > NOTHING:
                return [scaled_tally(block, peak, found[1], *shape)]
        log_prior = block.log_prior(prior)
        log_mass = self.evidence(block)
        log_mass += log_prior
        if not self.scorers:
            return [plain_tally(block, log_mass, *shape)]
        return [scored_tally(block, log_mass, log_prior, s(block), *shape) for s in self.scorers]


def run_shards(enumeration: Enumeration, shards: Iterable[int]) -> tuple[list[Tally], Floats]:
    """Some shards' tallies, and their ledger: rows of (source, shard, score, peak, log mass)."""
    keep_memory()
    parts, ledger = [], []
    for shard in shards:
        parts.append(reduce(together, map(enumeration.tallies, enumeration.blocks(shard))))
        for source, tally in enumerate(parts[-1]):
            where = np.full((len(tally.values), 2), (source, shard))
            ledger.append(np.column_stack([where, tally.values, tally.peak, tally.log_mass]))
    return together(*parts), np.vstack(ledger)


def keep_memory() -> None:
    """Have glibc reuse temporaries, which it otherwise maps and zeroes anew for every block.

    Freeing one large, untouched array raises its threshold for doing so: see mallopt(3).
    """
    np.empty(30 * 2**20, np.uint8)
