"""What the families for two classes share."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError, listing
from bayesieve.models.families.base import Family, Parameters, Response
from bayesieve.models.inputs.labels import Levels

if TYPE_CHECKING:
    from bayesieve.models.design import Design

_MANY_CLASSES = 8
"""A response with more distinct values is probably a measurement."""


class Binary(Family):
    """y is 0 or 1, and its mean is P(y = 1)."""

    def code(self, y: pd.Series, positive: Any, design: Design) -> Response:
        """0 and 1, with the labels that stand for them."""
        values = zeros_and_ones(y, positive)
        if np.ptp(values[design.weights > 0]) == 0:
            raise InputError("All rows of one of y's two classes have the weight 0.")
        first_of_each = y.iloc[[int(values.argmin()), int(values.argmax())]]
        return Response(values, tuple(first_of_each.tolist()))

    def draw(self, eta: Floats, parameters: Parameters, rng: np.random.Generator) -> Array:
        """0 or 1 for each η."""
        return (rng.random(eta.shape) < self.inverse_link(eta)).astype(np.int8)

    def scores(self, y: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
        """See `probability_scores`."""
        return probability_scores(y, predicted, weights)


def zeros_and_ones(y: pd.Series, positive: Any = None) -> Floats:
    """A response of two classes as 0 and 1."""
    labels = sorted(y.drop_duplicates().tolist(), key=str)
    if len(labels) != 2:
        count = "only one class" if len(labels) == 1 else f"{len(labels):,} classes"
        remedy = " For a measurement, use bs.Linear." if len(labels) > _MANY_CLASSES else ""
        if 2 < len(labels) <= _MANY_CLASSES:
            remedy = ' If they have an order, use family="ordinal".'
        raise InputError(f"y has {count} ({listing(labels, 4)}); this model needs two.{remedy}")
    levels = Levels(labels)
    if positive is None and None in (levels.find(0), levels.find(1)):
        raise InputError(
            f"y has the labels {labels[0]!r} and {labels[1]!r}. Say which counts as 1, "
            f"for example positive={labels[1]!r}."
        )
    if (one := levels.find(1 if positive is None else positive)) is None:
        raise InputError(f"positive={positive!r} is not among y's labels, {listing(labels)}.")
    return np.array([levels.find(label) == one for label in y], dtype=float)


def log_score(of_truth: Floats, weights: Floats) -> float:
    """The mean log of the probabilities that were given to the true classes."""
    # Nearer to 1 than this, a probability has rounded, and its complement is lost.
    return float(np.average(np.log(np.maximum(of_truth, np.finfo(float).eps)), weights=weights))


def probability_scores(y: Floats, probability: Floats, weights: Floats) -> dict[str, float]:
    """The scores of predicted probabilities, for y of 0 and 1. With one class, auc is NaN."""
    rank = np.unique(probability, return_inverse=True)[1]
    ones, zeros = np.bincount(rank, weights * y), np.bincount(rank, weights * (1 - y))
    wins, pairs = ones @ (zeros.cumsum() - zeros / 2), ones.sum() * zeros.sum()
    return {
        "error": float(np.average((probability > 0.5) != y, weights=weights)),
        "log_score": log_score(np.where(y == 1, probability, 1 - probability), weights),
        "brier": float(np.average((y - probability) ** 2, weights=weights)),
        "auc": float(wins / pairs) if pairs else np.nan,
    }
