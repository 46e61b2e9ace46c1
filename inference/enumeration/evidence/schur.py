"""Least squares for a whole block of subsets, by Schur complements of the Gram matrix.

`vectors` is (p + 1, n): the columns and then y, each of length 1. The batch is always the last
axis. A subset's fit is the share of y that it leaves unexplained, or NaN if it is dependent.
"""

import threading
from itertools import pairwise
from math import comb

import numpy as np

from bayesieve.inference.enumeration.subsets import Block, combinations, used_columns
from bayesieve.models.checks import Floats
from bayesieve.models.projection import DEPENDENT

_ROW_BY_ROW = 6
"""The last levels of a tree go row by row, which halves the arithmetic but takes more calls."""

_PADDING = 8
"""Numbers between a tree's rows, whose lengths are powers of 2, to spread them over the cache."""

_HEADS_PER_STEM, _CELLS_PER_STEP = 2, 2000
"""From these on, sharing the stems' factors saves more than its further calls cost."""

_scratch = threading.local()


def _checked(pivots: Floats) -> Floats:
    return pivots if pivots.min() > DEPENDENT else np.where(pivots > DEPENDENT, pivots, np.nan)


def _known(values: Floats) -> Floats:
    """With 0 for what a dependent subset left as NaN."""
    return np.nan_to_num(values) if np.isnan(values.min(initial=0)) else values


def _triangle(size: int) -> list[Floats]:
    """Room for a tree's rows, which the next tree reuses."""
    if len(getattr(_scratch, "rows", ())) != size:
        _scratch.rows = [np.empty((size - i, 2**i + _PADDING))[:, : 2**i] for i in range(size)]
    return list(_scratch.rows)


class SchurTree:
    """The fits of a `Cube` block. Each free column doubles the batch: without it, then with it.

    Leaving a column out changes nothing, so only the second half is ever computed. `rows[i]` is
    row i of the symmetric matrices, from the diagonal on, for the 2^i subsets of earlier columns.
    """

    def __init__(self, vectors: Floats, block: Block) -> None:
        free = (block.shape[0] * block.shape[1]).bit_length() - 1
        fixed = block.heads[0][block.heads[0] >= 0]
        self.columns = np.append(fixed, np.arange(len(vectors) - 1 - free, len(vectors)))
        gram = vectors[self.columns] @ vectors[self.columns].T
        for i in range(len(fixed)):
            pivot = gram[i, i] if gram[i, i] > DEPENDENT else np.nan
            gram[i + 1 :, i + 1 :] -= gram[i, i + 1 :, None] * (gram[i, i + 1 :] / pivot)
        self.fixed_rows = [gram[i, i:, None] for i in range(len(fixed))]
        self.rows = rows = _triangle(free + 1)

        # While the batch is small, whole matrices take fewer calls than their rows would.
        early = max(free - _ROW_BY_ROW, 0)
        square = np.empty((free + 1, free + 1, 2**early))
        square[:, :, 0] = gram[len(fixed) :, len(fixed) :]
        for i in range(early):
            batch = 2**i
            rows[i][:] = row = square[i, i:, :batch]
            rest = square[i + 1 :, i + 1 :]
            change = row[1:, None] * (row[1:] / _checked(row[0]))
            np.subtract(rest[:, :, :batch], change, out=rest[:, :, batch : 2 * batch])
        for i in range(early, free + 1):
            rows[i][:, : 2**early] = square[i, i:]
        for i in range(early, free):
            batch, row = 2**i, rows[i]
            ratios = row[1:] / _checked(row[0])
            for j, later in enumerate(rows[i + 1 :]):
                second = later[:, batch : 2 * batch]
                np.multiply(row[j + 1 :], ratios[j], out=second)
                np.subtract(later[:, :batch], second, out=second)
        self.unexplained = rows[-1].reshape(block.shape)

    def sums(self, weights: Floats, spreads: Floats, p: int) -> tuple[Floats, Floats]:
        """Per column, Σ weights · b and Σ weights · b² + spreads · (G⁻¹)ⱼⱼ, for coefficients b.

        The tree is swept backwards. With v = (-b, 1), the matrix Σ weights · vv' + spreads · G⁻¹
        of a node follows from those of its two children.
        """
        matrix, spread = weights.reshape(1, 1, -1), spreads.ravel()
        for row in reversed(self.fixed_rows + self.rows[:-1]):
            batch, inverse = row.shape[1], -1 / _checked(row[0])
            ratios, taken = row[1:] * inverse, matrix[:, :, -batch:]
            if np.isnan(inverse.min()):
                ratios, inverse = np.nan_to_num(ratios), np.nan_to_num(inverse)
            parent = np.empty((len(row), len(row), batch))
            parent[1:, 0] = np.einsum("ijb,jb->ib", taken, ratios, out=parent[0, 1:])
            parent[0, 0] = np.einsum("ib,ib->b", parent[0, 1:], ratios) - spread[-batch:] * inverse
            if batch < len(spread):
                np.add(matrix[:, :, :batch], taken, out=parent[1:, 1:])
                spread = spread[:batch] + spread[batch:]
            else:
                parent[1:, 1:] = taken
            matrix = parent
        first, second = -matrix[:-1, -1, 0], matrix[:, :, 0].diagonal()[:-1]
        return np.bincount(self.columns[:-1], first, p), np.bincount(self.columns[:-1], second, p)


