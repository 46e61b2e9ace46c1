"""The one enumeration layer: a plan of blocks, their evidence, the prior and the scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from math import log10

import numpy as np

from bayesieve.inference.enumeration.linear import LinearEvidence, ProductEvidence
from bayesieve.inference.enumeration.scores import MAX_COVERED, MAX_TABULATED, Scorer
from bayesieve.inference.enumeration.subsets import Block, Cube, Growth, Listed, Plan, count_subsets
from bayesieve.inference.enumeration.tally import Tally, plain_tally, scored_tally, together
from bayesieve.models.base import Regression
from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.linear import Linear

MAX_SHARDS, MAX_SCORED_SHARDS = 2**13, 2**8
"""The result notes each shard's mass by score, so that a later pass can skip most of them."""

TASK_BLOCKS = 64
"""About how many blocks a worker takes at a time."""


def closed_form(model: Regression) -> bool:
    """Whether the evidence is cheap enough to stream. Otherwise it is integrated, and kept."""
    return isinstance(model, Linear) and not model.factors


def visited_sizes(model: Regression) -> range:
    """A tilted prior's total needs the scores even of subsets too large to be independent."""
    return model.subset_prior.sizes if model.scores else model.sizes


def _fills_cube(model: Regression, count: int) -> bool:
    """Whether visiting all 2^p subsets is quicker than picking out these many."""
    return not model.interactions and 1 << len(model.columns) <= 8 * count


def _limit(model: Regression, largest: int, count: int) -> int:
    """The most subsets to take: a few hours on one core, or what can be kept in memory."""
    if not closed_form(model):
        return 2**19
    if model.interactions:
        return 2**42 >> 3 * min(max(largest, 2), 7)
    return 2**40 if _fills_cube(model, count) else 2**36


def checked_count(model: Regression) -> int:
    """The number of subsets to visit, if that can be done."""
    p, sizes = len(model.columns), visited_sizes(model)
    count = count_subsets(p, sizes)
    if count > (limit := _limit(model, sizes[-1], count)):
        cap = 1
        while cap < p and (more := count_subsets(p, range(cap + 2))) <= _limit(
            model, cap + 1, more
        ):
            cap += 1
        shown = f"{count:,}" if count < 10**21 else f"about 10^{log10(count):.0f}"
        raise InputError(
            f"This model has {shown} subsets, and bs.exact takes at most {limit:,} of its kind. "
            f"Either cap the size in the prior (max_size={cap} works here), or use bs.sample."
        )
    for score in model.scores:
        if score.kind == "cover" and score.matched > MAX_TABULATED and sizes[-1] > MAX_COVERED:
            raise InputError(
                f"{score.name} matches {score.matched:,} columns. Above {MAX_TABULATED}, bs.exact "
                f"finds the least cover for at most {MAX_COVERED} of them at a time. Either cap "
                f"the size in the prior (max_size={MAX_COVERED}), or use bs.sample."
            )
    return count


@dataclass(frozen=True, eq=False)
class Kept:
    """Evidence that was integrated beforehand, in the order of a `Listed` plan."""

    log_evidence: Floats

    def __call__(self, block: Block) -> Floats:
        """(1, H)."""
        return self.log_evidence[None, block.start : block.start + len(block.heads)].copy()


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs. A shard is a run of blocks, whatever the number of workers."""

    model: Regression
    plan: Plan
    evidence: Callable[[Block], Floats]
    scorers: tuple[Scorer, ...]

    @classmethod
    def of(cls, model: Regression, arrays: Mapping[str, Array]) -> "Job":
        """The job of a model; `arrays` has each subset's evidence if that has no closed form."""
        p, sizes = len(model.columns), visited_sizes(model)
        count = count_subsets(p, sizes)
        covered = max((score.matched for score in model.scores if score.kind == "cover"), default=0)
        cube = _fills_cube(model, count)
        worthwhile = cube or 1 << covered <= count << max(sizes[-1] - 4, 0)
        tabulated = (worthwhile and covered <= MAX_TABULATED) or sizes[-1] > MAX_COVERED
        scorers = tuple(Scorer.of(score, tabulated) for score in model.scores)
        if not isinstance(model, Linear) or model.factors:
            return cls(model, Listed.of(p, sizes), Kept(arrays["log_evidence"]), scorers)
        plan = Cube(p) if cube and tabulated else Growth(p, sizes, model.interactions)
        evidence = (ProductEvidence if model.interactions else LinearEvidence)(model)
        return cls(model, plan, evidence, scorers)

    @property
    def stride(self) -> int:
        """The number of blocks in a shard."""
        return -(-len(self.plan) // (MAX_SCORED_SHARDS if self.scorers else MAX_SHARDS))

    @property
    def shards(self) -> int:
        """The number of shards."""
        return -(-len(self.plan) // self.stride)

    def tasks(self, shards: list[int]) -> list[list[int]]:
        """Shards in runs that are worth sending to a worker."""
        step = -(-TASK_BLOCKS // (self.stride * (16 if self.model.interactions else 1)))
        return [shards[start : start + step] for start in range(0, len(shards), step)]

    def blocks(self, shard: int) -> Iterator[Block]:
        """The blocks of one shard."""
        numbers = range(len(self.plan))[shard * self.stride :][: self.stride]
        return (self.plan[number] for number in numbers)

    def tallies(self, block: Block) -> list[Tally]:
        """One tally for each source of knowledge, or a single one if there is none."""
        shape = len(self.model.columns), self.model.sizes[-1]
        log_prior, log_mass = block.log_prior(self.model.subset_prior), self.evidence(block)
        log_mass += log_prior
        if not self.scorers:
            return [plain_tally(block, log_mass, *shape)]
        return [scored_tally(block, log_mass, log_prior, s(block), *shape) for s in self.scorers]


def run_shards(job: Job, shards: Iterable[int]) -> tuple[list[Tally], Floats]:
    """Some shards' tallies, and their ledger: rows of (source, shard, score, peak, log mass)."""
    keep_memory()
    parts, ledger = [], []
    for shard in shards:
        parts.append(reduce(together, map(job.tallies, job.blocks(shard))))
        for source, tally in enumerate(parts[-1]):
            where = np.full((len(tally.values), 2), (source, shard))
            ledger.append(np.column_stack([where, tally.values, tally.peak, tally.log_mass]))
    return together(*parts), np.vstack(ledger)


def keep_memory() -> None:
    """Have glibc reuse temporaries, which it otherwise maps and zeroes anew for every block.

    Freeing one large, untouched array raises its threshold for doing so: see mallopt(3).
    """
    np.empty(30 * 2**20, np.uint8)
