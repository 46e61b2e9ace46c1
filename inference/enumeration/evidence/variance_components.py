"""The random effects' covariances, and g, in coordinates that range over all real numbers.

By Bartlett's decomposition, an inverse-Wishart matrix with scale LL' is the inverse of L⁻ᵀTT'L⁻¹.
T is lower triangular, with roots of χ² variables on its diagonal and standard normals below it.
The coordinates are -log Tᵢᵢ², which is a log variance, and each Tᵢⱼ, which sets a correlation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesieve.models.checks import Floats
from bayesieve.models.effects import Factor
from bayesieve.models.slabs import LearnedG

_UNSEEN = 1e-8
"""What a term that no row sees counts as adding to η, so that its log is finite."""


@dataclass(frozen=True, eq=False)
class Bartlett:
    """One factor's coordinates: the log variances, then those below the diagonal."""

    place: slice  # of U in θ
    freedom: Floats  # of each χ²
    whitening: Floats  # L⁻¹
    vectors: int  # how many share the covariance
    log_units: Floats  # added to a log variance, it gives the log of what a row's η gains

    @classmethod
    def of(cls, factor: Factor, start: int) -> Bartlett:
        """For a factor whose effects start here in θ."""
        freedom, scale = factor.wishart
        root = np.linalg.cholesky(scale)
        # Any root of the scale will do. In this one the rows' information on a level's terms is
        # uncorrelated, and the term that they pin down best comes first.
        design = factor.design.reshape(-1, len(scale)) @ root
        squares, axes = np.linalg.eigh(design.T @ design / len(factor.design))
        return cls(
            place=slice(start, start + factor.size),
            freedom=freedom - np.arange(len(scale)),
            whitening=np.linalg.inv(root @ axes[:, ::-1]),
            vectors=factor.size // len(scale),
            log_units=np.log(np.maximum(squares[::-1], _UNSEEN)),
        )

    @property
    def width(self) -> int:
        """The order of the covariance matrix."""
        return len(self.freedom)

    @property
    def count(self) -> int:
        """The number of coordinates."""
        return self.width * (self.width + 1) // 2

    def uncorrelated(self, log_variance: float) -> Floats:
        """The coordinates at which each term adds about this much variance to η."""
        return np.concatenate([log_variance - self.log_units, np.zeros(self.count - self.width)])

    def largest(self, coordinates: Floats) -> Floats:
        """The log of the most variance that one term adds to η, roughly."""
        return np.asarray((coordinates[..., : self.width] + self.log_units).max(axis=-1))

    def prior(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """R, where RR' is one level's precision; and the log prior of the coordinates and U = 0."""
        log_variances, below = np.split(coordinates, [self.width], axis=-1)
        own, (rows, columns) = np.arange(self.width), np.tril_indices(self.width, -1)
        triangle = np.zeros((*coordinates.shape[:-1], self.width, self.width))
        triangle[..., own, own] = np.exp(-log_variances / 2)
        triangle[..., rows, columns] = below

        normals = len(rows) + self.vectors * self.width
        constant = self.vectors * np.linalg.slogdet(self.whitening)[1]
        constant -= (self.freedom / 2 * np.log(2) + gammaln(self.freedom / 2)).sum()
        constant -= normals / 2 * np.log(2 * np.pi)
        powers = self.freedom + self.vectors  # from the χ², and from U
        logs = constant - (log_variances @ powers + (triangle**2).sum(axis=(-2, -1))) / 2
        return np.einsum("ba,...bc->...ac", self.whitening, triangle), logs


@dataclass(frozen=True, eq=False)
class LogG:
    """The one coordinate of a learned g, which is to β as a variance is to U."""

    place: slice  # of β in θ
    slab: LearnedG
    count = 1

    def uncorrelated(self, log_variance: float) -> Floats:
        """The coordinate at which each column adds this much variance to η."""
        return np.array([log_variance + np.log(self.slab.n)])

    def largest(self, coordinates: Floats) -> Floats:
        """The log of the variance that a column adds to η."""
        return np.asarray(coordinates[..., 0] - np.log(self.slab.n))

    def prior(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The root of a coefficient's precision; and the log prior of the coordinate and β = 0."""
        log_g, (knots, table) = coordinates[..., 0], self.slab.table
        peak = table.argmax()
        logs = self.slab.log_density(log_g) + table[peak] - self.slab.log_density(knots[peak])
        logs -= self.place.stop / 2 * (np.log(2 * np.pi) + log_g)
        return np.exp(-coordinates[..., None] / 2), logs


type VarianceComponent = Bartlett | LogG
