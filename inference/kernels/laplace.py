"""The normal approximation to the posterior of one subset's coefficients.

θ holds the companions' coefficients, then β. Everything else stays as it is in the state. Nothing
here reads the state's own θ, so a move may propose from the approximation.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import add_factor, companion_precision, log_likelihood
from bayesieve.inference.kernels.types import State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import DEPENDENT

_MOST_STEPS, _MOST_HALVINGS = 30, 30
"""Of Newton's method. Separated classes take about a dozen steps."""

_CONVERGED = 0.02
"""A squared step, in standard deviations, after which the mode is near enough for a proposal."""


class Laplace(NamedTuple):
    """N(mode, H⁻¹), and what it takes to evaluate the exact density."""

    rows: Ints  # of θ's columns in the table
    rest: Floats  # (n,): the part of η that θ leaves
    precision: Floats  # of θ's prior
    log_slab_constant: float  # log |β's prior precision| / 2; -inf for dependent columns
    mode: Floats
    factor: Floats  # of H
    eta: Floats  # (n,): these three are at the last θ that was evaluated
    slope: Floats
    curve: Floats


@hot
def log_kernel(target: Target, state: State, fit: Laplace, theta: Floats) -> float:
    """The log-likelihood less θ'Pθ / 2, with P the prior precision."""
    linalg.copy(fit.eta, fit.rest)
    linalg.combine(fit.eta, 1.0, theta, target.table, fit.rows)
    total = log_likelihood(target, state, fit.eta, fit.slope, fit.curve)
    for t in range(len(theta)):
        total -= 0.5 * theta[t] * linalg.dot(fit.precision[t], theta)
    return total


@kernel
def _at_zero(target: Target, state: State, subset: Ints, g: float) -> Laplace:
    k, d, n = len(target.companions), len(subset), len(target.offset)
    rows, precision = np.empty(k + d, np.int64), np.zeros((k + d, k + d))
    companions, gram = companion_precision(target, state), np.empty((d, d))
    for t in range(k):
        rows[t] = target.columns + t
        linalg.copy(precision[t, :k], companions[t])
    linalg.copy(rows[k:], subset)
    linalg.gram(target.table, subset, gram)
    ridge = 1 / (g * state.noise[0])
    for t in range(d):
        for other in range(t, d):
            precision[k + t, k + other] = precision[k + other, k + t] = ridge * gram[t, other]
    linalg.cholesky(gram, d)
    constant = linalg.log_root_determinant(gram, d) + 0.5 * d * math.log(ridge)
    for t in range(d):
        if not gram[t, t] ** 2 > DEPENDENT:
            constant = -math.inf
    rest = target.offset.copy()
    for f in range(len(target.factors.codes)):
        if not target.factors.companion[f]:
            add_factor(rest, 1.0, target.factors, f, state.nuisance)
    return Laplace(
        rows=rows,
        rest=rest,
        precision=precision,
        log_slab_constant=constant,
        mode=np.zeros(k + d),
        factor=np.zeros((k + d, k + d)),
        eta=np.empty(n),
        slope=np.empty(n),
        curve=np.empty(n),
    )


@kernel
def approximate(
    target: Target, state: State, subset: Ints, g: float, start: Floats
) -> tuple[Laplace, float]:
    """The approximation, by Newton's method; and `log_kernel` at its mode.

    θ starts at 0, but for the first entries that `start` gives. A move must give none.
    """
    fit = _at_zero(target, state, subset, g)
    linalg.copy(fit.mode[: len(start)], start)
    if fit.log_slab_constant == -math.inf:
        return fit, -math.inf
    size = len(fit.rows)
    step, trial = np.empty(size), np.empty(size)
    height = log_kernel(target, state, fit, fit.mode)
    for _ in range(_MOST_STEPS):
        linalg.cross(target.table, fit.rows, fit.slope, step)
        linalg.weighted_gram(target.table, fit.rows, fit.curve, fit.factor)
        for t in range(size):
            step[t] -= linalg.dot(fit.precision[t], fit.mode)
            linalg.add(fit.factor[t, t:], 1.0, fit.precision[t, t:])
        linalg.cholesky(fit.factor, size)
        linalg.solve_transposed(fit.factor, step)
        last = target.family.quadratic or linalg.dot(step, step) < _CONVERGED
        linalg.solve(fit.factor, step)
        for halvings in range(_MOST_HALVINGS):
            linalg.copy(trial, fit.mode)
            linalg.add(trial, 0.5**halvings, step)
            new_height = log_kernel(target, state, fit, trial)
            if new_height >= height or last:
                linalg.copy(fit.mode, trial)
                height = new_height
                break
        if last:
            break
    return fit, height


@hot
def place(target: Target, state: State, subset: Ints, theta: Floats) -> None:
    """Put a subset and its θ in the state."""
    k = len(target.companions)
    for t in range(k):
        state.nuisance[target.companions[t]] = theta[t]
    state.size[0] = len(subset)
    linalg.copy(state.subset[: len(subset)], subset)
    linalg.copy(state.beta[: len(subset)], theta[k:])
