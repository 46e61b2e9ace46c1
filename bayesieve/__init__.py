"""Bayesian variable selection for PyMC, with inclusion probabilities you can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesieve import datasets
from bayesieve.inference.posterior import Posterior
from bayesieve.models.base import BEFORE_PYMC
from bayesieve.models.checks import BayesieveWarning, InputError
from bayesieve.models.data import standardize_within
from bayesieve.models.effects import RandomEffect
from bayesieve.models.knowledge import MRF, PathwayCount, PathwayDistance
from bayesieve.models.linear import Linear
from bayesieve.models.priors import Bernoulli, BetaBinomial, FixedSize, Uniform
from bayesieve.models.probit import ProbitMixed

if TYPE_CHECKING:
    from bayesieve import plots
    from bayesieve.inference.classification import confusion
    from bayesieve.inference.compare import compare
    from bayesieve.inference.enumeration.exact import exact
    from bayesieve.inference.refit import refit
    from bayesieve.inference.sampling.moves import PublishedMoves
    from bayesieve.inference.sampling.sample import sample
    from bayesieve.inference.sampling.step import SelectionStep
    from bayesieve.inference.sampling.term import from_pymc, selection
    from bayesieve.inference.storage import load
    from bayesieve.inference.validation import cross_validate
    from bayesieve.io.gene_sets import read_gmt
    from bayesieve.io.geo import read_geo
    from bayesieve.io.networks import read_edges, read_sif
    from bayesieve.io.tables import read_table
    from bayesieve.models.distributions import Probit
    from bayesieve.report import write_report

__all__ = [
    "MRF",
    "BayesieveWarning",
    "Bernoulli",
    "BetaBinomial",
    "FixedSize",
    "InputError",
    "Linear",
    "PathwayCount",
    "PathwayDistance",
    "Posterior",
    "Probit",
    "ProbitMixed",
    "PublishedMoves",
    "RandomEffect",
    "SelectionStep",
    "Uniform",
    "compare",
    "confusion",
    "cross_validate",
    "datasets",
    "exact",
    "from_pymc",
    "load",
    "plots",
    "read_edges",
    "read_geo",
    "read_gmt",
    "read_sif",
    "read_table",
    "refit",
    "sample",
    "selection",
    "standardize_within",
    "write_report",
]

# Loaded on first use, so that `import bayesieve` needs neither PyMC, numba nor matplotlib.
_LAZY = {
    "exact": "inference.enumeration.exact",
    "sample": "inference.sampling.sample",
    "PublishedMoves": "inference.sampling.moves",
    "compare": "inference.compare",
    "selection": "inference.sampling.term",
    "from_pymc": "inference.sampling.term",
    "SelectionStep": "inference.sampling.step",
    "Probit": "models.distributions",
    "refit": "inference.refit",
    "confusion": "inference.classification",
    "cross_validate": "inference.validation",
    "load": "inference.storage",
    "read_table": "io.tables",
    "read_gmt": "io.gene_sets",
    "read_sif": "io.networks",
    "read_edges": "io.networks",
    "read_geo": "io.geo",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("bayesieve.plots")
    if name in _LAZY:
        return getattr(import_module(f"bayesieve.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'bayesieve' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


BEFORE_PYMC.append(lambda: __getattr__("SelectionStep"))
