"""Without an intercept: whether centring X, as the engines do, changes the user's model.

A column enters as x̃ = x - c - Wb, with c and b from least squares. Beside W that spans what x
does only if c = 0. Otherwise the fit passes through the mean of X, not through its origin.
"""

import numpy as np

from bayesieve.models.checks import Floats, InputError
from bayesieve.models.projection import Projection

LOST = (
    "With intercept=False X is still centred, so on these data the fit misses a line through the "
    "origin."
)

_ROUNDING = 0.005
"""A mean below this many standard deviations is zero: centred data, rounded to two decimals."""
_CHANCE = 3.0
"""Some of the rows of centred data have a mean within this many standard errors of zero."""


def _is_kept(projection: Projection, y: Floats | None, products: bool, tolerance: float) -> bool:
    centred_w = (np.abs(projection.w_mean) <= tolerance * projection.w_sd).all()
    if y is not None and centred_w and abs(y.mean()) <= tolerance * y.std():
        return True  # Hill's equation 6: no mean is left for the columns to explain
    constant = projection.mean - projection.w_mean @ projection.w_whitener @ projection.loadings
    # Products are centred too, and those of centred columns have a mean.
    return not products and bool((np.abs(constant) <= tolerance * projection.sd).all())


def check(
    projection: Projection, n: int, y: Floats | None, products: bool, refuse: bool
) -> list[str]:
    """Refuse, or else warn of, data whose origin is lost. `y` is None unless it is measured."""
    if _is_kept(projection, y, products, _ROUNDING if refuse else _CHANCE / np.sqrt(n)):
        return []
    if y is None:
        what = "X"
    elif products:
        what = "y"
    else:
        what = "y or X"
    also = ", and the covariates" if projection.w_mean.size else ""
    message = f"{LOST} Use intercept=True, which finds such a line too, or centre {what}{also}."
    if refuse:
        raise InputError(message)
    return [message]
