"""The design with interactions, as an orthonormal basis."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.linalg import add, copy, dot
from bayesieve.inference.kernels.types import Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.design import DEPENDENT


@kernel
def _extend(basis: Floats, count: int) -> int:
    """Make row `count` orthonormal to the rows before it; the new count, if it adds to them."""
    vector = basis[count]
    left = dot(vector, vector)
    for _ in range(2):
        before = left
        for t in range(count):
            add(vector, -dot(vector, basis[t]), basis[t])
        left = dot(vector, vector)
        if left > 0.01 * before:  # little cancelled, so one pass was accurate
            break
    if left <= DEPENDENT:
        return count
    for i in range(len(vector)):
        vector[i] /= math.sqrt(left)
    return count + 1


@kernel
def product_basis(target: Target, subset: Ints) -> Floats:
    """(rank, n): a basis of all products of the subset, without the intercept and W.

    The span S of the products and the constant grows by S + x·S with each column x. So the work
    stays below n vectors a column, however many products there are.
    """
    n, covariates = len(target.offset), len(target.covariate_basis)
    span = np.full((min(n, 1 << min(len(subset), 30)) + 1, n), 1 / math.sqrt(n))
    count = 1
    for column in subset:
        for t in range(count):
            if count < n:
                for i in range(n):
                    span[count, i] = span[t, i] * target.standardised[column, i]
                count = _extend(span, count)
    if not covariates:
        return span[1:count]
    basis, rank = np.empty((covariates + count, n)), covariates
    for t in range(covariates):
        copy(basis[t], target.covariate_basis[t])
    for t in range(1, count):
        copy(basis[rank], span[t])
        rank = _extend(basis, rank)
    return basis[covariates:rank]