class Extensions:
    """The fits of a `Growth` block: one Cholesky factor per head, extended by each tail.

    `factor` is (k, k + 1 + T, H): rows of the factor on the head, on y, and on the tails.
    """

    def __init__(self, vectors: Floats, block: Block) -> None:
        self.block, k = block, block.heads.shape[1]
        used, tails = used_columns(block.heads), vectors[block.tails[0, 0] : -1]
        heads, others = used.searchsorted(block.heads.T), vectors[used].T
        inner, outer = others.T @ others, np.vstack([vectors[-1] @ others, tails @ others])
        self.factor = factor = np.empty((k, k + 1 + len(tails), len(block.heads)))
        for i, column in enumerate(heads):
            factor[i, i:k] = inner[heads[i:], column]
            outer.take(column, axis=1, out=factor[i, k:], mode="clip")
            if i:
                factor[i, i:] -= np.einsum("ch,cth->th", factor[:i, i], factor[:i, i:])
            factor[i, i:] *= 1 / np.sqrt(_checked(factor[i, i]))
        on_y, on_tails = factor[:, k], factor[:, k + 1 :]
        lengths = np.einsum("tn,tn->t", tails, tails)[:, None]
        pivots = np.einsum("cth,cth->th", on_tails, on_tails)
        np.subtract(lengths, pivots, out=pivots)
        np.putmask(pivots, ~block.own, 1)  # repeats get no mass, and NaN would be slower
        self.pivots = _checked(pivots)
        cross = np.einsum("ch,cth->th", on_y, on_tails)
        np.subtract((tails @ vectors[-1])[:, None], cross, out=cross)
        self.last = cross / self.pivots
        cross *= self.last
        self.unexplained: Floats = np.subtract(1 - (on_y**2).sum(axis=0), cross, out=cross)

    def sums(self, weights: Floats, spreads: Floats, p: int) -> tuple[Floats, Floats]:
        """As `SchurTree.sums`, by back substitution."""
        k, factor = len(self.factor), self.factor
        solved = factor.copy()
        solved[:, :k] = np.eye(k)[:, :, None]
        for i in reversed(range(k)):
            solved[i] -= np.einsum("ch,cth->th", factor[i, i + 1 : k], solved[i + 1 :])
            solved[i] /= factor[i, i]
        solved, last, extra = map(_known, (solved, self.last, spreads / self.pivots))
        alone, on_tails = solved[:, k], solved[:, k + 1 :]
        mean = weights * last
        square = mean * last + extra
        base, shift = alone * weights.sum(axis=0), np.einsum("cth,th->ch", on_tails, mean)
        second = alone * (base - 2 * shift) + np.einsum(
            "cth,cth,th->ch", on_tails, on_tails, square
        )
        second += (solved[:, :k] ** 2).sum(axis=1) * spreads.sum(axis=0)
        columns = np.append(self.block.heads.T, self.block.tails)
        return (
            np.bincount(columns, np.append(base - shift, mean.sum(axis=1)), p),
            np.bincount(columns, np.append(second, square.sum(axis=1)), p),
        )


def unexplained_by_stems(vectors: Floats, block: Block) -> Floats:
    """`Extensions.unexplained`, with one factor for heads that differ only in the last column.

    A head without that column is its stem. Heads with the same last column lie together, and their
    stems are the first subsets in the order of `combinations`, so each step works on slices.
    """
    (T, H), k, p = block.shape, block.heads.shape[1], len(vectors) - 1
    if k < 2:
        return Extensions(vectors, block).unexplained
    first, last = block.heads[[0, -1], -1].tolist()
    pays = _HEADS_PER_STEM * comb(last, k - 1) <= H and _CELLS_PER_STEP * (last - first) <= T * H
    if first == last or not pays:
        return Extensions(vectors, block).unexplained
    stems, later = combinations(p, k - 1, 0, comb(last, k - 1)), np.arange(first, p)[:, None]
    one = Extensions(vectors, Block(stems, later, block.sizes - 1, later <= stems[:, -1]))
    on_later, crosses = one.factor[:, k:], one.last * one.pivots
    gram = vectors[first : last + 1] @ vectors[first:p].T
    unexplained = np.empty((T, H))
    ends = block.heads[:, -1].searchsorted(np.arange(first - 1, last + 1), side="right").tolist()
    for at, (start, stop) in enumerate(pairwise(ends)):
        skipped = 0 if at else comb(first, k - 1) - stop  # the block may begin within a run
        own, tails = slice(skipped, skipped + stop - start), slice(at + 1, None)
        row = np.einsum("ch,cth->th", on_later[:, at, own], on_later[:, tails, own])
        np.subtract(gram[at, tails, None], row, out=row)
        cross = row * one.last[at, own]
        np.subtract(crosses[tails, own], cross, out=cross)
        row *= row
        row *= 1 / one.pivots[at, own]
        pivots = _checked(np.subtract(one.pivots[tails, own], row, out=row))
        cross *= cross
        cross /= pivots
        unexplained[:at, start:stop] = 1  # repeats
        np.subtract(one.unexplained[at, own], cross, out=unexplained[at:, start:stop])
    return unexplained
