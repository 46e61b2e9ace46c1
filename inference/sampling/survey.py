"""The pass over all columns from which proposals are learned. It is only an approximation."""

from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import density
from bayesieve.inference.kernels.compile import interpreted
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import NONE, State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import column_runs

_LEAST_LEFTOVER = 1e-5
"""Below this share of a column's sum of squares, single precision cannot tell what is left."""


class Survey(NamedTuple):
    """Every column, tried in some open slots."""

    evidence: Floats  # (slots, p): its approximate log Bayes factor; -inf if it cannot enter
    leftover: Floats  # (p,): as in `Proposal`; 0 if it is dependent
    curvature: Floats  # (p,): likewise
    weights: Floats  # (n,): each row's curvature


class _Products(NamedTuple):
    """Of θ's D columns with all p, and the log-likelihood's slope in each of those. All times φ."""

    plain: Floats  # (D, p)
    weighted: Floats  # (D, p)
    squares: Floats  # (p,): weighted
    slopes: Floats  # (p,)


def survey(
    target: Target, weights: Floats, state: State, places: Ints, tables: Tables | None
) -> Survey:
    """Try every column in an empty slot, and in place of the selected ones at these places.

    The log posterior is taken as quadratic around the state. `weights` are the rows' typical
    curvatures, times φ.
    """
    k, size, noise, ridge = len(target.companions), state.size[0], state.noise[0], 1 / state.g[0]
    rows = np.append(target.columns + np.arange(k), state.subset[:size])
    theta = np.append(state.nuisance[target.companions], state.beta[:size])
    design, (slope, curve) = target.table[rows], np.empty((2, len(weights)))
    density.log_likelihood(target, state, density.linear_predictor(target, state), slope, curve)

    gram, precision = design[k:] @ design[k:].T, np.zeros((len(rows), len(rows)))
    precision[:k, :k] = noise * interpreted(density.companion_precision)(target, state)
    precision[k:, k:] = ridge * gram
    by_gram, by_metric = _whitener(gram), _whitener((design * weights) @ design.T + precision)
    step = by_metric @ (noise * design @ slope - precision @ theta)
    own_gram, own_metric = np.linalg.norm(by_gram, axis=0), np.linalg.norm(by_metric, axis=0)[k:]
    lost = np.append(0, (theta + step @ by_metric)[k + places] / own_metric[places])

    def tried(products: _Products) -> tuple[Floats, Floats, Floats]:
        plain = by_gram @ products.plain[k:]
        cross = by_metric @ products.weighted + ridge * by_metric[:, k:] @ products.plain[k:]
        slopes = products.slopes - ridge * theta[k:] @ products.plain[k:] - step @ cross
        leftover = 1 - np.einsum("dp,dp->p", plain, plain)
        curvature = products.squares + ridge - np.einsum("dp,dp->p", cross, cross)

        # Opening a slot frees the direction that only its column spans. An empty one frees none.
        freed, freed_plain = np.zeros((2, 1 + len(places), len(slopes)))
        freed[1:] = (by_metric[:, k + places] / own_metric[places]).T @ cross
        freed_plain[1:] = (by_gram[:, places] / own_gram[places]).T @ plain
        left, curves = leftover + freed_plain**2, curvature + freed**2
        enters = (left > _LEAST_LEFTOVER) & (curves > ridge * left)
        left, curves = np.where(enters, left, 1), np.where(enters, curves, 1)
        fit = (slopes + lost[:, None] * freed) ** 2 / (noise * curves)
        evidence = np.where(enters, (fit + np.log(ridge * left / curves)) / 2, -np.inf)
        return evidence, leftover * enters[0], curvature * enters[0]

    evidence: Floats
    leftover: Floats
    curvature: Floats
    if tables is None or not target.family.quadratic:
        evidence = np.empty((1 + len(places), target.columns))
        leftover, curvature = np.empty((2, target.columns))
        for some in column_runs(target.columns):
            products = _from_the_rows(target.single[some], design, weights, noise * slope)
            evidence[:, some], leftover[some], curvature[some] = tried(products)
    else:
        evidence, leftover, curvature = tried(_from_the_tables(target, tables, state, rows, theta))
    leftover[rows[k:]], curvature[rows[k:]] = own_gram**-2, own_metric**-2
    return Survey(evidence, leftover, curvature, curve)


def _whitener(matrix: Floats) -> Floats:
    """The inverse of the lower Cholesky factor, with a ridge against rounding."""
    ridge = np.diag(1e-10 * matrix.diagonal() + np.finfo(float).tiny)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrix + ridge)))


def _from_the_rows(single: Floats, design: Floats, weights: Floats, slope: Floats) -> _Products:
    unit = float(np.abs(slope).max()) or 1.0
    if np.ptp(weights) < _LEAST_LEFTOVER:
        found = np.vstack([design, slope / unit]).astype(np.float32) @ single.T
        squares = np.full(len(single), weights[0])
        return _Products(
            found[:-1], weights[0] * found[:-1], squares, unit * found[-1].astype(float)
        )
    found = np.vstack([design, design * weights, slope / unit]).astype(np.float32) @ single.T
    squares = np.einsum("pn,pn,n->p", single, single, weights.astype(np.float32))
    plain, weighted = np.split(found[:-1], 2)
    return _Products(plain, weighted, squares, unit * found[-1].astype(float))


def _from_the_tables(
    target: Target, tables: Tables, state: State, rows: Ints, theta: Floats
) -> _Products:
    """For a Gaussian response."""
    p, gram = target.columns, tables.gram[rows, : target.columns]
    slopes = tables.moments[:p] - theta @ gram + tables.anchor @ gram[: len(tables.anchor)]
    if tables.factor != NONE:
        start, end = target.factors.effects[tables.factor : tables.factor + 2]
        slopes -= tables.loadings[:p] @ state.nuisance[start:end]
    return _Products(gram, gram, tables.gram.diagonal()[:p], slopes)
