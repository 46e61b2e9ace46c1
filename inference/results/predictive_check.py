"""The response beside responses that the fitted model simulates for the same rows.

Each posterior draw sorts the rows by its own linear predictor. Sorting them by the mean of all
draws would use the response twice, and flag a right model whose effects are shrunk.
"""

from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from bayesieve.inference.results.draws import Draws, linear_predictor
from bayesieve.models.checks import Floats, Ints, one_of, tails
from bayesieve.models.model import Regression
from bayesieve.models.projection import blocks

type Grouping = Literal["fit", "response"]

_DRAWS, _LEVEL, _SEED = 400, 0.95, 20_100_823
"""Ten simulations lie beyond each end of the band. The seed is fixed, so a table is repeatable."""

_MOST_GROUPS, _LEAST_PER_GROUP = 10, 10
"""Of the rows by their fit; or of the events by their time, which get half as many."""

_INNER_BINS, _TAIL = 10, 0.005
"""A histogram has this many even bins, and beyond them one at each end for about this share."""

_MOST_COPIES = 20_000
"""A row is simulated as often as it counts, up to so many in all. Beyond, the band is too wide."""


def predictive_check(model: Regression, draws: Draws, by: Grouping) -> pd.DataFrame:
    """`Posterior.predictive_check`."""
    one_of("by", by, ("fit", "response"))
    rng, draws = np.random.default_rng(_SEED), draws.thinned(_DRAWS)
    check = _Events(model, rng) if model.family.is_partial else _Responses(model, rng)
    compare = check.by_fit if by == "fit" else check.by_response
    pairs = []
    for block in blocks(len(draws.g), len(model.X)):
        some = draws.take(block)
        for at, eta in enumerate(linear_predictor(model, some, model.design.training)[0]):
            pairs.append(compare(eta, some.take(slice(at, at + 1))))
    observed, simulated = np.array(pairs).swapaxes(0, 1)
    below, above = np.quantile(simulated - observed, tails(_LEVEL), axis=0)
    table = {
        "observed": (mean := observed.mean(axis=0)),
        "expected": simulated.mean(axis=0),
        "lower": np.maximum(mean + below, -np.inf if model.family.has_sigma and by == "fit" else 0),
        "upper": mean + above,
        "outside": (below > 0) | (above < 0),
    }
    groups, measure = check.labels(by)
    return pd.DataFrame(table, groups).rename_axis(columns=measure)


