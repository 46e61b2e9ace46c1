"""Scouts for two columns that matter only together, among any number of columns.

Two near-twins may explain y by their difference, and two columns by their product, while neither
does alone. Among many more columns than rows, no ridge regression sees either.
"""

import numpy as np

from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import blocks, column_runs

MOST_FOR_PRODUCTS = 5000
"""The search of all products is quadratic, so it covers no more columns than this."""

_PLANES = 64
"""Random planes, whose sides make one 64-bit code a column."""

_SORTINGS = 12
"""Each finds a twin of correlation 0.95 among 20,000 columns about a third of the time."""

_LEAST_LEFTOVER = 1e-5
"""Below this, 1 - r² is lost in single precision."""


def by_difference(design: Floats, residual: Floats, count: int) -> tuple[Ints, Floats]:
    """(count, 2): the near-twins that explain most beyond the better of the two; and how much."""
    partner, correlation = _near_twins(design)
    own = design @ residual.astype(design.dtype)
    is_weaker = np.abs(own) < np.abs(own[partner])
    weaker = np.where(is_weaker, own, own[partner])
    stronger = np.where(is_weaker, own[partner], own)
    leftover = np.maximum(1 - correlation**2, _LEAST_LEFTOVER)
    gain = (weaker - correlation * stronger) ** 2 / leftover
    best = np.argsort(-gain, kind="stable")[:count]
    return np.column_stack([best, partner[best]]), gain[best]


def _near_twins(design: Floats) -> tuple[Ints, Floats]:
    """Each column's likely nearest neighbour, and their correlation, in time linear in p.

    Near-twins fall on the same side of most random planes, so sorting by side puts them together.
    """
    (p, n), rng = design.shape, np.random.default_rng(0)
    planes = rng.standard_normal((_PLANES, n), np.float32)
    sides = np.hstack([planes @ design[some].T > 0 for some in column_runs(p)])
    codes = np.packbits(sides.T.copy(), axis=1).view(np.uint64)[:, 0]
    partner, distance = np.arange(p), np.full(p, _PLANES)
    for turn in np.linspace(0, _PLANES, _SORTINGS, endpoint=False).astype(np.uint64):
        turned = codes << turn | codes >> (np.uint64(_PLANES) - turn)
        turned = np.minimum(turned, ~turned)  # x and -x are alike
        order = np.argsort(turned)
        apart = np.bitwise_count(turned[order[1:]] ^ turned[order[:-1]])
        for one, other in ((order[1:], order[:-1]), (order[:-1], order[1:])):
            closer = apart < distance[one]
            partner[one[closer]], distance[one[closer]] = other[closer], apart[closer]
    products = [np.vecdot(design[some], design[partner[some]]) for some in blocks(p, 8 * n)]
    return partner, np.concatenate(products)


def by_product(standardised: Floats, residual: Floats) -> Ints:
    """The two columns whose product explains most."""
    best, pair, squares = 0.0, np.arange(2), standardised**2
    for some in blocks(len(standardised), len(standardised)):
        share = (standardised[some] * residual @ standardised.T) ** 2
        share = np.triu(share / np.maximum(squares[some] @ squares.T, 1e-9), some.start + 1)
        row, column = np.unravel_index(np.argmax(share), share.shape)
        if share[row, column] > best:
            best, pair = float(share[row, column]), np.array([some.start + row, column])
    return pair
