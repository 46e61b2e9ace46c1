"""Least squares with all-order interactions, for a whole `Growth` block.

If P holds every product of a head's columns, the constant too, then adding column x adds the terms
x∘P. All of their inner products, with each other, with the head's orthonormal basis and with y,
are linear in x or x², so two matrix products give them for every tail at once.
"""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.bases import (
    all_products,
    nuisance_basis,
    orthonormalise,
    unit_products,
)
from bayesieve.inference.enumeration.subsets import Block
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.design import DEPENDENT, blocks
from bayesieve.models.linear import Linear

LARGEST_SIZE = 6
"""Above this size, subsets are fitted one by one."""

_ROUNDING, _SAFE = 1e-13, 1e-7
"""A pivot between these is too near the rank rule's threshold to be settled by a Gram matrix."""


@dataclass(frozen=True, eq=False)
class Products:
    """What the fits need of a model."""

    columns: Floats  # (p, n), standardised
    nuisance: Floats  # (1 + covariates, n), orthonormal
    response: Floats  # (n,): y at length 1, less the constant, which no term can explain

    @classmethod
    def of(cls, model: Linear) -> "Products":
        """Prepare a model."""
        y = model.residual / np.linalg.norm(model.residual)
        nuisance = nuisance_basis(model, model.training)
        columns = np.ascontiguousarray(model.projection.standardised(model.training))
        return cls(columns, nuisance, y - nuisance @ y @ nuisance)

    def fit(self, block: Block) -> tuple[Ints, Floats, Array]:
        """(T, H) each: the rank, the share left unexplained, and whether to doubt the two."""
        (tails, heads), terms = block.shape, 2 ** block.heads.shape[1]
        rank, unexplained = np.zeros(block.shape, np.intp), np.ones(block.shape)
        doubtful, last = np.zeros(block.shape, bool), block.heads.max(axis=1, initial=-1)
        for some in blocks(heads, 4 * terms**2 * (tails + len(self.response) // 2)):
            first = last[some.start] + 1
            cells = slice(first - block.tails[0, 0], None), some
            fits = self._fit(block.heads[some], self.columns[first:])
            rank[cells], unexplained[cells], doubtful[cells] = fits
        return rank, unexplained, doubtful

    def _fit(self, heads: Ints, tails: Floats) -> tuple[Ints, Floats, Array]:
        n, fixed = len(self.response), len(self.nuisance)
        products = unit_products(all_products(self.columns[heads.T]), n)
        terms, known = len(products), fixed + len(products) - 1
        basis = np.empty((known, len(heads), n))
        basis[:fixed], basis[fixed:] = self.nuisance[:, None], products[1:]
        left = orthonormalise(basis, n)
        explained = basis @ self.response
        residual = self.response - np.einsum("ch,chn->hn", explained, basis)

        def on_tails(first: Floats, second: Floats, powers: Floats, out: Floats) -> None:
            np.matmul((first * second).reshape(-1, n), powers.T, out=out.reshape(-1, len(tails)))

        shape, squares = (len(heads), len(tails)), tails**2
        rank = np.repeat((left > DEPENDENT).sum(axis=0), len(tails))
        doubtful = np.repeat(((left > _ROUNDING) & (left < _SAFE)).any(axis=0), len(tails))
        # factor[a] is the Cholesky row of new term a; the last is y's.
        factor, column = (
            np.empty((terms + 1, known + terms, len(rank))),
            np.empty((terms + 1, len(rank))),
        )
        for a in range(terms):
            on_tails(basis, products[a], tails, factor[a, :known])
        factor[terms, :known] = 0
        for a in range(terms):
            on_tails(products[a:], products[a], squares, column[a:terms])
            on_tails(residual, products[a], tails, column[terms])
            length, done = column[a].copy(), factor[a:, : known + a]
            column[a:] -= np.einsum("bcs,cs->bs", done, done[0])
            pivot = column[a]
            if (pivot > _SAFE * np.maximum(length, 1)).all():
                rank += 1
            else:
                length = np.maximum(length, _SAFE)
                kept = (pivot > _SAFE * np.maximum(length, 1)) & (rank < n)
                doubtful |= ~kept & (pivot > _ROUNDING * length) & (rank < n)
                rank += kept
                pivot = np.where(kept, pivot, np.inf)
            np.multiply(column[a + 1 :], 1 / np.sqrt(pivot), out=factor[a + 1 :, known + a])
        gained = np.einsum("cs,cs->s", factor[terms, known:], factor[terms, known:])
        unexplained = 1 - (explained**2).sum(axis=0) - gained.reshape(shape).T
        return rank.reshape(shape).T - fixed, unexplained, doubtful.reshape(shape).T
