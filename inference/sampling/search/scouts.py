"""Ways to a promising subset of a pool, by least squares. Subsets are positions in the pool."""

import numpy as np
from scipy.linalg import blas, lapack

from bayesieve.inference.kernels import linalg
from bayesieve.inference.sampling.search.pool import Pool
from bayesieve.models.checks import Array, Floats, Ints

LEAST_LEFTOVER = 1e-8
"""Scouts pass over a column of which the others leave less, to keep their algebra stable."""

_PATIENCE = 3
"""Forward selection stops after this many columns in a row that do not pay for themselves."""

_KEPT = 0.75
"""The share of its columns that a step of sparse learning keeps. Less is quicker, and blinder."""

_FEWEST_STEPS = 6
"""Of sparse learning. The weights need a few to tell a total from its parts."""

_LEAST_NOISE = 1e-3
"""Its noise stays above this share of the response's squares, so that each ridge is solvable."""

_SLIGHT_RIDGE = 1e-3
"""In elimination, on columns of length 1: just enough to tame those that are nearly dependent."""


def forward(pool: Pool, allowed: Ints, most: int, cost: float) -> Ints:
    """Add the column that explains most, while columns gain more log evidence than `cost`."""
    residual, leftover = pool.response.copy(), np.zeros(len(pool.columns))
    leftover[allowed] = pool.squares[allowed]
    basis, slopes = np.empty((most, len(residual))), pool.moments.copy()
    chosen: list[int] = []
    misses = 0
    while len(chosen) < most and misses < _PATIENCE and leftover.max() > LEAST_LEFTOVER:
        gain = slopes**2 / np.where(leftover > LEAST_LEFTOVER, leftover, np.inf)
        best, known = int(gain.argmax()), basis[: len(chosen)]
        if not gain[best] > 0:
            break
        pays = pool.samples * gain[best] > 2 * cost * (residual @ residual)
        misses = 0 if pays else misses + 1
        vector = pool.whitened[best] - known @ pool.whitened[best] @ known
        vector /= np.linalg.norm(vector)
        overlap, explained = pool.whitened @ vector, vector @ residual
        residual -= explained * vector
        slopes -= explained * overlap
        leftover -= overlap**2
        basis[len(chosen)] = vector
        chosen.append(best)
    return np.array(chosen, np.int64)


def sparse_learning(pool: Pool, allowed: Ints, most: int) -> Ints:
    """The `most` columns that reweighted ridge regression keeps, the most needed first.

    Each column has a prior variance of its own, which MacKay's rule moves towards the most
    evidence (Tipping 2001). It starts from all columns at once, so it sees those that matter only
    together. The weakest are dropped at each step, which makes the later steps cheap.
    """
    active = allowed[pool.squares[allowed] > LEAST_LEFTOVER]
    if not len(active) or not pool.response.any():
        return active[:most]
    design: Array = pool.in_single(active, np.sqrt(pool.squares[active]))
    y = (pool.response / np.linalg.norm(pool.response)).astype(np.float32)
    variances, noise, steps = np.full(len(active), 1 / len(active)), 0.1 / pool.samples, 0
    gram = None
    while len(active) > most or steps < _FEWEST_STEPS:
        if gram is None and len(active) <= len(y):
            gram = (design @ design.T).astype(float)
        if gram is None:
            mean, used = _ridge_by_rows(design, y, variances, noise)
        else:
            mean, used = _ridge_by_columns(gram, design @ y, variances, noise)
        residual = y - mean.astype(np.float32) @ design
        noise = residual @ residual / max(pool.samples - used.sum(), 1)
        noise = max(noise, _LEAST_NOISE / pool.samples)
        variances = mean**2 / np.maximum(used, 1e-12) + 1e-12
        kept = np.argsort(-variances, kind="stable")[: max(most, int(_KEPT * len(active)))]
        active, design, variances, steps = active[kept], design[kept], variances[kept], steps + 1
        if gram is not None:
            gram = gram[kept][:, kept]
    return active


def elimination(pool: Pool, allowed: Ints, most: int) -> Ints:
    """The `most` columns that least squares on all of them keeps, by their z-scores.

    With hardly any ridge, it sees columns that matter by a slight difference among them.
    """
    active = allowed[pool.squares[allowed] > LEAST_LEFTOVER]
    lengths = np.sqrt(pool.squares[active])
    gram, moments = pool.gram(active) / np.outer(lengths, lengths), pool.moments[active] / lengths
    while len(active) > most:
        mean, used = _ridge_by_columns(gram, moments, np.ones(len(active)), _SLIGHT_RIDGE)
        squared_z = mean**2 / np.maximum(1 - used, 1e-12)
        kept = np.argsort(-squared_z, kind="stable")[: max(most, int(_KEPT * len(active)))]
        active, gram, moments = active[kept], gram[kept][:, kept], moments[kept]
    return active


def _ridge_by_rows(
    design: Floats, y: Floats, variances: Floats, noise: float
) -> tuple[Floats, Floats]:
    """Each coefficient's mean, and the degree of freedom that it uses: by an n by n system."""
    roots = np.sqrt(variances / noise).astype(np.float32)
    scaled = design * roots[:, None]
    covariance = blas.ssyrk(1.0, scaled.T, lower=1).astype(float)
    covariance[np.diag_indices(len(y))] += 1 + 1e-6 * covariance.diagonal().max()
    factor = lapack.dpotrf(covariance, lower=1, overwrite_a=1)[0]
    inverse = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0].astype(np.float32)
    white = blas.strmm(1.0, inverse, scaled.T, lower=1, overwrite_b=1).T
    return (roots * (white @ (inverse @ y))).astype(float), np.vecdot(white, white).astype(float)


def _ridge_by_columns(
    gram: Floats, moments: Floats, variances: Floats, noise: float
) -> tuple[Floats, Floats]:
    """The same, by a system as large as the columns."""
    roots = np.sqrt(variances / noise)
    precision = gram * roots * roots[:, None]
    precision[np.diag_indices(len(roots))] += 1 + 1e-6 * precision.diagonal()
    factor = lapack.dpotrf(np.asarray(precision.T, np.float64), lower=1, overwrite_a=1)[0]
    inverse = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    mean = roots * (inverse @ (roots * moments) @ inverse)
    return mean, 1 - np.einsum("ij,ij->j", inverse, inverse)


def backward(pool: Pool, subset: Ints) -> tuple[Ints, Floats]:
    """Drop the least needed column again and again.

    Returns the columns in the order in which they lasted, and the share of the response that the
    first k of them leave, for k from 0 on. A slight ridge lets dependent columns go first.
    """
    inverse = np.linalg.inv(pool.gram(subset) + LEAST_LEFTOVER * np.eye(len(subset)))
    coefficients, total = inverse @ pool.moments[subset], pool.response @ pool.response
    order, losses = np.empty(len(subset), np.int64), np.empty(len(subset))
    linalg.eliminate(np.ascontiguousarray(inverse), coefficients, order, losses)
    explained = np.append(0, losses[::-1].cumsum()) / max(total, 1e-300)
    return subset[order[::-1]], np.maximum(1 - explained, 1e-12)
