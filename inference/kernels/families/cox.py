"""Cox's partial likelihood, with Efron's rule for ties.

At a time with events of total weight d, let R be the summed risk w·exp(η) of the rows still at
risk, and D that of the events. The time adds -log(R - D·l/d) for l = 0, 1, ..., d - 1, and a share
of one more such term if d is not whole.

The likelihood ignores a shift of all η, but the rows' curvatures do not show that. So the sampler
has a phantom α, which is as good as flat, and a normal term holds the events' mean η near 0. That
term integrates to a constant over α, so it leaves the posterior of all else as it is.
"""

import math

import numpy as np

from bayesieve.inference.kernels.compile import inlined
from bayesieve.inference.kernels.elementary import exp
from bayesieve.inference.kernels.families.weighted import roots_and_inverses
from bayesieve.models.checks import Floats

_EVENT, _ORDER, _STARTS, _EVENT_ROWS, _EVENTS = 0, 3, 4, 5, 6
"""Rows of `data`. `_ORDER` lists the rows by time, events first. The next three have an entry for
each time of an event: its first place in that list, its number of event rows, and their weight."""

_LEAST_RISK = 1e-280
"""Beside a largest risk of 1. Below it the likelihood is lost in rounding, and counts as 0."""

_SAFE = 1e20
"""Terms share one logarithm while their product stays within this factor of 1."""


def lay_out(y: Floats, weights: Floats | None) -> Floats:
    """`data`, from the (n, 2) times and events."""
    weights = np.ones(len(y)) if weights is None else weights
    time, event = y[:, 0], y[:, 1] * (weights > 0)
    order = np.lexsort((-event, time))
    times, which, counts = np.unique(time[event > 0], return_inverse=True, return_counts=True)
    by_time = np.zeros((3, len(y)))
    by_time[0] = len(y)
    starts, totals = np.searchsorted(time[order], times), np.bincount(which, weights[event > 0])
    by_time[:, : len(times)] = starts, counts, totals
    return np.array([event, *roots_and_inverses(weights), order, *by_time])


@inlined
def _row(data: Floats, place: int) -> np.uint64:
    return np.uint64(np.int64(data[_ORDER, np.uint64(place)]))  # unsigned, so it is not checked


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """The stand-in for a row's curvature is its expected number of events, an upper bound."""
    n, event, roots, inverses = len(eta), data[_EVENT], data[1], data[2]
    top = -math.inf
    for i in range(n):
        top = max(top, eta[i] * inverses[i] if roots[i] > 0 else -math.inf)
    total = at_risk = all_events = 0.0
    for i in range(n):  # for now, `slope` holds each row's risk
        log_risk = min(eta[i] * inverses[i] - top, 0.0)
        total += roots[i] ** 2 * event[i] * log_risk
        all_events += roots[i] ** 2 * event[i]
        slope[i] = roots[i] ** 2 * exp(log_risk)
    level = top + total / all_events
    total -= 0.5 * all_events * level**2
    for place in range(n - 1, -1, -1):  # and `curve` holds R, by place
        at_risk += slope[_row(data, place)]
        curve[np.uint64(place)] = at_risk
    times = np.searchsorted(data[_STARTS], n)
    if not curve[int(data[_STARTS, times - 1])] > _LEAST_RISK:
        return -math.inf

    first, hazard, product = int(data[_STARTS, 0]), 0.0, 1.0
    for place in range(first):
        slope[_row(data, place)] = 0.0
    for time in range(times):  # `slope` turns into the expected weight of events
        events, at_risk, of_events = data[_EVENTS, time], curve[first], 0.0
        censored = first + int(data[_EVENT_ROWS, time])
        for place in range(first, censored):
            of_events += slope[_row(data, place)]
        spared = 0.0  # the hazard that the tied events miss, by leaving on the way
        for gone in range(math.ceil(events)):
            share, left = min(1.0, events - gone), at_risk - of_events * gone / events
            hazard += share / left
            spared += share / left * gone / events
            product *= left if share == 1 else left**share
            if not 1 / _SAFE < product < _SAFE:
                total, product = total - math.log(product), 1.0
        end = int(data[_STARTS, time + 1]) if time + 1 < times else n
        for place in range(first, end):
            slope[_row(data, place)] *= hazard - spared if place < censored else hazard
        first = end
    for i in range(n):
        curve[i] = slope[i] * inverses[i] ** 2
        slope[i] = roots[i] * (event[i] * (1 - level) - curve[i])
    return total - math.log(product)
