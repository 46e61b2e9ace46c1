"""Put a user's model back where a trace left it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable

from bayesieve.inference.sampling.pymc.dependence import scalar_op
from bayesieve.inference.sampling.pymc.functions import Point
from bayesieve.models.pymc.distributions import Tensor


def last_point(model: pm.Model, idata: Any) -> Point | None:
    """The last draw of the first chain, on the sampler's scale; None if it lacks a variable."""
    last = idata["posterior"].isel(chain=0, draw=-1)
    if any(rv.name not in last for rv in model.free_RVs):
        return None
    values = {rv: last[rv.name].to_numpy() for rv in model.free_RVs}
    return dict(make_initial_point_fn(model=model, overrides=values)(0))


@contextmanager
def training_data(model: pm.Model, idata: Any) -> Iterator[None]:
    """For a while, undo whatever `pm.set_data` has done since the trace was made."""
    then = _recorded(model, idata)
    now = {shared: shared.get_value(borrow=True) for shared in then}
    try:
        for shared, value in then.items():
            shared.set_value(np.asarray(value, shared.dtype))
        yield
    finally:
        for shared, value in now.items():
            shared.set_value(value, borrow=True)


def _recorded(model: pm.Model, idata: Any) -> dict[Tensor, Any]:
    """The trace's values of the model's data, and of the lengths of its dimensions."""
    observed, constant = idata.get("observed_data", {}), idata.get("constant_data", {})
    found = {}
    for rv in model.observed_RVs:
        value = model.rvs_to_values[rv]
        if value.owner is not None and isinstance(scalar_op(value.owner), ps.Cast):
            value = value.owner.inputs[0]
        if rv.name in observed:
            found[value] = observed[rv.name]
    found |= {data: constant[data.name] for data in model.data_vars if data.name in constant}
    found = {x: np.reshape(v.to_numpy(), v.shape if x.ndim else ()) for x, v in found.items()}
    for group in (idata["posterior"], observed, constant):
        sizes = getattr(group, "sizes", {})
        found |= {length: sizes[dim] for dim, length in model.dim_lengths.items() if dim in sizes}
    return {x: value for x, value in found.items() if isinstance(x, SharedVariable)}
