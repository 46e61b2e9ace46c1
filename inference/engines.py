"""Fitting by an engine's name, for code that fits many models on the user's behalf."""

from math import comb
from typing import Any, Literal

from bayesieve.inference.posterior import Posterior
from bayesieve.models.base import Regression
from bayesieve.models.checks import one_of
from bayesieve.models.linear import Linear

type Engine = Literal["auto", "exact", "sample"]


def resolve(model: Regression, engine: Engine) -> Engine:
    """The engine to use. "auto" enumerates a linear model if that takes about a second."""
    one_of("engine", engine, ("auto", "exact", "sample"))
    if engine != "auto":
        return engine
    if not isinstance(model, Linear) or model.factors:
        return "sample"
    left = 2**16 if isinstance(model.g, str) else 2**22
    for size in model.sizes:
        left -= comb(len(model.columns), size) * (
            4 ** max(size - 3, 0) if model.interactions else 1
        )
        if left < 0:
            return "sample"
    return "exact"


def fit(model: Regression, engine: Engine, random_seed: int, **sampling: Any) -> Posterior:
    """Fit on one core, with no progress bar. Only the sampler reads the seed and `sampling`."""
    if resolve(model, engine) == "exact":
        from bayesieve.inference.enumeration.exact import exact

        return exact(model, cores=1, progressbar=False)
    from bayesieve.inference.sampling.sample import sample

    return sample(model, cores=1, progressbar=False, random_seed=random_seed, **sampling)
