"""Estimating a column from the few others that are most correlated with it."""

import numpy as np

from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.projection import blocks, unit_rows

MOST_NEIGHBOURS = 30
"""Of one column. Further ones repeat what these say, and cost the square of their number."""

_LEAST_RIDGE = 1e-8
"""Keeps exact twins among the neighbours from making the system singular."""


def estimate(
    training: Floats,
    weights: Floats,
    targets: Ints,
    sources: Ints,
    new: Floats,
    known: Array | None = None,
) -> Floats:
    """(targets, m): each target's value in m new rows, by ridge regression on its neighbours.

    A neighbour is a source whose correlation with the target is beyond what the best of so many
    unrelated columns would reach. A target without one gets 0. The ridge is that of a prior under
    which all neighbours together explain as much as the best one does.

    `training` is (p, n) and centred, and `new` is (p, m) on the same scale. `known` is
    (targets, n): where each target was observed. Elsewhere its training value must be 0.
    """
    found = np.zeros((len(targets), new.shape[1]))
    if not len(sources):
        return found
    roots, most = np.sqrt(weights), min(MOST_NEIGHBOURS, len(sources))
    pool = training[sources] * roots
    length = np.linalg.norm(pool, axis=1)
    pool, scaled = unit_rows(pool), new[sources] / np.where(length > 0, length, np.inf)[:, None]
    for block in blocks(len(targets), max(len(sources), most * max(len(roots), new.shape[1])) // 4):
        own = training[targets[block]] * roots
        seen = np.ones(own.shape, bool) if known is None else known[block]
        count = (seen @ weights)[:, None]
        likeness = np.abs(unit_rows(own) @ pool.T) * (targets[block, None] != sources)
        near = np.argpartition(-likeness, most - 1, axis=1)[:, :most]
        likeness = np.take_along_axis(likeness, near, axis=1)
        by_chance = np.tanh(np.sqrt(2 * np.log(2 * len(sources)) / np.maximum(count - 3, 1)))
        is_real = likeness > by_chance
        design = pool[near] * is_real[:, :, None] * seen[:, None]
        best = np.maximum(likeness.max(axis=1, keepdims=True), by_chance) ** 2
        ridge = is_real.sum(axis=1, keepdims=True) * (1 - best) / (best * count)
        gram = design @ design.mT + np.maximum(ridge, _LEAST_RIDGE)[:, :, None] * np.eye(most)
        slopes = np.linalg.solve(gram, design @ own[:, :, None])
        found[block] = (slopes.mT @ scaled[near])[:, 0]
    return found
