"""The design: the columns that a model holds, for its training rows and for new ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models import advice, effects
from bayesieve.models.checks import Array, Floats, InputError, Ints, listing, warn
from bayesieve.models.effects import RandomEffect
from bayesieve.models.inputs import data, row_values
from bayesieve.models.inputs.coding import Coded, Coding
from bayesieve.models.inputs.covariates import Covariates
from bayesieve.models.inputs.imputation import Imputation
from bayesieve.models.inputs.studies import Standardization, Studies
from bayesieve.models.projection import Projection, Rows
from bayesieve.models.spans import Spans
from bayesieve.models.terms import Terms


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The candidate columns X, the always-in columns, and the random effects' columns.

    X is coded as numeric columns, which make up terms. `columns` names the terms, as a result's
    probabilities do. `coded` names the columns of `training.X`, `projection` and `matrix`.
    """

    X: pd.DataFrame  # a private copy of the input, with any gaps filled
    x_coding: Coding
    coded: pd.Index
    terms: Terms
    labelled: bool  # whether the user's rows had labels
    covariates: pd.DataFrame | None
    coding: Covariates
    covariate_names: pd.Index  # of the coded columns W
    standardization: Standardization | None
    effects: tuple[RandomEffect, ...]
    intercept: bool
    interactions: bool
    training: Rows  # what is fitted: X, coded, after any standardisation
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
        """The names of the candidates: of single columns, or of terms."""
        return self.x_coding.names

    @cached_property
    def usable(self) -> Array:
        """Whether each candidate varies beyond the always-in columns."""
        return self.terms.summed(np.isfinite(self.projection.length).astype(int)) > 0

    @cached_property
    def owners(self) -> Ints:
        """The term of each coded column."""
        return self.terms.owners(np.arange(len(self.coded)))

    @property
    def most_rank(self) -> int:
        """No more coded columns than this are linearly independent."""
        return int(np.count_nonzero(self.weights)) - 1 - len(self.covariate_names)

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
        """No more candidates than this are linearly independent."""
        widths = np.sort(self.terms.widths(np.flatnonzero(self.usable)))
        return int(np.count_nonzero(widths.cumsum() <= self.most_rank))

    def matrix(self, columns: Ints | slice = slice(None)) -> Floats:
        """(columns, n): these columns of the training X̃, each of length 1, or 0 if constant.

        Its rows are multiplied by `roots`. For the linear predictor, use `projection.design`.
        """
        matrix = self.projection.design(self.training, columns)
        return matrix * self.roots if self.is_weighted else matrix

    def spans(self, candidates: Ints) -> Spans:
        """These candidates, for telling how alike they are."""
        return Spans.of(self.matrix(self.terms.columns(candidates)), self.terms.widths(candidates))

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
        """`size` candidates that can be in a model together, or as many as are found."""
        order = self.terms.narrowest_first(len(self.columns))
        return self.terms.first_independent(self.matrix, order, min(size, self.room))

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

        `inclusion` holds each candidate's inclusion probability. It tells in which columns
        a value far from the training data deserves a warning.
        """
        frame = data.same_columns("X_new", X, self.X.columns if only is None else only)
        if not len(frame):
            raise InputError("X_new has no rows.")
        groups = self.groups_in(X, groups)
        offset = self.x_coding.offset(X) if offset is None else offset
        rows = data.row_labels(X, *effects.tables(groups), covariates, offset)
        if rows is not None and len(rows) == len(frame):
            frame = frame.set_axis(rows)
        studies, given = self.new_groups(groups, frame.index)
        if self.imputation is not None:
            frame = self.imputation.fill_new(frame, studies)
        frame, always = self._coded(frame)
        beside = pd.concat([self._new_covariates(covariates, frame.index), always], axis=1)
        W = beside[self.covariate_names].to_numpy(float)
        factors = effects.on_new_rows(self.training.factors, self.effects, given, len(frame))
        values, columns = frame.to_numpy(), self.coded.get_indexer(frame.columns)
        if self.standardization is not None:
            values = self.standardization.scales.apply_to(frame, studies)
        new = Rows(frame.index, values, W, factors, self._new_offset(offset, frame.index))
        messages = advice.far_from_training(
            new,
            self.training,
            self.projection,
            columns,
            frame.columns,
            self.covariate_names,
            None if inclusion is None else inclusion[self.owners],
        )
        warn(messages)
        return new

    def _coded(self, frame: pd.DataFrame) -> Coded:
        """Of some columns of X: the terms that read no others."""
        if not self.x_coding.recodes:
            return self.x_coding.code(frame)
        is_lacking = ~self.X.columns.isin(frame.columns)
        if is_lacking.any():  # any training value will do, as what it makes is dropped
            filler = self.X.loc[:, is_lacking].iloc[np.zeros(len(frame), int)]
            frame = data.interleaved(frame, filler, ~is_lacking, self.X.columns)
        numbers, always = self.x_coding.code(frame)
        kept = self.coded[~self.made_from(is_lacking)]
        return Coded(numbers.iloc[:, numbers.columns.get_indexer(kept)], always)

    def made_from(self, is_lacking: Array) -> Array:
        """Which coded columns cannot be made without these columns of X."""
        terms, columns = self.x_coding.sources
        if len(needed := np.unique(columns[(terms < 0) & is_lacking[columns]])):
            raise InputError(f"X_new lacks {listing(self.X.columns[needed])}, which is always in.")
        return np.isin(self.owners, terms[is_lacking[columns]])

    def by_input(self, probabilities: Floats) -> Floats:
        """For each column of X, the largest probability of any term that reads it."""
        (terms, columns), largest = self.x_coding.sources, np.zeros(self.X.shape[1])
        np.maximum.at(largest, columns, np.append(probabilities, 1.0)[terms])
        return largest

    def groups_in(self, X: Any, groups: Any) -> Any:
        """The groups of new rows: as given, or else as a formula finds them in their table."""
        if groups is not None or not self.x_coding.reads_all:
            return groups
        found, within = self.x_coding.groups(X) or (), self.standardization
        if within is not None and within.source(self.effects) is None:
            table = data.as_frame("X_new", X)
            if within.scales.name in table:
                found += (Studies(table[[within.scales.name]]),)
        return found or None

    def _new_offset(self, offset: Any, rows: pd.Index) -> Floats | float:
        if offset is None and self.has_offset:
            raise InputError(
                "This model needs the new rows' offset=. For a rate per unit of exposure, pass 0."
            )
        if offset is not None and not self.has_offset:
            raise InputError("This model was fitted without offset=.")
        return row_values.offset(offset, rows)

    def _new_covariates(self, covariates: Any, rows: pd.Index) -> pd.DataFrame:
        if (covariates is None) != (self.covariates is None):
            had = "was fitted without" if self.covariates is None else "needs the new rows'"
            raise InputError(f"This model {had} covariates=.")
        if covariates is None:
            return pd.DataFrame(index=rows)
        if len(self.coding.columns) == 1 and np.ndim(covariates) == 1:
            W = data.aligned("covariates", covariates, rows)
            W = W.set_axis(self.coding.columns, axis=1)
        else:
            W = data.same_columns("covariates", covariates, self.coding.columns)
            W = data.aligned("covariates", W, rows, data.row_labels(covariates) is not None)
        return self.coding.code(data.complete("covariates", W))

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
