"""The exact posterior weights of any listed subsets, however many the model has in all."""

import numpy as np

from bayesieve.inference.averaging import Weighting, log_ratio
from bayesieve.inference.enumeration.integrals import integrator_for
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.model import Regression

_POINTS = 256
"""Per subset and replicate, where the evidence is an integral. Its error is then about 1%."""


def weigh(
    model: Regression, subsets: Ints, weighting: Weighting | None = None
) -> tuple[Floats, Floats]:
    """The probability of each sorted, padded subset among these, and its error."""
    columns = model.design.terms.columns(subsets)
    found = integrator_for(model, columns).integrate(columns, _POINTS, np.random.default_rng(0))
    prior, used = model.subset_prior, subsets >= 0
    logs = found.log_evidence + prior.by_size[used.sum(axis=1)]
    logs += np.where(used, prior.by_column[subsets], 0).sum(axis=1)
    logs[~model.design.terms.allows(subsets)] = -np.inf
    if weighting is not None and model.scores:
        scores = [
            np.array([model.scores[source].of(row[row >= 0]) for row in subsets])
            for source in weighting.sources
        ]
        logs += log_ratio(weighting, scores)
    weights = np.exp(logs - log_sum_exp(logs))
    parts = weights**2 * found.variance
    return weights, np.sqrt(parts * (1 - weights) ** 2 + (parts.sum() - parts) * weights**2)
