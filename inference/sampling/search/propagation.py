"""A scout for many signals among more columns than rows.

Expectation propagation with one variance for all columns (Rangan, Schniter and Fletcher's VAMP)
alternates a ridge regression with a spike-and-slab estimate of each coefficient. Where the noise
is small it recovers more signals than sparse learning does, and it costs less.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, logit

from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.inference.sampling.search.scouts import LEAST_LEFTOVER
from bayesieve.models.checks import Ints

_ROUNDS, _DAMPING = 50, 0.7
"""Each round costs two passes over the pool, and moves its estimate by this share of the way."""

_SIGNALS_PER_ROW, _NOISE = 1 / 3, 0.01
"""What it assumes: about as many signals as could be found, and this share of the squares left."""

_EDGE = 1e-6
"""Shares of a variance stay this far from 0 and 1."""


def propagation(pool: Pool, most: int) -> Ints:
    """The `most` columns with the largest estimates. The pool has more columns than rows."""
    lengths = np.sqrt(np.maximum(pool.squares, LEAST_LEFTOVER))
    design, (count, rows) = (
        (pool.whitened / lengths[:, None]).astype(np.float32),
        pool.whitened.shape,
    )
    values, axes = eigh(design.T @ design, driver="evd")  # NumPy's would use double precision
    values, y = np.maximum(values, 0), pool.response / (np.linalg.norm(pool.response) or 1.0)
    rate = _SIGNALS_PER_ROW * rows / count
    slab, mean, variance = 1 / (rate * count), np.zeros(count), 1 / count
    for _ in range(_ROUNDS):
        # What the data say of each coefficient, apart from its own prior: N(estimate, error).
        gains = variance / (variance * values + _NOISE / rows)
        residual = (y - mean.astype(np.float32) @ design).astype(np.float32)
        step = design @ (axes @ (gains * (residual @ axes)).astype(np.float32))
        learned = float(np.clip(gains @ values / count, _EDGE, 1 - _EDGE))
        estimate, error = mean + step / learned, variance * (1 - learned) / learned

        # What its prior adds to that, as the next round's N(mean, variance).
        shrink = slab / (slab + error)
        chance = expit(logit(rate) + (np.log1p(-shrink) + shrink * estimate**2 / error) / 2)
        posterior = chance * shrink * estimate
        spread = chance * (shrink * error + (shrink * estimate) ** 2) - posterior**2
        left = float(np.clip(spread.mean() / error, _EDGE, 1 - _EDGE))
        mean += _DAMPING * ((posterior - left * estimate) / (1 - left) - mean)
        variance += _DAMPING * (error * left / (1 - left) - variance)
        if not _EDGE**2 < variance < 1 / _EDGE:  # solved; or running away, on correlated columns
            break
    return np.argsort(-np.abs(estimate), kind="stable")[:most]
