"""The probit likelihood and its latent variable, as PyMC distributions."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from scipy.special import log_ndtr, ndtri_exp

from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.families.binary import zeros_and_ones
from bayesieve.models.inputs import data
from bayesieve.models.pymc.distributions import Tensor


def latent_given_sign(name: str, eta: Tensor, y: Tensor, observed: Floats, **kwargs: Any) -> Tensor:
    """L ~ N(`eta`, 1), given that y = [L > 0].

    Beside y ~ Probit(eta), this is the joint density of L ~ N(eta, 1) and y = [L > 0]. In this
    order a replicate of y does not read L, whose sign in a trace is the data.
    """

    def log_density(latent: Tensor, eta: Tensor, y: Tensor) -> Tensor:
        value = pm.logp(pm.Normal.dist(eta), latent) - _log_probit(y, eta)
        return pt.switch(pt.eq(y, latent > 0), value, -np.inf)

    def draw(eta: Floats, y: Ints, rng: np.random.Generator, size: object) -> Floats:
        sign = 2 * y - 1
        log_tail = log_ndtr(sign * eta) - rng.standard_exponential(len(y))
        return np.asarray(eta - sign * ndtri_exp(log_tail))

    return pm.CustomDist(
        name,
        eta,
        y,
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, eta, y: pt.constant(2.0 * observed - 1, dtype="float64"),
        class_name="Latent",
        **kwargs,
    )


def _log_probit(y: Tensor, eta: Tensor) -> Tensor:
    return pm.logcdf(pm.Normal.dist(), (2 * y - 1) * eta)


def Probit(name: str, eta: Tensor, observed: Any, positive: Any = None, **kwargs: Any) -> Tensor:
    """A binary response with P(y = 1) = Φ(`eta`), finite however far out `eta` lies.

    Parameters
    ----------
    name
        The variable's name.
    eta
        The linear predictor: a `selection` term, plus whatever else.
    observed
        0 and 1, booleans, or two labels with `positive`; or a `pm.Data` of 0 and 1. Rows must be
        in the order of `eta`.
    positive
        The label that counts as 1.
    kwargs
        Passed on to PyMC, such as `dims`.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     y = bs.Probit("y", pm.Normal("a"), observed=["no", "yes", "yes"], positive="yes")
    >>> model.observed_RVs
    [y]
    """
    if isinstance(observed, SharedVariable):
        response = observed
        if positive is not None or not np.isin(observed.get_value(), (0, 1)).all():
            raise InputError("A pm.Data for observed= must hold 0 and 1, and takes no positive=.")
    else:
        y = data.vector("y", observed, data.as_frame("y", observed).index)
        response = zeros_and_ones(y, positive).astype(np.int64)
    eta = pt.as_tensor(eta)
    if eta.type.shape == (None,) and not {"shape", "size", "dims"} & set(kwargs):
        kwargs["shape"] = eta.shape  # so that draws follow pm.set_data to any number of rows
    variable = pm.CustomDist(
        name,
        eta,
        logp=_log_probit,
        random=lambda eta, rng, size: (rng.normal(eta, size=size) > 0).astype(np.int64),
        observed=response,
        dtype="int64",
        class_name="Probit",
        **kwargs,
    )
    variable.tag.family, variable.tag.eta = "probit", eta
    variable.tag.rows = data.row_labels(observed)
    return variable
