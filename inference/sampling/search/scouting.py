"""Sending out the scouts: over the whole pool, and then for the rivals of what they found."""

from collections.abc import Iterable

import numpy as np

from bayesieve.inference.sampling.search import scouts
from bayesieve.inference.sampling.search.climb import Climber, heaviest
from bayesieve.inference.sampling.search.evidence import Mode
from bayesieve.inference.sampling.search.neighbourhoods import Neighbourhoods
from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.inference.sampling.search.propagation import propagation
from bayesieve.models.checks import Floats, Ints

SETS_CLIMBED, BEYOND_LUCK = 4, 1.5
"""Sets of hidden columns that start a climb, given a z² of this many log p. Luck gives 2 log p."""

_LEAST_SHORTLIST = 100
"""Rows allowing, scouts keep this many columns even under a small cap, to prune them together."""

_ELIMINATION_REACH = 1.25
"""Columns per row, beyond which least squares on all of them sees nothing that ridge does not."""

_RIVALS_SOUGHT, _BARRED_ALONE = 3, 6
"""For how many explanations a rival is sought, and by barring how many of their columns each."""

_REPLACEABLE = 0.25
"""A column may have a rival if the whole shortlist leaves only this share of what was its own."""

_NOTHING = np.empty(0, np.int64)


class Scouting:
    """The scouts of one pool. Subsets are positions in it."""

    def __init__(self, climber: Climber) -> None:
        self.climber, self.pool, evidence = climber, climber.pool, climber.evidence
        self.everything = np.arange(len(self.pool.columns))
        self.neighbourhoods = Neighbourhoods.of(self.pool)
        self.luck = BEYOND_LUCK * np.log(len(self.everything))
        self.most = min(max(1, evidence.freedom // 2), max(_LEAST_SHORTLIST, evidence.largest))

    def run(self, known: list[Mode], current: Mode) -> list[Mode]:
        """More explanations, beside those known and the one that a chain is in."""
        climber, pool, found = self.climber, self.pool, list(known)
        residual = current.slope / (np.linalg.norm(current.slope) or 1.0)
        for hidden in self.neighbourhoods.hiding(residual[None], self.luck, SETS_CLIMBED):
            found.append(climber.best_from(np.union1d(pool.columns[hidden], current.subset)))
        subsets = self._general(_NOTHING)
        if len(self.everything) <= _ELIMINATION_REACH * climber.evidence.freedom:
            subsets.append(scouts.elimination(pool, self.everything, self.most))
        if len(self.everything) > len(pool.response):
            subsets.append(propagation(pool, self.most))
        found += self._climbed(subsets, _NOTHING)

        shortlist = subsets[0][: self.most // 3]
        tried: list[Mode] = []
        for _ in range(_RIVALS_SOUGHT):
            fit = next((fit for fit in heaviest(found) if fit not in tried), None)
            if fit is None or not len(fit.subset):
                break
            alike = climber.stand_ins(fit)
            barred, own = np.flatnonzero(alike.any(axis=0)), pool.positions(fit.subset)
            if not tried:  # only the best earns a second pass over the whole pool
                subsets = self._general(barred)
                found += self._climbed(subsets, barred)
                shortlist = np.union1d(shortlist, subsets[0][: self.most // 3])
            listed = np.union1d(shortlist, self._related(own, barred))
            bars = [np.flatnonzero(alike[slot]) for slot in _replaceable(pool, own, listed)]
            for bar in [barred, *bars] if tried else bars:
                found += self._climbed([np.setdiff1d(listed, bar)], bar)
            tried.append(fit)
        return found

    def _general(self, barred: Ints) -> list[Ints]:
        evidence, allowed = self.climber.evidence, np.setdiff1d(self.everything, barred)
        cost = self.climber.occam(evidence(_NOTHING)) + np.log(evidence.target.columns)
        return [
            scouts.sparse_learning(self.pool, allowed, self.most),
            scouts.forward(self.pool, allowed, self.most, cost),
        ]

    def _climbed(self, subsets: Iterable[Ints], barred: Ints) -> list[Mode]:
        """From each subset's peaks: first without the barred columns, then freely."""
        parts = [part for subset in subsets for part in self.climber.peaks(subset)]
        if len(barred):
            parts = [self.climber.climb(part, barred).subset for part in parts]
        return [self.climber.climb(part) for part in parts]

    def _related(self, own: Ints, barred: Ints) -> Ints:
        """An explanation's columns, and those that lie most in their span, as a rival's must."""
        basis = np.linalg.qr(self.pool.whitened[own].T)[0].T
        inside = np.square(self.neighbourhoods.unit @ basis.T.astype(np.float32)).sum(axis=1)
        inside[barred] = -1
        closest = np.argsort(-inside, kind="stable")[: self.most // 3]
        hidden = self.neighbourhoods.hiding(basis, self.luck + 2 * len(own), SETS_CLIMBED)
        return np.concatenate([own, closest, hidden.ravel()])


def _replaceable(pool: Pool, own: Ints, listed: Ints) -> Ints:
    """The slots whose column the rest of the shortlist can stand in for, the clearest first."""

    def leftovers(positions: Ints) -> Floats:
        gram = pool.gram(positions) + scouts.LEAST_LEFTOVER * np.eye(len(positions))
        return np.asarray(1 / np.linalg.inv(gram).diagonal())

    share = leftovers(listed)[np.searchsorted(listed, own)] / leftovers(own)
    order = np.argsort(share, kind="stable")[:_BARRED_ALONE]
    return order[share[order] < _REPLACEABLE]
