"""The search as a whole, and its findings as the tables that the jumps read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesieve.inference.kernels.types import NONE, Explanations, State, Target
from bayesieve.inference.sampling.search import pairs, scouts
from bayesieve.inference.sampling.search.climb import Climber
from bayesieve.inference.sampling.search.evidence import Evidence, Fit
from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.models.checks import Floats, Ints

MOST_EXPLANATIONS = 12
"""The heaviest are kept. More would each be tried too seldom."""

NEGLIGIBLE = 12.0
"""An explanation this far below the best, in log mass, is dropped; the masses are estimates."""

_POOL_WORK, _LARGEST_POOL, _SMALL_POOL = 4e8, 3000, 200
"""Scouting P columns costs P·min(n, P)², which bounds P. Without scouts, few are needed."""

_ELIMINATION_REACH = 1.25
"""Columns per row, beyond which least squares on all of them sees nothing that ridge does not."""

_PAIRS, _SETS_CLIMBED = 50, 4
"""Pairs of near-twins that join the pool; and how many sets of hidden columns start a climb."""

_BEYOND_LUCK = 1.5
"""Such a set needs a z² of this many times log p. The best of p by luck has about 2 log p."""

_RIVALS_SOUGHT, _BARRED_ALONE = 3, 6
"""For how many explanations a rival is sought, and by barring how many of their columns each."""

_REPLACEABLE = 0.25
"""A column may have a rival if, beside the whole shortlist, it explains this share of its own."""

_OPTIONS = 16
"""Per slot: its own column and its best stand-ins."""

_ALIKE = 0.4
"""A stand-in has at least this squared partial correlation with the slot's own column."""

_LEAST_CHANCE = 0.002
"""A rarer option is left out, so that a jump that cannot succeed is seen at once."""


@dataclass(frozen=True, eq=False)
class Findings:
    """What one search found."""

    climber: Climber
    fits: list[Fit]  # those that may have mass, the best first
    reached: list[Fit]  # the one that each start led to

    def for_jumps(self) -> Explanations:
        """Those that may have mass."""
        return _tabulated(self.climber, self.fits[:MOST_EXPLANATIONS])

    def for_diagnosis(self) -> Explanations:
        """With the chains' own too, however light: that is where stuck chains are."""
        return _tabulated(self.climber, [*self.fits[:MOST_EXPLANATIONS], *self.reached])


def none_known() -> Explanations:
    """Before any search."""
    return Explanations(np.empty((0, 0, 1), np.int64), np.empty((0, 0, 1)), *np.empty((3, 0)))


def search(
    target: Target,
    state: State,
    known: Sequence[Explanations] = (),
    starts: Sequence[Ints] = (),
    scout: bool = True,
) -> Findings:
    """Weigh the known explanations afresh, climb from `starts`, and `scout` for others.

    The state gives σ², the variances and the large factors' effects. Nothing here is random.
    """
    evidence = Evidence(target, state)
    empty = evidence(np.empty(0, np.int64))
    wanted = [*starts, *(one.options[one.options >= 0] for one in known)]
    current = evidence(state.subset[: min(state.size[0], evidence.largest)])
    slopes = np.array([empty.slope, (current if current.log_density > -np.inf else empty).slope])
    paired = _pairs(target, slopes[1], evidence.freedom) if scout else ([], [])
    columns = _screened(target, slopes, [*wanted, *paired[0]], scout)
    climber = Climber(evidence, Pool.of(target, empty, columns))
    reached = [_best_from(climber, start) for start in starts]
    fits = [*reached, *(evidence(subset) for one in known for subset in one.subsets())]
    if scout:
        sets, gains = scouts.beyond_neighbours(climber.pool, slopes[1], _SETS_CLIMBED)
        hidden = columns[sets[gains > _BEYOND_LUCK * np.log(len(columns))]]
        fits += map(climber.climb, paired[1])
        for together in (*paired[1], *hidden):
            fits.append(_best_from(climber, np.union1d(together, reached[0].subset)))
        fits += _scout(climber, fits)
    return Findings(climber, _heaviest(fits), reached)


def _pairs(target: Target, slope: Floats, freedom: int) -> tuple[list[Ints], list[Ints]]:
    """Pairs for the pool, and those worth a climb."""
    if target.prior.largest < 2:
        return [], []
    twins, gains = pairs.by_difference(target.single, slope, _PAIRS)
    lucky = np.log(target.columns) * (slope @ slope) / freedom
    promising = [np.unique(pair) for pair in twins[gains > _BEYOND_LUCK * lucky][:_SETS_CLIMBED]]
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
    best = np.argpartition(-steepness - 2 * target.prior.by_column, room)[:room]
    return np.unique(np.concatenate([best, *wanted]))


def _best_from(climber: Climber, start: Ints) -> Fit:
    """The explanation that the best part of a subset leads to."""
    evidence = climber.evidence
    parts = [*climber.peaks(climber.pool.positions(start)), start[: evidence.largest]]
    return climber.climb(max(map(evidence, parts), key=lambda fit: fit.log_density).subset)


