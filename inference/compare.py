"""`bs.compare`: one result against another, in units of their errors."""

import numpy as np
import pandas as pd

from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError


def compare(mcmc: SampledPosterior, exact: ExactPosterior) -> pd.DataFrame:
    """Sampled inclusion probabilities beside exact ones, with z-scores from both errors.

    Returns the columns mcmc, exact, mcse and z. A right sampler has z like standard normal draws;
    `bs.plots.comparison` draws the table.

    A chain that met a rare event too seldom also underestimates its own error. So mcse is at
    least what the exact probability implies at the chain's effective sample size. With
    knowledge, the exact values are those at the source and strength that the sampler chose.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.iloc[:40, 1:], cells.iloc[:40, 0])
    >>> table = bs.compare(bs.sample(model, random_seed=1), bs.exact(model))
    >>> bool(table["z"].abs().max() < 4)
    True
    """
    if not isinstance(mcmc, SampledPosterior) or not isinstance(exact, ExactPosterior):
        raise InputError("compare takes the result of bs.sample first, then that of bs.exact.")
    if set(mcmc.pip.index) != set(exact.pip.index):
        raise InputError("The two results are for different columns.")
    ours, theirs = mcmc.model, exact.model
    same = ours.g == theirs.g and ours.sizes == theirs.sizes
    if isinstance(ours, Regression):  # a term of the user's own model has no response of its own
        same = same and np.array_equal(np.sort(ours.response), np.sort(theirs.response))
    if not same or ours.interactions != theirs.interactions:
        raise InputError("The two results differ in their response, sizes, g or interactions.")
    for source, row in mcmc.knowledge.iterrows():
        if row["chosen"] and source in exact.knowledge.index:
            exact = exact.with_strength(str(source), row["strength"])
    truth, truth_error = exact.pip[mcmc.pip.index], exact.mcse[mcmc.pip.index]
    ess = pd.Series(mcmc.arrays["ess"], truth.index)
    typical = ess.median() if ess.notna().any() else len(mcmc.arrays["g"])
    mcse = np.maximum(mcmc.mcse, np.sqrt(truth * (1 - truth) / ess.fillna(typical)))
    z = (mcmc.pip - truth) / np.hypot(mcse, truth_error)
    return pd.DataFrame({"mcmc": mcmc.pip, "exact": truth, "mcse": mcse, "z": z})
