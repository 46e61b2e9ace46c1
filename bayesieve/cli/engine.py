"""Which engine fits a model, and with what settings."""

from argparse import Namespace
from math import comb
from typing import Any

import bayesieve as bs
from bayesieve.inference.posterior import Posterior
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError, whole_number

_SAMPLER_OPTIONS = ("precision", "time_limit", "draws", "tune", "chains")


def run_options(options: Namespace) -> dict[str, Any]:
    """What either engine takes from the command line."""
    if options.seed is not None:
        whole_number("--seed", options.seed, 0)
    given = {"cores": options.cores, "random_seed": options.seed, "progressbar": not options.quiet}
    return {name: value for name, value in given.items() if value is not None}


def run(model: Regression, options: Namespace) -> Posterior:
    """Fit the model with the engine asked for, or else with the quicker one."""
    given = {name: v for name in _SAMPLER_OPTIONS if (v := getattr(options, name)) is not None}
    shared = run_options(options) | {"checkpoint": options.checkpoint}
    engine = options.engine or ("exact" if _is_small(model) and not given else "sample")
    if engine == "exact" and given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} is for --engine sample.")
    post: Posterior = getattr(bs, engine)(model, **given, **shared)
    return post


def _is_small(model: Regression) -> bool:
    """Whether enumeration takes no longer than sampling would."""
    if not isinstance(model, bs.Linear) or model.factors:
        return False
    if model.sizes[-1] > (5 if model.interactions else 22):
        return False
    count = sum(comb(len(model.columns), size) for size in model.sizes)
    plain = not (model.interactions or model.scores or isinstance(model.g, str))
    return count <= (10**7 if plain else 10**6)
