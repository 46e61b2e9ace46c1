"""How a family's function reads a row's weight.

`data[0]` is y. With weights, `data[1]` holds their roots and `data[2]` the inverses of those, or 0.
The kernels' η is the real one times the root. So the slope in it is the row's own slope times the
root, and the curvature is the row's own.
"""

import numpy as np

from bayesieve.inference.kernels.compile import inlined
from bayesieve.models.checks import Floats


def roots_and_inverses(weights: Floats) -> tuple[Floats, Floats]:
    """A row of weight 0 gets 0 for both."""
    roots = np.sqrt(weights)
    return roots, 1 / np.where(roots > 0, roots, np.inf)


def lay_out(y: Floats, weights: Floats | None) -> Floats:
    """`data`, for a family that has no `lay_out` of its own."""
    return y if weights is None else np.array([y, *roots_and_inverses(weights)])


@inlined
def root(data: Floats, i: int) -> float:
    """The root of the row's weight."""
    return float(data[1, i]) if len(data) > 1 else 1.0


@inlined
def real_eta(data: Floats, eta: Floats, i: int) -> float:
    """The row's linear predictor."""
    return float(eta[i] * data[2, i] if len(data) > 1 else eta[i])
