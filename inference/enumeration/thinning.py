"""A few weighted items that stand for many: the heavy as they are, and a sample of the rest."""

import numpy as np

from bayesieve.models.checks import Floats, Ints

NEGLIGIBLE = 1e-13
"""The total probability that an exact average may skip."""


def thinned(weights: Floats, unit: float, offset: float) -> tuple[Ints, Floats]:
    """Positions and new weights. Those under `unit` are sampled systematically, without bias."""
    heavy = weights >= unit
    edges = np.where(heavy, 0, weights).cumsum()
    sampled = edges.searchsorted(np.arange(offset * unit, edges[-1], unit), "right")
    kept = np.append(np.flatnonzero(heavy), sampled[sampled < len(edges)])
    return kept, np.maximum(weights[kept], unit)


def at_most(weights: Floats, count: int) -> tuple[Ints, Floats]:
    """`thinned` to about `count` with the same total. If no more matter, they are all kept."""
    total = weights.sum()
    kept = np.flatnonzero(weights > NEGLIGIBLE * total / len(weights))
    shares = weights[kept]
    if len(kept) > count:
        ordered = np.sort(shares)
        units = ordered.cumsum()[::-1][:count] / (count - np.arange(count))
        which, shares = thinned(shares, units[np.argmax(units >= ordered[::-1][:count])], 0.5)
        kept = kept[which]
    if len(kept):
        shares = shares * (total / shares.sum())
    return kept, shares
