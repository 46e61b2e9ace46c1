"""Cox's partial likelihood, with Efron's rule for ties, and the baseline hazard that goes with it.

A time with events of total weight d has d terms, l = 0, 1, ..., d - 1. Each divides by the risk
w·exp(η) of all rows still at risk, less l/d of the events' own. If d is not whole, the last term
counts in part. So whole weights give the result of repeated rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesieve.models.checks import Floats, Ints
from bayesieve.models.families.likelihood import Likelihood, Parameters

_LEAST_RISK = 1e-280
"""Beside a largest risk of 1. Below it the likelihood is lost in rounding, and counts as 0."""


class Terms(NamedTuple):
    """The T times that have events, and their L terms."""

    times: Floats  # (T,), rising
    reached: Ints  # (n,): how many of them each row lives to see
    events: Floats  # (n,): each row's weight of events
    latest_first: Ints  # (n,): the rows
    last_at_risk: Ints  # (T,): a place in `latest_first`
    with_events: Ints  # the rows that have events, by time
    first_event: Ints  # (T,): a place in `with_events`
    time: Ints  # (L,)
    first_term: Ints  # (T,)
    gone: Floats  # (L,): l/d
    share: Floats  # (L,): 1, or less for a last term


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Likelihood):
    """y is (n, 2): the time, and 1 for an event or 0 for censoring."""

    @cached_property
    def terms(self) -> Terms:
        """What does not depend on η."""
        time, events = self.y[:, 0], self.weights * self.y[:, 1]
        rows = np.flatnonzero(events)
        rows = rows[np.argsort(time[rows], kind="stable")]
        times, first_event = np.unique(time[rows], return_index=True)
        totals = np.add.reduceat(events[rows], first_event)
        counts = np.ceil(totals).astype(np.intp)
        own, first_term = np.repeat(np.arange(len(times)), counts), counts.cumsum() - counts
        number = np.arange(len(own)) - first_term[own]
        return Terms(
            times=times,
            reached=np.searchsorted(times, time, side="right"),
            events=events,
            latest_first=np.argsort(-time, kind="stable"),
            last_at_risk=len(time) - 1 - np.searchsorted(np.sort(time), times),
            with_events=rows,
            first_event=first_event,
            time=own,
            first_term=first_term,
            gone=number / totals[own],
            share=np.minimum(totals[own] - number, 1),
        )

    def _log_risks(self, eta: Floats) -> tuple[Floats, Floats]:
        """η less its largest value, which nothing depends on; and that value."""
        eta = self._shifted(eta)
        top = eta.max(axis=-1, keepdims=True, where=self.weights > 0, initial=-np.inf)
        return np.minimum(eta - top, 0), top

    def _at_risk(self, values: Floats) -> Floats:
        """(..., L): each term's sum of the rows' (..., n) values."""
        terms = self.terms
        sums = values[..., terms.latest_first].cumsum(axis=-1)[..., terms.last_at_risk]
        if not terms.gone.any():
            return sums
        own = np.add.reduceat(values[..., terms.with_events], terms.first_event, axis=-1)
        return sums[..., terms.time] - terms.gone * own[..., terms.time]

    def _by_time(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.terms.first_term, axis=-1)

    def _expected(self, risks: Floats) -> tuple[Floats, Floats]:
        """Each row's expected weight of events, and each term's denominator."""
        terms, sums = self.terms, np.maximum(self._at_risk(risks), _LEAST_RISK)
        steps = terms.share / sums
        hazard, spared = (_from_zero(self._by_time(part)) for part in (steps, steps * terms.gone))
        own = hazard.cumsum(axis=-1)[..., terms.reached] - self.y[:, 1] * spared[..., terms.reached]
        return risks * own, sums

    def total(self, eta: Floats, parameters: Parameters) -> Floats:
        """The log partial likelihood."""
        logs = self._log_risks(eta)[0]
        sums = self._at_risk(self.weights * np.exp(logs))
        total = logs @ self.terms.events - np.log(np.maximum(sums, _LEAST_RISK)) @ self.terms.share
        return np.where(sums.min(axis=-1) > _LEAST_RISK, total, -np.inf)

    def by_row(self, eta: Floats, parameters: Parameters) -> Floats:
        """Parts that add up to `total`: each row's likelihood under the fitted baseline hazard."""
        terms, logs = self.terms, self._log_risks(eta)[0]
        expected, sums = self._expected(self.weights * np.exp(logs))
        typical = self._by_time(terms.share * np.log(sums)) / self._by_time(terms.share)
        return terms.events * (1 + logs - _from_zero(typical)[..., terms.reached]) - expected

    def derivatives(self, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The events less those expected. The latter bound the curvature from above."""
        expected = self._expected(self.weights * np.exp(self._log_risks(eta)[0]))[0]
        return self.terms.events - expected, expected

    def expansion(
        self, design: Floats, eta: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats]:
        """With the true curvature: the design's covariance among those at risk, over the terms."""
        gradient, squares = super().expansion(design, eta, parameters)
        risks = self.weights * np.exp(self._log_risks(eta)[0])[:, None]
        means = self._at_risk(design * risks) / np.maximum(self._at_risk(risks), _LEAST_RISK)
        return gradient, squares - (means * self.terms.share) @ means.mT

    def baseline(self, eta: Floats, rng: np.random.Generator) -> Parameters:
        """The event `times`, and (S, T) draws of the `log_hazard` accumulated by each, at η = 0.

        Each term's step is a gamma variable over its denominator. That is the posterior under the
        flat prior on the log of each step whose marginal is the partial likelihood.
        """
        logs, top = self._log_risks(eta)
        sums = np.maximum(self._at_risk(self.weights * np.exp(logs)), _LEAST_RISK)
        steps = self._by_time(rng.gamma(self.terms.share, size=sums.shape) / sums)
        with np.errstate(divide="ignore"):
            return {"times": self.terms.times, "log_hazard": np.log(steps.cumsum(axis=-1)) - top}

    def to_pymc(self, eta: Any) -> Any:
        """`total` as a PyTensor expression."""
        import pytensor.tensor as pt

        terms, logs = self.terms, eta - eta.max()
        risks, rows = self.weights * pt.exp(logs), terms.with_events
        own = pt.zeros(len(terms.times))[terms.reached[rows] - 1].inc(risks[rows])
        sums = risks[terms.latest_first].cumsum()[terms.last_at_risk]
        return (
            logs @ terms.events
            - pt.log(sums[terms.time] - terms.gone * own[terms.time]) @ terms.share
        )


def _from_zero(by_time: Floats) -> Floats:
    """With a 0 in front, for the rows that leave before the first event."""
    return np.concatenate([np.zeros_like(by_time[..., :1]), by_time], axis=-1)
