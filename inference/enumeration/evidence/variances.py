"""The nodes of the quadrature over the variances of a linear model's random effects."""

from itertools import product

import numpy as np
from scipy.special import gammaln

from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Floats, InputError
from bayesieve.models.effects import Factor
from bayesieve.models.model import Regression

MAX_NUMBERS = 2**24
"""The most entries in all nodes' matrices together."""

_LARGEST_G = 1e6
"""What a learned g is taken to reach, in bounding the variances."""


def check_size(model: Regression, nodes: int = 64) -> None:
    """Refuse random effects that are too many for this number of nodes."""
    if len(model.factors) > 2:
        raise _refusal(f"there are {len(model.factors)} factors, and quadrature takes two")
    if nodes * (effects := sum(factor.size for factor in model.factors)) ** 2 > MAX_NUMBERS:
        raise _refusal(f"there are {effects:,} of them")


def variance_nodes(model: Regression, Z: Floats, y: Floats) -> tuple[Floats, Floats]:
    """(K, factors) variances and their log prior weights, for Z̃ and y's residual at length 1."""
    # No subset takes the noise variance below 1/(1 + g) of what the effects alone leave.
    left = y - Z @ np.linalg.lstsq(Z, y, rcond=1e-8)[0]
    most = _LARGEST_G if model.slab.is_learned else 1 + model.slab.start
    reach = model.design.freedom * most / max(float(left @ left), 1e-8)
    parts = np.split(Z, np.cumsum([factor.size for factor in model.factors]), axis=1)
    rules = [_trapezoid(f, z, y, reach) for f, z in zip(model.factors, parts, strict=False)]
    variances, log_weights = (np.array(list(product(*(r[i] for r in rules)))) for i in (0, 1))
    check_size(model, len(variances))
    return variances, log_weights.sum(axis=1)


def _refusal(reason: str) -> InputError:
    return InputError(
        f"bs.exact cannot integrate these random effects to a stated accuracy: {reason}. "
        "Use bs.sample."
    )


def _trapezoid(factor: Factor, Z: Floats, y: Floats, reach: float) -> tuple[Floats, Floats]:
    """The trapezoid rule in the log variance, over all that any subset's posterior can reach."""
    if factor.covariance_prior is not None and len(factor.terms) > 1:
        raise _refusal(f"{factor.name!r} has an inverse-Wishart covariance")
    shape, scale = factor.wishart[0] / 2, factor.wishart[1].item() / 2
    effects, _, rank, _ = np.linalg.lstsq(Z, y, rcond=1e-8)
    # The posterior falls as exp(-scale / a) on the left, and as a^-firmness on the right.
    firmness = shape + max(int(rank), 1) / 2
    low = np.log(scale / (firmness + 20 + np.sqrt(40 * firmness)))
    peak = np.log((scale + effects @ effects * reach / 2) / firmness)
    step = min(0.5, 0.85 / np.sqrt(firmness + 1))
    variances = np.exp(np.arange(low, peak + 18 / firmness + np.sqrt(20 / firmness), step))
    logs = np.log(step) + shape * np.log(scale / variances) - gammaln(shape) - scale / variances
    return variances, logs if rank else logs - log_sum_exp(logs)
