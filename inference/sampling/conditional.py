"""Inclusion probabilities as averages of conditional probabilities, for a Gaussian response.

A draw says more than which columns it holds, since the exact evidence of its neighbours is known
too. Averages of what they say (see `neighbours`) vary far less than counts do.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesieve.inference.kernels.types import Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.blas import one_blas_thread
from bayesieve.inference.sampling.diagnostics import Diagnosis, diagnose
from bayesieve.inference.sampling.neighbours import Neighbours
from bayesieve.inference.sampling.tables import Expansion, tables_of
from bayesieve.inference.sampling.target import terms_of
from bayesieve.models.checks import Floats, Ints

_MOST_LEADING, _LEAST_LEADING = 200, 3e-3
"""The columns that are followed in every draw: this many at most, down to this probability. The
others' probabilities are so small, and vary so little, that a few draws serve."""

_FEWEST_SURVEYED, _DRAWS_PER_SURVEYED = 32, 250
"""How many draws those are: this many, or one in this many."""

_ALWAYS_ROOM, _SHARE_OF_X = 2**21, 0.15
"""They are taken in parts that each need this many numbers, or this share of X's."""

_LEAST_TERM = 1e-4
"""However small its terms, a column gets a hundredth of the least error of a counted one."""

_MOST_FOLLOWED = 2**25
"""Draws times leading columns. A longer run is thinned."""


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Each column's estimate, and what its error follows from."""

    pip: Floats  # (p,)
    leading: Ints  # (m,)
    series: Floats  # (m, chains, draws): the leading columns' terms
    surveyed_error: Floats  # (p,): from a few draws, taken as independent
    surveyed_peak: Floats  # (p,): the largest term in those draws

    def rough_errors(self, batches: int) -> Floats:
        """(p,): by this many batch means a chain; for the surveyed draws, as if independent."""
        errors = self.surveyed_error.copy()
        parts = np.array_split(self.series, batches, axis=2)
        means = np.hstack([part.mean(axis=2) for part in parts])
        errors[self.leading] = means.std(axis=1, ddof=1) / np.sqrt(means.shape[1])
        return errors

    def reach(self) -> Floats:
        """(p,): about how far a rare draw could move each column's term.

        The largest term that came is too low a guess where it is tiny, so its root is taken.
        """
        largest = self.surveyed_peak.copy()
        largest[self.leading] = self.series.max(axis=(1, 2))
        return np.sqrt(np.clip(largest, _LEAST_TERM, 1))


def pays(target: Target) -> bool:
    """Whether the evidence of a draw's neighbours is both exact and cheap."""
    is_plain = not (len(target.standardised) or len(target.layout) or len(target.prior.sources))
    return bool(target.family.quadratic and target.learns_noise and is_plain)


def diagnosis_of(target: Target, draws: Draws, chains: int) -> Diagnosis:
    """The best estimates from chains that lie end to end, and how good they are."""
    subsets = terms_of(target).held(draws.subset).reshape(chains, len(draws.g) // chains, -1)
    conditionals = _averaged(target, draws, chains) if pays(target) else None
    return diagnose(subsets, len(target.prior.by_column), conditionals)


def _averaged(target: Target, draws: Draws, chains: int) -> Conditionals:
    expansion = Expansion.of(target)
    tables = tables_of(target, expansion) if len(expansion.weights) else None
    p, count = target.columns, len(draws.g)
    counted = np.bincount(draws.subset[draws.subset >= 0], minlength=p) / count
    with one_blas_thread():
        neighbours = Neighbours(target, tables, counted)
        few = np.linspace(0, count - 1, max(_FEWEST_SURVEYED, count // _DRAWS_PER_SURVEYED))
        leading = np.arange(p)
        pip: Floats
        error: Floats
        peak: Floats
        pip, error, peak = np.zeros((3, p))
        if p > _MOST_LEADING:
            pip, error, peak = _surveyed(neighbours, draws.take(np.unique(few.astype(int))))
            rough = np.maximum(pip, counted - 1 / count)
            leading = np.argsort(-rough, kind="stable")[:_MOST_LEADING]
            leading = np.sort(leading[: max(1, np.count_nonzero(rough > _LEAST_LEADING))])
        step = -(-count * len(leading) // _MOST_FOLLOWED)
        followed = draws.take(np.arange(count).reshape(chains, -1)[:, ::step].ravel())
        series = neighbours.terms(followed, leading)
    pip[leading] = series.mean(axis=0)
    return Conditionals(pip, leading, series.T.reshape(len(leading), chains, -1), error, peak)


def _surveyed(neighbours: Neighbours, draws: Draws) -> tuple[Floats, Floats, Floats]:
    """The mean of every column's terms in these draws, its error, and their largest."""
    target, count = neighbours.target, len(draws.g)
    rows = count + len(np.unique(draws.subset))  # of p numbers: the terms, and inner products
    room = max(_ALWAYS_ROOM, _SHARE_OF_X * target.table.size)
    parts = min(count, math.ceil(rows * target.columns / room))
    total, squares, peak = np.zeros((3, target.columns))
    for some in np.array_split(np.arange(count), parts):
        terms = neighbours.terms(draws.take(some), np.arange(target.columns))
        total += terms.sum(axis=0)
        squares += np.einsum("dp,dp->p", terms, terms)
        np.maximum(peak, terms.max(axis=0), out=peak)
    variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
    return total / count, np.sqrt(variance / count), peak
