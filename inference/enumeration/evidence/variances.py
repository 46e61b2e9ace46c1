"""The nodes of the quadrature over the variances of a linear model's random effects."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesieve.inference.enumeration.evidence.bases import bases
from bayesieve.inference.enumeration.evidence.gprior import PERFECT
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.subsets import Listed
from bayesieve.inference.enumeration.tally import log_sum_exp
from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.effects import Factor
from bayesieve.models.model import Regression

MAX_NUMBERS = 2**25
"""The most entries in all nodes' matrices together."""

_LARGEST_G = 1e6
"""What a learned g is taken to reach, in bounding the variances."""

_NEGLIGIBLE = 20.0
"""A node whose log weight is this far below a better fitting node's is left out."""

_BOUNDLESS = 1e8
"""A variance beside which the noise is nothing, but is not yet lost in rounding."""

_RIDGE = 1e-10
"""Added to a Gram matrix of unit vectors, for a column that the random effects span."""

_ROUNDING = 1e-8
"""A singular value of Z̃ below this share of the largest is 0, and so is a smaller residual."""

_LARGEST_STEP, _STEP_PER_SD = 0.5, 0.85
"""In the log variance; and in its posterior's standard deviations. Shorter steps cost nodes."""


class Extremes(NamedTuple):
    """Over the least-squares fits of y, at length 1, on Z̃ and each subset."""

    unexplained: float  # the least sum of squares left
    effects: float  # the largest U'U, over all factors: one may hide another that it is nested in


def extremes(model: Regression, Z: Floats, y: Floats, subsets: Ints | None) -> Extremes:
    """One pass over these subsets, or all, which costs far less than the nodes that it saves."""
    if not model.factors:  # the subsets may then be too many to list
        return Extremes(0.0, 0.0)
    inverse = np.linalg.pinv(Z, rcond=_ROUNDING)
    alone = inverse @ y
    left = y - Z @ alone
    least, most = float(left @ left), float(alone @ alone)
    if subsets is None:
        subsets = model.design.terms.columns(
            Listed.of(len(model.columns), model.sizes, Layout()).rows
        )
    for basis in bases(model, subsets):
        between = basis.training @ inverse.T
        within = basis.training - between @ Z.T
        gram = within @ within.mT + _RIDGE * np.eye(within.shape[1])
        beta = np.linalg.solve(gram, (within @ left)[..., None])[..., 0]
        least = min(least, ((left - np.vecmat(beta, within)) ** 2).sum(axis=1).min())
        most = max(most, ((alone - np.vecmat(beta, between)) ** 2).sum(axis=1).max())
    return Extremes(least, most)


def reached_g(nodes: tuple[Floats, Floats], m: float, fits: Extremes) -> tuple[Floats, Floats]:
    """g's nodes, less those that no posterior reaches: no fit gains by a g over m / (1 - R²)."""
    g, log_weights = nodes
    beyond = g * fits.unexplained > m
    if not beyond.any():
        return nodes
    kept = ~beyond | (log_weights > log_weights[beyond].max() - _NEGLIGIBLE)
    return g[kept], log_weights[kept]


def check_size(model: Regression, nodes: int = 64) -> None:
    """Refuse random effects that are too many for this number of nodes."""
    if len(model.factors) > 2:
        raise _refusal(f"there are {len(model.factors)} factors, and quadrature takes two")
    if nodes * (effects := sum(factor.size for factor in model.factors)) ** 2 > MAX_NUMBERS:
        raise _refusal(f"there are {effects:,} of them")


def variance_nodes(
    model: Regression, Z: Floats, y: Floats, fits: Extremes
) -> tuple[Floats, Floats]:
    """(K, factors) variances and their log prior weights, for Z̃ and y's residual at length 1."""
    # No subset takes the noise variance below 1/(1 + g) of what the effects alone leave.
    left = y - Z @ np.linalg.lstsq(Z, y, rcond=_ROUNDING)[0]
    most = _LARGEST_G if model.slab.is_learned else 1 + model.slab.start
    reach = model.design.freedom * most / max(float(left @ left), _ROUNDING)
    parts = np.split(Z, np.cumsum([factor.size for factor in model.factors]), axis=1)
    rules = []
    for factor, own in zip(model.factors, parts, strict=False):
        effects, _, rank, _ = np.linalg.lstsq(own, y, rcond=_ROUNDING)
        alone = float(effects @ effects)
        # Nor does it take it below what the best least-squares fit leaves.
        fitted = max(alone, fits.effects) * model.design.freedom / max(fits.unexplained, PERFECT)
        rules.append(
            _trapezoid(factor, int(rank), model.design.freedom, min(alone * reach, fitted))
        )
    variances = np.array(list(product(*(nodes for nodes, _ in rules))))
    log_weights = np.array(list(product(*(logs for _, logs in rules))))
    check_size(model, len(variances))
    return variances, log_weights.sum(axis=1)


def _refusal(reason: str) -> InputError:
    return InputError(
        f"bs.exact cannot integrate these random effects to a stated accuracy: {reason}. "
        "Use bs.sample."
    )


def _trapezoid(factor: Factor, rank: int, m: float, squares: float) -> tuple[Floats, Floats]:
    """The trapezoid rule in the log variance, for posteriors in which U'U / σ² is up to this."""
    if factor.covariance_prior is not None and len(factor.terms) > 1:
        raise _refusal(f"{factor.name!r} has an inverse-Wishart covariance")
    shape, scale = factor.wishart[0] / 2, factor.wishart[1].item() / 2
    # The posterior falls as exp(-scale / a) on the left, and as a^-firmness on the right.
    firmness = shape + max(rank, 1) / 2
    # The ends lie where it has fallen by about e^-20.
    low = np.log(scale / (firmness + 20 + np.sqrt(40 * firmness)))
    peak = np.log((scale + squares / 2) / firmness)
    step = min(_LARGEST_STEP, _STEP_PER_SD / np.sqrt(firmness + 1))
    high = peak + 18 / firmness + np.sqrt(20 / firmness)
    # With one level, or a level to each row, the data put no bound on the variance.
    unbounded = rank in (0, m)
    if unbounded:
        high = np.log(_BOUNDLESS * max(scale, 1))
    variances = np.exp(np.arange(low, high, step))
    logs = np.log(step) + shape * np.log(scale / variances) - gammaln(shape) - scale / variances
    if unbounded:  # the last node stands for all further ones, whose weights fall geometrically
        logs[-1] -= np.log1p(-np.exp(-shape * step))
    if not rank:
        logs = logs - log_sum_exp(logs)
    return variances, logs
