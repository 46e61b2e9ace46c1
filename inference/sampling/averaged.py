"""What draws under averaged knowledge say of its sources, and of the error in its constants."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from bayesieve.inference.averaging import Average, log_ratio
from bayesieve.inference.kernels.scores import every_score
from bayesieve.inference.kernels.types import PriorTables
from bayesieve.models.checks import Floats, Ints

CHAINS_SHARE = 0.95
"""Of the precision. It leaves 0.3 of it, in quadrature, for the error of the prior's constants."""


def summarise(average: Average, prior: PriorTables, subsets: Ints) -> tuple[Floats, Floats]:
    """Each source's probability; and the error that the constants give each column's.

    `subsets` are the padded draws, and `prior` holds every score.
    """
    # Draws with the same scores have the same weight under any constants.
    drawn = every_score(prior, np.ascontiguousarray(subsets, np.int64))
    distinct, which, counts = np.unique(drawn, axis=0, return_inverse=True, return_counts=True)
    scores = list(distinct.T)
    log_mass = np.log(counts) - log_ratio(average, scores)
    probabilities = average.probabilities(scores, [log_mass] * len(scores))

    assert average.jackknife is not None
    draw, slot = np.nonzero(subsets >= 0)
    columns, kinds, pips = subsets[draw, slot], which[draw], []
    for log_weight in average.jackknife:
        shares = softmax(log_mass + log_ratio(replace(average, log_weight=log_weight), scores))
        pips.append(np.bincount(columns, (shares / counts)[kinds], len(prior.by_column)))
    return probabilities, np.sqrt((len(pips) - 1) * np.var(pips, axis=0))
