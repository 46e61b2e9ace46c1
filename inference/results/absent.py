"""New samples that lack some columns: their part of the prediction is estimated from the rest."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesieve.inference.results.draws import Draws, fixed_part
from bayesieve.models import neighbours
from bayesieve.models.checks import Array, Floats, InputError, Ints, listing
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import positions
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows

type Absent = Literal["refuse", "estimate"]

LEAST_USED = 1e-9
"""A less probable column cannot move a prediction, so new samples need not have it."""

_MOST_ESTIMATED = 1000
"""Of the absent columns, the most probable first. The others are held at their training means."""

_FOLDS, _DRAWS = 5, 400
"""For judging the estimates on the training rows. The shares then have about two digits."""


def lacking_columns(model: Regression, X: Any, is_used: Array, absent: Absent) -> Array:
    """For each column of the training X, whether to do without it. Columns need names for that."""
    names = model.X.columns
    if not data.has_column_names(X) or isinstance(names, pd.RangeIndex):
        return np.zeros(len(names), bool)
    frame = data.as_frame("X_new", X)
    at = positions(names, frame.columns)
    if len(frame) == 0 or (at < 0).all():  # which `Design.new_rows` refuses
        return np.zeros(len(names), bool)
    gaps = frame.isna().to_numpy(bool)
    is_lacking = (at < 0) | (gaps.any(axis=0)[at] & ~is_used & (model.impute is None))
    if absent == "estimate":
        return np.asarray(is_lacking | gaps.all(axis=0)[at])
    if (needed := is_lacking & is_used).any():
        raise InputError(
            f"X_new lacks the training columns {listing(names[needed])}. If they were not "
            'measured, absent="estimate" estimates their part from the other columns.'
        )
    return np.asarray(is_lacking)


@dataclass(frozen=True, eq=False)
class Substitution:
    """Columns of X̃ that are estimated from the present ones. Any others are taken to be 0."""

    model: Regression
    present: Ints
    targets: Ints

    @classmethod
    def of(cls, model: Regression, is_lacking: Array, pip: Floats) -> Substitution:
        """`is_lacking` has an entry for each column of X, and `pip` one for each candidate."""
        is_lacking, pip = model.design.made_from(is_lacking), pip[model.design.owners]
        wanted = np.flatnonzero(is_lacking & (pip > LEAST_USED))
        targets = wanted[np.argsort(-pip[wanted], kind="stable")[:_MOST_ESTIMATED]]
        return cls(model, np.flatnonzero(~is_lacking), targets)

    def completed(self, rows: Rows) -> Rows:
        """`rows`, whose X holds the present columns alone, with all columns."""
        rows = self._at_zero(rows, rows.X)
        if not len(self.targets):
            return rows
        design = self.model.design
        training, new = (design.projection.design(some) for some in (design.training, rows))
        found = neighbours.estimate(training, design.weights, self.targets, self.present, new)
        return self._with_targets(rows, found)

    def loss(self, draws: Draws) -> Loss:
        """On the training rows, each of which is estimated without itself."""
        design, draws = self.model.design, draws.thinned(_DRAWS)
        whole, weights = design.training, design.weights
        values, fold = design.projection.design(whole), np.arange(len(weights)) % _FOLDS
        found = np.empty((len(self.targets), len(weights)))
        for held_out in (fold == number for number in range(_FOLDS)):
            found[:, held_out] = neighbours.estimate(
                values, weights * ~held_out, self.targets, self.present, values[:, held_out]
            )
        at_zero = self._at_zero(whole, whole.X[:, self.present])
        none = replace(self, present=self.present[:0])._at_zero(whole, whole.X[:, :0])
        eta = fixed_part(self.model, draws, whole)
        errors = [
            eta - fixed_part(self.model, draws, rows)
            for rows in (none, at_zero, self._with_targets(at_zero, found))
        ]
        signal, absent, lost = (weights @ error.mean(axis=0) ** 2 for error in errors)
        shares = np.minimum(np.array([absent, lost]) / (signal or 1), 1)
        variance = (errors[-1] ** 2).mean(axis=0) @ weights / design.count
        return Loss(float(shares[0]), float(shares[1]), float(variance))

    def _at_zero(self, rows: Rows, present: Floats) -> Rows:
        """With every other column where the intercept and the covariates alone would put it."""
        projection = self.model.design.projection
        X = projection.mean + projection.nuisance(rows)[:, 1:] @ projection.loadings
        X[:, self.present] = present
        return replace(rows, X=X)

    def _with_targets(self, rows: Rows, found: Floats) -> Rows:
        X, length = rows.X.copy(), self.model.design.projection.length[self.targets]
        X[:, self.targets] += found.T * np.where(np.isfinite(length), length, 0)
        return replace(rows, X=X)


@dataclass(frozen=True)
class Loss:
    """Mean squared errors of the linear predictor, from doing without some columns."""

    absent: float = 0.0  # with those at their means, as a share of the error with all at theirs
    lost: float = 0.0  # with those estimated, likewise
    variance: float = 0.0  # with those estimated, draw by draw

    def warning(self, names: pd.Index) -> str:
        """`names` are the absent columns that are used, the most probable first."""
        return (
            f"The new samples lack {len(names):,} of the columns in use ({listing(names, 4)}), "
            f"which carry {self.absent:.0%} of the signal. Their part is estimated from the other "
            f"columns, which leaves {self.lost:.0%} of the signal lost, if the columns are "
            "correlated as in the training data. The predictions allow for that loss."
        )
