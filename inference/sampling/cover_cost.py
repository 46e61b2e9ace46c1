"""The subset sizes at which the sampler can afford `PathwayCount`.

Set cover is hard where many selected columns each lie in many pathways, and the prior's chains
need a few million covers. Random subsets show how the work grows with the size. It is counted as
in `search_cover`, not timed, so every machine gives the same verdict.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayesieve.inference.kernels.cover import search_cover
from bayesieve.models.checks import Floats, InputError
from bayesieve.models.knowledge import ScoreTable

# The mean work of one cover. A unit takes some ten nanoseconds.
_QUICK = 2_000  # the whole search for the strength takes about a minute
_BEARABLE = 20_000  # it takes many minutes, if the chains stay at this size
_PASSABLE = 100_000  # the chains can only pass by

_TRIALS = 16  # random subsets of each size: more would steady the verdict, and delay every fit
_GROWTH = 1.1  # from one size that is tried to the next


@dataclass(frozen=True)
class CoverSizes:
    """The largest size within each of the three budgets."""

    name: str
    quick: int
    bearable: int
    passable: int

    @classmethod
    def of(cls, score: ScoreTable, log_odds: Floats, largest: int) -> CoverSizes:
        """Try sizes up to `largest`, with columns drawn by their prior odds."""
        rng, index = np.random.default_rng(0), score.index.astype(np.int64)
        table, share = np.require(score.table, None, ["C", "W"]), softmax(log_odds)
        orders = [np.argsort(-share / rng.exponential(size=len(share))) for _ in range(_TRIALS)]
        quick = bearable = passable = size = 1
        work = 0.0
        while size < largest and work <= _PASSABLE:
            size = min(largest, max(size + 1, int(size * _GROWTH)))
            found = [search_cover(table, index, o[:size], _TRIALS * _PASSABLE) for o in orders]
            work = max(work, float(np.mean([spent for _, spent in found])))
            quick = size if work <= _QUICK else quick
            bearable = size if work <= _BEARABLE else bearable
            passable = size if work <= _PASSABLE else passable
        return cls(score.name, quick, bearable, passable)

    def refusal(self) -> InputError:
        """For a prior that reaches larger subsets than can be covered."""
        return InputError(
            f"The pathways of {self.name} overlap so much that the fewest that cover a subset "
            "cannot be found in time, at the sizes that this prior reaches. Give the prior "
            f"max_size={self.quick} (or a fixed size up to that), or use fewer or smaller "
            "pathways."
        )
