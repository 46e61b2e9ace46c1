"""How a term enters a user's PyMC graph, and whether β can be integrated out of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.shape import SpecifyShape

from bayesieve.models.checks import Floats, InputError, warn
from bayesieve.models.families import as_family
from bayesieve.models.families.base import Family
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term

_FAR_FROM_ONE = 10
"""A response whose spread is this many times off does not go with a prior in units of 1."""

_LOCATIONS = {
    **dict.fromkeys(["normal", "truncated_normal", "skewnormal", "laplace", "logistic"], 0),
    **dict.fromkeys(["cauchy", "gumbel"], 0),
    "t": 1,
}
"""Distributions of a measurement, by PyTensor's name, and which parameter shifts each."""

COPIED_MODEL = (
    "The selection step cannot sample this model, because it is a copy (as from pm.do, pm.observe "
    "or freeze_dims_and_data). Build it directly."
)


@dataclass(frozen=True, eq=False)
class Observation:
    """response ~ family(term + offset), with this sigma if the family has one."""

    observed: Tensor
    family: Family
    response: Tensor
    offset: Tensor
    sigma: Tensor
    g_unit: Tensor  # the kernels take g in units of sigma², and this many of those are 1 of g
    sigma_varies: bool


def refusal(term: Term, reason: str) -> InputError:
    """The error for a model in which the term cannot be sampled."""
    return InputError(
        f"The selection step cannot sample {term.subset.name.removesuffix('_subset')!r}: {reason}. "
        "The model's log density must be a sum of parts that each read the term in one row only."
    )


def readers(term: Term, model: pm.Model) -> list[Tensor]:
    """The variables and potentials that read the term. They may not read what it is made of."""
    if term.subset not in model.free_RVs or term.beta not in model.free_RVs:
        raise InputError(COPIED_MODEL)
    others = [rv for rv in model.basic_RVs if getattr(rv.tag, "term", None) is not term]
    inputs = {rv: rv.owner.inputs for rv in others} | {one: [one] for one in model.potentials}
    found = []
    for reader, graphs in inputs.items():
        read = set(ancestors(graphs, [*model.basic_RVs, term.effect]))
        if term.model.slab.is_learned and term.g in read:
            raise InputError(
                f"Only the term's coefficients may depend on {term.g.name!r}, or the step would "
                "ignore it. Choose g's prior with bs.selection(..., g=)."
            )
        if term.subset in read or term.beta in read:
            raise refusal(term, f"{reader.name!r} reads its subset or its coefficients directly")
        if term.effect in read:
            _check_order(term, reader)
            found.append(reader)
    if not found:
        raise refusal(term, "it enters no likelihood")
    return found


def observation_of(term: Term, model: pm.Model) -> Observation | None:
    """The one likelihood that the term enters, if β can be integrated out of it."""
    observed, *others = readers(term, model)
    if others or observed not in model.observed_RVs or observed.ndim != 1:
        return None
    if hasattr(observed.tag, "family"):  # one of our own distributions
        family, mean, sigma = as_family(observed.tag.family), observed.tag.eta, pt.constant(1.0)
    elif isinstance(observed.owner.op, NormalRV):
        family, (mean, sigma) = as_family("gaussian"), observed.owner.op.dist_params(observed.owner)
    else:
        return None
    if _uses(term, model, sigma) or not all(sigma.type.broadcastable):
        return None
    if not _is_added(term, model, mean):
        return None
    zeros, scale = pt.zeros(len(term.model.X)), 1.0 if term.scale is None else term.scale
    return Observation(
        observed=observed,
        family=family,
        response=model.rvs_to_values[observed],
        offset=zeros if mean is term.effect else graph_replace(mean, {term.effect: zeros}),
        sigma=sigma.sum(),
        g_unit=(scale / sigma.sum()) ** 2,
        sigma_varies=not set(model.free_RVs).isdisjoint(ancestors([sigma])),
    )


def _uses(term: Term, model: pm.Model, graph: Tensor) -> bool:
    """Whether the graph reads the term, other than through another random variable."""
    return term.effect in ancestors([graph], model.basic_RVs)


def _is_added(term: Term, model: pm.Model, variable: Tensor) -> bool:
    """Whether the variable is the term, as it is, plus what does not read it."""
    if variable is term.effect or variable.owner is None:
        return variable is term.effect
    op, inputs = variable.owner.op, variable.owner.inputs
    carriers, scalar = [x for x in inputs if _uses(term, model, x)], getattr(op, "scalar_op", None)
    keeps = isinstance(op, ViewOp | SpecifyShape) or isinstance(scalar, ps.Add | ps.Identity)
    subtracts_from = isinstance(scalar, ps.Sub) and not _uses(term, model, inputs[1])
    is_sum = (keeps and isinstance(op, Elemwise | ViewOp | SpecifyShape)) or subtracts_from
    return is_sum and len(carriers) == 1 and _is_added(term, model, carriers[0])


def _check_order(term: Term, observed: Tensor) -> None:
    labels, rows = getattr(observed.tag, "rows", None), term.model.X.index
    if (
        term.model.design.labelled
        and labels is not None
        and len(labels) == len(rows)
        and not labels.equals(rows)
        and labels.isin(rows).all()
        and term.effect in _elementwise_inputs(observed.tag.eta)
    ):
        raise InputError(
            f"{observed.name!r} has the rows of X in another order, and a PyMC model matches by "
            "position. Pass y.loc[X.index]."
        )


def _elementwise_inputs(variable: Tensor) -> Iterator[Tensor]:
    """The variable, and all that reach it with their rows in order."""
    yield variable
    if variable.owner and isinstance(variable.owner.op, Elemwise | ViewOp | SpecifyShape):
        for x in variable.owner.inputs:
            yield from _elementwise_inputs(x)


def checked_response(term: Term, observation: Observation) -> Floats:
    """What the likelihood observes now, if it fits the term."""
    observed, n = observation.observed, len(term.model.X)
    response = np.array(observation.response.eval(), float)
    if response.shape != (n,):
        raise InputError(f"{observed.name!r} has the shape {response.shape}, but X has {n:,} rows.")
    if observation.family.has_sigma and (note := _off_scale(term, observed, response.std())):
        raise InputError(note)
    return response


def warn_of_units(term: Term, model: pm.Model) -> None:
    """Warn if the term shifts a measurement whose spread is far from the prior's unit."""
    for observed in model.observed_RVs:
        nodes = [x.owner for x in ancestors(observed.owner.inputs, model.basic_RVs) if x.owner]
        for node in [observed.owner, *nodes]:  # a censored or mixed distribution is an input
            place = _LOCATIONS.get(getattr(node.op, "name", None) or "")
            if place is not None and _is_added(term, model, node.op.dist_params(node)[place]):
                response = model.rvs_to_values[observed].eval(mode="FAST_COMPILE")
                spread = np.ptp(np.quantile(response, [0.16, 0.84])) / 2  # outliers aside
                if spread > 0 and (note := _off_scale(term, observed, spread)):
                    warn([note])
                break


def _off_scale(term: Term, observed: Tensor, spread: float) -> str | None:
    if term.scale is not None or 1 / _FAR_FROM_ONE < spread < _FAR_FROM_ONE:
        return None
    return (
        f"{observed.name!r} has a standard deviation of {spread:.3g}, but the prior of the "
        "coefficients is in units of 1. Pass the scale of the noise: "
        "bs.selection(..., sigma=sigma)."
    )
