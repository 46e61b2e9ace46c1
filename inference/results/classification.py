"""From probabilities to labels, and from labels to a confusion table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import Levels


def classify(
    probability: pd.Series | pd.DataFrame,
    labels: tuple[Any, ...],
    undetermined: tuple[float, float],
) -> pd.Series:
    """`labels[0]` up to the zone's lower end, `labels[1]` from its upper end, missing between.

    From a table of the probabilities of ordered classes, it is the most probable one.
    The result is an ordered categorical, which tells `confusion` the positive label.
    """
    zone = np.asarray(undetermined)
    if zone.shape != (2,) or zone.dtype.kind not in "iuf" or not 0 <= zone[0] <= zone[1] <= 1:
        raise InputError(
            "undetermined must be two probabilities (low, high), such as (0.3, 0.7), "
            f"not {undetermined!r}."
        )
    if isinstance(probability, pd.Series):
        codes = np.select([probability <= zone[0], probability >= zone[1]], [0, 1], -1)
    elif (zone == 0.5).all():
        codes = probability.to_numpy().argmax(axis=1)
    else:
        raise InputError("undetermined= is for the probit and logit families. Leave it out.")
    predicted = pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True)
    return pd.Series(predicted, probability.index, name="predicted")


@dataclass(frozen=True, eq=False)
class Confusion:
    """How predicted labels compare with the true ones. A rate over no samples is NaN.

    Attributes
    ----------
    table
        Counts: the prediction in the rows, the truth in the columns.
    sensitivity, specificity
        The shares of the positive and of the negative samples that were classified rightly,
        among those that were classified.
    error
        The share of the classified samples that were classified wrongly.
    undetermined
        How many samples were not classified.
    """

    table: pd.DataFrame
    sensitivity: float
    specificity: float
    error: float
    undetermined: int

    def __repr__(self) -> str:
        return (
            f"{self.table}\nsensitivity {self.sensitivity:.3f}, specificity "
            f"{self.specificity:.3f}, error {self.error:.3f}, {self.undetermined:,} undetermined"
        )


def confusion(y_true: Any, predicted: Any, positive: Any = None) -> Confusion:
    """The confusion table, sensitivity and specificity of predicted labels.

    Parameters
    ----------
    y_true
        The true labels. They are compared by meaning: 1, 1.0, True and "1" are one label.
    predicted
        The predicted labels, missing where undetermined. Series are matched by row label.
    positive
        The label that counts as positive. It is needed only if the labels are not 0 and 1 and
        `predicted` does not come from `classify`.

    Examples
    --------
    >>> found = bs.confusion([0, 0, 1, 1, 1], [0, 1, 1, 1, None])
    >>> found.sensitivity, found.specificity, found.undetermined
    (1.0, 0.5, 1)
    """
    rows = data.row_labels(predicted, y_true)
    rows = data.as_frame("predicted", predicted).index if rows is None else rows
    frame = data.aligned("predicted", predicted, rows)
    if frame.shape[1] != 1:
        raise InputError(f"predicted must be one column, but it has {frame.shape[1]:,}.")
    truth, guess = data.vector("y_true", y_true, rows), frame.iloc[:, 0]
    levels, one = _positive_level(truth, guess, positive)
    row = np.select([guess.isna(), _is_level(guess, levels, one)], [2, 1], 0)
    column = np.where(_is_level(truth, levels, one), 1, 0)
    counts = np.zeros((3, 2), int)
    np.add.at(counts, (row, column), 1)
    table = pd.DataFrame(
        counts,
        pd.Index(["negative", "positive", "undetermined"], name="predicted"),
        pd.Index(["negative", "positive"], name="true"),
    )
    classified = counts[:2]
    with np.errstate(invalid="ignore"):
        specificity, sensitivity = classified.diagonal() / classified.sum(axis=0)
        error = (classified.sum() - classified.trace()) / classified.sum()
    return Confusion(
        table=table,
        sensitivity=float(sensitivity),
        specificity=float(specificity),
        error=float(error),
        undetermined=int(counts[2].sum()),
    )


def _positive_level(truth: pd.Series, guess: pd.Series, positive: Any) -> tuple[Levels, str | None]:
    """The labels of both, and the name of the positive one; None if no sample has it."""
    ordered = isinstance(guess.dtype, pd.CategoricalDtype) and guess.cat.ordered
    known = guess.cat.categories.tolist() if ordered else guess.dropna().unique().tolist()
    given = [*known, *truth.unique().tolist()]
    levels = Levels(given)
    labels = list({levels.find(label): label for label in given}.values())
    if len(labels) > 2:
        raise InputError(
            f"y_true and predicted must share two labels, but they hold {listing(labels)}. "
            "Turn probabilities into labels with classify."
        )
    if positive is not None:
        if len(labels) == 2 and levels.find(positive) is None:
            raise InputError(f"positive={positive!r} is not among the labels, {listing(labels)}.")
        return levels, levels.find(positive)
    if ordered and len(known) == 2:
        return levels, levels.find(known[1])
    if not set(levels.names) <= {levels.find(0), levels.find(1)}:
        raise InputError(f"The labels are {listing(labels)}. Name the positive one in positive=.")
    return levels, levels.find(1)


def _is_level(labels: pd.Series, levels: Levels, name: str | None) -> pd.Series:
    distinct = labels.dropna().unique().tolist()
    return labels.isin([label for label in distinct if levels.find(label) == name])
