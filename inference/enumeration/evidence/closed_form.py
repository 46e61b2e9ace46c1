"""The linear model without random effects: each subset's evidence has a closed form.

Everything is for y's residual at length 1. Averages take `log_rest`, (T, H): what must be added
to each subset's log Bayes factor to give its log posterior probability.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesieve.inference.enumeration.evidence.bases import Bases, bases, nuisance_basis
from bayesieve.inference.enumeration.evidence.gprior import GPrior
from bayesieve.inference.enumeration.evidence.products import LARGEST_SIZE, ProductFit, Samples
from bayesieve.inference.enumeration.evidence.schur import (
    Extensions,
    SchurTree,
    unexplained_by_stems,
)
from bayesieve.inference.enumeration.subsets import Block
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows, blocks

type Cells = tuple[slice, slice]


class _Weighted(NamedTuple):
    """`GPrior.moments`, each times the subset's probability."""

    shrinkage: Floats  # s
    squared: Floats  # s²
    variance: Floats  # sσ²


class LinearEvidence:
    """Bayes weighted against the empty model, and posterior averages, a block at a time."""

    def __init__(self, model: Regression) -> None:
        self.model, self.prior = model, GPrior.of(model)
        # Without an intercept y keeps a constant part, but no term can explain any of that.
        y, nuisance = model.residual, nuisance_basis(model, model.design.training)
        self.response = (y - nuisance @ y @ nuisance) / np.linalg.norm(y)
        vectors = np.vstack([model.design.matrix(), y / np.linalg.norm(y)])
        if vectors.shape[1] > 4 * len(vectors):  # the same inner products from shorter vectors
            vectors = np.linalg.qr(vectors.T, mode="r").T
        self.vectors = np.ascontiguousarray(vectors)

    def __call__(self, block: Block) -> Floats:
        """(T, H): the log Bayes weighted; -inf for a dependent subset."""
        if not block.tails.size:
            return np.zeros((1, 1))
        if block.repeats is not None:
            return self._logs(block, unexplained_by_stems(self.vectors, block))
        return self._logs(block, self._fit(block).unexplained)

    def relative(self, block: Block) -> tuple[float, Floats] | None:
        """`GPrior.relative` for a block of one size, with 0 at repeats; None where that fails."""
        if block.repeats is None or self.model.interactions or not self.prior.is_a_power:
            return None
        if (size := block.sizes.item()) > self.model.sizes[-1]:
            return None
        unexplained = unexplained_by_stems(self.vectors, block)
        np.putmask(unexplained, block.repeats, np.inf)
        return self.prior.relative(size, unexplained)

    def moments(self, block: Block, log_rest: Floats) -> Floats:
        """(2, p): the block's part of the first two moments of the coefficients."""
        fit, p = self._fit(block), len(self.vectors) - 1
        weights = self._logs(block, fit.unexplained.copy())
        weights = np.exp(np.add(weights, log_rest, out=weights), out=weights)
        first, second, spread = self.prior.moments(block.sizes, fit.unexplained)
        spread *= weights
        means, squares = fit.sums(weights * second, spread, p)
        # Under a fixed g the shrinkage is one number, so the first sums serve for both moments.
        means = fit.sums(weights * first, spread, p)[0] if first.ndim else means / first
        return np.array([means, squares])

    def _fit(self, block: Block) -> SchurTree | Extensions:
        if block.repeats is None:
            return SchurTree(self.vectors, block)
        return Extensions(self.vectors, block)

    def _logs(self, block: Block, unexplained: Floats) -> Floats:
        logs = self.prior.log_bayes_factor(block.sizes, unexplained)
        if block.sizes[-1, -1] > self.model.sizes[-1]:  # dependent, whatever rounding says
            np.copyto(logs, -np.inf, where=block.sizes > self.model.sizes[-1])
        return logs


