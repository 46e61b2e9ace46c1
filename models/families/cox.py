"""Times to an event, some censored: a row's hazard is exp(η) times a baseline that all share."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError, listing
from bayesieve.models.families.base import Family, Parameters, Response
from bayesieve.models.families.binary import zeros_and_ones
from bayesieve.models.families.partial_likelihood import PartialLikelihood
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import Levels
from bayesieve.models.projection import blocks

if TYPE_CHECKING:
    from bayesieve.models.design import Design

MOST_EVENTS = 1e6
"""Counted with their weights. Each is a term of the likelihood."""


class Cox(Family):
    """y is (n, 2): the time, and 1 for an event or 0 for censoring."""

    name = "cox"
    scale = "log-hazard scale"
    ratio = "hazard ratio"
    response_columns = ("time", "event")
    is_partial = True
    has_rough_curvature = True
    longest_step = 3.0

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """Times from 0 on, and two labels of which `positive` is the event."""
        times, events = y.iloc[:, 0], y.iloc[:, 1]
        if events.nunique() > 2 >= times.nunique():
            raise InputError(
                f"y's first column must be the time and its second the event, but {times.name!r} "
                f"has the two values and {events.name!r} the many. Swap them."
            )
        time = data.measurements("y", times.to_frame()).to_numpy()[:, 0]
        if (time < 0).any():
            raise InputError(
                f"The times in {times.name!r} are negative in rows {listing(y.index[time < 0])}. "
                "Correct them, or drop those rows."
            )
        event = _events(events, positive)
        if not 0 < design.weights @ event <= MOST_EVENTS:
            if design.weights @ event:
                raise InputError(f"The events' weights add up to more than {MOST_EVENTS:,.0f}.")
            raise InputError(
                f"There is no event at all in {events.name!r}: every row that counts is censored."
            )
        return Response(np.column_stack([time, event]))

    def likelihood(self, y: Floats, weights: Floats, offset: Floats) -> PartialLikelihood:
        """Of one data set."""
        return PartialLikelihood(self, y, weights, offset)

    def _unweighted(self, y: Floats) -> PartialLikelihood:
        return self.likelihood(y, np.ones(len(y)), np.zeros(len(y)))

    def inverse_link(self, eta: Floats) -> Floats:
        """The hazard, relative to the average training sample's."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """Parts that add up to the log partial likelihood."""
        return self._unweighted(y).by_row(eta, parameters)

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The slope, and a bound on the curvature."""
        return self._unweighted(y).derivatives(eta, parameters)

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """The relative hazard at the posterior mean of η."""
        return self.inverse_link(eta.mean(axis=0))

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """Times of events, from the baseline in `parameters`; inf if later than any observed."""
        needed = np.log(rng.standard_exponential(eta.shape)) - eta
        pairs = zip(parameters["log_hazard"], needed, strict=True)
        places = np.array([np.searchsorted(hazard, own) for hazard, own in pairs])
        return np.append(parameters["times"], np.inf).take(places)

    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """Harrell's concordance: of the pairs whose order is known, the share predicted rightly."""
        (time, event), right, pairs = y.T, 0.0, 0.0
        rows = np.flatnonzero(event)
        for block in blocks(len(rows), len(time)):
            own = rows[block, None]
            outlive = (time > time[own]) | ((time == time[own]) & (event == 0))
            counted = outlive * weights * weights[own]
            right += (counted * (1 + np.sign(predicted[own] - predicted)) / 2).sum()
            pairs += counted.sum()
        return {"concordance": float(right / pairs) if pairs else np.nan}

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """A potential: a partial likelihood is no distribution of y."""
        self.weighted_to_pymc(y, None, eta, sigma)

    def weighted_to_pymc(
        self, y: Floats, weights: Floats | None, eta: Any, sigma: Any, **shape: Any
    ) -> None:
        """The weights enter the sums over those at risk."""
        import pymc as pm

        weights = np.ones(len(y)) if weights is None else weights
        pm.Potential("y", self.likelihood(y, weights, np.zeros(len(y))).to_pymc(eta))


def _events(events: pd.Series, positive: Any) -> Floats:
    """1 for an event and 0 for censoring. All rows may be of one kind."""
    if events.nunique() > 2:
        raise InputError(
            f"The event column {events.name!r} has {events.nunique():,} values "
            f"({listing(events.unique(), 4)}). It needs two: one for an event, one for censoring."
        )
    levels = Levels(events)
    if events.nunique() == 2:
        if positive is None and None in (levels.find(0), levels.find(1)):
            # Suggest neither: LIVING sorts after DECEASED, and the wrong one inverts the question.
            one, other = events.drop_duplicates().sort_values(key=lambda e: e.astype(str)).tolist()
            raise InputError(
                f"The event column {events.name!r} has the labels {one!r} and {other!r}. Say which "
                f"is the event, such as a death: positive={one!r} or positive={other!r}."
            )
        return zeros_and_ones(events, positive)
    if levels.find(1 if positive is None else positive) is not None:
        return np.ones(len(events))
    return np.zeros(len(events))
