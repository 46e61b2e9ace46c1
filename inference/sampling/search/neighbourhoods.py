"""A scout for columns that matter only beside the few that are most like them.

A total that holds a little more than its parts is one: what it adds shows only beside all of them.
"""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.inference.sampling.search.scouts import LEAST_LEFTOVER
from bayesieve.models.checks import Floats, Ints

_NEIGHBOURS, _NEIGHBOURLY = 5, 0.35
"""A column is regressed on this many others, if the closest has this correlation with it."""

_ROUNDING = 1e-5
"""Of correlations in single precision."""


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """For each column of a pool that has neighbours."""

    unit: Floats  # (P, rows): the pool's columns at length 1
    sets: Ints  # (H, 1 + neighbours): the column, then its neighbours
    recipes: Floats  # (H, 1 + neighbours): the weights that make what they leave of it, at length 1
    added_rows: float  # that the pool's rows stand for, beyond their number

    @classmethod
    def of(cls, pool: Pool) -> Neighbourhoods:
        """It costs one Gram matrix of the pool."""
        lengths = np.sqrt(np.maximum(pool.squares, LEAST_LEFTOVER))
        unit = pool.in_single(np.arange(len(lengths)), lengths)
        correlations = unit @ unit.T
        np.fill_diagonal(correlations, 0)
        closest = np.maximum(correlations.max(axis=1), -correlations.min(axis=1))
        own = np.flatnonzero(closest > _NEIGHBOURLY)
        likeness, sets = np.abs(correlations[own]), own[:, None]
        for _ in range(min(_NEIGHBOURS, len(unit) - 1)):
            likeness[np.arange(len(own)), sets[:, -1]] = -1
            sets = np.column_stack([sets, likeness.argmax(axis=1)])
        np.fill_diagonal(correlations, 1 + _ROUNDING)
        first = np.linalg.inv(correlations[sets[:, :, None], sets[:, None]].astype(float))[:, 0]
        return cls(unit, sets, first / np.sqrt(np.abs(first[:, :1])), pool.samples - unit.shape[1])

    def hiding(self, directions: Floats, least: float, count: int) -> Ints:
        """The sets whose column gains most z² beside its neighbours, if that is over `least`.

        `directions` are orthonormal rows, such as a residual at length 1. Their z² add up.
        """
        rows = directions.shape[1]
        z: Floats = self.unit[:, :rows] @ directions.T.astype(np.float32)
        z = z * np.sqrt(rows + self.added_rows)
        beside = np.vecmat(self.recipes, z[self.sets])
        gain = (beside**2 - z[self.sets[:, 0]] ** 2).sum(axis=1)
        best = np.argsort(-gain, kind="stable")[:count]
        return np.asarray(self.sets[best[gain[best] > least]])
