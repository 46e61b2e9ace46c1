"""The exact posterior weights of any listed subsets, however many the model has in all."""

import numpy as np

from bayesieve.inference.enumeration.integrals import integrator
from bayesieve.inference.enumeration.quadrature import Quadrature
from bayesieve.inference.enumeration.strength import Tilt
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.base import Regression
from bayesieve.models.checks import Floats, Ints

POINTS = 256
"""Per subset and replicate, where the evidence is an integral. Its error is then about 1%."""


def weigh(
    model: Regression, subsets: Ints, tilt: Tilt | None = None, points: int = POINTS
) -> tuple[Floats, Floats]:
    """The probability of each sorted, padded subset given that it is one of these; and its error."""
    method = integrator(model)
    if isinstance(method, Quadrature):
        found = method.integrate(subsets)
    else:
        found = method.integrate(subsets, points, np.random.default_rng(0))
    prior, used = model.subset_prior, subsets >= 0
    logs = found["log_evidence"] + prior.by_size[used.sum(axis=1)]
    logs += np.where(used, prior.by_column[subsets], 0).sum(axis=1)
    if tilt is not None and tilt.strength:
        score = model.scores[tilt.source]
        logs += tilt.strength * np.array([score.of(row[row >= 0]) for row in subsets])
    weights, variance = np.exp(logs - log_sum_exp(logs)), found.get("variance", 0.0)
    parts = weights**2 * variance
    return weights, np.sqrt(parts * (1 - weights) ** 2 + (parts.sum() - parts) * weights**2)
