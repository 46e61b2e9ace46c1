from . import datasets, plots
from .inference.compare import compare
from .inference.enumeration.exact import exact
from .inference.refit.fit import refit
from .inference.results.classification import confusion
from .inference.results.posterior import Posterior
from .inference.sampling.moves import PublishedMoves
from .inference.sampling.pymc.step import SelectionStep
from .inference.sampling.pymc.term import from_pymc, selection
from .inference.sampling.sample import sample
from .inference.sensitivity import sensitivity
from .inference.validation import cross_validate
from .io.gene_sets import read_gmt
from .io.geo import read_geo
from .io.networks import read_edges, read_sif
from .io.tables import read_table
from .model import Linear, Model, ProbitMixed
from .models.checks import BayesieveWarning, InputError
from .models.effects import RandomEffect
from .models.inputs.studies import standardize_within
from .models.knowledge import MRF, PathwayCount, PathwayDistance
from .models.priors import Bernoulli, BetaBinomial, FixedSize, Uniform
from .models.pymc.probit import Probit
from .report import write_report
from .saved.loading import load

__all__ = [
    "MRF",
    "BayesieveWarning",
    "Bernoulli",
    "BetaBinomial",
    "FixedSize",
    "InputError",
    "Linear",
    "Model",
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
    "sensitivity",
    "standardize_within",
    "write_report",
]
