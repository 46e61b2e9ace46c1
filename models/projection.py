"""From checked columns to what is fitted: the projection, the products and the rank rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, Ints
from bayesieve.models.effects import Factor

DEPENDENT = 1e-10
"""A column is dependent if other columns leave less than this share of its sum of squares."""

PERFECT = 1e-14
"""A fit counts as leaving at least this share unexplained; less is rounding."""

_ROUNDING = 1e-14
"""A column is constant if its spread is below this share of its mean."""

_RUN = 2**15
"""Columns. A whole transcriptome is still one run."""

_BLOCK_NUMBERS = 2**20
"""In one slice of `blocks`: more would leave the cache, and fewer show NumPy's overhead."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Training or new samples, checked and coded as the model was."""

    index: pd.Index
    X: Floats  # (n, p), on the user's scale
    W: Floats  # (n, covariates), coded, on the user's scale
    factors: tuple[Factor, ...]
    offset: Floats | float = 0.0  # (n,), or one number for all
    variance: float = 0.0  # that η has because some of X is estimated

    def take(self, some: slice) -> Rows:
        """A run of these rows."""
        factors = (replace(f, codes=f.codes[some], design=f.design[some]) for f in self.factors)
        offset = self.offset[some] if isinstance(self.offset, np.ndarray) else self.offset
        X, W = self.X[some], self.W[some]
        return Rows(self.index[some], X, W, tuple(factors), offset, self.variance)


def independent(vectors: Floats, most: int | None = None) -> tuple[list[int], Floats]:
    """The rows that do not depend on earlier rows, and an orthonormal basis of them.

    Each row must have had length 1, or 0, before any projection.
    """
    kept: list[int] = []
    basis = np.empty((min(*vectors.shape, most or len(vectors)), vectors.shape[1]))
    for row, vector in enumerate(vectors):
        if len(kept) == len(basis):
            break
        known = basis[: len(kept)]
        rest = vector - known @ vector @ known
        rest -= known @ rest @ known
        if rest @ rest > DEPENDENT:
            basis[len(kept)] = rest / np.sqrt(rest @ rest)
            kept.append(row)
    return kept, basis[: len(kept)]


def first_independent(design: Callable[[Ints], Floats], columns: Ints, size: int) -> Ints:
    """The first `size` of `columns` that are independent, reading no more of them than needed."""
    kept = columns[:0]
    step = 4 * size + 1  # with room for dependent ones, so that one step is usually enough
    for start in range(0, len(columns), step):
        if len(kept) == size:
            break
        kept = np.append(kept, columns[start : start + step])
        kept = kept[independent(design(kept), size)[0]]
    return kept


