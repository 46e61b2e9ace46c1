"""The tables of inner products that the tabled moves read, where they are worth their cost."""

import threading
import weakref
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import NONE, Target
from bayesieve.inference.sampling.blas import one_blas_thread
from bayesieve.models.checks import Floats
from bayesieve.models.projection import blocks

_ALWAYS_TABLED, _MOST_TABLED, _COLUMNS_PER_ROW = 2000, 6000, 2.5
"""Columns. A table of 2,000 takes 32 MB. A larger one takes at most 2.5 times as much as X does,
and beyond 6,000 it takes longer to fill than a run takes without it."""

_FEWEST_ROWS = 1000
"""For a family that needs an expansion. On fewer, that is poor, and a pass over them is cheap."""

_GROUPED = 0.5
"""The share of a column's squares that lies between the groups of small factors, to be grouped."""

_TINY = 1e-300
"""In place of the squares of an effect that no row has."""

_FIRST_BATCH = 4.0
"""Moves. Tuning finds the length that suits."""


class Expansion(NamedTuple):
    """The log-likelihood as -Σ w(z - η)² / 2φ. Without rows, a chain makes no tabled moves."""

    weights: Floats  # (n,)
    response: Floats  # (n,): z, with the offset
    batch: float = _FIRST_BATCH  # how many moves share one correction

    @classmethod
    def of(cls, target: Target) -> Expansion:
        """The Gaussian likelihood is its own. Any other has none, until a pilot run finds one."""
        if target.family.quadratic and target.learns_noise and _can_table(target):
            return cls(np.ones(len(target.offset)), target.family.data[0])
        return cls(np.empty(0), np.empty(0))


def _can_table(target: Target) -> bool:
    """Products, terms and several large factors need the moves that pass over the rows."""
    (p, n), factors = target.single.shape, target.factors
    large = np.diff(factors.terms)[~factors.companion].sum()
    is_plain = not (len(target.standardised) or len(target.layout) or target.saturates)
    fits = p <= _ALWAYS_TABLED or p <= min(_MOST_TABLED, _COLUMNS_PER_ROW * n)
    return bool(is_plain and fits and large <= 1)


def wants_an_expansion(target: Target) -> bool:
    """Whether tabled moves would pay in a family that is not Gaussian."""
    return not target.family.quadratic and len(target.offset) >= _FEWEST_ROWS and _can_table(target)


_KEPT: dict[int, Tables] = {}
_LOCK = threading.Lock()


def tables_of(target: Target, expansion: Expansion) -> Tables:
    """All chains of a process share them, for as long as the target's columns are in memory."""
    response: Floats = expansion.response - target.offset
    anchor: Floats = np.empty(0)
    key = id(target.table)
    if target.family.quadratic:  # α and δ are flat, so they may be measured from anywhere
        response, anchor = without_the_fixed(target, response)
    with _LOCK:
        if key not in _KEPT:
            weakref.finalize(target.table, _KEPT.pop, key)
        elif np.array_equal(_KEPT[key].response, response):
            return _KEPT[key]
        with one_blas_thread():
            _KEPT[key] = _filled(target, expansion.weights, response, anchor)
        return _KEPT[key]


def without_the_fixed(target: Target, response: Floats) -> tuple[Floats, Floats]:
    """A response less its regression on α and δ; and their coefficients."""
    fixed = target.table[target.columns :][: target.factors.effects[0]]
    coefficients = np.linalg.solve(fixed @ fixed.T, fixed @ response)
    return response - coefficients @ fixed, coefficients


def random_design(target: Target, which: Iterable[int]) -> sparse.csr_array:
    """(effects, n): Z', for these factors."""
    factors, n = target.factors, len(target.offset)
    parts = [sparse.csr_array((0, n))]
    for f in which:
        design = factors.design[factors.terms[f] : factors.terms[f + 1]]
        terms, rows = np.indices(design.shape)
        cells = design.ravel(), ((factors.codes[f] * len(design) + terms).ravel(), rows.ravel())
        parts.append(sparse.csr_array(cells, (np.diff(factors.effects)[f], n)))
    return sparse.csr_array(sparse.vstack(parts))


def _filled(target: Target, weights: Floats, response: Floats, anchor: Floats) -> Tables:
    table, factors, n = target.table, target.factors, len(weights)
    metric = gram = table @ table.T
    if not target.family.quadratic:
        metric = np.zeros_like(gram)
        for rows in blocks(n, len(table) // 8):  # so that no second copy of X is made
            scaled = table[:, rows] * np.sqrt(weights[rows])
            metric += scaled @ scaled.T
    large = np.flatnonzero(~factors.companion).tolist()
    Z = random_design(target, large)
    weighted, loadings = Z * weights, np.empty((len(table), Z.shape[0]))
    for some in blocks(len(table), n) if large else ():
        loadings[some] = (weighted @ table[some].T).T
    small = slice(target.columns + factors.effects[0], None)
    squares = metric.diagonal().copy()
    between = (metric[:, small] ** 2 / np.maximum(squares[small], _TINY)).sum(axis=1)
    return Tables(
        gram=gram,
        metric=metric,
        squares=squares,
        is_grouped=between > _GROUPED * squares,
        moments=table @ (weights * response),
        total=float(weights @ response**2),
        loadings=loadings,
        level_weights=Z**2 @ weights,
        level_moments=weighted @ response,
        factor=large[0] if large else NONE,
        weights=weights,
        response=response,
        anchor=anchor,
    )
