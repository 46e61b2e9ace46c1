"""What the families for a measurement share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesieve.models.checks import Floats, InputError
from bayesieve.models.families.base import Family, Parameters, Response, errors
from bayesieve.models.inputs import data
from bayesieve.models.projection import DEPENDENT

if TYPE_CHECKING:
    from bayesieve.models.design import Design

_WIDEST = 1e100
"""The range of y, or its inverse, beyond which its squares leave floating point."""


class Measured(Family):
    """y is η plus noise of the scale σ, with p(σ²) ∝ 1/σ²."""

    scale = "scale of the response"
    has_sigma = True

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """Numbers that vary beyond what the covariates explain."""
        self.refuse_positive(positive)
        values = data.measurements("y", y.to_frame()).to_numpy()[:, 0]
        rest = values - design.training.offset
        spread = np.ptp(rest[design.weights > 0])
        if spread == 0:
            what = "y less the offset" if np.any(design.training.offset) else "y"
            raise InputError(f"{what} is constant (all {rest[0]:g}): there is nothing to explain.")
        if not 1 / _WIDEST < spread < _WIDEST:
            raise InputError(f"y spans {spread:.3g}. Put it on a moderate scale.")
        centred = rest - np.average(rest, weights=design.weights) if design.intercept else rest
        left = np.linalg.norm(design.residual(rest))
        if left <= DEPENDENT * np.linalg.norm(design.roots * centred):
            raise InputError("The covariates explain y exactly: there is nothing left to explain.")
        return Response(values)

    def inverse_link(self, eta: Floats) -> Floats:
        """η itself."""
        return eta

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """A new level's effect averages to 0."""
        return np.asarray(eta.mean(axis=0))

    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """rmse and mae."""
        return errors(y, predicted, weights)
