"""The log density of a user's model, as a function of one term's value in each row."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import toposort

from bayesieve.inference.sampling.pymc.dependence import (
    coefficients,
    dependents,
    read_inputs,
    rebuilt,
)
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term

ETA = "the term, by row"
"""The name in a point of what stands for the term."""


@dataclass(frozen=True, eq=False)
class Factors:
    """The model's log densities and potentials but the term's own prior, in value variables.

    The predictor is the last linear function of the term through which all its influence passes,
    such as `intercept + effect + u[group]`.
    """

    eta: Tensor  # (n,): stands for the term
    slot: Tensor  # stands for the predictor in `by_name`
    predictor: Tensor  # a function of `eta`
    by_name: dict[str, Tensor]
    scale: Tensor  # of the term's prior


def factors_of(term: Term, model: pm.Model) -> Factors:
    """The model, cut at the term's predictor."""
    eta, predictor = pt.dvector(ETA, shape=(len(term.model.X),)), _predictor(term, model)
    slot = predictor.type("predictor")
    by_name = log_densities(term, model, {term.effect: eta} | {predictor: slot})
    predictor = rebuilt([predictor], {term.effect: eta})[0]
    scale = pt.as_tensor(1.0 if term.scale is None else term.scale, dtype="float64")
    predictor, scale = model.replace_rvs_by_values([predictor, scale])
    return Factors(eta, slot, predictor, by_name, scale)


def log_densities(
    term: Term, model: pm.Model, replacements: dict[Tensor, Tensor]
) -> dict[str, Tensor]:
    """PyMC's own log densities, elementwise and with their Jacobians, after the replacements."""
    old = [*model.basic_RVs, *model.potentials]
    new = dict(zip(old, rebuilt(old, replacements), strict=True))
    known = {
        "rvs_to_values": {new[rv]: model.rvs_to_values[rv] for rv in model.basic_RVs},
        "rvs_to_transforms": {new[rv]: model.rvs_to_transforms[rv] for rv in model.basic_RVs},
    }
    others = [rv for rv in model.basic_RVs if getattr(rv.tag, "term", None) is not term]
    logs = transformed_conditional_logp([new[rv] for rv in others], **known)
    if model.potentials:
        logs += replace_rvs_by_values([new[potential] for potential in model.potentials], **known)
    return {
        variable.name: pt.as_tensor(log, allow_xtensor_conversion=True)
        for variable, log in zip([*others, *model.potentials], logs, strict=True)
    }


def _predictor(term: Term, model: pm.Model) -> Tensor:
    ends = [*model.basic_RVs, *model.potentials]
    nodes, varying, predictor = list(toposort(ends)), dependents(ends, [term.effect]), term.effect
    while predictor not in ends:
        readers = [node for node in nodes if predictor in read_inputs(node)]
        if len(readers) != 1 or coefficients(readers[0], varying, mixing=False) is None:
            break
        if readers[0].out in ends:
            break
        predictor = readers[0].out
    return predictor
