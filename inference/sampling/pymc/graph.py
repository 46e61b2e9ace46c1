"""Read a user's PyMC graph, and refuse it unless β can be integrated out of it."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.shape import SpecifyShape

from bayesieve.models.checks import Floats, InputError, listing
from bayesieve.models.families import as_family
from bayesieve.models.families.base import Family
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term

_FAR_FROM_ONE = 10
"""A response whose spread is this many times off does not go with a prior in units of 1."""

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


def observation_of(term: Term, model: pm.Model) -> Observation:
    """The one likelihood that the term enters."""

    def refusal(reason: str) -> InputError:
        return InputError(
            f"The coefficients of {term.subset.name.removesuffix('_subset')!r} cannot be "
            f"integrated out: {reason}. A selection term must be added, as it is, to the mean of "
            "one observed pm.Normal or bs.Probit."
        )

    def uses(*graphs: Tensor) -> bool:
        """Whether the graphs read the term, other than through another random variable."""
        return not {term.subset, term.beta}.isdisjoint(ancestors(graphs, model.basic_RVs))

    def is_added(variable: Tensor) -> bool:
        if variable is term.effect or variable.owner is None:
            return variable is term.effect
        op, inputs = variable.owner.op, variable.owner.inputs
        carriers, scalar = [x for x in inputs if uses(x)], getattr(op, "scalar_op", None)
        keeps = isinstance(op, ViewOp | SpecifyShape) or isinstance(scalar, ps.Add | ps.Identity)
        subtracts_from = isinstance(scalar, ps.Sub) and not uses(inputs[1])
        return (keeps or subtracts_from) and len(carriers) == 1 and is_added(carriers[0])

    if term.subset not in model.free_RVs or term.beta not in model.free_RVs:
        raise InputError(COPIED_MODEL)
    others = [rv for rv in model.basic_RVs if rv not in (term.subset, term.beta)]
    if term.model.slab.is_learned:
        readers = [rv.owner.inputs for rv in others if rv is not term.g] + [model.potentials]
        if any(term.g in ancestors(graphs, model.basic_RVs) for graphs in readers):
            raise InputError(
                f"Only the term's coefficients may depend on {term.g.name!r}, or the step would "
                "ignore it. Choose g's prior with bs.selection(..., g=)."
            )
    users = [rv for rv in others if uses(*rv.owner.inputs)] + list(filter(uses, model.potentials))
    if any(user.name.endswith("_unobserved") for user in users):
        raise refusal("the response has missing values; drop those rows")
    if len(users) != 1 or users[0] not in model.observed_RVs:
        raise refusal(f"it enters {listing(user.name for user in users) or 'no likelihood'}")
    observed = users[0]
    if hasattr(observed.tag, "family"):  # one of our own distributions
        family, mean, sigma = as_family(observed.tag.family), observed.tag.eta, pt.constant(1.0)
    elif isinstance(observed.owner.op, NormalRV):
        family, (mean, sigma) = as_family("gaussian"), observed.owner.op.dist_params(observed.owner)
    else:
        raise refusal(f"{observed.name!r} is a {observed.owner.op.name} variable")
    if uses(sigma):
        raise refusal(f"it enters the sigma of {observed.name!r}")
    if not is_added(mean):
        raise refusal("it is scaled, indexed or transformed on its way to the mean")
    if not all(sigma.type.broadcastable):
        raise refusal(f"the sigma of {observed.name!r} is not one number for all rows")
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


def checked_response(term: Term, observation: Observation) -> Floats:
    """What the likelihood observes now, if it fits the term."""
    observed, n = observation.observed, len(term.model.X)
    response = np.array(observation.response.eval(), float)
    if response.shape != (n,):
        raise InputError(f"{observed.name!r} has the shape {response.shape}, but X has {n:,} rows.")
    labels, rows = getattr(observed.tag, "rows", None), term.model.X.index
    if (
        term.model.design.labelled
        and labels is not None
        and not labels.equals(rows)
        and labels.isin(rows).all()
    ):
        raise InputError(
            f"{observed.name!r} has the rows of X in another order, and a PyMC model matches by "
            "position. Pass y.loc[X.index]."
        )
    unscaled = observation.family.has_sigma and term.scale is None
    if unscaled and not 1 / _FAR_FROM_ONE < response.std() < _FAR_FROM_ONE:
        raise InputError(
            f"{observed.name!r} has a standard deviation of {response.std():.3g}, but the prior of "
            "the coefficients is in units of 1. Pass the scale of the noise: "
            "bs.selection(..., sigma=sigma)."
        )
    return response
