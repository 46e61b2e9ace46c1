"""The search as a whole: screen a pool of columns, scout it, and climb from what turns up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesieve.inference.kernels.types import Explanations, State, Target
from bayesieve.inference.sampling.blas import one_blas_thread
from bayesieve.inference.sampling.search import pairs
from bayesieve.inference.sampling.search.climb import Climber, heaviest
from bayesieve.inference.sampling.search.compression import compressed
from bayesieve.inference.sampling.search.evidence import LaplaceEvidence, Mode
from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.inference.sampling.search.scouting import BEYOND_LUCK, SETS_CLIMBED, Scouting
from bayesieve.inference.sampling.search.tables import none_known, tabulated
from bayesieve.inference.sampling.search.terms import TermClimber
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.terms import Terms

__all__ = ["SearchResult", "none_known", "search"]

MOST_EXPLANATIONS = 12
"""The heaviest are kept. More would each be tried too seldom."""

_POOL_WORK, _LARGEST_POOL, _SMALL_POOL = 4e8, 3000, 200
"""Scouting P columns costs P·min(n, P)², which bounds P. Without scouts, few are needed."""

_PAIRS = 50
"""Pairs of near-twins that join the pool."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """What one search found."""

    climber: Climber
    fits: list[Mode]  # those that may have mass, the best first
    reached: list[Mode]  # the one that each start led to

    def for_jumps(self) -> Explanations:
        """Those that may have mass."""
        return self._tabulated(self.fits[:MOST_EXPLANATIONS])

    def for_diagnosis(self) -> Explanations:
        """With the chains' own too, however light: that is where stuck chains are."""
        return self._tabulated([*self.fits[:MOST_EXPLANATIONS], *self.reached])

    def _tabulated(self, fits: list[Mode]) -> Explanations:
        with one_blas_thread():
            return tabulated(self.climber, fits)


def search(
    target: Target,
    state: State,
    known: Sequence[Explanations] = (),
    starts: Sequence[Ints] = (),
    scout: bool = True,
) -> SearchResult:
    """Weigh the known explanations afresh, climb from `starts`, and `scout` for others.

    The state gives σ², the variances and the large factors' effects. Nothing here is random.
    """
    with one_blas_thread():
        return _search(compressed(target), state, known, starts, scout)


def _search(
    target: Target, state: State, known: Sequence[Explanations], starts: Sequence[Ints], scout: bool
) -> SearchResult:
    evidence = LaplaceEvidence(target, state)
    empty = evidence(np.empty(0, np.int64))
    terms = evidence.terms
    wanted = [*starts, *(terms.columns(one.options[one.options >= 0]) for one in known)]
    current = evidence(state.subset[: min(state.size[0], evidence.largest)])
    slopes = np.array([empty.slope, (current if current.log_density > -np.inf else empty).slope])
    paired = _pairs(target, slopes[1], evidence.weighted_freedom) if scout else ([], [])
    columns = _screened(target, slopes, [*wanted, *paired[0]], scout)
    climber = (Climber if terms.is_plain else TermClimber)(
        evidence, Pool.of(target, empty, columns)
    )
    reached = [climber.basin_of(start) for start in starts]
    fits = [*reached, *(evidence(terms.columns(held)) for one in known for held in one.subsets())]
    if terms.parents.size:
        fits += [climber.climb(fit.subset) for fit in reached]
    if scout:
        fits += map(climber.climb, paired[1])
        fits += [climber.best_from(np.union1d(pair, reached[0].subset)) for pair in paired[1]]
        fits = Scouting(climber).run(fits, reached[0])
    return SearchResult(climber, heaviest(fits), reached)


def _pairs(target: Target, slope: Floats, freedom: float) -> tuple[list[Ints], list[Ints]]:
    """Pairs for the pool, and those worth a climb."""
    if target.prior.largest < 2:
        return [], []
    twins, gains = pairs.by_difference(target.single, slope, _PAIRS)
    lucky = np.log(target.columns) * (slope @ slope) / freedom
    promising = [np.unique(pair) for pair in twins[gains > BEYOND_LUCK * lucky][:SETS_CLIMBED]]
    if 0 < len(target.standardised) <= pairs.MOST_FOR_PRODUCTS:
        promising.append(pairs.by_product(target.standardised, slope))
    return [*twins, *promising], promising


def _screened(target: Target, slopes: Floats, wanted: list[Ints], scout: bool) -> Ints:
    """The pool's columns: those wanted, and the steepest at the empty and the current subset."""
    room = _SMALL_POOL
    if scout:
        by_rows = min(_LARGEST_POOL, _POOL_WORK / slopes.shape[1] ** 2)
        room = int(max(by_rows, _POOL_WORK ** (1 / 3)))
    if target.columns <= room:
        return np.arange(target.columns)
    squares = [(target.single @ slope.astype(np.float32)) ** 2 for slope in slopes]
    steepness = np.max([square / max(square.mean(), 1e-30) for square in squares], axis=0)
    terms = Terms(target.layout)
    odds = target.prior.by_column[terms.owners(np.arange(target.columns))]
    best = np.argpartition(-steepness - 2 * odds, room)[:room]
    return terms.completed(np.concatenate([best, *wanted]))
