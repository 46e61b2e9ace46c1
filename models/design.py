"""The design: the columns that a model holds, for its training rows and for new ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models import advice, effects
from bayesieve.models.checks import Floats, InputError, Ints, warn
from bayesieve.models.effects import RandomEffect
from bayesieve.models.inputs import data, row_values
from bayesieve.models.inputs.covariates import Covariates
from bayesieve.models.inputs.imputation import Imputation
from bayesieve.models.inputs.studies import Standardization, Studies
from bayesieve.models.projection import Projection, Rows, first_independent


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The candidate columns X, the always-in columns, and the random effects' columns."""

    X: pd.DataFrame  # a private copy of the input, with any gaps filled
    labelled: bool  # whether the user's rows had labels
    covariates: pd.DataFrame | None
    coding: Covariates
    covariate_names: pd.Index  # of the coded columns W
    standardization: Standardization | None
    effects: tuple[RandomEffect, ...]
    intercept: bool
    interactions: bool
    training: Rows  # what is fitted: X after any standardisation
    projection: Projection
    weights: Floats  # (n,): how many times each row counts
    is_relative: bool = False  # whether only differences of η count, so that W may be centred
    imputation: Imputation | None = None

    @cached_property
    def given(self) -> pd.DataFrame:
        """X with its gaps, from which a fold or a saved result imputes afresh."""
        return self.X if self.imputation is None else self.X.mask(self.imputation.gaps.to_numpy())

    @cached_property
    def is_weighted(self) -> bool:
        """Whether any row counts other than once."""
        return bool((self.weights != 1).any())

    @cached_property
    def roots(self) -> Floats:
        """Of the weights. Rows that are multiplied by them can be treated as unweighted."""
        return np.sqrt(self.weights)

    @cached_property
    def count(self) -> float:
        """n, with each row counted as often as its weight says."""
        return float(self.weights.sum()) if self.is_weighted else len(self.weights)

    @property
    def has_offset(self) -> bool:
        """Whether the model was given an offset."""
        return isinstance(self.training.offset, np.ndarray)

    @property
    def columns(self) -> pd.Index:
        """The names of the candidate columns."""
        return self.X.columns

    @property
    def fixed_names(self) -> list[str]:
        """The names of the columns of `fixed`."""
        covariates = list(self.covariate_names)
        return ["intercept", *covariates] if self.intercept else covariates

    @property
    def freedom(self) -> float:
        """The degrees of freedom m that the always-in columns leave."""
        return self.count - len(self.fixed_names)

    @property
    def room(self) -> int:
        """No more columns than this are linearly independent."""
        usable = int(np.isfinite(self.projection.length).sum())
        return min(usable, int(np.count_nonzero(self.weights)) - 1 - len(self.covariate_names))

    def matrix(self, columns: Ints | slice = slice(None)) -> Floats:
        """(columns, n): these columns of the training X̃, each of length 1, or 0 if constant.

        Its rows are multiplied by `roots`. For the linear predictor, use `projection.design`.
        """
        matrix = self.projection.design(self.training, columns)
        return matrix * self.roots if self.is_weighted else matrix

    def fixed(self, rows: Rows) -> Floats:
        """(n, k): the always-in columns. W is scaled, and centred if there is an intercept."""
        if not (self.intercept or self.is_relative):
            return rows.W / self.projection.w_sd
        W = (rows.W - self.projection.w_mean) / self.projection.w_sd
        return np.column_stack([np.ones(len(W)), W]) if self.intercept else W

    def residual(self, y: Floats) -> Floats:
        """y with the always-in columns projected out, multiplied by `roots`."""
        fixed = self.fixed(self.training) * self.roots[:, None]
        centred = self.roots * (y - np.average(y, weights=self.weights) if self.intercept else y)
        return np.asarray(centred - fixed @ np.linalg.lstsq(fixed, centred)[0])

    def first_independent(self, size: int) -> Ints:
        """The first `size` columns that are linearly independent, or as many as there are."""
        return first_independent(self.matrix, np.arange(len(self.columns)), min(size, self.room))

    def new_rows(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        only: pd.Index | None = None,
        inclusion: Floats | None = None,
        offset: Any = None,
    ) -> Rows:
        """Check new samples, and code them as the training samples were; `only` some columns.

        `inclusion` holds each training column's inclusion probability. It tells in which columns
        a value far from the training data deserves a warning.
        """
        frame = data.same_columns("X_new", X, self.columns if only is None else only)
        if not len(frame):
            raise InputError("X_new has no rows.")
        rows = data.row_labels(X, *effects.tables(groups), covariates, offset)
        if rows is not None and len(rows) == len(frame):
            frame = frame.set_axis(rows)
        studies, given = self.new_groups(groups, frame.index)
        if self.imputation is not None:
            frame = self.imputation.fill_new(frame, studies)
        frame = data.numeric("X_new", frame)
        W = self._new_covariates(covariates, frame.index)
        factors = effects.on_new_rows(self.training.factors, self.effects, given, len(frame))
        values, columns = frame.to_numpy(), self.columns.get_indexer(frame.columns)
        if self.standardization is not None:
            values = self.standardization.scales.apply(values, studies, columns)
        new = Rows(frame.index, values, W, factors, self._new_offset(offset, frame.index))
        messages = advice.far_from_training(
            new,
            self.training,
            self.projection,
            columns,
            frame.columns,
            self.covariate_names,
            inclusion,
        )
        warn(messages)
        return new

    def _new_offset(self, offset: Any, rows: pd.Index) -> Floats | float:
        if offset is None and self.has_offset:
            raise InputError(
                "This model needs the new rows' offset=. For a rate per unit of exposure, pass 0."
            )
        if offset is not None and not self.has_offset:
            raise InputError("This model was fitted without offset=.")
        return row_values.offset(offset, rows)

    def _new_covariates(self, covariates: Any, rows: pd.Index) -> Floats:
        if (covariates is None) != (self.covariates is None):
            had = "was fitted without" if self.covariates is None else "needs the new rows'"
            raise InputError(f"This model {had} covariates=.")
        if covariates is None:
            return np.empty((len(rows), 0))
        if len(self.coding.columns) == 1 and np.ndim(covariates) == 1:
            W = data.aligned("covariates", covariates, rows)
            W = W.set_axis(self.coding.columns, axis=1)
        else:
            W = data.same_columns("covariates", covariates, self.coding.columns)
            W = data.aligned("covariates", W, rows, data.row_labels(covariates) is not None)
        return self.coding.code(data.complete("covariates", W))[self.covariate_names].to_numpy()

    def new_groups(self, groups: Any, rows: pd.Index) -> tuple[Any, tuple[RandomEffect, ...]]:
        """The new rows' studies, if the model standardises, and their effects, factor by factor."""
        if groups is not None and pd.api.types.is_scalar(groups):
            groups = [groups] * len(rows)
        given = effects.as_effects(groups, rows)
        if self.standardization is None:
            return None, effects.in_training_order(self.training.factors, given)
        studies, given = self.standardization.split(given, len(self.training.factors))
        given = effects.in_training_order(self.training.factors, given)
        if studies is None:
            studies = self.standardization.among(given, self.effects)
        return studies, given

    def samples(self, rows: Ints) -> dict[str, Any]:
        """The rows at these positions, as `predict` and `replace` take them."""
        groups = tuple(effect.take(rows) for effect in self.effects)
        if self.standardization is not None:
            groups += (Studies(self.standardization.labels.iloc[rows].to_frame()),)
        return {
            "X": self.given.iloc[rows],
            "groups": groups,
            "covariates": None if self.covariates is None else self.covariates.iloc[rows],
            "offset": np.take(self.training.offset, rows) if self.has_offset else None,
        }
