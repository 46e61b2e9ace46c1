"""Between a subset of terms and its columns. See `Terms` for the layout that they read.

Where each term is one column, the kernels are given None in place of a layout. numba then drops
the branches for terms before it compiles them, so such a model pays nothing for them.
"""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import log_subset_prior
from bayesieve.inference.kernels.types import NONE, PriorTables
from bayesieve.models.checks import Ints
from bayesieve.models.terms import END, FIRST, PARENTS


@hot
def width(layout: Ints, term: int) -> int:
    """The number of a term's columns; 0 for NONE."""
    return 0 if term == NONE else int(layout[term, END] - layout[term, FIRST])


@hot
def list_terms(layout: Ints, columns: Ints, out: Ints) -> int:
    """Write the terms of these columns to `out`. Returns their number."""
    count = 0
    for column in columns:
        low, high = 0, len(layout) - 1
        while low < high:
            middle = (low + high) // 2
            if layout[middle, END] <= column:
                low = middle + 1
            else:
                high = middle
        if layout[low, FIRST] == column:
            out[count] = low
            count += 1
    return count


@kernel
def terms_of(layout: Ints | None, columns: Ints) -> Ints:
    """The terms that these columns make up."""
    if layout is None:
        return columns
    terms = np.empty(len(columns), np.int64)
    return terms[: list_terms(layout, columns, terms)]


@kernel
def columns_of(layout: Ints | None, terms: Ints) -> Ints:
    """The columns of these terms."""
    if layout is None:
        return terms
    count = 0
    for term in terms:
        count += width(layout, term)
    columns, place = np.empty(count, np.int64), 0
    for term in terms:
        for column in range(layout[term, FIRST], layout[term, END]):
            columns[place] = column
            place += 1
    return columns


@hot
def has_parents(layout: Ints, terms: Ints, term: int) -> bool:
    """Whether `terms` hold all that this term needs."""
    for at in range(PARENTS, layout.shape[1]):
        found = term == NONE or layout[term, at] == NONE
        for other in terms:
            found = found or other == layout[term, at]
        if not found:
            return False
    return True


@hot
def is_parent(layout: Ints, terms: Ints, term: int) -> bool:
    """Whether any of `terms` needs this term."""
    for at in range(PARENTS, layout.shape[1]):
        for other in terms:
            if layout[other, at] == term:
                return True
    return False


@hot
def log_prior_odds(prior: PriorTables, layout: Ints | None, new: Ints, old: Ints) -> float:
    """Of a new subset of terms against the old; -inf if the new one is not allowed."""
    if not prior.smallest <= len(new) <= prior.largest:
        return -math.inf
    if layout is not None:
        for term in new:
            if not has_parents(layout, new, term):
                return -math.inf
    return log_subset_prior(prior, new) - log_subset_prior(prior, old)