class _Copies:
    """The training rows, each as often as it counts. They are shuffled, which breaks ties."""

    def __init__(self, model: Regression, rng: np.random.Generator) -> None:
        self.model, self.rng, weights = model, rng, model.design.weights
        self.copies = np.ceil(weights / max(1, model.design.count / _MOST_COPIES)).astype(np.intp)
        self.rows = rng.permutation(np.repeat(np.arange(len(weights)), self.copies))
        self.weights = weights[self.rows] / self.copies[self.rows]
        self.count = int(np.clip(len(self.rows) // _LEAST_PER_GROUP, 2, _MOST_GROUPS))

    def groups(self, eta: Floats, count: int) -> Ints:
        """For each copy: which of so many equal groups its linear predictor puts it in."""
        ranks = np.empty(len(self.rows), np.intp)
        ranks[np.argsort(eta[self.rows], kind="stable")] = np.arange(len(ranks))
        return ranks * count // len(ranks)

    @property
    def fit_labels(self) -> pd.Index:
        return pd.RangeIndex(
            1, self.count + 1, name="samples in equal groups, by rising prediction"
        )


class _Responses(_Copies):
    """For a family that gives each row's response a distribution."""

    def __init__(self, model: Regression, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self.y = model.response[self.rows]
        if model.labels is not None:
            self.edges = np.arange(1.0, len(model.labels))
            return
        low, high = np.quantile(self.y, [_TAIL, 1 - _TAIL])
        if model.family.has_sigma:  # a measurement
            self.edges = np.unique(np.linspace(low, high, _INNER_BINS + 1))
        else:  # a count: small ones get a bin each
            steps = np.geomspace(low + 1, max(high, low + 1) + 1, _INNER_BINS + 1)
            self.edges = np.setdiff1d(np.round(steps) - 1, 0)

    def _both(self, eta: Floats, draw: Draws) -> tuple[Floats, Floats]:
        family = self.model.family
        return self.y, family.draw(eta[None, self.rows], draw.of_family(family), self.rng)[0]

    def by_fit(self, eta: Floats, draw: Draws) -> list[Floats]:
        groups = self.groups(eta, self.count)
        sizes = np.bincount(groups, self.weights)
        return [np.bincount(groups, self.weights * y) / sizes for y in self._both(eta, draw)]

    def by_response(self, eta: Floats, draw: Draws) -> list[Floats]:
        bins = (np.searchsorted(self.edges, y, side="right") for y in self._both(eta, draw))
        return [np.bincount(own, self.weights, len(self.edges) + 1) * 1.0 for own in bins]

    def labels(self, by: Grouping) -> tuple[pd.Index, str]:
        classes = self.model.labels
        if by == "fit" and classes is None:
            return self.fit_labels, "mean response"
        if by == "fit" and classes is not None:
            measure = "share of the positive class" if len(classes) == 2 else "mean class, from 0"
            return self.fit_labels, measure
        if classes is not None:
            return pd.Index(classes, name="class"), "samples"
        if self.model.family.has_sigma:
            return pd.Index(_ranges(self.edges), name="response"), "samples"
        firsts, lasts = np.append(0, self.edges), self.edges - 1
        names = [
            f"{first:.0f}" if first == last else f"{first:.0f} to {last:.0f}"
            for first, last in zip(firsts[:-1], lasts, strict=True)
        ]
        return pd.Index([*names, f"≥ {firsts[-1]:.0f}"], name="response"), "samples"


class _Events(_Copies):
    """For a partial likelihood, which says only who has each event, among those then at risk."""

    def __init__(self, model: Regression, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        (time, event), weights = model.response.T, model.design.weights
        periods = np.clip(weights @ event // _LEAST_PER_GROUP, 1, _MOST_GROUPS // 2)
        cuts = np.quantile(
            time,
            np.arange(1, periods + 1) / periods,
            weights=weights * event,
            method="inverted_cdf",
        )
        self.ends = np.unique(cuts)[:-1]
        period, no_offset = np.searchsorted(self.ends, time), np.zeros(len(time))
        self.periods = [
            model.family.likelihood(
                np.column_stack([time, event * (period == at)]), weights, no_offset
            )
            for at in range(len(self.ends) + 1)
        ]

    def _dealt(self, eta: Floats, count: int) -> Floats:
        """(periods, 2, groups): the events as they fell, and as the model deals them."""
        groups, found = self.groups(eta, count), []
        for period in self.periods:
            events = self.model.design.weights * period.y[:, 1]
            observed, expected = (
                np.bincount(groups, values[self.rows] / self.copies[self.rows])
                for values in (events, events - period.derivatives(eta, {})[0])
            )
            total, chances = max(1, round(events.sum())), np.maximum(expected, 0)
            dealt = self.rng.multinomial(total, chances / chances.sum())
            found.append([observed, dealt * events.sum() / total])
        return np.array(found)

    def by_fit(self, eta: Floats, draw: Draws) -> list[Floats]:
        return list(self._dealt(eta, self.count).sum(axis=0))

    def by_response(self, eta: Floats, draw: Draws) -> list[Floats]:
        events = self._dealt(eta, 2)
        return list((events[:, :, 1] / events.sum(axis=2)).T)

    def labels(self, by: Grouping) -> tuple[pd.Index, str]:
        if by == "fit":
            return self.fit_labels, "events"
        names = _ranges(self.ends, "≤", ">") if len(self.ends) else ["any"]
        return pd.Index(names, name="time"), "share of events in the riskier half"


def _ranges(edges: Floats, below: str = "<", above: str = "≥") -> list[str]:
    """The bins that these edges part, with as many digits as it takes to tell them apart."""
    for digits in range(2, 16):
        texts = [f"{float(f'{edge:.{digits}g}'):.15g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    inner = [f"{first} to {last}" for first, last in pairwise(texts)]
    return [f"{below} {texts[0]}", *inner, f"{above} {texts[-1]}"]
