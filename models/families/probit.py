"""Baragatti's likelihood: y = [L > 0], with a latent L ~ N(η, 1). So P(y = 1) = Φ(η)."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayesieve.models.checks import Floats
from bayesieve.models.families.base import Parameters, Response
from bayesieve.models.families.binary import Binary

if TYPE_CHECKING:
    from bayesieve.models.design import Design

_EDGE, _STEPS = 8, 128
"""The table of log Φ reaches this far either way, with this many steps to a unit: within 2e-9."""


@dataclass(frozen=True)
class Probit(Binary):
    """L is integrated out of everything here but the PyMC form."""

    name = "probit"
    scale = "probit scale"
    weighted: bool = False

    @property
    def has_latent(self) -> bool:
        """A row that counts w times has no one L."""
        return not self.weighted

    @property
    def kernel(self) -> str:
        """The module with its compiled functions."""
        return super().kernel.replace("probit", "weighted_probit" if self.weighted else "probit")

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """0 and 1, with the labels that stand for them."""
        return replace(super().code(y, positive, design), family=Probit(design.is_weighted))

    def inverse_link(self, eta: Floats) -> Floats:
        """Φ(η)."""
        return np.asarray(ndtr(eta))

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """log Φ(±η)."""
        return np.asarray(log_ndtr((2 * y - 1) * eta))

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """By the hazard φ/Φ."""
        sign = 2 * y - 1
        margin = sign * eta
        hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
        return sign * hazard, hazard * (hazard + margin)

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """A new level's effect only widens L."""
        return np.asarray(ndtr(eta / np.sqrt(1 + variance)).mean(axis=0))

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """L ~ N(η, 1) and y = [L > 0], written as y and then L given y."""
        from bayesieve.models.pymc.probit import Probit, latent_given_sign

        observed = Probit("y", eta, y, **shape)
        if self.has_latent:
            latent_given_sign("L", eta, observed, y, **shape)

    def quick_log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """By table, at a fraction of the cost of `log_ndtr`."""
        position = eta * ((2 * y - 1) * _STEPS)
        end = _EDGE * _STEPS
        far = beyond = None
        if position.min() < -end:
            far = position < -end
            beyond = log_ndtr(position[far] / _STEPS)
        np.clip(position, -end, end, out=position)
        position += end
        whole = np.floor(position)
        position -= whole
        knot = whole.astype(np.intp)
        constant, slope, bend = _log_cdf_table()
        values = bend.take(knot, out=whole, mode="clip")
        values *= position
        values += slope.take(knot, mode="clip")
        values *= position
        values += constant.take(knot, mode="clip")
        if far is not None:
            values[far] = beyond
        return np.asarray(values)


@cache
def _log_cdf_table() -> Floats:
    """(3, knots): the parabola through log Φ at three Gauss points of each step."""
    offsets = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])
    at = (np.arange(2 * _EDGE * _STEPS + 1) + offsets[:, None]) / _STEPS - _EDGE
    return np.asarray(np.linalg.solve(offsets[:, None] ** np.arange(3), log_ndtr(at)))
