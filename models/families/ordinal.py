"""Ordered classes: P(y ≤ k) = 1 / (1 + exp(η - c_k)), with rising cut points c.

The cut points are held as their gaps, which are the family's parameters, and their mean, which is
-α. So reversing the order only changes signs, and two classes give the logit family.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesieve.models.checks import Array, Floats, InputError, listing
from bayesieve.models.families.base import Family, Parameters, Response, over_new_levels
from bayesieve.models.families.binary import log_score

if TYPE_CHECKING:
    from bayesieve.models.design import Design

MEAN_GAP = 2.0
"""Of the exponential prior on each gap, which allows both a rare class and a sharp boundary."""

MOST_CLASSES = 20
"""Each adds a parameter. A response with more values is better taken as a measurement."""


@dataclass(frozen=True)
class Ordinal(Family):
    """y is the class's number, from 0."""

    name = "ordinal"
    scale = "log-odds scale of a higher class"
    ratio = "odds ratio"
    needs_intercept = True
    longest_step = 3.0
    classes: int = 2

    @property
    def parameters(self) -> tuple[str, ...]:
        """The gap of each inner class."""
        return tuple(f"gap_{k}" for k in range(1, self.classes - 1))

    def code(self, y: Any, positive: Any, design: Design) -> Response:
        """An ordered category, or numbers."""
        self.refuse_positive(positive)
        classes = _ordered(y)
        labels = classes.categories.tolist()
        if not 2 <= len(labels) <= MOST_CLASSES:
            remedy = " For a measurement, use the Gaussian family." if len(labels) > 1 else ""
            raise InputError(
                f"The ordinal family takes 2 to {MOST_CLASSES} classes, but y has {len(labels):,} "
                f"({listing(labels, 4)}).{remedy}"
            )
        empty = np.bincount(classes.codes, design.weights, len(labels)) == 0
        if empty.any():
            raise InputError(
                f"y has an empty class: no row counts for {listing(classes.categories[empty])}. "
                "Merge it with a neighbour, or drop it with y.cat.remove_unused_categories()."
            )
        return Response(classes.codes.astype(float), tuple(labels), Ordinal(len(labels)))

    def _cuts(self, parameters: Parameters) -> Floats:
        """(..., classes - 1), with the mean 0. The parameters' own last axis has length 1."""
        if not self.parameters:
            return np.zeros(1)
        gaps = [parameters[name] for name in self.parameters]
        cuts = np.concatenate([np.zeros_like(gaps[0]), *gaps], axis=-1).cumsum(axis=-1)
        return np.asarray(cuts - cuts.mean(axis=-1, keepdims=True))

    def _bounds(self, y: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The cut points below and above each row's class."""
        cuts, own = self._cuts(parameters), y.astype(np.intp)
        ends = np.full((*cuts.shape[:-1], 1), np.inf)
        bounds = np.concatenate([-ends, cuts, ends], axis=-1)
        return bounds[..., own], bounds[..., own + 1]

    def _probabilities(self, eta: Floats, parameters: Parameters) -> Floats:
        """(S, n, classes)."""
        at_most = expit(self._cuts(parameters)[..., None, :] - eta[..., None])
        return np.diff(at_most, prepend=0, append=1)

    def inverse_link(self, eta: Floats) -> Floats:
        """The latent variable's mean."""
        return eta

    def log_likelihood(self, y: Floats, eta: Floats, parameters: Parameters) -> Floats:
        """log(F(b - η) - F(a - η)), as a product in which nothing cancels."""
        lower, upper = self._bounds(y, parameters)
        inside = np.logaddexp(0, eta - upper) + np.logaddexp(0, lower - eta)
        return np.asarray(np.log(-np.expm1(lower - upper)) - inside)

    def derivatives(self, y: Floats, eta: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """The slope and the curvature."""
        lower, upper = self._bounds(y, parameters)
        below, above = expit(lower - eta), expit(eta - upper)
        return below - above, below * (1 - below) + above * (1 - above)

    def log_prior(self, parameters: Parameters) -> Floats | float:
        """The exponential densities."""
        return sum(-parameters[name] / MEAN_GAP - np.log(MEAN_GAP) for name in self.parameters)

    def derived(self, intercept: Floats, parameters: Parameters) -> dict[str, Floats]:
        """The cut points, for a predictor that is 0 at the average of X and the covariates."""
        return {"cutpoints": self._cuts(parameters) - intercept[:, None]}

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """The number of cut points below a logistic variable around η."""
        above = rng.logistic(eta)[..., None] > self._cuts(parameters)[..., None, :]
        return np.asarray(above.sum(axis=-1, dtype=np.int8))

    def predict(self, eta: Floats, variance: Floats, parameters: Parameters) -> Floats:
        """(n, classes): the probability of each."""
        return over_new_levels(lambda at: self._probabilities(at, parameters), eta, variance)

    def quantiles(
        self, eta: Floats, variance: Floats, parameters: Parameters, noise: Floats, levels: Floats
    ) -> Floats:
        """(levels, n, classes): of each one's probability."""
        drawn = self._probabilities(eta + np.sqrt(variance) * noise, parameters)
        return np.asarray(np.quantile(drawn, levels, axis=0))

    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """The error of the most probable class, the log score, and the ranked probability score."""
        truth = y[:, None] == np.arange(self.classes)
        squares = ((predicted - truth).cumsum(axis=1) ** 2).sum(axis=1) / (self.classes - 1)
        return {
            "error": float(np.average(predicted.argmax(axis=1) != y, weights=weights)),
            "log_score": log_score(predicted[truth], weights),
            "rps": float(np.average(squares, weights=weights)),
        }

    def to_pymc(self, y: Floats, eta: Any, sigma: Any, **shape: Any) -> None:
        """y ~ OrderedLogistic(η, cut points)."""
        import pymc as pm

        gaps = [pm.Exponential(name, scale=np.float64(MEAN_GAP)) for name in self.parameters]
        cuts = pm.math.stack([np.float64(0), *gaps]).cumsum()
        observed = y.astype(np.int64)
        pm.OrderedLogistic(
            "y", eta, cuts - cuts.mean(), compute_p=False, observed=observed, **shape
        )


def _ordered(y: pd.Series) -> pd.Categorical:
    """y's classes, in the order that its type or its numbers give."""
    if isinstance(y.dtype, pd.CategoricalDtype) and y.cat.ordered:
        return pd.Categorical(y)
    values = y.astype(object).infer_objects()
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"y's classes ({listing(y.unique(), 6)}) have no known order. Give it from the lowest "
            "to the highest: pd.Categorical(y, categories=[...], ordered=True), or --order on the "
            "command line."
        )
    return pd.Categorical(values)
