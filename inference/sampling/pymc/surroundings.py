"""The target of a term in a user's model, given the values of everything around it."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayesieve.inference.kernels.types import State, Target
from bayesieve.inference.sampling.pymc.graph import Observation
from bayesieve.inference.sampling.target import family_kernel, term_target
from bayesieve.models.checks import Floats
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term


class Surroundings(NamedTuple):
    """The values of an `Observation`'s tensors."""

    response: Floats
    offset: Floats
    sigma: float
    g_unit: float

    def target(self, base: Target) -> Target:
        """The term's target here."""
        start, first = base.slab.start + np.log(self.g_unit), base.slab.first * self.g_unit
        return base._replace(
            family=base.family._replace(data=np.array([self.response], float)),
            offset=np.array(self.offset, float),
            slab=base.slab._replace(start=float(start), first=float(first)),
        )

    def put(self, state: State, g: float) -> None:
        """Set what they decide of a chain's state. `g` is in the user's units."""
        state.latent[:] = self.response
        state.noise[0], state.g[0] = self.sigma**2, g * self.g_unit


def base_target(term: Term, observation: Observation) -> Target:
    """Without a response or an offset yet."""
    n = len(term.model.X)
    target = term_target(
        term.model, family_kernel(observation.family, np.zeros(n)), np.empty((n, 0))
    )
    return target._replace(noise_varies=observation.sigma_varies)


def _tensors(observation: Observation) -> list[Tensor]:
    return [pt.as_tensor(getattr(observation, name)).copy() for name in Surroundings._fields]


def compiled(observation: Observation, model: pm.Model, **compile_kwargs: Any) -> Any:
    """A function from a point of the sampler to the fields of `Surroundings`."""
    outputs = model.replace_rvs_by_values(_tensors(observation))
    return model.compile_fn(
        outputs, inputs=model.value_vars, on_unused_input="ignore", **compile_kwargs
    )


def at_the_last_draw(observation: Observation, model: pm.Model, idata: Any) -> Surroundings | None:
    """Of a trace's first chain; None if the trace lacks a variable that they depend on.

    The data are the trace's too, since `pm.set_data` may have changed the model's.
    """
    outputs, values = _tensors(observation)[1:], {}
    last, data = idata["posterior"].isel(chain=0, draw=-1), idata.get("constant_data", {})
    for variable in ancestors(outputs, model.free_RVs):
        if variable in model.free_RVs:
            if variable.name not in last:
                return None
            values[variable] = last[variable.name]
        elif variable in model.data_vars and variable.name in data:
            values[variable] = data[variable.name]
    if (response := idata.get("observed_data", {}).get(observation.observed.name)) is None:
        return None
    constants = {
        variable: pt.constant(value.to_numpy().astype(variable.dtype), dtype=variable.dtype)
        for variable, value in values.items()
    }
    outputs = graph_replace(outputs, constants) if constants else outputs
    return Surroundings(response.to_numpy(), *pytensor.function([], outputs, mode="FAST_COMPILE")())
