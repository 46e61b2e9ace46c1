"""Explanations as the tables that the jumps and the diagnostics read."""

import numpy as np

from bayesieve.inference.kernels.types import NONE, Explanations
from bayesieve.inference.sampling.search.climb import ALIKE, Climber
from bayesieve.inference.sampling.search.evidence import Mode
from bayesieve.models.checks import Floats, Ints

_OPTIONS = 16
"""Per slot: its own column and its best stand-ins."""

_LEAST_CHANCE = 0.002
"""A rarer option is left out, so that a jump that cannot succeed is seen at once."""


def none_known() -> Explanations:
    """Before any search."""
    return Explanations(
        options=np.empty((0, 0, 1), np.int64),
        chances=np.empty((0, 0, 1)),
        log_density=np.empty(0),
        log_mass=np.empty(0),
        log_g=np.empty(0),
    )


def _slots(climber: Climber, fit: Mode) -> tuple[Ints, Floats, float]:
    """(d, options) each: a slot's columns and their chances; and the log mass that they add."""
    near, size = climber.neighbours(fit), len(fit.terms)
    gains, drop = np.where(near.likeness > ALIKE, near.swap, -np.inf), near.drop
    if len(climber.evidence.target.standardised):
        gains[:] = -np.inf
        parts = (climber.evidence(np.delete(fit.subset, slot)) for slot in range(size))
        drop = np.array([part.log_density - fit.log_density for part in parts])
    if size:  # a column stands in for one slot only
        gains[np.arange(size)[:, None] != near.likeness.argmax(axis=0)] = -np.inf
    best = np.argsort(-gains, axis=1, kind="stable")[:, : _OPTIONS - 1]
    # No neighbour is truly better than the top of a climb, whatever least squares predicts.
    odds = np.column_stack([np.zeros(size), np.take_along_axis(gains, best, axis=1), drop])
    odds = np.exp(np.minimum(odds, 0))
    odds[odds < _LEAST_CHANCE * odds.sum(axis=1, keepdims=True)] = 0
    totals = odds.sum(axis=1, keepdims=True)
    options = np.column_stack([fit.terms, climber.options[best]])
    options[odds[:, :-1] == 0] = NONE
    return options, odds[:, :-1] / totals, float(np.log(totals).sum())


def tabulated(climber: Climber, fits: list[Mode]) -> Explanations:
    """From fits that come best first. The heaviest is first in the tables."""
    kept: list[tuple[Mode, Ints, Floats, float]] = []
    for fit in fits:
        # One that only puts stand-ins in a better one's slots is the same explanation.
        same = (
            len(fit.terms) == len(options) and np.isin(options, fit.terms).any(axis=1).all()
            for _, options, _, _ in kept
        )
        if not any(same):
            kept.append((fit, *_slots(climber, fit)))
    kept.sort(key=lambda entry: -entry[0].log_density - entry[3])
    shape = len(kept), max(len(entry[1]) for entry in kept), _OPTIONS
    table = Explanations(
        options=np.full(shape, NONE),
        chances=np.zeros(shape),
        log_density=np.array([fit.log_density for fit, *_ in kept]),
        log_mass=np.array([fit.log_density + extra for fit, _, _, extra in kept]),
        log_g=np.log([fit.state.g[0] for fit, *_ in kept]),
    )
    for number, (_, options, chances, _) in enumerate(kept):
        slots, width = options.shape
        table.options[number, :slots, :width] = options
        table.chances[number, :slots, :width] = chances
    return table
