"""Bayesian variable selection for PyMC, with inclusion probabilities you can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesieve import datasets
from bayesieve.inference.posterior import Posterior
from bayesieve.models.checks import BayesieveWarning, InputError
from bayesieve.models.data import standardize_within
from bayesieve.models.effects import RandomEffect
from bayesieve.models.knowledge import MRF, PathwayCount, PathwayDistance
from bayesieve.models.linear import Linear
from bayesieve.models.priors import Bernoulli, BetaBinomial, FixedSize, Uniform
from bayesieve.models.probit import ProbitMixed

# Loaded on first use, so that `import bayesieve` needs neither PyMC, numba nor matplotlib.
_LAZY = {
    "exact": "inference.enumeration.exact",
    "sample": "inference.sampling.sample",
    "compare": "inference.compare",
    "selection": "inference.sampling.term",
    "from_pymc": "inference.sampling.term",
    "SelectionStep": "inference.sampling.step",
    "Probit": "models.distributions",
    "refit": "inference.refit",
    "confusion": "inference.classification",
    "cross_validate": "inference.validation",
    "load": "inference.storage",
    "read_table": "tables",
    "read_gmt": "readers",
    "read_sif": "readers",
    "read_edges": "readers",
    "read_geo": "readers",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("bayesieve.plots")
    if name in _LAZY:
        return getattr(import_module(f"bayesieve.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'bayesieve' has no attribute {name!r}")
