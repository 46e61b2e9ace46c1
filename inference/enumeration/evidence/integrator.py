"""What the enumerator asks of a way to integrate out a subset's parameters."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.records import record
from bayesieve.models.checks import Floats, Ints


@record
@dataclass(frozen=True, eq=False)
class Integrals:
    """For S subsets of up to K columns."""

    log_evidence: Floats  # (S,); -inf for dependent columns
    variance: Floats  # (S,): of that; 0 unless the method is random
    moments: Floats  # (S, 2, K): the first two of each selected column's coefficient


class Integrator(Protocol):
    """Integrals and draws for any batch of sorted, padded subsets of one model."""

    is_random: bool
    """Whether more `points` make an integral more precise."""

    def batch(self, points: int) -> int:
        """How many subsets make a task that is worth sending to a worker."""

    def integrate(self, subsets: Ints, points: int, rng: np.random.Generator) -> Integrals:
        """Each subset's integrals."""

    def draws(self, subsets: Ints, rng: np.random.Generator) -> Draws:
        """One draw of all parameters for each row of `subsets`."""
