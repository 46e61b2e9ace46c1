"""A tall Gaussian problem as one with the same inner products and few more rows than columns."""

import weakref

import numpy as np
from scipy.linalg import lapack

from bayesieve.inference.kernels.types import Target
from bayesieve.inference.sampling.search.evidence import MOST_COLUMNS
from bayesieve.inference.sampling.tables import Expansion, tables_of
from bayesieve.models.checks import Floats

_FEWEST_ROWS, _ROWS_PER_COLUMN = 1000, 3
"""With fewer, the factorisation would cost about as much as it saves."""

_KEPT: dict[int, Floats] = {}


def compressed(target: Target) -> Target:
    """The target for a search: itself, or one on few rows. Its `total_weight` is still n."""
    p, n = target.single.shape
    is_tall = n >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * p) and not len(target.factors.codes)
    if not is_tall or not len((expansion := Expansion.of(target)).weights):
        return target
    tables = tables_of(target, expansion)
    if (key := id(tables.gram)) not in _KEPT:
        moments = tables.moments / np.sqrt(tables.total)
        _KEPT[key] = _root(np.block([[tables.gram, moments[:, None]], [moments, 1]]))
        weakref.finalize(tables.gram, _KEPT.pop, key, None)
    table, fixed = _KEPT[key][:-1], slice(p, p + len(tables.anchor))
    response = np.sqrt(tables.total) * _KEPT[key][-1] + tables.anchor @ table[fixed]
    return target._replace(
        table=table,
        single=table[:p].astype(np.float32),
        family=target.family._replace(data=response[None]),
        offset=np.zeros(len(response)),
    )


def _root(gram: Floats) -> Floats:
    """A with AA' = gram, by a Cholesky factorisation whose pivots let columns be dependent."""
    factor, pivots, rank, _ = lapack.dpstrf(
        gram.astype(np.float64, copy=False), lower=1, tol=np.finfo(float).eps
    )
    # Rows of zeros leave room for the largest explanation, which may take half of all rows.
    root = np.zeros((len(gram), len(gram) + 2 * min(len(gram), MOST_COLUMNS)))
    root[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    return root
