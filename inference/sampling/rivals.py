"""What the draws leave in doubt about the weights of rival explanations.

Chains that never reach an explanation agree with each other, so R-hat and ESS cannot see it. Each
draw that has arrived at an explanation is therefore counted for it. Where the chains have entered
one too seldom to know its weight, the search's own estimate of that weight counts as an error.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, fdtri

from bayesieve.models.checks import Floats, Ints

if TYPE_CHECKING:  # a saved result opens without numba
    from bayesieve.inference.kernels.types import Explanations

ENOUGH_ENTRIES = 10
"""From this many on, the draws' autocorrelation shows the error of an explanation's weight."""

_SURE = 0.999
"""Even a few entries overrule an estimate that they make less likely than one less this."""

_NEEDED, _ARRIVED = 0.8, 0.9
"""A draw has arrived if, of the slots that are filled this often, it fills this share."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """An explanation that the chains entered too seldom."""

    columns: Ints
    entries: int
    share: float  # of the draws
    estimate: float  # of its probability, by the search
    errors: Floats  # (p,): what that means for each inclusion probability


def _filled(subsets: Ints, options: Ints, p: int) -> Ints:
    """How many of these slots each draw fills, with their own columns or with stand-ins."""
    fits = np.zeros(p + 1, np.int8)
    fits[options] = 1
    fits[-1] = 0  # the padding
    return np.asarray(np.minimum(fits[subsets].sum(axis=-1), len(options)))


def _places(subsets: Ints, found: Explanations, p: int) -> tuple[Ints, Ints]:
    """For each draw: its nearest explanation; and the same, or -1 if it has not arrived there."""
    distances, arrived = [], []
    for options, chances in zip(found.options, found.chances, strict=True):
        slots, needed = options[options[:, 0] >= 0], options[chances.sum(axis=1) > _NEEDED]
        distances.append(len(slots) - 2 * _filled(subsets, slots, p))
        arrived.append(_filled(subsets, needed, p) >= _ARRIVED * len(needed))
    nearest = np.argmin(distances, axis=0)
    is_there = np.take_along_axis(np.array(arrived), nearest[None], axis=0)[0]
    return nearest, np.where(is_there, nearest, -1)


def _entries(labels: Ints, count: int) -> Ints:
    """How often the chains came to each explanation from another."""
    paths = [chain[chain >= 0] for chain in labels]
    return np.bincount(
        np.concatenate([path[1:][np.diff(path) != 0] for path in paths]), minlength=count
    )


def doubts(subsets: Ints, found: Explanations, p: int) -> list[Doubt]:
    """From (chains, draws, slots) subsets."""
    count = len(found.log_mass)
    if count < 2:
        return []
    (nearest, labels), own = _places(subsets, found, p), found.subsets()
    shares = np.bincount(labels[labels >= 0], minlength=count) / labels.size
    entries = _entries(labels, count)
    held = np.array([(np.isin(subsets, one).sum(axis=-1) == len(one)).mean() for one in own])
    known = entries >= ENOUGH_ENTRIES
    known[shares.argmax() if shares.any() else np.bincount(nearest.ravel()).argmax()] = True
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
        gap, stays = abs(estimate - share), 2 * int(entries[number])
        if stays:  # the odds of two sums of as many exponential stays are off by an F ratio
            gap = min(gap, share * float(fdtri(stays, stays, _SURE)))
        by_chance = share * (1 - share) * np.sqrt(2 / max(entries[number], 1))
        inside = np.bincount(
            found.options[number].ravel() + 1, found.chances[number].ravel(), p + 1
        )
        outside = np.bincount(others[others >= 0], minlength=p) / len(others)
        errors = max(gap, by_chance) * np.abs(inside[1:] - outside)
        found_doubts.append(Doubt(own[number], int(entries[number]), share, estimate, errors))
    return found_doubts
