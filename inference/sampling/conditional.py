"""Inclusion probabilities as averages of conditional probabilities, for a Gaussian response.

A draw says more than which columns it holds, since the exact evidence of its neighbours is known
too. Averages of what they say (see `neighbours`) vary far less than counts do.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels.types import Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.blas import one_blas_thread
from bayesieve.inference.sampling.diagnostics import Diagnosis, diagnose, frequencies
from bayesieve.inference.sampling.neighbours import Neighbours
from bayesieve.inference.sampling.tables import Expansion, tables_of
from bayesieve.inference.sampling.target import terms_of
from bayesieve.models.checks import Floats, Ints

_MOST_LEADING, _LEAST_LEADING = 200, 3e-3
"""The columns that are followed in every draw: up to this many, down to this probability. The
others' probabilities are so small, and vary so little, that a few draws serve."""

_MOST_PROBABLE, _PROBABLE = 400, 0.03
"""More are followed, up to this many, if they have this probability."""

FIRST_STRETCH, _STRETCH = 500, 250
"""Draws per chain. The first stretch chooses the leading columns and the clusters. A longer run
adds stretches, so that each check of its precision pays only for the new draws."""

_FEWEST_SURVEYED = 32
"""The draws of the first stretch in which all columns are followed; then one a chain a stretch."""

_ALWAYS_ROOM, _SHARE_OF_X = 2**21, 0.15
"""They are taken in parts that each need this many numbers, or this share of X's."""

_LEAST_TERM = 1e-4
"""However small its terms, a column gets a hundredth of the least error of a counted one."""

_MOST_FOLLOWED = 2**25
"""About the most draws times leading columns. A longer run is thinned."""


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


class _Survey(NamedTuple):
    """Of every column's terms in a few draws."""

    draws: int
    total: Floats
    squares: Floats
    peak: Floats

    def plus(self, other: _Survey) -> _Survey:
        """Of both sets of draws."""
        sums = self.draws + other.draws, self.total + other.total, self.squares + other.squares
        return _Survey(*sums, np.maximum(self.peak, other.peak))


@dataclass(frozen=True, eq=False)
class _Progress:
    """What the first draws of each chain say."""

    neighbours: Neighbours
    leading: Ints
    cutoff: float  # no other column was more probable in the first stretch
    sigma: Floats  # (chains, draws): by which those draws are known again
    series: tuple[Floats, ...]  # stretch by stretch
    survey: _Survey

    def leads_to(self, sigma: Floats) -> bool:
        """Whether these draws start with its own, and have their stretches in the same places."""
        done = self.sigma.shape[1]
        is_whole = done % _STRETCH == 0 and done >= FIRST_STRETCH
        return is_whole and np.array_equal(self.sigma, sigma[:, :done])

    def misses(self, counted: Floats) -> bool:
        """Whether a column has since turned out to be too probable not to be followed."""
        return bool((np.delete(counted, self.leading) > 2 * self.cutoff).any())

    def conditionals(self) -> Conditionals:
        """The estimates."""
        series, (count, total, squares, peak) = np.concatenate(self.series, axis=2), self.survey
        pip, variance = total / count, np.maximum(squares - total**2 / count, 0) / (count - 1)
        pip[self.leading] = series.mean(axis=(1, 2))
        return Conditionals(pip, self.leading, series, np.sqrt(variance / count), peak)


class Estimator:
    """For one target. It reuses its work on earlier draws, which changes no result."""

    def __init__(self) -> None:
        self._last: _Progress | None = None

    def diagnosis(self, target: Target, draws: Draws, chains: int) -> Diagnosis:
        """The best estimates from chains that lie end to end, and how good they are."""
        subsets = terms_of(target).held(draws.subset).reshape(chains, len(draws.g) // chains, -1)
        conditionals = None
        if pays(target):
            with one_blas_thread():
                places = np.arange(len(draws.g)).reshape(chains, -1)
                conditionals = self._followed(target, draws, places).conditionals()
        return diagnose(subsets, len(target.prior.by_column), conditionals)

    def _followed(self, target: Target, draws: Draws, places: Ints) -> _Progress:
        """`places` are the numbers of the draws, chain by chain."""
        counted = frequencies(draws.subset, target.columns)
        step = math.ceil(places.size * len(_leading(counted)) / _MOST_FOLLOWED)
        places, progress = places[:, ::step], self._last
        if progress is None or not progress.leads_to(draws.sigma[places]):
            progress = self._last = _first(target, draws, places[:, :FIRST_STRETCH])
        if progress.misses(counted):
            return _first(target, draws, places)
        for start in range(progress.sigma.shape[1], places.shape[1], _STRETCH):
            progress = self._last = _extended(progress, draws, places[:, start : start + _STRETCH])
        return progress


def _first(target: Target, draws: Draws, places: Ints) -> _Progress:
    expansion, p = Expansion.of(target), target.columns
    tables = tables_of(target, expansion) if len(expansion.weights) else None
    subsets = draws.subset[places.ravel()]
    neighbours = Neighbours(target, tables, subsets)
    few = _few(draws, places, max(_FEWEST_SURVEYED, places.size // _STRETCH))
    survey = _surveyed(neighbours, few)
    rough = np.maximum(survey.total / survey.draws, frequencies(subsets, p) - 1 / places.size)
    leading = _leading(rough)
    cutoff = float(np.delete(rough, leading).max(initial=_LEAST_LEADING))
    series = _series(neighbours, leading, draws, places)
    return _Progress(neighbours, leading, cutoff, draws.sigma[places], (series,), survey)


def _few(draws: Draws, places: Ints, count: int) -> Draws:
    """Some of these draws, spread evenly over their sizes, on which all small terms depend."""
    subsets, count = draws.subset[places.ravel()], min(count, places.size)
    held = subsets >= 0
    order = places.ravel()[np.argsort(held.sum(axis=1), kind="stable")]
    start = np.random.default_rng(int(subsets[held].sum())).random()  # or rare sizes never come
    return draws.take(order[((start + np.arange(count)) * len(order) / count).astype(int)])


def _leading(rough: Floats) -> Ints:
    """The columns to follow in every draw, by their rough probabilities."""
    if len(rough) <= _MOST_LEADING:
        return np.arange(len(rough))
    count = max(
        min(np.count_nonzero(rough > _LEAST_LEADING), _MOST_LEADING),
        min(np.count_nonzero(rough > _PROBABLE), _MOST_PROBABLE),
    )
    return np.sort(np.argsort(-rough, kind="stable")[: max(1, count)])


def _extended(old: _Progress, draws: Draws, places: Ints) -> _Progress:
    return replace(
        old,
        sigma=np.hstack([old.sigma, draws.sigma[places]]),
        series=(*old.series, _series(old.neighbours, old.leading, draws, places)),
        survey=old.survey.plus(_surveyed(old.neighbours, _few(draws, places, len(places)))),
    )


def _series(neighbours: Neighbours, leading: Ints, draws: Draws, places: Ints) -> Floats:
    """(leading columns, chains, draws)."""
    terms = neighbours.terms(draws.take(places.ravel()), leading)
    return terms.T.reshape(len(leading), *places.shape)


def _surveyed(neighbours: Neighbours, draws: Draws) -> _Survey:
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
    return _Survey(count, total, squares, peak)
