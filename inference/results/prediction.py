"""What a result says about new samples."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from bayesieve.inference.results.absent import (
    LEAST_USED,
    Absent,
    Loss,
    Substitution,
    lacking_columns,
)
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.predictive import draw_new_rows, survival_curves
from bayesieve.models.checks import Floats, InputError, Ints, one_of, tails, warn, whole_number
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.projection import Rows

type Method = Literal["average", "best"]

_INTERVAL = ("mean", "lower", "upper")


class Predictor(ABC):
    """The part of `Posterior` that predicts."""

    model: Candidates

    # What an engine provides.

    @abstractmethod
    def _shares(self) -> Floats: ...

    @abstractmethod
    def _best(self, count: int) -> tuple[Ints, Floats]:
        """The most probable subsets in order, and their probabilities."""

    @abstractmethod
    def _predict(self, rows: Rows, method: Method) -> Floats: ...

    @abstractmethod
    def _quantiles(self, rows: Rows, method: Method, levels: Floats) -> Floats: ...

    @abstractmethod
    def _all_draws(self) -> Draws:
        """Equally likely draws of all parameters."""

    @abstractmethod
    def _draws_for(self, method: Method) -> Draws:
        """All draws, or draws given the best subset."""

    # What a user calls.

    def predict(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        method: Method = "average",
        *,
        offset: Any = None,
        absent: Absent = "refuse",
    ) -> Any:
        """The mean response of new samples, as a Series; for two classes, P(y = 1).

        For ordered classes it is a table of their probabilities. For survival times it is the
        hazard, relative to that of the average training sample.

        Parameters
        ----------
        X
            New samples. Columns are matched by name, and only `used_columns` are needed.
        groups
            Their groups, in the form used for training. The effect of a level that was not seen
            in training, or of every level if this is None, is integrated over.
        covariates
            Their covariates, if the model has any.
        method
            "average" over all subsets, or use the "best" subset alone.
        offset
            Their offset, if the model has one. For counts, 0 gives the rate per unit of exposure.
        absent
            If X lacks a column that is used: "refuse", or "estimate" its part from the columns
            present. A warning then gives `absent_signal`, and the predictions are less sure.
        """
        rows = self._new_rows(X, groups, covariates, method, offset, absent)
        return self._labelled(self._predict(rows, method), rows)

    def predict_interval(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        method: Method = "average",
        level: float = 0.95,
        *,
        offset: Any = None,
        absent: Absent = "refuse",
    ) -> pd.DataFrame:
        """`predict`, with a central interval: columns mean, lower and upper.

        It is the predictive interval of a new y for a measurement, and the credible interval of
        the prediction in the other families. Both include the effect of a new level. For ordered
        classes each of the three has a column for each class.
        """
        rows = self._new_rows(X, groups, covariates, method, offset, absent)
        lower, upper = self._quantiles(rows, method, tails(level))
        mean = self._predict(rows, method)
        parts: list[pd.DataFrame] = [self._labelled(part, rows) for part in (mean, lower, upper)]
        return pd.concat(parts, axis=1, keys=_INTERVAL)

    def predict_survival(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        *,
        times: Any = None,
        level: float | None = None,
        offset: Any = None,
        absent: Absent = "refuse",
    ) -> pd.DataFrame:
        """Survival curves: the probability of no event by each time, one column per new sample.

        Parameters
        ----------
        X, groups, covariates, offset, absent
            As for `predict`.
        times
            By default 0 and every time of an event in the training data.
        level
            With it, the table has three parts: "mean", and the "lower" and "upper" ends of a
            central credible interval at each time. It covers the baseline hazard's uncertainty.

        Examples
        --------
        >>> X = pd.DataFrame({"dose": [3, 1, 2, 2, 0, 1, 0, 0]})
        >>> y = pd.DataFrame({"time": range(1, 9), "event": [1, 1, 1, 0, 1, 1, 0, 1]})
        >>> post = bs.exact(bs.Model(X, y, family="cox"), precision=0.01)
        >>> post.predict_survival(X.head(2), times=[0, 3, 6]).shape
        (3, 2)
        """
        rows = self._new_rows(X, groups, covariates, "average", offset, absent)
        model, levels = cast(Regression, self.model), np.empty(0) if level is None else tails(level)
        times, curves = survival_curves(model, self._all_draws(), rows, times, levels)
        parts = [pd.DataFrame(part, pd.Index(times, name="time"), rows.index) for part in curves]
        return parts[0] if level is None else pd.concat(parts, axis=1, keys=_INTERVAL)

    def predict_draws(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        draws: int = 1000,
        random_seed: int | np.random.Generator | None = None,
        *,
        offset: Any = None,
        absent: Absent = "refuse",
    ) -> pd.DataFrame:
        """Posterior predictive draws of y: one row per draw, and one column per new sample.

        A draw is joint over the samples, so it serves for a total or a maximum too: samples of
        one new level share its effect. Classes are given as 0, 1, ... A survival time is inf if
        it lies beyond the last event in the training data.

        Parameters
        ----------
        X, groups, covariates, offset, absent
            As for `predict`. Without groups, each sample is of a new level of its own.
        draws
            How many.
        random_seed
            A seed gives the same draws.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells[["ERK", "PKA"]], cells["AKT"]))
        >>> post.predict_draws(cells[["ERK", "PKA"]].head(3), draws=500).shape
        (500, 3)
        """
        rows = self._new_rows(X, groups, covariates, "average", offset, absent)
        count, rng = whole_number("draws", draws, 1), np.random.default_rng(random_seed)
        every = self._all_draws()
        some = every.take(rng.choice(len(every.g), count, replace=count > len(every.g)))
        groups = self.model.design.groups_in(X, groups)
        values = draw_new_rows(cast(Regression, self.model), some, rows, groups, rng)
        return pd.DataFrame(values, pd.RangeIndex(count, name="draw"), rows.index)

    def classify(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        undetermined: tuple[float, float] = (0.5, 0.5),
        *,
        offset: Any = None,
        absent: Absent = "refuse",
    ) -> pd.Series:
        """The most probable label of new samples; missing where P(y = 1) is `undetermined`."""
        from bayesieve.inference.results.classification import classify

        if not isinstance(self.model, Regression) or self.model.labels is None:
            raise InputError("Only a model of classes classifies. Use predict.")
        predicted = self.predict(X, groups, covariates, offset=offset, absent=absent)
        return classify(predicted, self.model.labels, undetermined)

    def used_columns(self, method: Method = "average") -> pd.Index:
        """The columns of X that `predict` reads. New samples need no others.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
        >>> post.used_columns("best").tolist()
        ['ERK', 'PKA']
        """
        return self.model.X.columns[self._use(method) > LEAST_USED]

    def absent_signal(self, X: Any, method: Method = "average") -> pd.Series:
        """What it costs that the new samples X lack some columns, judged on the training rows.

        The signal is the variance of the selected columns' part of the linear predictor. `absent`
        is the share of it that is missed with the lacking columns at their training means. `lost`
        is the share that is still missed when they are estimated, by `absent="estimate"`.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
        >>> post.absent_signal(cells.drop(columns="PKA")).index.tolist()
        ['absent', 'lost']
        """
        model, use, loss = self._regression(), self._use(method), Loss()
        is_used = model.design.by_input(use) > LEAST_USED
        is_lacking = lacking_columns(model, X, is_used, "estimate")
        if is_used[is_lacking].any():
            loss = Substitution.of(model, is_lacking, use).loss(self._draws_for(method))
        return pd.Series({"absent": loss.absent, "lost": loss.lost}, name="share of the signal")

    def _use(self, method: Method) -> Floats:
        """The probability of each column, among the subsets that `method` predicts from."""
        one_of("method", method, ("average", "best"))
        pip = self._shares()
        return pip if method == "average" else np.isin(range(len(pip)), self._best(1)[0]) * 1.0

    def _regression(self) -> Regression:
        if not isinstance(self.model, Regression):
            raise InputError(
                "This result is one term of your own model, so it cannot predict the response. "
                "Use pm.sample_posterior_predictive."
            )
        return self.model

    def _labelled(self, predicted: Floats, rows: Rows) -> Any:
        if predicted.ndim == 1:
            return pd.Series(predicted, rows.index, name="mean")
        classes = pd.Index(cast(Regression, self.model).labels or (), name="class")
        return pd.DataFrame(predicted, rows.index, classes)

    def _new_rows(
        self, X: Any, groups: Any, covariates: Any, method: Method, offset: Any, absent: Absent
    ) -> Rows:
        one_of("absent", absent, ("refuse", "estimate"))
        use, model = self._use(method), self._regression()
        by_input = model.design.by_input(use)
        is_lacking = lacking_columns(model, X, by_input > LEAST_USED, absent)
        only = model.X.columns[~is_lacking] if is_lacking.any() else None
        rows = model.design.new_rows(X, groups, covariates, only, use, offset)
        if only is None:
            return rows
        substitution = Substitution.of(model, is_lacking, use)
        rows = substitution.completed(rows)
        if not len(substitution.targets):
            return rows
        loss = substitution.loss(self._draws_for(method))
        missed = pd.Series(by_input, model.X.columns)[is_lacking & (by_input > LEAST_USED)]
        warn([loss.warning(missed.sort_values(ascending=False, kind="stable").index)])
        return replace(rows, variance=loss.variance)