def unit_rows(vectors: Floats) -> Floats:
    """Each row at length 1; a row of zeros stays so."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(length > 0, length, 1.0))


@dataclass(frozen=True, eq=False)
class Projection:
    """The map from X to X̃: the intercept and W projected out, each column at length 1.

    x̃ = (x - mean - nuisance · loadings) / length, with what was learned from the training rows.
    With weights, every mean, length and right angle is the weighted one.
    """

    w_mean: Floats  # (k,)
    w_sd: Floats  # (k,)
    w_whitener: Floats  # (k, k): makes the centred training W orthonormal
    mean: Floats  # (p,)
    sd: Floats  # (p,), with n - 1; inf for a constant column
    loadings: Floats  # (k, p)
    length: Floats  # (p,); inf for a column that the intercept and W explain, whose x̃ is 0

    @classmethod
    def learn(cls, X: Floats, W: Floats, weights: Floats | None = None) -> Projection:
        """Learn the map. W's columns must be independent of each other and of the intercept."""
        n, p = len(X) if weights is None else weights.sum(), X.shape[1]
        roots = 1.0 if weights is None else np.sqrt(weights)[:, None]
        w_mean, mean = (A.mean(axis=0) if weights is None else weights @ A / n for A in (W, X))
        w_centred = roots * (W - w_mean)
        w_sd = np.sqrt((w_centred**2).sum(axis=0) / (n - 1))
        basis, triangle = np.linalg.qr(w_centred / w_sd)
        loadings, total, left = np.empty((W.shape[1], p)), np.empty(p), np.empty(p)
        for block in blocks(p, len(X)):
            centred = X[:, block] - mean[block]
            if weights is not None:
                centred *= roots
            total[block] = np.einsum("ij,ij->j", centred, centred)
            loadings[:, block] = basis.T @ centred
            if W.size:
                centred -= basis @ loadings[:, block]
            left[block] = np.einsum("ij,ij->j", centred, centred)
        varies = np.sqrt(total / n) > _ROUNDING * np.abs(mean)
        sd = np.where(varies, np.sqrt(total / (n - 1)), np.inf)
        length = np.where(varies & (left > DEPENDENT * total), np.sqrt(left), np.inf)
        w_whitener = np.linalg.inv(triangle) / w_sd[:, None]
        return cls(w_mean, w_sd, w_whitener, mean, sd, loadings, length)

    def nuisance(self, rows: Rows) -> Floats:
        """(n, 1 + k): the constant and W, orthonormal on the training rows but for the constant."""
        return np.column_stack([np.ones(len(rows.W)), (rows.W - self.w_mean) @ self.w_whitener])

    def design(self, rows: Rows, columns: Ints | slice = slice(None)) -> Floats:
        """(columns, n): these columns of X̃, one per row."""
        centred = rows.X.T[columns] - self.mean[columns, None]
        if rows.W.size:
            centred -= self.loadings.T[columns] @ self.nuisance(rows).T[1:]
        centred /= self.length[columns, None]
        return centred

    def standardised(self, rows: Rows, columns: Ints | slice = slice(None)) -> Floats:
        """(columns, n): these columns at mean 0 and standard deviation 1, for making products."""
        return (rows.X.T[columns] - self.mean[columns, None]) / self.sd[columns, None]


def blocks(count: int, width: int) -> list[slice]:
    """Slices of `count` items of `width` numbers each, about a million numbers to a slice."""
    step = max(1, _BLOCK_NUMBERS // max(width, 1))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def column_runs(p: int) -> list[slice]:
    """Slices of p columns, so short that dozens of numbers for each column take little memory."""
    return [slice(start, min(start + _RUN, p)) for start in range(0, p, _RUN)]


def product_design(
    projection: Projection, training: Rows, subset: Ints, rows: Rows
) -> tuple[Floats, Floats]:
    """The design with interactions for one sorted subset: on the training rows, and on `rows`.

    Both are (rank, n). The selected columns come first, as in X̃. Products of the standardised
    columns follow in binary counting order (ab, ac, bc, abc, ad, ...), with the intercept and W
    projected out. A product that depends on earlier terms is dropped.
    """
    n = len(training.X)
    columns = np.hstack([projection.standardised(r, subset) for r in (training, rows)])
    terms, degrees = np.ones((1, columns.shape[1])), np.zeros(1, int)
    for column in columns:
        terms = np.vstack([terms, terms * column])
        degrees = np.append(degrees, degrees + 1)
        if len(terms) > n:  # multiples of a dependent term are dependent too, so prune now
            kept, _ = independent(unit_rows(terms[:, :n]))
            terms, degrees = terms[kept], degrees[kept]
    products = terms[degrees > 1]
    length = np.linalg.norm(products[:, :n], axis=1, keepdims=True)
    products /= np.where(length > np.sqrt(DEPENDENT * n), length, np.inf)
    nuisance = np.vstack([projection.nuisance(r) for r in (training, rows)])
    nuisance[:, 0] /= np.sqrt(n)
    products -= products[:, :n] @ nuisance[:n] @ nuisance.T
    mains = np.hstack([projection.design(r, subset) for r in (training, rows)])
    every = np.vstack([mains, products])
    kept, _ = independent(every[:, :n])
    return every[kept, :n], every[kept, n:]
