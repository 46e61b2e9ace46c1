"""Orthonormal bases for a batch of subsets, by the rank rule. Slower than the block kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Regression
from bayesieve.models.projection import DEPENDENT, Rows, blocks, product_design

_LITTLE_CANCELLED = 1e-3
"""A term that keeps this much of its squared length needs no second round of Gram-Schmidt."""


def orthonormalise(vectors: Floats, n: int) -> Floats:
    """Gram-Schmidt in place on (terms, S, ≥ n); entries past the first n are carried along.

    A dependent term becomes 0. Returns (terms, S), the squared length that each term had left.
    """
    left = np.empty(vectors.shape[:2])
    for term, vector in enumerate(vectors):
        known, own = vectors[:term], vector[:, :n]
        for _ in range(2):
            if term:
                overlap = np.einsum("csn,sn->cs", known[..., :n], own)
                vector -= np.einsum("cs,csn->sn", overlap, known)
            left[term] = np.einsum("sn,sn->s", own, own)
            if left[term].min() > _LITTLE_CANCELLED:
                break
        vector *= 1 / np.sqrt(np.where(left[term] > DEPENDENT, left[term], np.inf))[:, None]
    return left


def all_products(columns: Floats) -> Floats:
    """(2^k, ...) from (k, ...), in binary counting order from the constant on."""
    products = np.empty((2 ** len(columns), *columns.shape[1:]))
    products[0] = 1
    for slot, column in enumerate(columns):
        np.multiply(products[: 2**slot], column, out=products[2**slot : 2 ** (slot + 1)])
    return products


def product_scales(squares: Floats, n: int) -> Floats:
    """What brings products with these sums of squares to length 1, or to 0 if they vanish."""
    return np.asarray(1 / np.sqrt(np.where(squares > DEPENDENT * n, squares, np.inf)))


def nuisance_basis(model: Regression, rows: Rows) -> Floats:
    """(1 + covariates, rows): the constant and W, orthonormal on the training rows."""
    nuisance = model.design.projection.nuisance(rows).T
    nuisance[0] /= np.sqrt(model.design.count)
    return nuisance * model.design.roots if rows is model.design.training else nuisance


def random_design(rows: Rows) -> Floats:
    """(n, Q): Z for all factors. A row of a new level is 0."""
    return np.hstack([np.empty((len(rows.X), 0)), *(factor.dense() for factor in rows.factors)])


@dataclass(frozen=True, eq=False)
class Bases:
    """For S subsets of k columns, R basis vectors each; one that was dropped is 0."""

    which: Ints  # (S,): their positions in the batch
    training: Floats  # (S, R, n), with the rows multiplied by the roots of their weights
    new: Floats  # (S, R, new rows): the same combinations of the terms, on other rows
    mains: Floats  # (S, R, k): each vector's coefficients on the selected columns
    rank: Ints  # (S,)
    independent: Array  # (S,): whether the selected columns are

    def take(self, some: slice) -> Bases:
        """Some of the subsets."""
        return Bases(*(getattr(self, field.name)[some] for field in fields(self)))


def bases(model: Regression, subsets: Ints, rows: Rows | None = None) -> Iterator[Bases]:
    """The bases of padded subsets, a few of one size at a time."""
    n, sizes = len(model.X), (subsets >= 0).sum(axis=1)
    if rows is None:
        rows = Rows(model.X.index[:0], model.design.training.X[:0], model.design.training.W[:0], ())
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        count = min(2**size, n) if model.interactions else size
        for some in blocks(len(alike), 4 * count * (n + len(rows.X) + size)):
            terms = _terms(model, subsets[alike[some], :size], rows)
            kept = orthonormalise(terms, n) > DEPENDENT
            training, new, mains = np.split(terms.swapaxes(0, 1), [n, n + len(rows.X)], axis=2)
            yield Bases(
                which=alike[some],
                training=training,
                new=new,
                mains=mains,
                rank=kept.sum(axis=0),
                independent=kept[:size].all(axis=0),
            )


def _terms(model: Regression, subsets: Ints, rows: Rows) -> Floats:
    """(R, S, n + new rows + k): `product_design` for a batch, and an identity for the mains."""
    count, k = subsets.shape
    n, projection = len(model.X), model.design.projection
    used, position = np.unique(subsets.T, return_inverse=True)
    both = model.design.training, rows
    width = n + len(rows.X)
    terms = np.zeros((min(2**k - 1, max(n, k)) if model.interactions else k, count, width + k))
    terms[:k, :, :width] = np.hstack([projection.design(r, used) for r in both])[position]
    if model.design.is_weighted:
        terms[:k, :, :n] *= model.design.roots
    terms[:k, :, width:] = np.eye(k)[:, None]
    if len(terms) > k and 2**k > n:  # products must be pruned as they are made
        for number, subset in enumerate(subsets):
            design = product_design(projection, model.design.training, subset, rows)
            products = np.hstack(design)[k:]
            terms[k : k + len(products), number, :width] = products
    elif len(terms) > k:
        columns = np.hstack([projection.standardised(r, used) for r in both])[position]
        products = all_products(columns)[np.bitwise_count(np.arange(2**k)) > 1]
        products *= product_scales((products[..., :n] ** 2).sum(axis=2, keepdims=True), n)
        nuisance = np.hstack([nuisance_basis(model, r) for r in both])
        terms[k:, :, :width] = products - products[..., :n] @ nuisance[:, :n].T @ nuisance
    return terms
