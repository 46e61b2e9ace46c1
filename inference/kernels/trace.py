"""Keeping a draw."""

import math

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot
from bayesieve.inference.kernels.types import State, Trace


@hot
def record(trace: Trace, draw: int, state: State) -> None:
    """Write the state to one row of the trace. The padding of its subset is left alone."""
    linalg.copy(trace.subset[draw, : state.size[0]], state.subset)
    linalg.copy(trace.beta[draw, : state.size[0]], state.beta)
    linalg.copy(trace.fixed[draw], state.nuisance)
    linalg.copy(trace.effects[draw], state.nuisance[trace.fixed.shape[1] :])
    linalg.copy(trace.covariance[draw], state.covariance)
    linalg.copy(trace.parameters[draw], state.parameters)
    trace.sigma[draw], trace.g[draw] = math.sqrt(state.noise[0]), state.g[0]
