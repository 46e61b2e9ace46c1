"""Least squares with all-order interactions, for a whole `Growth` block.

If P holds every product of a head's columns, the constant too, then adding column x adds the terms
x∘P. Their inner products with each other, with the head's orthonormal basis and with y are linear
in x or x², so matrix products give them for every tail at once. The batch is the last axis.
"""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.bases import (
    all_products,
    nuisance_basis,
    orthonormalise,
    product_scales,
)
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.design import DEPENDENT, Rows
from bayesieve.models.linear import Linear

LARGEST_SIZE = 6
"""Above this size, subsets are fitted one by one."""

_ROUNDING, _SAFE = 1e-13, 1e-6
"""A pivot between these is too near the rank rule's threshold to be settled by a Gram matrix."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Some samples as the fits need them."""

    columns: Floats  # (p, n), standardised
    nuisance: Floats  # (1 + covariates, n), orthonormal on the training rows

    @classmethod
    def of(cls, model: Linear, rows: Rows) -> "Samples":
        """Training or new samples."""
        columns = np.ascontiguousarray(model.projection.standardised(rows))
        return cls(columns, nuisance_basis(model, rows))

    def products(self, heads: Ints) -> Floats:
        """(2^k, n, H)."""
        return all_products(self.columns[heads.T].mT)


class ProductFit:
    """The fits of H heads, each with each of the T columns from `first` on.

    Attributes
    ----------
    rank, unexplained, doubtful : (T, H)
        A doubtful fit cannot be trusted to follow the rank rule, and must be made another way.
    """

    def __init__(self, data: Samples, y: Floats, heads: Ints, first: int) -> None:
        self.heads, self.first, tails = heads, first, data.columns[first:]
        products, (fixed, n) = data.products(heads), data.nuisance.shape
        self.scales = product_scales(np.einsum("anh,anh->ah", products, products), n)
        products *= self.scales[:, None]
        terms, known = len(products), fixed + len(products) - 1
        self.known, shape = known, (len(tails), len(heads))

        extended = np.empty((known, n + known, len(heads)))
        basis, self.recipe = extended[:, :n], extended[:, n:]
        basis[:fixed], basis[fixed:] = data.nuisance[:, :, None], products[1:]
        self.recipe[:] = np.eye(known)[:, :, None]
        left = orthonormalise(extended.mT, n)
        # The constant explains nothing: it is either in the model already, or not allowed.
        y = y - data.nuisance @ y @ data.nuisance
        self.explained = y @ basis
        residual = y[:, None] - np.einsum("ch,cnh->nh", self.explained, basis)
        rank = np.tile((left > DEPENDENT).sum(axis=0), (len(tails), 1))
        doubtful = np.tile(((left > _ROUNDING) & (left < _SAFE)).any(axis=0), (len(tails), 1))

        # factor[a] is the Cholesky row of new term a, with its diagonal inverted; the last is y's.
        self.factor = factor = np.empty((terms + 1, known + terms, *shape))
        column, squares = np.empty((terms + 1, *shape)), tails**2
        for a, product in enumerate(products):
            np.matmul(tails, basis * product, out=factor[a, :known])
        factor[terms, :known] = 0
        for a, product in enumerate(products):
            np.matmul(squares, products[a:] * product, out=column[a:terms])
            np.matmul(tails, residual * product, out=column[terms])
            length, done = column[a].copy(), factor[a:, : known + a]
            column[a:] -= np.einsum("bcth,cth->bth", done, done[0])
            pivot = column[a]
            kept = pivot > _SAFE * np.maximum(length, 1)
            if not kept.all() or known + a >= n:
                kept &= rank < n
                # A dependent main effect displaces an earlier product, so the order matters.
                unclear = (pivot > _ROUNDING * np.maximum(length, _SAFE)) & (rank < n)
                doubtful |= ~kept & (unclear | (a == 0))
                pivot[~kept] = np.inf
            rank += kept
            np.divide(1, np.sqrt(pivot), out=factor[a, known + a])
            np.multiply(column[a + 1 :], factor[a, known + a], out=factor[a + 1 :, known + a])
        gained = np.einsum("cth,cth->th", factor[terms, known:], factor[terms, known:])
        self.unexplained: Floats = 1 - (self.explained**2).sum(axis=0) - gained
        self.rank: Ints = rank - fixed
        self.doubtful: Array = doubtful

    def main_effects(self) -> tuple[Floats, Floats]:
        """(k + 1, T, H) each: the standardised columns' coefficients, and their entries of G⁻¹."""
        factor, known, k = self.factor, self.known, self.heads.shape[1]
        mains, terms = 2 ** np.arange(k), len(factor) - 1
        # rows[j, c]: how much of column j there is in basis vector c.
        on_head = self.recipe[:, known - terms + mains].swapaxes(0, 1) * self.scales[mains, None]
        rows = np.zeros((k + 1, terms, *factor.shape[2:]))
        rows[k, 0] = self.scales[0]
        np.einsum("jch,acth->jath", -on_head, factor[:terms, :known], out=rows[:k])
        for a in range(terms):
            rows[:, a] -= np.einsum("jcth,cth->jth", rows[:, :a], factor[a, known : known + a])
            rows[:, a] *= factor[a, known + a]
        estimate = np.einsum("jcth,cth->jth", rows, factor[terms, known:])
        inverse = np.einsum("jcth,jcth->jth", rows, rows)
        estimate[:k] += np.einsum("jch,ch->jh", on_head, self.explained)[:, None]
        inverse[:k] += (on_head**2).sum(axis=1)[:, None]
        return estimate, inverse

    def predict(self, weights: Floats, new: Samples) -> Floats:
        """The weighted sum of the fitted functions on new samples, by back substitution."""
        factor, known, terms = self.factor, self.known, len(self.factor) - 1
        added = factor[terms, known:] * weights
        for a in reversed(range(terms)):
            added[a] -= np.einsum("bth,bth->th", factor[a + 1 : terms, known + a], added[a + 1 :])
            added[a] *= factor[a, known + a]
        on_basis = self.explained * weights.sum(axis=0)
        on_basis -= np.einsum("ath,acth->ch", added, factor[:terms, :known])
        on_terms, fixed = np.einsum("ch,cdh->dh", on_basis, self.recipe), len(new.nuisance)
        slopes = new.columns[self.first :].T @ added
        slopes[1:] += on_terms[fixed:, None]
        total = np.einsum("anh,anh,ah->n", slopes, new.products(self.heads), self.scales)
        return np.asarray(total + on_terms[:fixed].sum(axis=1) @ new.nuisance)