def _scout(climber: Climber, fits: list[Fit]) -> list[Fit]:
    """Scout the whole pool; then again without the best explanations, for their rivals."""
    pool, evidence = climber.pool, climber.evidence
    everything, nothing = np.arange(len(pool.columns)), np.empty(0, np.int64)
    cost = climber.occam(evidence(nothing)) + np.log(evidence.target.columns)
    most = min(max(1, evidence.freedom // 2), max(_SMALL_POOL // 2, evidence.largest))

    def explore(subsets: Iterable[Ints], barred: Ints) -> list[Fit]:
        parts = [part for subset in subsets for part in climber.peaks(subset)]
        if len(barred):
            parts = [climber.climb(part, barred).subset for part in parts]
        return [climber.climb(part) for part in parts]

    def scouted(barred: Ints) -> list[Ints]:
        allowed = np.setdiff1d(everything, barred)
        return [
            scouts.sparse_learning(pool, allowed, most),
            scouts.forward(pool, allowed, most, cost),
        ]

    subsets = scouted(nothing)
    if len(everything) <= _ELIMINATION_REACH * evidence.freedom:
        subsets.append(scouts.elimination(pool, everything, most))
    found = explore(subsets, nothing)
    tried: list[Fit] = []
    shortlist = subsets[0][: most // 2]
    for _ in range(_RIVALS_SOUGHT):
        fit = next((fit for fit in _heaviest(fits + found) if fit not in tried), None)
        if fit is None or not len(fit.subset):
            break
        alike = climber.neighbours(fit).likeness > _ALIKE
        barred = np.flatnonzero(alike.any(axis=0))
        if not tried:  # only the best earns a second pass over the whole pool
            subsets = scouted(barred)
            found += explore(subsets, barred)
            shortlist = np.union1d(shortlist, subsets[0][: most // 2])
        tried.append(fit)
        own = pool.positions(fit.subset)
        listed = np.union1d(shortlist, own)
        if len(tried) > 1:
            found += explore([np.setdiff1d(listed, barred)], barred)
        for slot in _replaceable(pool, own, listed):
            barred = np.flatnonzero(alike[slot])
            found += explore([np.setdiff1d(listed, barred)], barred)
    return found


def _replaceable(pool: Pool, own: Ints, listed: Ints) -> Ints:
    """The slots whose column the rest of the shortlist can stand in for, the clearest first."""

    def leftovers(positions: Ints) -> Floats:
        design = pool.whitened[positions]
        gram = design @ design.T + scouts.LEAST_LEFTOVER * np.eye(len(positions))
        return np.asarray(1 / np.linalg.inv(gram).diagonal())

    share = leftovers(listed)[np.searchsorted(listed, own)] / leftovers(own)
    order = np.argsort(share, kind="stable")[:_BARRED_ALONE]
    return order[share[order] < _REPLACEABLE]


def _heaviest(fits: list[Fit]) -> list[Fit]:
    """The distinct fits that may have mass, the best first."""
    ranked = sorted(dict.fromkeys(fits), key=lambda fit: -fit.log_density)
    return [fit for fit in ranked if fit.log_density >= ranked[0].log_density - NEGLIGIBLE]


def _slots(climber: Climber, fit: Fit) -> tuple[Ints, Floats, float]:
    """(d, options) each: a slot's columns and their chances; and the log mass that they add."""
    near, size = climber.neighbours(fit), len(fit.subset)
    gains, drop = np.where(near.likeness > _ALIKE, near.swap, -np.inf), near.drop
    if len(climber.evidence.target.standardised):
        gains[:] = -np.inf
        parts = (climber.evidence(np.delete(fit.subset, slot)) for slot in range(size))
        drop = np.array([part.log_density - fit.log_density for part in parts])
    if size:  # a column stands in for one slot only
        gains[np.arange(size)[:, None] != near.likeness.argmax(axis=0)] = -np.inf
    best = np.argsort(-gains, axis=1, kind="stable")[:, : _OPTIONS - 1]
    # No neighbour is truly better than the top of a climb, whatever least squares predicts.
    odds = np.column_stack([np.zeros(size), np.take_along_axis(gains, best, axis=1), drop])
    odds = np.exp(np.minimum(odds, 0))
    odds[odds < _LEAST_CHANCE * odds.sum(axis=1, keepdims=True)] = 0
    totals = odds.sum(axis=1, keepdims=True)
    options = np.column_stack([fit.subset, climber.pool.columns[best]])
    options[odds[:, :-1] == 0] = NONE
    return options, odds[:, :-1] / totals, float(np.log(totals).sum())


def _tabulated(climber: Climber, fits: list[Fit]) -> Explanations:
    kept: list[tuple[Fit, Ints, Floats, float]] = []
    for fit in fits:
        # One that only puts stand-ins in a better one's slots is the same explanation.
        same = (
            len(fit.subset) == len(options) and np.isin(options, fit.subset).any(axis=1).all()
            for _, options, _, _ in kept
        )
        if not any(same):
            kept.append((fit, *_slots(climber, fit)))
    kept.sort(key=lambda entry: -entry[0].log_density - entry[3])
    shape = len(kept), max(len(entry[1]) for entry in kept), _OPTIONS
    table = Explanations(
        options=np.full(shape, NONE),
        chances=np.zeros(shape),
        log_density=np.array([fit.log_density for fit, *_ in kept]),
        log_mass=np.array([fit.log_density + extra for fit, _, _, extra in kept]),
        log_g=np.log([fit.state.g[0] for fit, *_ in kept]),
    )
    for number, (_, options, chances, _) in enumerate(kept):
        slots, width = options.shape
        table.options[number, :slots, :width] = options
        table.chances[number, :slots, :width] = chances
    return table
