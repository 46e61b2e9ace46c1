"""Which engine fits a model, and with what settings."""

from argparse import Namespace
from typing import Any

import bayesieve as bs
from bayesieve.inference import engines
from bayesieve.inference.results.posterior import Posterior
from bayesieve.models.checks import InputError, whole_number
from bayesieve.models.model import Regression

_SAMPLER_OPTIONS = ("precision", "time_limit", "draws", "tune", "chains")


def run_options(options: Namespace) -> dict[str, Any]:
    """What either engine takes from the command line."""
    if options.seed is not None:
        whole_number("--seed", options.seed, 0)
    given = {"cores": options.cores, "random_seed": options.seed, "progressbar": not options.quiet}
    return {name: value for name, value in given.items() if value is not None}


def sampler_options(options: Namespace) -> dict[str, Any]:
    """What only the sampler takes."""
    return {name: v for name in _SAMPLER_OPTIONS if (v := getattr(options, name)) is not None}


def run(model: Regression, options: Namespace) -> Posterior:
    """Fit the model with the engine asked for, or else with the quicker one."""
    given = sampler_options(options)
    shared = run_options(options) | {"checkpoint": options.checkpoint}
    engine = engines.resolve(model, options.engine or ("sample" if given else "auto"))
    if engine == "exact" and given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} is for --engine sample.")
    post: Posterior = getattr(bs, engine)(model, **given, **shared)
    return post
