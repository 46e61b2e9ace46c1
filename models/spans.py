"""How alike terms are, whatever their coding."""

from dataclasses import dataclass

import numpy as np

from bayesieve.models.checks import Floats, Ints
from bayesieve.models.terms import END, FIRST, Terms


def orthonormalise(columns: Floats, terms: Terms, dtype: type = float) -> Floats:
    """A copy of (columns, n) in which each term's columns are an orthonormal basis of them."""
    bases: Floats = columns.astype(dtype)
    for first, end in terms.layout[terms.layout[:, END] - terms.layout[:, FIRST] > 1, : END + 1]:
        bases[first:end] = np.linalg.qr(columns[first:end].T)[0].T
    return bases


@dataclass(frozen=True, eq=False)
class Spans:
    """Some terms, each as an orthonormal basis of its columns of X̃."""

    basis: Floats  # (columns, n)
    terms: Terms  # the rows of each
    count: int

    @classmethod
    def of(cls, columns: Floats, widths: Ints) -> Spans:
        """From the terms' columns, one term after another."""
        terms = Terms.of(widths.tolist())
        return cls(
            columns if terms.is_plain else orthonormalise(columns, terms), terms, len(widths)
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, some: Ints) -> Spans:
        widths = self.terms.widths(some).tolist()
        return Spans(self.basis[self.terms.columns(some)], Terms.of(widths), len(some))

    def correlations(self, other: Spans) -> Floats:
        """(these, the others), from 0 to 1: for two single columns, their absolute correlation.

        In general it is the root of Escoufier's RV coefficient of the two bases.
        """
        products = self.basis @ other.basis.T
        if self.terms.is_plain and other.terms.is_plain:
            return np.abs(products)
        squares = other.terms.summed(self.terms.summed(products**2).T).T
        mine, theirs = (one.terms.widths(np.arange(len(one))) for one in (self, other))
        return np.asarray(np.sqrt(squares / np.sqrt(np.outer(mine, theirs))))
