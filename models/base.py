"""What the models share: candidate columns under a prior, and a regression on them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesieve.models import advice, data, effects, origin
from bayesieve.models.checks import Floats, InputError, Ints, listing, positive_number, warn
from bayesieve.models.design import (
    Covariates,
    Projection,
    Rows,
    first_independent,
    independent,
    unit_rows,
)
from bayesieve.models.knowledge import Score
from bayesieve.models.priors import BetaBinomial, FixedSize, Prior
from bayesieve.models.studies import Standardization, Studies

if TYPE_CHECKING:
    import pymc as pm

type Knowledge = Score | Sequence[Score] | None

BEFORE_PYMC: list[Callable[[], object]] = []
"""Called by `to_pymc`, so that the step method can register without this layer importing it."""


class Candidates:
    """Checked candidate columns and the prior over their subsets. Read-only once built.

    Attributes
    ----------
    X, covariates : DataFrame
        Private copies of the input.
    training : Rows
        What is fitted: X after any standardisation.
    standardization : Standardization or None
    projection : Projection
    subset_prior : SubsetPrior
    scores : tuple of ScoreTable
    sizes : range
        The sizes that the prior allows and that can be linearly independent.
    warnings : tuple of str
    """

    interactions = False
    g: float | str

    def __init__(
        self,
        X: Any,
        *,
        prior: Prior | None = None,
        g: float | None = None,
        covariates: Any = None,
        knowledge: Knowledge = None,
        rows: pd.Index | None = None,
        standardize_within: Any = None,
    ) -> None:
        frame = data.as_frame("X", X)
        n, p = frame.shape
        if n < 3 or p < 1:
            raise InputError(f"X needs at least 3 rows and 1 column, but its shape is {(n, p)}.")
        rows = data.row_labels(X, covariates) if rows is None else rows
        self.labelled = rows is not None
        if rows is not None and len(rows) == n:
            frame = frame.set_axis(rows)
        self.X = data.measurements("X", frame)
        self.warnings: tuple[str, ...] = ()
        self._given_g: float | str | None = g
        self.g = float(n) if g is None else positive_number("g", g)
        self.prior = BetaBinomial.expecting(min(5, p / 2), of=p) if prior is None else prior
        if not isinstance(self.prior, Prior):
            raise InputError(
                "prior must be a bs.FixedSize, bs.Uniform, bs.Bernoulli or bs.BetaBinomial, "
                f"not {prior!r}."
            )
        W = self._take_covariates(covariates)
        self.training = Rows(self.X.index, self._standardize(standardize_within), W, ())
        self.projection = Projection.learn(self.training.X, W)
        largest = self._largest_size()
        self.subset_prior = self.prior.bind(self.columns)
        allowed = self.subset_prior.sizes
        self.sizes = range(allowed.start, min(allowed[-1], largest) + 1)
        self._take_knowledge(knowledge)
        self._warn(advice.constant_columns(self.columns, self.projection))
        self._warn(advice.poor_matches(self.scores, p))

    @property
    def columns(self) -> pd.Index:
        """The names of the candidate columns."""
        return self.X.columns

    def design(self, columns: Ints | slice = slice(None)) -> Floats:
        """(columns, n): these columns of the training X̃, each of length 1, or 0 if constant."""
        return self.projection.design(self.training, columns)

    def first_independent(self, size: int) -> Ints:
        """The first `size` columns that are linearly independent, or as many as there are."""
        size = min(size, len(self.X) - 1 - len(self.covariate_names))
        return first_independent(self.design, np.arange(len(self.columns)), size)

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this model again."""
        return {
            "X": self.X,
            "prior": self.prior,
            "g": self._given_g,
            "covariates": self.covariates,
            "knowledge": self.knowledge,
        }

    def _warn(self, messages: list[str]) -> None:
        self.warnings += tuple(messages)
        warn(messages)

    def _standardize(self, within: Any) -> Floats:
        self.standardization = None if within is None else Standardization.of(within, self.X)
        if self.standardization is None:
            return self.X.to_numpy()
        scales = self.standardization.scales
        self._warn(scales.warnings())
        return scales.apply(self.X.to_numpy(), self.standardization.labels)

    def _take_covariates(self, covariates: Any) -> Floats:
        self.covariates: pd.DataFrame | None = None
        frame = self.X.iloc[:, :0]
        if covariates is not None:
            if isinstance(covariates, str | list) and len(np.atleast_1d(covariates)) != len(frame):
                raise InputError("covariates takes one row of values per sample, not column names.")
            frame = data.complete("covariates", data.aligned("covariates", covariates, frame.index))
            self.covariates = frame.copy()
        self._coding = Covariates.learn(frame)
        coded = self._coding.code(frame)
        # Only the span of W matters, so columns that add nothing to it are left out.
        centred = (coded - coded.mean()).to_numpy() * (coded.nunique() > 1).to_numpy()
        self.covariate_names = coded.columns[independent(unit_rows(centred.T))[0]]
        if len(self.covariate_names) > len(frame) - 3:
            raise InputError(
                f"The covariates take {len(self.covariate_names)} columns, too many for "
                f"{len(frame)} rows. Is one of them an identifier, or a number stored as text?"
            )
        return coded[self.covariate_names].to_numpy()

    def _largest_size(self) -> int:
        if isinstance(self.prior, FixedSize):
            works = len(self.first_independent(self.prior.size))
            if works < self.prior.size:
                raise InputError(
                    f"No subset of {self.prior.size} of these {self.X.shape[1]:,} columns is "
                    f"linearly independent on {len(self.X):,} rows. The largest size that works "
                    f"is {works}."
                )
        usable = int(np.isfinite(self.projection.length).sum())
        return min(usable, len(self.X) - 1 - len(self.covariate_names))

    def _take_knowledge(self, knowledge: Knowledge) -> None:
        sources = knowledge if isinstance(knowledge, Sequence) else [knowledge] * bool(knowledge)
        self.knowledge = tuple(source for source in sources if isinstance(source, Score))
        if len(self.knowledge) != len(sources):
            raise InputError("knowledge must hold bs.PathwayCount, bs.PathwayDistance or bs.MRF.")
        self.scores = tuple(source.bind(self.columns) for source in self.knowledge)
        names = [score.name for score in self.scores]
        if len(set(names)) < len(names):
            raise InputError(f"Sources share a name ({listing(names)}). Give each its own name=.")

    def _settings(self) -> dict[str, object]:
        knowledge = [
            f"{source!r} on {score.matched:,} columns"
            for source, score in zip(self.knowledge, self.scores, strict=True)
        ]
        per_column = self.subset_prior.by_column.any()
        return {
            "samples": f"{len(self.X):,}",
            "columns": f"{len(self.columns):,}",
            "prior": "Bernoulli, one probability per column" if per_column else self.prior,
            "g": self.g,
            "covariates": ", ".join(self.covariate_names),
            "knowledge": "; ".join(knowledge),
        }

    def __repr__(self) -> str:
        lines = [f"  {key}: {value}" for key, value in self._settings().items() if value]
        return "\n".join([type(self).__name__, *lines])