class ProductEvidence(LinearEvidence):
    """The same with interactions."""

    def __init__(self, model: Regression) -> None:
        super().__init__(model)
        self.samples = Samples.of(model, model.design.training)

    def __call__(self, block: Block) -> Floats:
        """(T, H): the log Bayes weighted; -inf for a dependent subset."""
        if not block.heads.size:
            return super().__call__(block)
        rank, unexplained = np.zeros(block.shape, np.intp), np.full(block.shape, np.nan)
        pending = self._independent(block)
        for cells, fit, trusted in self._together(block, pending, literal=False):
            rank[cells] = fit.rank
            unexplained[cells] = np.where(trusted, fit.unexplained, np.nan)
        for at, basis, _, left in self._one_by_one(block, pending):
            rank.flat[at], unexplained.flat[at] = basis.rank, left
        return self.prior.log_bayes_factor(rank, unexplained)

    def moments(self, block: Block, log_rest: Floats) -> Floats:
        """(2, p): the block's part of the first two moments of the main effects."""
        projection, pending = self.model.design.projection, self._independent(block)
        p = len(projection.sd)
        sums = np.zeros((2, p))
        for cells, fit, trusted in self._together(block, pending):
            weighted = self._weighted(fit.rank, fit.unexplained, log_rest[cells], trusted)
            parts = _two_moments(weighted, *fit.main_effects())
            sums += _by_column(fit.heads.T, parts[:, :-1].sum(axis=2), p)
            sums[:, fit.first :] += parts[:, -1].sum(axis=2)
        sums *= (np.nan_to_num(projection.length, posinf=0) / projection.sd) ** [[1], [2]]
        for at, basis, fitted, left in self._one_by_one(block, pending):
            weighted = self._weighted(basis.rank, left, log_rest.flat[at])
            estimate = np.vecmat(fitted, basis.mains).T
            inverse = (basis.mains**2).sum(axis=1).T
            columns = block.subsets(at, len(estimate)).T
            sums += _by_column(columns, _two_moments(weighted, estimate, inverse), p)
        return sums

    def term(self, block: Block, log_rest: Floats, rows: Rows) -> Floats:
        """The block's part of the mean of the selected terms on new rows."""
        total, pending = np.zeros(len(rows.X)), self._independent(block)
        new = Samples.of(self.model, rows)
        for cells, fit, trusted in self._together(block, pending, new_rows=len(rows.X)):
            weighted = self._weighted(fit.rank, fit.unexplained, log_rest[cells], trusted)
            total += fit.predict(weighted.shrinkage, new)
        for at, basis, fitted, left in self._one_by_one(block, pending, rows):
            weighted = self._weighted(basis.rank, left, log_rest.flat[at])
            total += weighted.shrinkage @ np.vecmat(fitted, basis.new)
        return total

    def _weighted(
        self, rank: Ints, unexplained: Floats, log_rest: Floats, trusted: Array | bool = True
    ) -> _Weighted:
        logs = self.prior.log_bayes_factor(rank, np.where(trusted, unexplained, np.nan))
        weights = np.exp(logs + log_rest)
        return _Weighted(*(weights * moment for moment in self.prior.moments(rank, unexplained)))

    def _independent(self, block: Block) -> Array:
        allowed = block.own & (block.sizes <= self.model.sizes[-1])
        return np.asarray(allowed & ~np.isnan(self._fit(block).unexplained))

    def _together(
        self, block: Block, pending: Array, literal: bool = True, new_rows: int = 0
    ) -> Iterator[tuple[Cells, ProductFit, Array]]:
        """The fast fits, and which of each to trust. Those are taken off `pending`."""
        tails, heads = block.shape
        k = block.heads.shape[1]
        if k >= LARGEST_SIZE:
            return
        width = 4**k * (tails + len(self.response) // 4) + 2**k * new_rows
        for some in blocks(heads, 2 * width):
            first = block.heads[some.start].max(initial=-1) + 1
            cells = slice(first - block.tails[0, 0], None), some
            fit = ProductFit(self.samples, self.response, block.heads[some], first, literal)
            trusted = pending[cells] & ~fit.doubtful
            pending[cells] &= fit.doubtful
            yield cells, fit, trusted

    def _one_by_one(
        self, block: Block, pending: Array, rows: Rows | None = None
    ) -> Iterator[tuple[Ints, Bases, Floats, Floats]]:
        """The other fits: their cells, their bases, y's coordinates, and what those leave."""
        if len(cells := np.flatnonzero(pending)):
            for basis in bases(self.model, block.subsets(cells, block.sizes.item()), rows):
                fitted = basis.training @ self.response
                yield cells[basis.which], basis, fitted, 1 - (fitted**2).sum(axis=1)


def _two_moments(weighted: _Weighted, estimate: Floats, inverse: Floats) -> Floats:
    return np.array(
        [
            weighted.shrinkage * estimate,
            weighted.squared * estimate**2 + weighted.variance * inverse,
        ]
    )


def _by_column(columns: Ints, moments: Floats, p: int) -> Floats:
    return np.array([np.bincount(columns.ravel(), moment.ravel(), p) for moment in moments])
