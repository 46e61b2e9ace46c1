"""What the neighbours of a draw say of each column, for a Gaussian response.

The columns are split into clusters of like ones. Take a base B that is the draw, or the draw less
one column of j's cluster C. Its term for j is p(B + j) / (p(B) + Σ p(B + c) over c in C), and the
sum of these terms has j's inclusion probability as its mean. For a column with no like one that is
its probability given all the others. Twins share their slot exactly, in every draw.

α, δ, β and σ are integrated out. g, the random effects and their variances are the draw's.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.elementary import exp, log
from bayesieve.inference.kernels.types import NONE
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT, PERFECT

_LARGEST_ODDS = 500.0
"""Of a neighbour over its draw, on the log scale. Only a chain that is stuck would see more."""

_DEPENDENT = -math.inf
"""In place of what a subset of dependent columns explains."""


class Columns(NamedTuple):
    """The m columns whose terms are wanted, cluster by cluster, and the H that the draws hold."""

    wanted: Ints  # (m,)
    starts: Ints  # (m,): where each one's cluster starts among them
    ends: Ints  # (m,): and ends
    place: Ints  # (p,): of a column in `wanted`, or NONE
    row: Ints  # (p,): of a held column in `cross`
    cross: Floats  # (H, m): inner products
    gram: Floats  # (p, p) or more, if there is a table of all inner products; else empty
    table: Floats  # (p, n) or more: X̃
    squares: Floats  # (p,): 1, or 0 for a constant column
    moments: Floats  # (p,): X̃'y
    loadings: Floats  # (H + m, Q): X̃'Z, for the held columns and then the wanted
    by_size: Floats  # the log prior; -inf for a size that is not allowed, and for -1
    by_column: Floats
    freedom: float  # the number of Gaussian terms in a draw's total


class _Draw(NamedTuple):
    total: float  # the response's sum of squares, and that of U over its prior variance
    explained: float
    g: float
    power: float


@hot
def _to_odds(draw: _Draw, more: Floats, log_priors: Floats, shift: float) -> None:
    """Turn how much more each subset explains than the draw into its odds over the draw.

    Its log prior odds are its entry of `log_priors`, plus `shift`. `_DEPENDENT` becomes 0.
    """
    least, rest = PERFECT * draw.total, 1 / (1 + draw.g)
    here = max(draw.total - draw.explained, least) + draw.explained * rest
    for j in range(len(more)):
        explained = draw.explained + more[j]
        there = max(draw.total - explained, least) + explained * rest
        odds = exp(min(log_priors[j] + shift - draw.power * log(there / here), _LARGEST_ODDS))
        more[j] = 0.0 if more[j] == _DEPENDENT else odds


@hot
def _whiten(columns: Columns, subset: Ints, factor: Floats, loadings: Floats, places: Ints) -> None:
    """Fill in the factor R of the subset's Gram matrix, and R⁻ᵀ times its rows of `cross`.

    `places` counts up from 0.
    """
    if len(columns.gram):
        for t in range(len(subset)):
            for other in range(t, len(subset)):
                factor[t, other] = columns.gram[subset[t], subset[other]]
    else:
        linalg.gram(columns.table, subset, factor)
    linalg.cholesky(factor, len(subset))
    for t in range(len(subset)):
        own = loadings[t]
        linalg.copy(own, columns.cross[columns.row[subset[t]]])
        for earlier in range(t):  # the lower triangle is free
            factor[t, earlier] = factor[earlier, t]
        linalg.combine(own, -1.0, factor[t], loadings, places[:t])
        for j in range(len(own)):
            own[j] /= factor[t, t]


@kernel
def terms(columns: Columns, subsets: Ints, g: Floats, effects: Floats, totals: Floats) -> Floats:
    """(draws, m): the sum of each wanted column's terms."""
    m, room, by_size = len(columns.wanted), subsets.shape[1], columns.by_size
    found, factor, loadings = np.empty((len(g), m)), np.empty((room, room)), np.empty((room, m))
    whitened, away, priors = np.empty(room), np.empty(room + 1), np.empty(m)
    slopes, leftover, odds, freed = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    places = np.empty(room, np.int64)
    for t in range(room):
        places[t] = t
    for j in range(m):
        priors[j] = columns.by_column[columns.wanted[j]]
    for number in range(len(g)):
        size, out = 0, found[number]
        while size < room and subsets[number, size] != NONE:
            size += 1
        subset, cost = subsets[number, :size], 0.5 * math.log1p(g[number])
        _whiten(columns, subset, factor, loadings, places)
        for t in range(size):
            taken = linalg.dot(effects[number], columns.loadings[columns.row[subset[t]]])
            whitened[t] = columns.moments[subset[t]] - taken
        linalg.solve_transposed(factor, whitened[:size])
        for j in range(m):
            slopes[j] = columns.moments[columns.wanted[j]]
            leftover[j] = columns.squares[columns.wanted[j]]
        for j in range(m if effects.shape[1] else 0):
            slopes[j] -= linalg.dot(effects[number], columns.loadings[len(columns.cross) + j])
        for t in range(size):
            linalg.add(slopes, -whitened[t], loadings[t])
            for j in range(m):
                leftover[j] -= loadings[t, j] ** 2
        explained = linalg.dot(whitened[:size], whitened)
        draw = _Draw(totals[number], explained, g[number], 0.5 * columns.freedom)

        # The draw itself is a base.
        for j in range(m):
            odds[j] = slopes[j] ** 2 / leftover[j] if leftover[j] > DEPENDENT else _DEPENDENT
        _to_odds(draw, odds, priors, by_size[size + 1] - by_size[size] - cost)
        for column in subset:
            if columns.place[column] != NONE:
                odds[columns.place[column]] = 0.0
        total = 1.0
        for j in range(m):
            if j == columns.starts[j]:
                total = 1.0
                for member in range(j, columns.ends[j]):
                    total += odds[member]
            out[j] = odds[j] / total

        # So is the draw less each column, which frees the direction that only that one spans.
        for slot in range(size):
            own = columns.place[subset[slot]]
            if own == NONE:
                continue
            start, end = columns.starts[own], columns.ends[own]
            for t in range(size):
                away[t] = t == slot
            linalg.solve_transposed(factor, away[:size])
            length = math.sqrt(linalg.dot(away[:size], away))
            lost, part = linalg.dot(away[:size], whitened) / length, freed[: end - start]
            for j in range(len(part)):
                part[j] = 0.0
            for t in range(slot, size if len(part) > 1 else 0):
                linalg.add(part, away[t] / length, loadings[t, start:])
            lefts, gains = leftover[start:], slopes[start:]
            for j in range(len(part)):
                left = lefts[j] + part[j] ** 2
                more = (gains[j] + part[j] * lost) ** 2 / left - lost**2
                part[j] = more if left > DEPENDENT else _DEPENDENT
            _to_odds(draw, part, priors[start:], -priors[own])
            part[own - start] = 1.0  # the draw itself, whatever the rounding
            away[0], away[1] = -(lost**2), -priors[own]  # the base alone
            _to_odds(draw, away[:1], away[1:], by_size[size - 1] - by_size[size] + cost)
            total = away[0]
            for j in range(len(part)):
                total += part[j]
            linalg.add(out[start:end], 1 / total, part)
    return found
