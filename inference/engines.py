"""The one rule that chooses an engine, and fitting by an engine's name."""

from math import comb
from typing import Any, Literal

from bayesieve.inference.enumeration.limits import visited_sizes
from bayesieve.inference.results.posterior import Posterior
from bayesieve.models.checks import one_of
from bayesieve.models.model import Regression

type Engine = Literal["auto", "exact", "sample"]

_QUICK = 2**24
"""This many plain subsets take under a second, as the sampler does on a small problem."""

_COST_OF_A_LEARNED_G, _COST_OF_KNOWLEDGE, _COST_OF_A_PRODUCT = 2, 8, 6
"""How many times dearer each makes a subset; the last for each column beyond two."""

_COST_OF_TERMS = 2**12
"""The same for terms of several columns, whose subsets are fitted one by one."""


def resolve(model: Regression, engine: Engine) -> Engine:
    """The engine to use. "auto" enumerates a linear model if that takes about a second."""
    one_of("engine", engine, ("auto", "exact", "sample"))
    if engine != "auto":
        return engine
    if not model.family.is_conjugate or model.factors:
        return "sample"
    work = 0
    for size in visited_sizes(model):
        cost = _COST_OF_A_LEARNED_G if model.slab.is_learned else 1
        cost *= _COST_OF_KNOWLEDGE if model.scores else 1
        cost *= _COST_OF_A_PRODUCT ** max(size - 2, 0) if model.interactions else 1
        cost *= 1 if model.design.terms.is_plain else _COST_OF_TERMS
        work += cost * comb(len(model.columns), size)
        if work > _QUICK:
            return "sample"
    return "exact"


def fit(model: Regression, engine: Engine, random_seed: int, **sampling: Any) -> Posterior:
    """Fit on one core, with no progress bar. Only the sampler reads the seed and `sampling`."""
    if resolve(model, engine) == "exact":
        from bayesieve.inference.enumeration.exact import exact

        return exact(model, cores=1, progressbar=False)
    from bayesieve.inference.sampling.sample import sample

    return sample(model, cores=1, progressbar=False, random_seed=random_seed, **sampling)
