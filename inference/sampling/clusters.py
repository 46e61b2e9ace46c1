"""Clusters of columns that can stand in for each other. Any leave the posterior as it is."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import NONE, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import column_runs

_ALIKE, _LEAST_LEADER, MOST_LEADERS = 0.5, 0.02, 400
"""A cluster is the columns that have this correlation with a leader of this probability."""

_RIVALS, _ENOUGH_DRAWS = -0.25, 4000
"""Two clusters are merged if their counts in up to these many draws correlate by less than this."""


def clusters_of(
    target: Target, tables: Tables | None, pip: Floats, most: int = MOST_LEADERS
) -> Ints:
    """(p,): the leader of each column's cluster, or NONE. No two leaders are alike."""
    clusters, leaders = np.full(len(pip), NONE), np.argsort(-pip, kind="stable")[:most]
    leaders = leaders[pip[leaders] >= _LEAST_LEADER]
    if not len(leaders) or len(target.layout):
        return clusters
    own = target.single[leaders]
    alike = (
        np.abs(own @ own.T if tables is None else tables.gram[np.ix_(leaders, leaders)]) > _ALIKE
    )
    kept = np.ones(len(leaders), bool)
    for at in range(len(leaders)):
        if kept[at]:
            kept[at + 1 :] &= ~alike[at, at + 1 :]
    leaders = leaders[kept]
    for some in column_runs(len(pip)):
        likeness = np.abs(
            own[kept] @ target.single[some].T if tables is None else tables.gram[leaders, some]
        )
        members = np.flatnonzero(likeness.max(axis=0) > _ALIKE)
        clusters[some.start + members] = leaders[likeness[:, members].argmax(axis=0)]
    return clusters


def merged(clusters: Ints, subsets: Ints) -> Ints:
    """The same, with those made one that take each other's place in these padded draws."""
    leaders = np.unique(clusters[clusters != NONE])
    if len(leaders) < 2:
        return clusters
    subsets = subsets[:: math.ceil(len(subsets) / _ENOUGH_DRAWS)]
    number = np.where(clusters == NONE, len(leaders), leaders.searchsorted(clusters))
    held = np.append(number, len(leaders))[subsets]  # the padding is in no cluster
    cells = held + (len(leaders) + 1) * np.arange(len(subsets))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(subsets) * (len(leaders) + 1))
    covariance = np.cov(counts.reshape(len(subsets), -1)[:, :-1].T)
    spread = np.sqrt(covariance.diagonal())
    groups = connected_components(covariance < _RIVALS * np.outer(spread, spread))[1]
    firsts = np.unique(groups, return_index=True)[1]
    return np.asarray(np.append(leaders[firsts[groups]], NONE)[number])
