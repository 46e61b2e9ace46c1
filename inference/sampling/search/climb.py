"""From a promising subset to an explanation: one that no change of one column improves."""

from dataclasses import dataclass, field

import numpy as np

from bayesieve.inference.sampling.search import scouts
from bayesieve.inference.sampling.search.evidence import LaplaceEvidence, Mode
from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.models.checks import Array, Floats, Ints

NEGLIGIBLE = 12.0
"""An explanation this far below the best, in log density, is dropped: that is only an estimate."""

ALIKE = 0.4
"""A stand-in for a selected column has at least this squared partial correlation with it."""

_MOST_STEPS = 20
"""Of one climb. Scouts start it near the top, and the chains finish what it leaves."""

WORTH_A_FIT = -2.0
"""A change is fitted if least squares predicts at least this gain in log density."""

_PEAKS = 2
"""How many sizes along one backward path are climbed from."""

_HOPELESS = 30.0
"""A second peak this far below the first, in log density, is not."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The predicted gain in log density of each change of one column."""

    add: Floats  # (P,)
    drop: Floats  # (d,)
    swap: Floats  # (d, P)
    likeness: Floats  # (d, P): the squared partial correlation of the two, given the others


@dataclass(frozen=True, eq=False)
class Climber:
    """Least squares on the pool suggests each step, and the evidence decides it."""

    evidence: LaplaceEvidence
    pool: Pool
    _free_changes: dict[Mode, list[Ints]] = field(default_factory=dict)

    @property
    def options(self) -> Ints:
        """What the P entries of `Neighbours` stand for."""
        return self.pool.columns

    def stand_ins(self, fit: Mode) -> Array:
        """(its columns, the pool's): which can take the place of which."""
        return self.neighbours(fit).likeness > ALIKE

    def occam(self, fit: Mode) -> float:
        """What one more coefficient costs in log evidence."""
        return float(np.log1p(fit.state.g[0] * fit.state.noise[0] * fit.weights.mean()) / 2)

    def neighbours(self, fit: Mode) -> Neighbours:
        """By the slope at the fit's mode, and the curvature of the pool."""
        pool, own, size = self.pool, self.pool.positions(fit.subset), len(fit.subset)
        by_size = np.append(self.evidence.by_size, -np.inf)
        odds = self.evidence.target.prior.by_column[pool.columns]
        cross = pool.products(own)
        inverse = np.linalg.inv(cross[:, own] + scouts.LEAST_LEFTOVER * np.eye(size))
        loadings, spread = inverse @ cross, inverse.diagonal()[:, None]
        leftover = np.maximum(pool.squares - (loadings * cross).sum(axis=0), 0)
        curvature = fit.weights.mean() + 1 / (fit.state.g[0] * fit.state.noise[0])
        slopes, beta = pool.slopes(fit) / curvature, fit.state.beta[:size, None]

        def gain(slopes: Floats, leftover: Floats) -> Floats:
            usable = leftover > 10 * scouts.LEAST_LEFTOVER
            gains = curvature * slopes**2 / (2 * np.where(usable, leftover, 1)) + odds
            gains[..., own] = -np.inf
            return np.where(usable, gains, -np.inf)

        freed = loadings**2 / spread
        loss = curvature * beta**2 / (2 * spread) + odds[own, None]
        return Neighbours(
            add=gain(slopes, leftover) - self.occam(fit) + by_size[size + 1] - by_size[size],
            drop=self.occam(fit) - loss[:, 0] + by_size[size - 1] - by_size[size],
            swap=gain(slopes + loadings * beta / spread, leftover + freed) - loss,
            likeness=freed / np.maximum(leftover + freed, 1e-300),
        )

    def climb(self, columns: Ints, barred: Ints | None = None) -> Mode:
        """Take the most promising change that improves the fit, until there is none."""
        fit = self.evidence(self._fitting(columns))
        if fit.log_density == -np.inf:
            fit = self.evidence(columns[:0])
        for _ in range(_MOST_STEPS):
            tried = map(self.evidence, self._changes(fit, barred))
            better = next((new for new in tried if new.log_density > fit.log_density + 1e-6), None)
            if better is None:
                break
            fit = better
        return fit

    def _changes(self, fit: Mode, barred: Ints | None) -> list[Ints]:
        if barred is None or not len(barred):  # many climbs end at the same explanation
            if fit not in self._free_changes:
                self._free_changes[fit] = self._promising(fit, None)
            return self._free_changes[fit]
        return self._promising(fit, barred)

    def _promising(self, fit: Mode, barred: Ints | None) -> list[Ints]:
        near, subset, columns = self.neighbours(fit), fit.subset, self.pool.columns
        if barred is not None:
            near.add[barred] = near.swap[:, barred] = -np.inf
        changes: list[tuple[float, Ints]]
        changes = [(float(near.add.max()), np.append(subset, columns[near.add.argmax()]))]
        if len(subset):
            slot, column = np.unravel_index(near.swap.argmax(), near.swap.shape)
            changes.append(
                (float(near.swap.max()), np.append(np.delete(subset, slot), columns[column]))
            )
            changes.append((float(near.drop.max()), np.delete(subset, near.drop.argmax())))
        if len(self.evidence.target.standardised):  # least squares here knows no products
            changes += [(0.0, np.delete(subset, slot)) for slot in range(len(subset))]
        changes.sort(key=lambda change: -change[0])
        return [new for gain, new in changes if gain > WORTH_A_FIT]

    def peaks(self, positions: Ints) -> list[Ints]:
        """The best parts of a scout's subset, as columns: the peaks along its backward path."""
        evidence, empty = self.evidence, self.evidence(positions[:0])
        terms, unexplained = self._path(positions)
        sizes, ranks = (
            np.arange(len(terms) + 1),
            np.append(0, evidence.terms.widths(terms).cumsum()),
        )
        g = np.expm1(2 * self.occam(empty))
        if evidence.learns_g:
            signal = (1 - unexplained) / np.maximum(ranks, 1)
            g = np.maximum(signal * (evidence.weighted_freedom - ranks) / unexplained, 1)
        left = unexplained + (1 - unexplained) / (1 + g)
        height = -evidence.weighted_freedom / 2 * np.log(left)
        height += evidence.by_size[sizes] - ranks * np.log1p(g) / 2
        height[1:] += np.cumsum(evidence.target.prior.by_column[terms])
        padded = np.pad(height, 1, constant_values=-np.inf)
        tops = sizes[(height >= padded[:-2]) & (height > padded[2:])]
        tops = tops[np.argsort(-height[tops], kind="stable")[:_PEAKS]]
        hopeful = tops[height[tops] > height.max() - _HOPELESS]
        return [evidence.terms.columns(terms[:size]) for size in hopeful]

    def _path(self, positions: Ints) -> tuple[Ints, Floats]:
        """The options that last longest, and what the first k leave unexplained, from k = 0."""
        order, unexplained = scouts.backward(self.pool, positions)
        columns = self._fitting(self.pool.columns[order])
        return columns, unexplained[: len(columns) + 1]

    def _fitting(self, columns: Ints) -> Ints:
        """As many of these columns as an explanation has room for."""
        return columns[: self.evidence.largest]

    def basin_of(self, subset: Ints) -> Mode:
        """The explanation that a chain is in, if it holds these columns."""
        return self.best_from(subset)

    def best_from(self, start: Ints) -> Mode:
        """The explanation that the best part of these columns leads to."""
        parts = [*self.peaks(self.pool.positions(start)), self._fitting(start)]
        return self.climb(max(map(self.evidence, parts), key=lambda fit: fit.log_density).subset)


def heaviest(fits: list[Mode]) -> list[Mode]:
    """The distinct fits that may have mass, the best first."""
    ranked = sorted(dict.fromkeys(fits), key=lambda fit: -fit.log_density)
    return [fit for fit in ranked if fit.log_density >= ranked[0].log_density - NEGLIGIBLE]
