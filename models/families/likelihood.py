"""A family's likelihood of one data set, with its weights and its offset."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.models.checks import Floats

if TYPE_CHECKING:
    from bayesieve.models.families.base import Family

type Parameters = Mapping[str, Floats]
"""A family's own parameters by name, and "sigma" if it has one. Each broadcasts against η."""


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each method takes η without the offset, with the rows on its last axis."""

    family: Family
    y: Floats
    weights: Floats  # (n,)
    offset: Floats  # (n,)

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.offset.any())

    @cached_property
    def _has_zero_weights(self) -> bool:
        return not self.weights.all()

    def _shifted(self, eta: Floats) -> Floats:
        eta = eta + self.offset if self._has_offset else eta
        # Nothing holds back the η of a row of weight 0, and 0 times an overflow would be NaN.
        return np.where(self.weights > 0, eta, 0.0) if self._has_zero_weights else eta

    def by_row(self, eta: Floats, parameters: Parameters) -> Floats:
        """Each row's part of the log-likelihood."""
        return self.weights * self.family.log_likelihood(self.y, self._shifted(eta), parameters)

    def total(self, eta: Floats, parameters: Parameters) -> Floats:
        """The log-likelihood. Enumeration spends its time here."""
        by_row = self.family.quick_log_likelihood(self.y, self._shifted(eta), parameters)
        return np.asarray(by_row @ self.weights)

    def derivatives(self, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """Its slope in each row's η, and the curvature there."""
        slope, curve = self.family.derivatives(self.y, self._shifted(eta), parameters)
        return self.weights * slope, self.weights * curve

    def expansion(
        self, design: Floats, eta: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats]:
        """The gradient (S, d) and curvature (S, d, d) in an (S, d, n) design's coefficients."""
        slope, curve = self.derivatives(eta, parameters)
        return np.matvec(design, slope), (design * curve[:, None]) @ design.mT

    def baseline(self, eta: Floats, rng: np.random.Generator) -> Parameters:
        """Draws of what a partial likelihood leaves out, given (S, n) draws of η."""
        return {}
