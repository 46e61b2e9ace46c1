"""Terms: runs of coded columns that enter and leave the model together.

Priors, sizes, knowledge and inclusion probabilities count terms. Coefficients, and so the subsets
in `Draws`, belong to coded columns. Where each term is one column, the two are the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.projection import first_independent, independent

FIRST, END, PARENTS = range(3)
"""The columns of `Terms.layout`."""


@dataclass(frozen=True, eq=False)
class Terms:
    """Which coded columns each term has, and which other terms it needs.

    `layout` has a row per term: its first column, the end of its columns, and then its parents,
    padded with -1. A term enters only with all its parents, which come before it. The layout is
    empty if each term is one column and has no parent.

    Subsets are sorted along the last axis, and padded at the end with -1.
    """

    layout: Ints

    @classmethod
    def of(cls, widths: Sequence[int] = (), parents: Sequence[Sequence[int]] = ()) -> Terms:
        """From each term's number of columns, and its parents."""
        most = max(map(len, parents), default=0)
        if not most and max(widths, default=1) == 1:
            return cls(np.empty((0, PARENTS), np.int64))
        layout = np.full((len(widths), PARENTS + most), -1, np.int64)
        layout[:, END] = np.cumsum(widths)
        layout[:, FIRST] = layout[:, END] - widths
        for row, needed in zip(layout, parents, strict=False):
            row[PARENTS : PARENTS + len(needed)] = needed
        return cls(layout)

    @property
    def is_plain(self) -> bool:
        """Whether each term is one column, and free to enter alone."""
        return not len(self.layout)

    @property
    def parents(self) -> Ints:
        """(terms, the most that one has), padded with -1."""
        return self.layout[:, PARENTS:]

    @cached_property
    def _widths(self) -> Ints:
        """With a last entry for the padding."""
        return np.append(self.layout[:, END] - self.layout[:, FIRST], 0)

    @cached_property
    def _owners(self) -> Ints:
        return np.append(np.repeat(np.arange(len(self.layout)), self._widths[:-1]), -1)

    def widths(self, terms: Ints) -> Ints:
        """How many columns each of these terms has; 0 for padding."""
        return (terms >= 0).astype(np.int64) if self.is_plain else self._widths[terms]

    def owners(self, columns: Ints) -> Ints:
        """The term of each of these columns."""
        return columns if self.is_plain else self._owners[columns]

    def most_columns(self, size: int) -> int:
        """In any subset of this many terms."""
        return size if self.is_plain else int(np.sort(self._widths)[::-1][:size].sum())

    def fewest_with(self, columns: float) -> int:
        """The size from which a subset may have about this many columns."""
        if self.is_plain:
            return int(columns)
        return int(np.sort(self._widths)[::-1].cumsum().searchsorted(int(columns))) + 1

    def columns(self, subsets: Ints) -> Ints:
        """The columns of a subset of terms, or of a batch, in the order of the terms."""
        if self.is_plain:
            return subsets
        widths = self._widths[subsets].ravel()
        counts = self._widths[subsets].sum(axis=-1)
        offsets = self.layout[subsets.ravel(), FIRST] - (widths.cumsum() - widths)
        flat = np.repeat(offsets, widths) + np.arange(widths.sum())
        return flat if subsets.ndim == 1 else _padded(flat, counts)

    def held(self, subsets: Ints) -> Ints:
        """The inverse of `columns`: the terms that a subset of columns holds, or a batch."""
        if self.is_plain:
            return subsets
        owners = self._owners[subsets]
        leads = (subsets >= 0) & (self.layout[owners, FIRST] == subsets)
        return owners[leads] if subsets.ndim == 1 else _padded(owners[leads], leads.sum(axis=-1))

    def allows(self, subsets: Ints) -> Array:
        """Whether each subset of terms holds the parents of all its terms."""
        allowed = np.ones(subsets.shape[:-1], bool)
        if self.parents.size:
            for terms in np.moveaxis(subsets, -1, 0):
                needed = self.parents[terms]
                met = (needed < 0) | (needed[..., None] == subsets[..., None, :]).any(axis=-1)
                allowed &= (terms < 0) | met.all(axis=-1)
        return allowed

    def with_parents(self, terms: Ints) -> Ints:
        """These terms and all that they need, sorted."""
        if not self.parents.size:
            return np.unique(terms)
        needed = self.parents[terms]
        return np.union1d(terms, needed[needed >= 0])

    def completed(self, columns: Ints) -> Ints:
        """All columns of these columns' terms, and of their parents, sorted."""
        return self.columns(self.with_parents(self.owners(columns)))

    def summed(self, by_column: Array) -> Array:
        """Along the first axis: each term's sum over its columns."""
        return by_column if self.is_plain else np.add.reduceat(by_column, self.layout[:, FIRST])

    def of_single_columns(self, by_column: Floats) -> Floats:
        """By term: its column's value, or NaN if it has several."""
        if self.is_plain:
            return by_column
        return np.where(self._widths[:-1] == 1, by_column[self.layout[:, FIRST]], np.nan)

    def narrowest_first(self, count: int) -> Ints:
        """All `count` terms, in the order in which the most of them fit into a model."""
        return np.argsort(self.widths(np.arange(count)), kind="stable")

    def first_independent(self, design: Callable[[Ints], Floats], terms: Ints, size: int) -> Ints:
        """The first `size` of `terms` that can be in a model together, or as many as are found.

        `design` gives columns of X̃. A term waits until its parents are taken.
        """
        if self.is_plain:
            return first_independent(design, terms, size)
        kept, count = terms[:0], -1
        while count < len(kept) < size:
            count = len(kept)
            for term in terms:
                trial = np.append(kept, term)
                if len(kept) == size:
                    break
                if term not in kept and self.allows(trial):
                    columns = self.columns(trial)
                    if len(independent(design(columns))[0]) == len(columns):
                        kept = trial
        return kept


def _padded(values: Ints, counts: Ints) -> Ints:
    """The values, dealt in turn to rows of these lengths."""
    filled = np.arange(counts.max(initial=1)) < counts[..., None]
    rows = np.full(filled.shape, -1, values.dtype)
    rows[filled] = values
    return rows
