"""What the families for counts share: a log link, and an exposure as the offset."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp, xlogy

from bayesieve.models.checks import Floats, InputError, listing
from bayesieve.models.families.base import Family, Parameters, Response, errors
from bayesieve.models.inputs import data

if TYPE_CHECKING:
    from bayesieve.models.design import Design

LARGEST_COUNT = 1e12
"""Beyond it, differences of log-likelihoods are lost in rounding. No drawn mean exceeds it."""

_WIDEST_OFFSET = 50.0
"""No two exposures differ by a factor of exp of this, so a wider offset is not a logarithm."""


class Counts(Family):
    """y is a count with the mean exp(η)."""

    scale = "log scale"
    ratio = "rate ratio"
    longest_step = 3.0
    scores_by_density = True

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """Whole numbers from 0 on. α's prior is centred on the log of the overall rate."""
        self.refuse_positive(positive)
        values = data.measurements("y", y.to_frame()).to_numpy()[:, 0]
        faults = {
            "negative": (values < 0, "Is that a code for a missing value?"),
            "fractional": (values % 1 != 0, "Pass raw counts, and log(exposure) as offset=."),
            "huge": (values > LARGEST_COUNT, "Take logarithms, and use the Gaussian family."),
        }
        for fault, (rows, remedy) in faults.items():
            if rows.any():
                raise InputError(
                    f"y must hold counts, but it has {fault} values, such as {values[rows][0]:g}, "
                    f"in rows {listing(y.index[rows])}. {remedy}"
                )
        if not (total := design.weights @ values):
            raise InputError("Every count in y is 0: there is nothing to explain.")
        offset = np.broadcast_to(design.training.offset, values.shape)
        if np.ptp(offset) > _WIDEST_OFFSET:
            raise InputError(
                f"The offset runs from {offset.min():g} to {offset.max():g}, but it is on the log "
                "scale. Pass the logarithm of the exposure."
            )
        return Response(values, centre=float(np.log(total) - logsumexp(offset, b=design.weights)))

    def inverse_link(self, eta: Floats) -> Floats:
        """exp(η)."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """A new level's effect is integrated over at the median of its variance.

        Over the variance's own long tail, the mean would be infinite.
        """
        return np.asarray(self.inverse_link(eta + np.median(variance, axis=0) / 2).mean(axis=0))

    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """The mean Poisson deviance, rmse and mae."""
        deviance = 2 * np.average(xlogy(y, y / predicted) - y + predicted, weights=weights)
        return {"deviance": float(deviance)} | errors(y, predicted, weights)
