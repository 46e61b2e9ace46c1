"""The slab: the prior β ~ N(0, gφ(X̃γ'X̃γ)⁻¹) of the selected coefficients, with its g.

φ is σ² in a family that has a σ, and 1 otherwise. g is fixed, or learned under a prior.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp

from bayesieve.models.checks import Floats, one_of, positive_number

_TABLE_STEP = 0.02
"""In log g. Straight lines between such knots miss a log density by under 1e-3."""

_HIGHEST = 45.0
"""log(g / n) under a prior with a heavy tail. A fit within rounding of perfect needs no more."""


@dataclass(frozen=True)
class Slab(ABC):
    """g, for a model of n rows and p columns."""

    n: float  # with weights, their sum
    p: int
    is_learned: ClassVar[bool]

    @property
    @abstractmethod
    def g(self) -> float | str:
        """The number, or the name of its prior."""

    @property
    def start(self) -> float:
        """A plausible value, from which to learn g."""
        return float(self.n)

    @abstractmethod
    def nodes(self, rank: int) -> tuple[Floats, Floats]:
        """Values of g and their log weights, that integrate any fit up to this rank."""


@dataclass(frozen=True)
class FixedG(Slab):
    """g is one number."""

    value: float
    is_learned = False

    @property
    def g(self) -> float:
        """The number."""
        return self.value

    @property
    def start(self) -> float:
        """The number."""
        return self.value

    def nodes(self, rank: int) -> tuple[Floats, Floats]:
        """The one value."""
        return np.array([self.value]), np.zeros(1)


@dataclass(frozen=True)
class LearnedG(Slab):
    """g has a prior."""

    name: ClassVar[str]
    shape: ClassVar[float] = 1.0  # about the most that it curves in log g
    is_learned = True

    @property
    def g(self) -> str:
        """The name of the prior."""
        return self.name

    @abstractmethod
    def log_density(self, log_g: Any, xp: ModuleType = np) -> Any:
        """Of log g, up to a constant. `xp` is NumPy or PyTensor."""

    @abstractmethod
    def reach(self, rank: int) -> tuple[float, float]:
        """The range of log g in which a fit up to this rank can put its posterior."""

    def nodes(self, rank: int) -> tuple[Floats, Floats]:
        """The trapezoid rule in log g. The posterior narrows as the root of the rank."""
        log_g = np.arange(*self.reach(rank), min(0.5, 0.7 / np.sqrt(rank / 2 + self.shape)))
        logs = self.log_density(log_g)
        return np.exp(log_g), logs - logsumexp(logs)

    @cached_property
    def table(self) -> tuple[Floats, Floats]:
        """Even knots in log g, and its log density there."""
        log_g = np.arange(*self.reach(int(self.n)), _TABLE_STEP)
        logs = self.log_density(log_g)
        return log_g, logs - logsumexp(logs) - np.log(_TABLE_STEP)

    def draw(self, rng: np.random.Generator, size: Any = None) -> Floats:
        """From the prior."""
        log_g, logs = self.table
        shares = np.cumsum(np.exp(logs) * _TABLE_STEP)
        return np.asarray(np.exp(np.interp(rng.random(size), shares, log_g + _TABLE_STEP / 2)))


class HyperG(LearnedG):
    """p(g) = (1 + g)^(-3/2) / 2: Liang et al.'s hyper-g with a = 3."""

    name = "hyper-g"

    def log_density(self, log_g: Any, xp: ModuleType = np) -> Any:
        """Of log g."""
        return log_g - 1.5 * xp.log1p(xp.exp(log_g))

    def reach(self, rank: int) -> tuple[float, float]:
        """The prior has 1e-9 of its mass below this range."""
        return -20.0, _HIGHEST + np.log(self.n)


class ZellnerSiow(LearnedG):
    """g ~ InverseGamma(1/2, n/2), which makes β a multivariate Cauchy."""

    name = "zellner-siow"

    def log_density(self, log_g: Any, xp: ModuleType = np) -> Any:
        """Of log g."""
        return -0.5 * log_g - self.n / 2 * xp.exp(-log_g)

    def reach(self, rank: int) -> tuple[float, float]:
        """Columns of noise pull g down to n / rank, and the prior is e^-74 at e^-5 of that."""
        return np.log(self.n / (1 + rank)) - 5, _HIGHEST + np.log(self.n)


class DefaultG(LearnedG):
    """p(g) ∝ g^(-a-1) · exp(-b / 2g) · (1 + g / 4n)^(a - 3/2): an inverse-gamma with a long tail.

    The first two factors favour g near b / 2a. That shrinks effects enough to predict well, and
    not so much that a column of noise is as good as absent. The third lets strong effects raise g
    as far as they need, while g keeps a finite mean where separated classes put no bound on it.
    The constants were chosen on held-out predictions and simulations: see docs/priors.md.
    """

    name = "learned"
    shape: ClassVar[float] = 6.0  # a. Larger predicts no better, and lets one column hide another
    tail: ClassVar[float] = 1.5
    tail_from: ClassVar[float] = 4.0  # times n

    @property
    def scale(self) -> float:
        """b. Among few columns the prior on the size does little against noise, so g must."""
        return 80.0 * (1 + 50 / self.p)

    @property
    def start(self) -> float:
        """n, unless the prior favours more."""
        return max(float(self.n), self.scale / (2 * self.shape))

    def log_density(self, log_g: Any, xp: ModuleType = np) -> Any:
        """Of log g."""
        relief = (self.shape - self.tail) * xp.log1p(xp.exp(log_g) / (self.tail_from * self.n))
        return relief - self.shape * log_g - self.scale / 2 * xp.exp(-log_g)

    def reach(self, rank: int) -> tuple[float, float]:
        """Columns of noise pull g down to b / (2a + rank), and little is left at a sixth of it."""
        return np.log(self.scale / (2 * self.shape + rank) / 6), _HIGHEST + np.log(self.n)


PRIORS_OF_G: dict[str, type[LearnedG]] = {
    kind.name: kind for kind in (DefaultG, HyperG, ZellnerSiow)
}


def as_slab(g: float | str | None, n: float, p: int) -> Slab:
    """From the argument `g`."""
    if g is None:
        return DefaultG(n, p)
    if isinstance(g, str) and g == "n":
        return FixedG(n, p, float(n))
    if isinstance(g, str):
        one_of("g, if not a number,", g, ["n", *PRIORS_OF_G])
        return PRIORS_OF_G[g](n, p)
    return FixedG(n, p, positive_number("g", g))
