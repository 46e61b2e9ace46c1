"""Climbing where columns come in terms. Scouts suggest columns, and each brings its whole term."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesieve.inference.sampling.search import scouts
from bayesieve.inference.sampling.search.climb import ALIKE, WORTH_A_FIT, Climber, Neighbours
from bayesieve.inference.sampling.search.evidence import Mode
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.projection import independent


@dataclass(frozen=True, eq=False)
class TermClimber(Climber):
    """Its neighbours are the changes of one term. The pool holds whole terms."""

    moves_parents: bool = True  # whether a step may add or drop a term together with its parents

    def basin_of(self, subset: Ints) -> Mode:
        """By single terms alone, or a chain that is stuck before a valley would seem past it."""
        return replace(self, moves_parents=False).best_from(subset)

    @property
    def options(self) -> Ints:
        """The pool's terms."""
        return self.evidence.terms.held(self.pool.columns)

    @cached_property
    def _by_width(self) -> list[tuple[Ints, Ints, Floats]]:
        """Per width: places in `options`, their positions in the pool, and their Gram matrices."""
        terms = self.evidence.terms
        groups: list[tuple[Ints, Ints, Floats]] = []
        widths = terms.widths(self.options)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            positions = self.pool.positions(terms.columns(self.options[alike, None]))
            columns = self.pool.whitened[positions]
            groups.append((alike, positions, columns @ columns.mT))
        return groups

    def neighbours(self, fit: Mode) -> Neighbours:
        """As for single columns, with a matrix in place of each sum of squares."""
        pool, evidence, size = self.pool, self.evidence, len(fit.terms)
        own, occam = pool.positions(fit.subset), self.occam(fit)
        cross = pool.whitened[own] @ pool.whitened.T
        inverse = np.linalg.inv(cross[:, own] + scouts.LEAST_LEFTOVER * np.eye(len(own)))
        loadings, beta = inverse @ cross, fit.state.beta[: len(own)]
        curvature = fit.weights.mean() + 1 / (fit.state.g[0] * fit.state.noise[0])
        slopes = pool.slopes(fit) / curvature

        # By slot: the directions that its term frees, as orthonormal rows, and the fit along them.
        freed, fitted = [], []
        for term in fit.terms:
            mine = evidence.terms.owners(fit.subset) == term
            values, axes = np.linalg.eigh(inverse[np.ix_(mine, mine)])
            whitener = (axes / np.sqrt(np.maximum(values, scouts.LEAST_LEFTOVER))).T
            freed.append(whitener @ loadings[mine])
            fitted.append(whitener @ beta[mine])

        gains, likeness = np.empty((2, size + 1, len(self.options)))
        for alike, positions, gram in self._by_width:
            left = gram - np.einsum("dta,dtb->tab", loadings[:, positions], cross[:, positions])
            gains[size, alike] = _explained(left, slopes[positions])
            for slot in range(size):
                part = np.moveaxis(freed[slot][:, positions], 0, -1)
                shared = part @ part.mT
                gains[slot, alike] = _explained(
                    left + shared, slopes[positions] + part @ fitted[slot]
                )
                share = np.linalg.solve(_ridged(left + shared), shared).trace(axis1=1, axis2=2)
                likeness[slot, alike] = share / max(part.shape[1:])

        def worth(terms: Ints, squares: Floats) -> Floats:
            odds = evidence.target.prior.by_column[terms]
            return np.asarray(curvature * squares / 2 - occam * evidence.terms.widths(terms) + odds)

        gains[:] = worth(self.options, gains)
        by_size = np.append(evidence.by_size, -np.inf)
        gains[:, np.isin(self.options, fit.terms)] = -np.inf
        loss = worth(fit.terms, np.array([along @ along for along in fitted]))
        loss[np.isin(fit.terms, evidence.terms.parents[fit.terms])] = np.inf
        for slot in range(size):
            gains[slot, ~self._may_join(np.delete(fit.terms, slot))] = -np.inf
        return Neighbours(
            add=gains[size] + by_size[size + 1] - by_size[size],
            drop=by_size[size - 1] - by_size[size] - loss,
            swap=gains[:size] - loss[:, None],
            likeness=likeness[:size],
        )

    def _may_join(self, held: Ints) -> Array:
        """Which of the options have their parents among these terms."""
        needed = self.evidence.terms.parents[self.options]
        return np.asarray(((needed < 0) | np.isin(needed, held)).all(axis=1))

    def stand_ins(self, fit: Mode) -> Array:
        """A term stands in for another with all its columns."""
        owners = self.evidence.terms.owners
        slots = fit.terms.searchsorted(owners(fit.subset))
        options = self.options.searchsorted(owners(self.pool.columns))
        return (self.neighbours(fit).likeness > ALIKE)[np.ix_(slots, options)]

    def _changes(self, fit: Mode, barred: Ints | None) -> list[Ints]:
        near, held, terms = self.neighbours(fit), fit.terms, self.evidence.terms
        if barred is not None:
            is_barred = np.isin(self.options, terms.owners(self.pool.columns[barred]))
            near.add[is_barred] = near.swap[:, is_barred] = -np.inf
        changes = []
        # One that brings parents promises more than it will keep, and must not crowd out the rest.
        for kind in (alone := self._may_join(held), ~alone & self.moves_parents):
            add = np.where(kind, near.add, -np.inf)
            changes.append((add.max(), np.append(held, self.options[add.argmax()])))
        if len(held):
            slot, option = np.unravel_index(near.swap.argmax(), near.swap.shape)
            swapped = np.append(np.delete(held, slot), self.options[option])
            changes.append((near.swap.max(), swapped))
            changes.append((near.drop.max(), np.delete(held, near.drop.argmax())))
        for term in np.setdiff1d(held, terms.parents[held]) if self.moves_parents else ():
            rest = terms.with_parents(np.setdiff1d(held, terms.with_parents(np.array([term]))))
            if len(rest) < len(held) - 1:
                changes.append((0.0, rest))
        changes.sort(key=lambda change: -change[0])
        return [terms.columns(new) for gain, new in changes if gain > WORTH_A_FIT]

    def _ranked(self, columns: Ints) -> Ints:
        """The terms of these columns, in order and after their parents, as far as they fit."""
        evidence, terms = self.evidence, self.evidence.terms
        ranked = columns[:0].astype(np.int64)
        for term in dict.fromkeys(terms.owners(columns).tolist()):
            new = np.setdiff1d(terms.with_parents(np.array([term])), ranked)
            if evidence.has_room(more := np.append(ranked, new)):
                ranked = more
        return ranked

    def _fitting(self, columns: Ints) -> Ints:
        return self.evidence.terms.columns(self._ranked(columns))

    def _path(self, positions: Ints) -> tuple[Ints, Floats]:
        pool, terms = self.pool, self.evidence.terms
        ranked = self._ranked(pool.columns[scouts.backward(pool, positions)[0]])
        columns = terms.columns(ranked)
        kept, basis = independent(pool.whitened[pool.positions(columns)])
        explained = np.zeros(len(columns) + 1)
        explained[np.array(kept, int) + 1] = (basis @ pool.response) ** 2
        left = 1 - explained.cumsum() / max(float(pool.response @ pool.response), 1e-300)
        dependent = terms.owners(np.delete(columns, kept))
        is_kept = np.array(
            [not np.isin(terms.with_parents(t), dependent).any() for t in ranked[:, None]], bool
        )
        ends = np.append(0, terms.widths(ranked).cumsum()[is_kept])
        return ranked[is_kept], np.maximum(left[ends], 1e-12)


def _ridged(grams: Floats) -> Floats:
    return grams + scouts.LEAST_LEFTOVER * np.eye(grams.shape[-1])


def _explained(grams: Floats, slopes: Floats) -> Floats:
    """s'G⁻¹s for each of a batch; -inf where G is singular."""
    values, axes = np.linalg.eigh(grams)
    usable = values[:, 0] > 10 * scouts.LEAST_LEFTOVER
    squares = np.vecmat(slopes, axes) ** 2 / np.where(usable[:, None], values, 1)
    return np.where(usable, squares.sum(axis=1), -np.inf)
