"""Credible sets: groups of correlated columns, of which at least one is in the model."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesieve.models.checks import Array, Floats, InputError, Ints, probability
from bayesieve.models.model import Candidates
from bayesieve.models.projection import blocks
from bayesieve.models.spans import Spans

MAX_SIZE = 100
"""The most columns in one set."""

_ROUNDING = 1e-9
"""By this much a coverage or a correlation may fall short, so that 1 can be reached."""

_STAND_IN = 1.5
"""How many times likelier a column must be without another than with it, to stand in for it.

Two equal columns, of which one is always in, have this ratio when both are in half the time.
"""


def credible_sets(
    model: Candidates, subsets: Ints, weights: Floats, coverage: float, min_correlation: float
) -> pd.DataFrame:
    """Disjoint sets, each holding a selected column with probability `coverage` or more.

    That probability is the weight of the subsets that meet the set. It is not the sum of the
    inclusion probabilities, which counts twice where two members are selected together.
    Sets grow from the most probable free column. Correlations are those of X̃. Columns that are
    separate findings never share a set.
    """
    wanted = probability("coverage", coverage) - _ROUNDING
    if not isinstance(min_correlation, Real) or not 0 <= min_correlation <= 1:
        raise InputError(f"min_correlation must be from 0 to 1, not {min_correlation!r}.")
    least = float(min_correlation) - _ROUNDING
    subset, slot = np.nonzero(subsets >= 0)
    seen, column = np.unique(subsets[subset, slot], return_inverse=True)
    holds = csr_array((np.ones(len(subset)), (column, subset)), (len(seen), len(subsets)))
    pip, design = holds @ weights, model.design.spans(seen)
    # A set of MAX_SIZE columns or fewer has a member at least this probable.
    seeds = np.argsort(-pip, kind="stable")[: np.count_nonzero(pip >= wanted / MAX_SIZE)]
    free, found = np.ones(len(seen), bool), []
    for block in blocks(len(seeds), len(seen)):
        alike = design[seeds[block]].correlations(design) >= least
        for seed, neighbours in zip(seeds[block], alike, strict=True):
            # Pruning may drop the seed itself, which then gets another turn.
            while free[seed] and pip[near := np.flatnonzero(neighbours & free)].sum() >= wanted:
                first = int(np.searchsorted(near, seed))
                grown = near[_grow(first, holds[near], design[near], weights, wanted, least)]
                if not len(grown):
                    break
                members, mass = _prune(grown[np.argsort(pip[grown])], holds, weights, wanted)
                free[members] = False
                names = tuple(model.columns[seen[members]])
                purity = design[members].correlations(design[members]).min()
                found.append((names, len(names), min(mass, 1.0), min(purity, 1.0)))
    types = {"columns": object, "size": int, "probability": float, "min_correlation": float}
    return pd.DataFrame(found, columns=list(types)).astype(types)


def _grow(
    first: int, holds: Any, design: Spans, weights: Floats, wanted: float, least: float
) -> list[int]:
    """Keep adding the column that covers most of what is left. Empty if that falls short."""
    members, uncovered, allowed = [first], weights.copy(), np.ones(len(design), bool)
    pip = holds @ weights
    while True:
        last = members[-1]
        with_last = np.zeros(len(weights), bool)
        with_last[holds.indices[holds.indptr[last] : holds.indptr[last + 1]]] = True
        uncovered[with_last] = 0
        lacking = wanted - (weights.sum() - uncovered.sum())
        if lacking <= 0:
            return members
        allowed &= design.correlations(design[np.array([last])])[:, 0] >= least
        allowed &= ~_separate_findings(pip, pip[last], holds @ (weights * with_last))
        gain = np.where(allowed, holds @ uncovered, 0.0)
        if np.sort(gain)[::-1][: MAX_SIZE - len(members)].sum() < lacking:
            return []
        members.append(int(gain.argmax()))


def _separate_findings(pip: Floats, other: float, both: Floats) -> Array:
    """Which columns add to the `other` one, where the members of a set replace each other.

    Either the two are mostly in the model together, or the rarer one mostly comes with the
    likelier one and does not stand in for it. `both` is the probability of the pair.
    """
    likelier, rarer = np.maximum(pip, other), np.minimum(pip, other)
    # P(rarer | likelier is out) against P(rarer | likelier is in), multiplied out.
    stands_in = (rarer - both) * likelier >= _STAND_IN * both * (1 - likelier)
    return np.asarray((both > 0.5) | ((both > rarer / 2) & ~stands_in))


def _prune(members: Ints, holds: Any, weights: Floats, wanted: float) -> tuple[Ints, float]:
    """Drop, in order, each member that the others can do without. Returns the rest reversed."""
    rows = holds[members].toarray()
    count, needed = rows.sum(axis=0), np.ones(len(members), bool)
    for position, row in enumerate(rows):
        if count.sum() > row.sum() and weights @ (count > row) >= wanted:
            count = count - row
            needed[position] = False
    return members[needed][::-1], float(weights @ (count > 0))