class Regression(Candidates):
    """Candidates with a response, an intercept and random effects.

    Attributes
    ----------
    y : Series
        The response as given, in the row order of X.
    response : ndarray
        The response as numbers; 0 and 1 in the probit model.
    effects : tuple of RandomEffect
    factors : tuple of Factor
    """

    response: Floats

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any,
        intercept: bool,
        variance_prior: tuple[float, float],
        **candidates: Any,
    ) -> None:
        others = candidates["covariates"], candidates["standardize_within"]
        rows = data.row_labels(X, y, *effects.tables(groups), *others)
        super().__init__(X, rows=rows, **candidates)
        if isinstance(y, pd.Series) and y.index.equals(self.columns) and len(y) != len(self.X):
            raise InputError("y's labels are the columns of X. X needs one row per sample: X.T.")
        self.y = data.vector("y", y, self.X.index)
        name, flat = self.y.name, self.columns.to_flat_index()
        if isinstance(name, str) and name in flat and (self.X[name] == self.y).all():
            raise InputError(f"X holds the response, {name!r}. Use X.drop(columns={name!r}).")
        self.intercept = bool(intercept)
        if not intercept and self._covariates_span_a_constant():
            raise InputError(
                "The covariates add up to a constant, which is an intercept. Use intercept=True."
            )
        self.variance_prior = effects.positive_pair("variance_prior", variance_prior)
        self.effects = effects.as_effects(groups, self.X.index)
        self.factors = effects.factors(self.effects, self.variance_prior)
        self.training = Rows(self.X.index, self.training.X, self.training.W, self.factors)
        for factor in self.factors:
            self._warn(advice.other_scales(factor, self.training, self.projection))

    @property
    def fixed_names(self) -> list[str]:
        """The names of the columns of `fixed_design`."""
        return ["intercept"] * self.intercept + list(self.covariate_names)

    def fixed_design(self, rows: Rows) -> Floats:
        """(n, k): the always-in columns. W is scaled, and centred if there is an intercept."""
        W = (rows.W - self.projection.w_mean * self.intercept) / self.projection.w_sd
        return np.column_stack([np.ones((len(W), int(self.intercept))), W])

    def new_rows(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        only: pd.Index | None = None,
        inclusion: Floats | None = None,
    ) -> Rows:
        """Check new samples, and code them as the training samples were; `only` some columns.

        `inclusion` holds each training column's inclusion probability. It tells in which columns
        a value far from the training data deserves a warning.
        """
        frame = data.same_columns("X_new", X, self.columns if only is None else only)
        if not len(frame):
            raise InputError("X_new has no rows.")
        rows = data.row_labels(X, *effects.tables(groups), covariates)
        if rows is not None and len(rows) == len(frame):
            frame = frame.set_axis(rows)
        frame = data.numeric("X_new", frame)
        W = self._new_covariates(covariates, frame.index)
        studies, given = self.new_groups(groups, frame.index)
        factors = effects.on_new_rows(self.factors, self.effects, given, len(frame))
        values, columns = frame.to_numpy(), self.columns.get_indexer(frame.columns)
        if self.standardization is not None:
            values = self.standardization.scales.apply(values, studies, columns)
        new = Rows(frame.index, values, W, factors)
        names = frame.columns, self.covariate_names
        warn(
            advice.far_from_training(
                new, self.training, self.projection, columns, *names, inclusion
            )
        )
        return new

    def _new_covariates(self, covariates: Any, rows: pd.Index) -> Floats:
        if (covariates is None) != (self.covariates is None):
            had = "was fitted without" if self.covariates is None else "needs the new rows'"
            raise InputError(f"This model {had} covariates=.")
        if covariates is None:
            return np.empty((len(rows), 0))
        if len(self._coding.columns) == 1 and np.ndim(covariates) == 1:
            W = data.aligned("covariates", covariates, rows)
            W = W.set_axis(self._coding.columns, axis=1)
        else:
            W = data.same_columns("covariates", covariates, self._coding.columns)
            W = data.aligned("covariates", W, rows, data.row_labels(covariates) is not None)
        return self._coding.code(data.complete("covariates", W))[self.covariate_names].to_numpy()

    def new_groups(
        self, groups: Any, rows: pd.Index
    ) -> tuple[Any, tuple[effects.RandomEffect, ...]]:
        """The new rows' studies, if the model standardises, and their effects, factor by factor."""
        if groups is not None and pd.api.types.is_scalar(groups):
            groups = [groups] * len(rows)
        given = effects.as_effects(groups, rows)
        if self.standardization is None:
            return None, effects.in_training_order(self.factors, given)
        studies, given = self.standardization.split(given, len(self.factors))
        given = effects.in_training_order(self.factors, given)
        if studies is None:
            studies = self.standardization.among(given, self.effects)
        return studies, given

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this model again."""
        within = self.standardization
        return super().arguments() | {
            "y": self.y,
            "groups": self.effects,
            "intercept": self.intercept,
            "variance_prior": self.variance_prior,
            "standardize_within": None if within is None else within.argument,
        }

    def samples(self, rows: Ints) -> dict[str, Any]:
        """X, groups and covariates at these row positions, as `predict` and `replace` take them."""
        groups = tuple(effect.take(rows) for effect in self.effects)
        if self.standardization is not None:
            groups += (Studies(self.standardization.labels.iloc[rows].to_frame()),)
        return {
            "X": self.X.iloc[rows],
            "groups": groups,
            "covariates": None if self.covariates is None else self.covariates.iloc[rows],
        }

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        own = self.arguments()
        new = own | changes
        groups = new["groups"]
        if isinstance(groups, tuple) and groups and isinstance(groups[-1], Studies):
            new["groups"] = groups[:-1]
            learned = self.standardization is not None and self.standardization.learned
            if learned and "standardize_within" not in changes:
                new["standardize_within"] = groups[-1].groups
        if not self.intercept and new.get("interactions") == own.get("interactions"):
            # These data were accepted, and a fold of centred data is never exactly centred.
            known = all(data.is_part_of(new[name], own[name]) for name in ("X", "y", "covariates"))
            new.setdefault("check_centring", not known)
        return type(self)(**new)

    def without_knowledge(self) -> Self:
        """The same model under its base prior alone. It shares this model's data."""
        plain = copy.copy(self)
        plain.knowledge = plain.scores = ()
        return plain

    def to_pymc(self) -> pm.Model:
        """The model as a `pm.Model`, on which a bare `pm.sample()` finds the selection step."""
        from bayesieve.models.pymc_form import build

        for prepare in BEFORE_PYMC:
            prepare()
        return build(self)

    def _covariates_span_a_constant(self) -> bool:
        if self.covariates is None:
            return False
        coded = self._coding.code(self.covariates).to_numpy().T
        return len(independent(unit_rows(coded))[0]) > len(self.covariate_names)

    def _check_centring(self, measured: Floats | None, refuse: bool) -> None:
        if not self.intercept:
            n = len(self.X)
            self._warn(origin.check(self.projection, n, measured, self.interactions, refuse))

    def _settings(self) -> dict[str, object]:
        groups = [f"{factor.name} ({len(factor.levels):,} levels)" for factor in self.factors]
        within = None if self.standardization is None else self.standardization.scales.name
        return super()._settings() | {"groups": ", ".join(groups), "standardised within": within}
