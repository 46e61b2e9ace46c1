"""Cox's partial likelihood, with Efron's rule for ties.

At a time with events of total weight d, let R be the summed risk w·exp(η) of the rows still at
risk, and D that of the events. The time adds -log(R - D·l/d) for l = 0, 1, ..., d - 1, and a share
of one more such term if d is not whole.
"""

import math

import numpy as np

from bayesieve.inference.kernels.families.weighted import real_eta, root, roots_and_inverses
from bayesieve.models.checks import Floats

_EVENT, _ORDER, _TIES_END = 0, 3, 4
"""Rows of `data`. `_ORDER` lists the rows by time, and `_TIES_END` where each one's ties end."""

_LEAST_RISK = 1e-280
"""Beside a largest risk of 1. Below it the likelihood is lost in rounding, and counts as 0."""


def lay_out(y: Floats, weights: Floats | None) -> Floats:
    """`data`, from the (n, 2) times and events."""
    order = np.argsort(y[:, 0], kind="stable")
    ends = np.searchsorted(y[order, 0], y[order, 0], side="right")
    scales = roots_and_inverses(np.ones(len(y)) if weights is None else weights)
    return np.array([y[:, 1], *scales, order, ends])


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """The stand-in for a row's curvature is its expected number of events, an upper bound."""
    n, event, order = len(eta), data[_EVENT], data[_ORDER]
    top = -math.inf
    for i in range(n):
        top = max(top, real_eta(data, eta, i) if root(data, i) > 0 else -math.inf)
    total = at_risk = 0.0
    for place in range(n - 1, -1, -1):  # for now, `slope` holds exp(η) and `curve` holds R
        i = int(order[place])
        weight, log_risk = root(data, i) ** 2, min(real_eta(data, eta, i) - top, 0.0)
        total += weight * event[i] * log_risk
        slope[i] = math.exp(log_risk)
        at_risk += weight * slope[i]
        curve[i] = at_risk
    first, hazard = 0, 0.0
    while first < n:
        end, at_risk = int(data[_TIES_END, first]), curve[int(order[first])]
        events = of_events = 0.0
        for place in range(first, end):
            i = int(order[place])
            events += root(data, i) ** 2 * event[i]
            of_events += root(data, i) ** 2 * event[i] * slope[i]
        if events > 0 and not at_risk > _LEAST_RISK:
            total, at_risk = -math.inf, 1.0
        spared = 0.0  # the hazard that the tied events miss, by leaving on the way
        for gone in range(math.ceil(events)):
            share, left = min(1.0, events - gone), at_risk - of_events * gone / events
            left = max(left, at_risk * (events - gone) / events)  # it is, but for rounding
            total -= share * math.log(left)
            hazard += share / left
            spared += share / left * gone / events
        for place in range(first, end):
            i = int(order[place])
            curve[i] = slope[i] * (hazard - event[i] * spared) if root(data, i) > 0 else 0.0
            slope[i] = root(data, i) * (event[i] - curve[i])
        first = end
    return total
