"""Draws of a coefficient given that its column is in, for columns too rare to be drawn often."""

import numpy as np

from bayesieve.inference.enumeration.evidence.integrator import Integrator
from bayesieve.inference.results.effect_sizes import Included
from bayesieve.models.checks import Floats, Ints

_WANTED, _WANTED_IF_DEAR = 16_000, 4_000
"""Draws of each column. They put an end of a 95% interval within 0.02, or 0.04, of an SD."""

_COLUMNS_IN_FULL, _FEWEST = 16, 500
"""More columns than this share the draws of so many, down to the fewest each."""

_SAME_MASS, _ENOUGH_SUBSETS = 1e-4, 50
"""Weighted subsets stand for a column if they hold its whole probability to within this share,
or else, being a sample, if so many of them hold the column."""


def topped_up(
    included: Included,
    pip: Floats,
    support: tuple[Ints, Floats],
    integrator: Integrator,
    rng: np.random.Generator,
) -> Included:
    """`included`, with further draws for each column that has few.

    `support` holds weighted subsets that stand for the posterior.
    """
    subsets, weights = support
    holding = {}
    for column in np.unique(subsets[subsets >= 0]).tolist():
        rows = np.flatnonzero((subsets == column).any(axis=1))
        is_whole = abs(weights[rows].sum() - pip[column]) <= _SAME_MASS * pip[column]
        if is_whole or len(rows) >= _ENOUGH_SUBSETS:
            holding[column] = rows
    most = _WANTED_IF_DEAR if integrator.is_random else _WANTED
    wanted = max(_FEWEST, most * _COLUMNS_IN_FULL // max(len(holding), _COLUMNS_IN_FULL))
    lacking = np.maximum(wanted - np.bincount(included.columns, minlength=len(pip)), 0)
    columns = np.repeat(list(holding), lacking[list(holding)]).astype(np.intp)
    if not len(columns):
        return included
    chosen = [
        rng.choice(rows, lacking[column], p=weights[rows] / weights[rows].sum())
        for column, rows in holding.items()
    ]
    draws = integrator.draws(subsets[np.concatenate(chosen)], rng)
    # A subset that was drawn for one column is no fair draw for the others in it.
    return included.joined(Included(columns, draws.beta[draws.subset == columns[:, None]]))
