"""Least squares with all-order interactions, for a whole `Growth` block.

If Q is an orthonormal basis of the products of a head's columns, the constant among them, then one
more column x adds the terms x∘Q. Their inner products with Q, with each other and with y are linear
in x or x², so matrix products give them for every tail at once. The batch is the last axis.
"""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.evidence.bases import (
    all_products,
    nuisance_basis,
    orthonormalise,
    product_scales,
)
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import DEPENDENT, Rows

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
    def of(cls, model: Regression, rows: Rows) -> Samples:
        """Training or new samples."""
        columns = np.ascontiguousarray(model.design.projection.standardised(rows))
        return cls(columns, nuisance_basis(model, rows))

    def products(self, heads: Ints) -> Floats:
        """(2^k, n, H)."""
        return all_products(self.columns[heads.T].mT)


class ProductFit:
    """The fits of H heads, each with each of the T columns from `first` on.

    y must be orthogonal to the constant and W. Coefficients and predictions need a `literal` fit,
    which takes x∘P for the raw products P in place of x∘Q. That is slower and spans the same
    space, but of dependent terms it drops the very ones that the rank rule does.

    Attributes
    ----------
    rank, unexplained, doubtful : (T, H)
        A doubtful fit cannot be trusted to follow the rank rule, and must be made another way.
    """

    def __init__(self, data: Samples, y: Floats, heads: Ints, first: int, literal: bool) -> None:
        self.heads, self.first = heads, first
        tails = data.columns[first:]
        products = data.products(heads)
        fixed, n = data.nuisance.shape
        self.scales = product_scales(np.einsum("anh,anh->ah", products, products), n)
        products *= self.scales[:, None]
        terms = len(products)
        self.known = known = terms + fixed - 1

        # Q and then W, orthonormal; recipe[c] makes basis vector c from the products and W.
        recipe_width = known if literal else 0
        extended = np.empty((known, n + recipe_width, len(heads)))
        basis, self.recipe = extended[:, :n], extended[:, n:]
        basis[:terms], basis[terms:] = products, data.nuisance[1:, :, None]
        self.recipe[:] = np.eye(known, recipe_width)[:, :, None]
        self.recipe[:terms] *= self.scales[:, None]
        left = orthonormalise(extended.mT, n)
        self.explained = y @ basis
        residual = y[:, None] - np.einsum("ch,cnh->nh", self.explained, basis)
        # By the rank rule, a main effect or a covariate that depends on a product displaces it.
        displaces = (np.bitwise_count(np.arange(known)) == 1) | (np.arange(known) >= terms)
        unclear = (left < _SAFE) & ((left > _ROUNDING) | displaces[:, None])
        self.rank: Ints = np.tile((left > DEPENDENT).sum(axis=0) - fixed, (len(tails), 1))
        self.doubtful: Array = np.tile(unclear.any(axis=0), (len(tails), 1))

        # factor[a] holds the inner products of new term a, and becomes its row of the Cholesky
        # factor, with the diagonal inverted. The last row is y's.
        self.factor = factor = np.empty((terms + 1, known + terms, len(tails), len(heads)))
        squares = tails**2
        for a, multiplier in enumerate(products if literal else basis[:terms]):
            if literal:
                np.matmul(tails, basis * multiplier, out=factor[a, :known])
                pairs = products[a:] * multiplier
            else:
                pairs = basis[a:] * multiplier
                np.matmul(tails, pairs, out=factor[a, a:known])
                factor[a + 1 : terms, a] = factor[a, a + 1 : terms]
            np.matmul(squares, pairs[: terms - a], out=factor[a:terms, known + a])
            np.matmul(tails, residual * multiplier, out=factor[terms, known + a])
        self._factorise(np.maximum(_SAFE, DEPENDENT * n / np.maximum(left, DEPENDENT)), n - fixed)
        gained = np.einsum("cth,cth->th", factor[terms, known:], factor[terms, known:])
        self.unexplained: Floats = 1 - (self.explained**2).sum(axis=0) - gained

    def _factorise(self, safe: Floats, full_rank: int) -> None:
        """Cholesky's method, a column at a time. A term stays if its pivot is above `safe`."""
        factor, known = self.factor, self.known
        for a in range(len(factor) - 1):
            column, done = factor[a:, known + a], factor[a:, : known + a]
            column[:-1] -= np.einsum("bcth,cth->bth", done[:-1], done[0])
            column[-1] -= np.einsum("cth,cth->th", done[-1, known:], done[0, known:])
            pivot, kept = column[0], column[0] > safe[a]
            if not kept.all() or known + a >= full_rank:
                room = self.rank < full_rank
                kept &= room
                # Term 0 is a main effect, which would displace a product.
                self.doubtful |= ~kept & ((pivot > _ROUNDING) & room | (a == 0))
                pivot[~kept] = np.inf
            self.rank += kept
            np.divide(1, np.sqrt(pivot), out=pivot)
            column[1:] *= pivot

    def main_effects(self) -> tuple[Floats, Floats]:
        """(k + 1, T, H) each: the standardised columns' coefficients, and their entries of G⁻¹."""
        factor, known, k = self.factor, self.known, self.heads.shape[1]
        mains, terms = 2 ** np.arange(k), len(factor) - 1
        # rows[j, c]: how much of column j there is in basis vector c.
        on_head = self.recipe[:, mains].swapaxes(0, 1)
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
        on_terms = np.einsum("ch,cdh->dh", on_basis, self.recipe)
        slopes = new.columns[self.first :].T @ (added * self.scales[:, None])
        slopes += on_terms[:terms, None]
        total = np.einsum("anh,anh->n", slopes, new.products(self.heads))
        return np.asarray(total + on_terms[terms:].sum(axis=1) @ new.nuisance[1:])
