"""The linear model without random effects: each subset's evidence has a closed form."""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.bases import bases
from bayesieve.inference.enumeration.gprior import GPrior
from bayesieve.inference.enumeration.products import LARGEST_SIZE, Products
from bayesieve.inference.enumeration.schur import Fan, Tree
from bayesieve.inference.enumeration.subsets import Block
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.design import Rows
from bayesieve.models.linear import Linear


def g_prior(model: Linear) -> GPrior:
    """The model's prior on g."""
    size = model.sizes[-1]
    rank = min(2**size - 1, model.freedom) if model.interactions else size
    return GPrior(model.g, len(model.X), model.freedom, rank)


@dataclass(frozen=True, eq=False)
class LinearEvidence:
    """The log Bayes factors of a block's subsets against the empty model."""

    model: Linear
    prior: GPrior
    response: Floats  # y's residual at length 1
    vectors: Floats  # as `schur` takes them
    products: Products | None

    @classmethod
    def of(cls, model: Linear) -> "LinearEvidence":
        """Prepare a model."""
        response = model.residual / np.linalg.norm(model.residual)
        vectors = np.vstack([model.design(), response])
        if vectors.shape[1] > 4 * len(vectors):  # the same inner products from shorter vectors
            vectors = np.linalg.qr(vectors.T, mode="r").T
        products = Products.of(model) if model.interactions else None
        return cls(model, g_prior(model), response, np.ascontiguousarray(vectors), products)

    def fit(self, block: Block) -> Tree | Fan:
        """Least squares on the selected columns alone. A `Tree` lasts until the next is made."""
        return (Tree if block.repeats is None else Fan)(self.vectors, block)

    def __call__(self, block: Block) -> Floats:
        """(T, H); -inf for a dependent subset."""
        if not block.tails.size:
            return np.zeros((1, 1))
        if block.sizes[0, 0] > self.model.sizes[-1]:
            return np.full(block.shape, -np.inf)
        return self.of_fit(block, self.fit(block).unexplained)

    def of_fit(self, block: Block, unexplained: Floats) -> Floats:
        """The same from what `fit` leaves unexplained, which is overwritten."""
        rank = block.sizes
        if self.products is not None and block.heads.size:
            rank, unexplained = self._with_products(self.products, block, unexplained)
        logs = self.prior.log_bayes_factor(rank, unexplained)
        if block.sizes[-1, -1] > self.model.sizes[-1]:
            np.copyto(logs, -np.inf, where=block.sizes > self.model.sizes[-1])
        return logs

    def _with_products(
        self, products: Products, block: Block, mains: Floats
    ) -> tuple[Ints, Floats]:
        size, wanted = block.heads.shape[1] + 1, ~np.isnan(mains) & np.logical_not(block.repeats)
        if size <= LARGEST_SIZE:
            rank, unexplained, doubtful = products.fit(block)
        else:
            rank, unexplained, doubtful = np.zeros(block.shape, np.intp), mains, wanted
        if len(cells := np.flatnonzero(doubtful & wanted)):
            for basis in bases(self.model, block.subsets(cells, size)):
                rank.flat[cells[basis.which]] = basis.rank
                explained = ((basis.training @ self.response) ** 2).sum(axis=1)
                unexplained.flat[cells[basis.which]] = 1 - explained
        unexplained[~wanted] = np.nan
        return rank, unexplained

    def block_moments(self, fit: Tree | Fan, sizes: Ints, weights: Floats) -> Floats:
        """(2, p): a block's part of each coefficient's first two moments, without interactions."""
        first, second, spread = self.prior.moments(sizes, fit.unexplained)
        p, spreads = len(self.vectors) - 1, weights * spread
        means, squares = fit.sums(weights * second, spreads, p)
        if first.ndim:
            return np.array([fit.sums(weights * first, spreads, p)[0], squares])
        return np.array([means / first, squares])

    def moments(self, subsets: Ints, weights: Floats) -> Floats:
        """(2, p): each coefficient's first two moments over weighted subsets, for y at length 1."""
        sums = np.zeros((2, len(self.vectors) - 1))
        for basis in bases(self.model, subsets):
            fitted = basis.training @ self.response
            factors = self.prior.moments(basis.rank, 1 - (fitted**2).sum(axis=1))
            first, second, spread = ((weights[basis.which] * f)[:, None] for f in factors)
            estimate = np.vecmat(fitted, basis.mains)
            square = second * estimate**2 + spread * (basis.mains**2).sum(axis=1)
            columns = subsets[basis.which, : estimate.shape[1]]
            np.add.at(sums, (slice(None), columns), [first * estimate, square])
        return sums

    def term(self, subsets: Ints, weights: Floats, rows: Rows) -> Floats:
        """The mean of the selected terms on new rows, over weighted subsets, for y at length 1."""
        total = np.zeros(len(rows.X))
        for basis in bases(self.model, subsets, rows):
            fitted = basis.training @ self.response
            shrinkage = self.prior.moments(basis.rank, 1 - (fitted**2).sum(axis=1))[0]
            total += weights[basis.which] * shrinkage @ np.vecmat(fitted, basis.new)
        return total
