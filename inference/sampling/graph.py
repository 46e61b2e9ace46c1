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

from bayesieve.models.checks import InputError, listing
from bayesieve.models.distributions import Tensor
from bayesieve.models.terms import Term

COPIED_MODEL = (
    "The selection step cannot sample this model, because it is a copy (as from pm.do, pm.observe "
    "or freeze_dims_and_data). Build it directly."
)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """response ~ Normal(term + offset, sigma), or Probit with a response of ±1."""

    response: Tensor
    probit: bool
    offset: Tensor
    sigma: Tensor


def likelihood_of(term: Term, model: pm.Model) -> Likelihood:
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
    users = [rv for rv in others if uses(*rv.owner.inputs)] + list(filter(uses, model.potentials))
    if any(user.name.endswith("_unobserved") for user in users):
        raise refusal("the response has missing values; drop those rows")
    if len(users) != 1 or users[0] not in model.observed_RVs:
        raise refusal(f"it enters {listing(user.name for user in users) or 'no likelihood'}")
    observed = users[0]
    probit = hasattr(observed.tag, "probit_mean")
    if not probit and not isinstance(observed.owner.op, NormalRV):
        raise refusal(f"{observed.name!r} is a {observed.owner.op.name} variable")
    mean, sigma = observed.tag.probit_mean if probit else None, pt.constant(1.0)
    if not probit:
        mean, sigma = observed.owner.op.dist_params(observed.owner)
    if uses(sigma):
        raise refusal(f"it enters the sigma of {observed.name!r}")
    if not is_added(mean):
        raise refusal("it is scaled, indexed or transformed on its way to the mean")
    if not all(sigma.type.broadcastable):
        raise refusal(f"the sigma of {observed.name!r} is not one number for all rows")
    values = model.rvs_to_values[observed]
    response, n = np.array(values.eval(), float), len(term.model.X)
    if response.shape != (n,):
        raise InputError(f"{observed.name!r} has the shape {response.shape}, but X has {n:,} rows.")
    labels, rows = getattr(observed.tag, "rows", None), term.model.X.index
    if (
        term.model.labelled
        and labels is not None
        and not labels.equals(rows)
        and labels.isin(rows).all()
    ):
        raise InputError(
            f"{observed.name!r} has the rows of X in another order, and a PyMC model matches by "
            "position. Pass y.loc[X.index]."
        )
    if not probit and term.scale is None and not 0.1 < response.std() < 10:
        raise InputError(
            f"{observed.name!r} has a standard deviation of {response.std():.3g}, but the prior of "
            "the coefficients is in units of 1. Pass the scale of the noise: "
            "bs.selection(..., sigma=sigma)."
        )
    offset = (
        graph_replace(mean, {term.effect: pt.zeros(n)}) if mean is not term.effect else pt.zeros(n)
    )
    return Likelihood(2 * values - 1 if probit else values, probit, offset, sigma.sum())
