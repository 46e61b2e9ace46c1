"""Every subset exactly once, in blocks that can be built in any order."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil, comb

import numpy as np

from bayesieve.inference.enumeration.layout import Layout
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.priors import SubsetPrior

_FEWEST_HEADS = 16
"""In a `Growth` block, however many tails each has."""

_QUICK_PRODUCTS, _COST_OF_A_COLUMN = 4, 8
"""With interactions, each column beyond this many makes a subset so many times dearer."""

_LARGEST_COUNT = 2**62
"""Binomials stop here, to fit 64 bits. No subset has a rank that high."""

NO_TAIL = np.empty((1, 0), np.intp)


@dataclass(frozen=True, eq=False)
class Block:
    """The union of each of T tails with each of H heads. Values on a block are (T, H).

    Heads and tails are rows of column positions, in which -1 stands for no column.
    """

    heads: Ints
    tails: Ints
    sizes: Ints  # broadcasts to (T, H)
    repeats: Array | None = None  # True where a union is not a subset of this block's own
    start: int = 0  # in a `Listed` plan, the position of the first subset

    @property
    def shape(self) -> tuple[int, int]:
        """(T, H)."""
        return len(self.tails), len(self.heads)

    @property
    def own(self) -> Array:
        """(T, H): True but at repeats."""
        return np.ones(self.shape, bool) if self.repeats is None else ~self.repeats

    def subsets(self, cells: Ints, width: int) -> Ints:
        """The subsets at these flat positions: sorted, and padded to `width` with -1."""
        tail, head = np.divmod(cells, len(self.heads))
        rows = np.hstack([self.heads[head], self.tails[tail], np.full((len(cells), width), -1)])
        # Unsigned, -1 is the largest number, so the padding goes last.
        return np.sort(rows.view(np.uintp), axis=1)[:, :width].astype(np.intp)

    def summed(self, by_column: Array) -> Array:
        """The sum of a quantity over each subset's columns."""
        padded = np.append(by_column, 0)
        return np.asarray(padded[self.tails].sum(axis=1)[:, None] + padded[self.heads].sum(axis=1))

    def log_prior(self, prior: SubsetPrior) -> Floats:
        """The base prior, which broadcasts to (T, H). It is -inf at repeats."""
        values = prior.by_size.take(self.sizes)
        if prior.by_column.any():
            values = values + self.summed(prior.by_column)
        return values if self.repeats is None else np.where(self.repeats, -np.inf, values)


def indicator(rows: Ints, columns: Ints) -> Floats:
    """(rows, columns): 1 where a row holds that column."""
    position = np.full(max(rows.max(initial=0), columns.max(initial=0)) + 2, len(columns))
    position[columns] = np.arange(len(columns))
    held = np.zeros((len(rows), len(columns) + 1))
    held[np.arange(len(rows))[:, None], position[rows]] = 1
    return held[:, :-1]


def used_columns(rows: Ints) -> Ints:
    """The columns that occur in these rows, in order."""
    return np.flatnonzero(np.bincount(rows.ravel() + 1)[1:])


def count_subsets(p: int, sizes: range) -> int:
    """How many subsets of p columns have one of these sizes."""
    if len(sizes) == p + 1:
        return 1 << p  # 2^p, at once however large p is
    total, term = 0, comb(p, sizes.start)
    for size in sizes:
        total += term
        term = term * (p - size) // (size + 1)
    return total


@cache
def _binomials(p: int, size: int) -> Ints:
    return np.array([min(comb(column, size), _LARGEST_COUNT) for column in range(p + 1)])


def combinations(p: int, size: int, start: int, stop: int) -> Ints:
    """Subsets `start` to `stop` of one size, ordered by their last column, then the one before."""
    ranks, rows = np.arange(start, stop), np.empty((size, stop - start), np.intp)
    for slot in reversed(range(1, size)):
        below = _binomials(p, slot + 1)
        rows[slot] = below.searchsorted(ranks, side="right") - 1
        ranks -= below[rows[slot]]
    rows[:1] = ranks
    return rows.T


@cache
def _patterns(first: int, count: int) -> Ints:
    bits = np.arange(2**count)[:, None] >> np.arange(count) & 1
    return np.where(bits, np.arange(first, first + count), -1)


@cache
def _bit_counts(count: int, extra: int) -> Ints:
    return np.bitwise_count(np.arange(2**count)).astype(np.intp) + extra


@dataclass(frozen=True)
class Cube:
    """All 2^p subsets. A block fixes the first columns; its cells count in binary over the rest."""

    p: int
    layout: Layout

    @property
    def free(self) -> int:
        """How many columns vary within a block."""
        return min(self.p, self.layout.free_columns)

    def __len__(self) -> int:
        return int(2 ** (self.p - self.free))

    def __getitem__(self, number: int) -> Block:
        first, low = self.p - self.free, self.free // 2
        chosen = [column for column in range(first) if number >> column & 1]
        heads = np.empty((2**low, len(chosen) + low), np.intp)
        heads[:, : len(chosen)] = chosen
        heads[:, len(chosen) :] = _patterns(first, low)
        sizes = _bit_counts(self.free, len(chosen)).reshape(-1, len(heads))
        return Block(heads, _patterns(first + low, self.free - low), sizes)


@dataclass(frozen=True)
class Growth:
    """Subsets size by size: a block's heads lack one column, and its tails are the later ones."""

    p: int
    sizes: range
    layout: Layout
    interactions: bool = False  # then large subsets are slow, and their blocks are smaller

    @cached_property
    def _spans(self) -> Ints:
        spans = []
        for size in self.sizes:
            below = _binomials(self.p, max(size - 1, 0)).tolist()
            cells = self.layout.block_cells
            if self.interactions:
                cells //= _COST_OF_A_COLUMN ** max(size - _QUICK_PRODUCTS, 0)
            start, total = 0, below[self.p - 1]
            while start < total:
                later = self.p - bisect_right(below, start) if size > 1 else self.p
                stop = min(total, start + max(_FEWEST_HEADS, cells // (later + size)))
                spans.append((size, start, stop))
                start = stop
        return np.array(spans)

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, number: int) -> Block:
        size, start, stop = self._spans[number].tolist()
        if size == 0:
            return Block(NO_TAIL, NO_TAIL, np.array([[0]]))
        heads = combinations(self.p, size - 1, start, stop)
        last = heads.max(axis=1, initial=-1)
        tails = np.arange(last[0] + 1, self.p)[:, None]
        return Block(heads, tails, np.array([[size]]), tails <= last)


@dataclass(frozen=True, eq=False)
class Listed:
    """Subsets written out one to a row, for evidence that is costly enough to keep."""

    rows: Ints
    step: int

    @classmethod
    def of(cls, p: int, sizes: range, layout: Layout) -> Listed:
        """All subsets of these sizes, the smallest first."""
        rows, start = np.full((count_subsets(p, sizes), sizes[-1]), -1), 0
        for size in sizes:
            rows[start : start + comb(p, size), :size] = combinations(p, size, 0, comb(p, size))
            start += comb(p, size)
        return cls(rows, layout.listed_rows)

    def __len__(self) -> int:
        return ceil(len(self.rows) / self.step)

    def __getitem__(self, number: int) -> Block:
        heads = self.rows[number * self.step :][: self.step]
        return Block(heads, NO_TAIL, (heads >= 0).sum(axis=1)[None], start=number * self.step)


type Plan = Cube | Growth | Listed
