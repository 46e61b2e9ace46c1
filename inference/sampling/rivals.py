"""What the draws leave in doubt about the weights of rival explanations.

Chains that never reach an explanation agree with each other, so R-hat and ESS cannot see it.
Each draw is therefore given to its nearest explanation. Where the chains have entered one too
seldom to know its weight, the search's own estimate of that weight counts as an error.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from bayesieve.models.checks import Floats, Ints

if TYPE_CHECKING:  # a saved result opens without numba
    from bayesieve.inference.kernels.types import Explanations

ENOUGH_ENTRIES = 10
"""From this many on, the draws' autocorrelation shows the error of an explanation's weight."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """An explanation that the chains entered too seldom."""

    columns: Ints
    entries: int
    share: float  # of the draws
    estimate: float  # of its probability, by the search
    errors: Floats  # (p,): what that means for each inclusion probability


def nearest(subsets: Ints, found: Explanations, p: int) -> Ints:
    """For each draw, the explanation that the fewest changes of a column lead to."""
    distances = []
    for options in found.options:
        fits = np.zeros(p + 1, np.int8)
        fits[options] = 1
        fits[-1] = 0  # the padding
        slots = np.count_nonzero(options[:, 0] >= 0)
        distances.append(slots - 2 * np.minimum(fits[subsets].sum(axis=-1), slots))
    return np.asarray(np.argmin(distances, axis=0))


def doubts(subsets: Ints, found: Explanations, p: int) -> list[Doubt]:
    """From (chains, draws, slots) subsets."""
    count = len(found.log_mass)
    if count < 2:
        return []
    labels, own = nearest(subsets, found, p), found.subsets()
    shares = np.bincount(labels.ravel(), minlength=count) / labels.size
    entries = np.bincount(labels[:, 1:][labels[:, 1:] != labels[:, :-1]], minlength=count)
    known = entries >= ENOUGH_ENTRIES
    known[shares.argmax()] = True
    held = np.array([(np.isin(subsets, one).sum(axis=-1) == len(one)).mean() for one in own])
    if (subsets >= 0).all():  # at a fixed size, one inside the usual draw only has other fillers
        known |= held > 0.5
    if known.all():
        return []

    # A known explanation's density over its share of the draws is the posterior's constant. One
    # that is never held whole only bounds it from below, so the largest is the best.
    log_total = (found.log_density - np.log(held + 1 / labels.size))[known].max()
    found_doubts = []
    for number in np.flatnonzero(~known).tolist():
        share, others = float(shares[number]), subsets[labels != number]
        estimate = float(expit(found.log_mass[number] - log_total - np.log1p(-share)))
        by_chance = share * (1 - share) * np.sqrt(2 / max(entries[number], 1))
        inside = np.bincount(
            found.options[number].ravel() + 1, found.chances[number].ravel(), p + 1
        )
        outside = np.bincount(others[others >= 0], minlength=p) / len(others)
        errors = max(abs(estimate - share), by_chance) * np.abs(inside[1:] - outside)
        found_doubts.append(Doubt(own[number], int(entries[number]), share, estimate, errors))
    return found_doubts
