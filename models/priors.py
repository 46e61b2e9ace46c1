"""Base priors over subsets of the columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, expit, gammaln, logit, logsumexp, softmax

from bayesieve.models.checks import (
    Floats,
    InputError,
    Ints,
    listing,
    positive_number,
    whole_number,
)


@dataclass(frozen=True, eq=False)
class SubsetPrior:
    """A base prior as tables: log P(γ) = by_size[|γ|] + the sum of by_column over γ.

    It is normalised over all subsets of the allowed sizes, dependent ones included.
    """

    by_size: Floats  # (p + 1,), -inf at sizes that are not allowed
    by_column: Floats  # (p,), all zero unless the columns differ

    @property
    def sizes(self) -> range:
        """The allowed sizes."""
        allowed = np.flatnonzero(np.isfinite(self.by_size))
        return range(int(allowed[0]), int(allowed[-1]) + 1)

    def size_probabilities(self) -> Floats:
        """P(|γ| = k) for k from 0 to p; approximate where the columns differ."""
        p = len(self.by_column)
        typical = logit(np.clip(expit(self.by_column).mean(), 1e-300, 1 - 1e-16))
        return np.asarray(softmax(self.by_size + np.arange(p + 1) * typical + _log_choose(p)))

    def mean_size(self) -> float:
        """The number of columns that it expects."""
        mass = self.size_probabilities()
        return float(mass @ np.arange(len(mass)))

    def draw(self, rng: np.random.Generator, largest: int) -> Ints:
        """One sorted subset from the prior, given that it has at most `largest` columns."""
        p = len(self.by_column)
        largest = min(largest, self.sizes[-1])
        sums = log_symmetric_sums(self.by_column, largest) if self.by_column.any() else None
        counts = _log_choose(p)[: largest + 1] if sums is None else sums[:, -1]
        size = int(np.argmax(self.by_size[: largest + 1] + counts + rng.gumbel(size=largest + 1)))
        if sums is None:
            return np.sort(rng.choice(p, size, replace=False))
        chosen, end = [], p
        for left in range(size, 0, -1):  # the last member, then the one before it, and so on
            end = int(np.searchsorted(sums[left], sums[left, end] - rng.exponential())) - 1
            chosen.append(end)
        return np.array(chosen[::-1], dtype=np.int64)


def _log_choose(p: int) -> Floats:
    sizes = np.arange(p + 1)
    return np.asarray(gammaln(p + 1) - gammaln(sizes + 1) - gammaln(p - sizes + 1))


def log_symmetric_sums(log_odds: Floats, largest: int) -> Floats:
    """[k, j]: log of the summed odds of all subsets of size k among the first j columns."""
    sums = np.full((largest + 1, len(log_odds) + 1), -np.inf)
    sums[0] = 0.0
    for size in range(1, largest + 1):
        sums[size, 1:] = np.logaddexp.accumulate(sums[size - 1, :-1] + log_odds)
    return sums


def _exchangeable(by_size: Floats, max_size: int | None) -> SubsetPrior:
    p = len(by_size) - 1
    capped = np.where(np.arange(p + 1) <= (p if max_size is None else max_size), by_size, -np.inf)
    return SubsetPrior(capped - logsumexp(capped + _log_choose(p)), np.zeros(p))


def _check_cap(max_size: int | None) -> None:
    if max_size is not None:
        whole_number("max_size", max_size, 1)


@dataclass(frozen=True)
class FixedSize:
    """Every subset of exactly `size` columns is equally likely (Baragatti's prior).

    Examples
    --------
    >>> bs.FixedSize(30)
    FixedSize(size=30)
    """

    size: int

    def __post_init__(self) -> None:
        whole_number("size", self.size, 1)

    def bind(self, columns: pd.Index) -> SubsetPrior:
        """The tables for these columns."""
        return _exchangeable(np.where(np.arange(len(columns) + 1) == self.size, 0.0, -np.inf), None)


@dataclass(frozen=True)
class Uniform:
    """Every subset of at most `max_size` columns is equally likely (Hill et al.'s flat prior).

    Examples
    --------
    >>> bs.Uniform(max_size=4)
    Uniform(max_size=4)
    """

    max_size: int | None = None

    def __post_init__(self) -> None:
        _check_cap(self.max_size)

    def bind(self, columns: pd.Index) -> SubsetPrior:
        """The tables for these columns."""
        return _exchangeable(np.zeros(len(columns) + 1), self.max_size)


@dataclass(frozen=True)
class Bernoulli:
    """Each column is in with probability `pi`, independently.

    Parameters
    ----------
    pi
        One probability, or one per column. A Series or mapping is matched by name.
    max_size
        Subsets above this size have probability zero.

    Examples
    --------
    >>> bs.Bernoulli(0.2, max_size=3)
    Bernoulli(pi=0.2, max_size=3)
    """

    pi: Any
    max_size: int | None = None

    def __post_init__(self) -> None:
        _check_cap(self.max_size)
        if isinstance(self.pi, Mapping | pd.Series):
            object.__setattr__(self, "pi", pd.Series(self.pi, copy=True))
        elif np.ndim(self.pi):
            object.__setattr__(self, "pi", np.array(self.pi))
        values = np.asarray(self.pi)
        if values.dtype.kind not in "iuf" or not np.all((values > 0) & (values < 1)):
            raise InputError(
                "pi must hold numbers strictly between 0 and 1. Pass a column that is always in "
                "as a covariate, and drop one that is never in."
            )

    def bind(self, columns: pd.Index) -> SubsetPrior:
        """The tables for these columns."""
        p, pi = len(columns), self.pi
        if np.ndim(pi) == 0:
            return _exchangeable(np.arange(p + 1) * logit(pi), self.max_size)
        if isinstance(pi, pd.Series):
            if len(lacking := columns[~columns.isin(pi.index)]):
                raise InputError(f"pi has no probability for the columns {listing(lacking)}.")
            pi = pi.loc[columns]
        if np.shape(pi) != (p,):
            raise InputError(f"pi has {np.size(pi):,} probabilities, but X has {p:,} columns.")
        log_odds = logit(np.asarray(pi, dtype=float))
        if self.max_size is None or self.max_size >= p:
            return SubsetPrior(np.full(p + 1, -np.logaddexp(0, log_odds).sum()), log_odds)
        total = logsumexp(log_symmetric_sums(log_odds, self.max_size)[:, -1])
        return SubsetPrior(np.where(np.arange(p + 1) <= self.max_size, -total, -np.inf), log_odds)


@dataclass(frozen=True)
class BetaBinomial:
    """Each column is in with one shared probability, which has a Beta(`a`, `b`) prior.

    Examples
    --------
    >>> bs.BetaBinomial.expecting(5, of=100)
    BetaBinomial(a=1.0, b=19.0, max_size=None)
    """

    a: float
    b: float
    max_size: int | None = None

    def __post_init__(self) -> None:
        positive_number("a", self.a)
        positive_number("b", self.b)
        _check_cap(self.max_size)

    @classmethod
    def expecting(cls, size: float, of: int, max_size: int | None = None) -> BetaBinomial:
        """The prior with a = 1 that expects `size` columns out of `of`, before any cap."""
        if positive_number("size", size) >= of:
            raise InputError(f"The expected size must be below the {of:,} columns, not {size}.")
        return cls(1.0, (of - size) / size, max_size)

    def bind(self, columns: pd.Index) -> SubsetPrior:
        """The tables for these columns."""
        sizes = np.arange(len(columns) + 1)
        return _exchangeable(betaln(self.a + sizes, self.b + sizes[::-1]), self.max_size)


Prior = FixedSize | Uniform | Bernoulli | BetaBinomial

EXPECTED_SIZE = 5
"""What the default prior expects, or half of the columns if they are fewer than twice this."""


def default_prior(p: int, max_size: int | None = None) -> BetaBinomial:
    """For p columns. It learns the size, and corrects for the number of columns."""
    return BetaBinomial.expecting(min(EXPECTED_SIZE, p / 2), of=p, max_size=max_size)


_SHARE_FOR_PRODUCTS = 0.5
"""Of the degrees of freedom. It gives Hill et al.'s cap of 4 columns on their 35 rows."""


def cap_with_interactions(p: int, freedom: int) -> int | None:
    """The default prior's largest size, where k columns bring 2^k - 1 terms; None if all p fit.

    Terms that use up the degrees of freedom fit any y, so the data cannot count against them.
    """
    cap = max(1, int(np.log2(_SHARE_FOR_PRODUCTS * freedom + 1)))
    return cap if cap < p else None
