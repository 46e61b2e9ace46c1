"""What the models share: candidate columns under a prior, and a regression on them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesieve.models import data, effects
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

if TYPE_CHECKING:
    import pymc as pm

type Knowledge = Score | Sequence[Score] | None

BEFORE_PYMC: list[Callable[[], object]] = []
"""Called by `to_pymc`, so that the step method can register without this layer importing it."""

_FAR_FROM_TRAINING = (
    "The new samples typically lie {:.0f} standard deviations from the training data, so these "
    "predictions are not to be trusted. If X was standardised or logged, do the same to them."
)


class Candidates:
    """Checked candidate columns and the prior over their subsets. Read-only once built.

    Attributes
    ----------
    X, covariates : DataFrame
        Private copies of the input.
    training : Rows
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
    ) -> None:
        frame = data.as_frame("X", X)
        n, p = frame.shape
        if n < 3 or p < 1:
            raise InputError(f"X needs at least 3 rows and 1 column, but its shape is {(n, p)}.")
        rows = data.row_labels(X, covariates) if rows is None else rows
        self.labelled = rows is not None
        if rows is not None and len(rows) == n:
            frame = frame.set_axis(rows)
        self.X = data.numeric("X", frame)
        self._given_g: float | str | None = g
        self.g = float(n) if g is None else positive_number("g", g)
        self.prior = BetaBinomial.expecting(min(5, p / 2), of=p) if prior is None else prior
        if not isinstance(self.prior, Prior):
            raise InputError(
                "prior must be a bs.FixedSize, bs.Uniform, bs.Bernoulli or bs.BetaBinomial, "
                f"not {prior!r}."
            )
        W = self._take_covariates(covariates)
        self.training = Rows(self.X.index, self.X.to_numpy(), W, ())
        self.projection = Projection.learn(self.training.X, W)
        largest = self._largest_size()
        self.subset_prior = self.prior.bind(self.columns)
        allowed = self.subset_prior.sizes
        self.sizes = range(allowed.start, min(allowed[-1], largest) + 1)
        self._take_knowledge(knowledge)
        self.warnings: tuple[str, ...] = ()
        self._warn(self._constant_columns() + self._poor_matches())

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

    def _constant_columns(self) -> list[str]:
        constant = self.columns[np.isinf(self.projection.length)]
        why = "constant, or explained by the covariates" if self.training.W.size else "constant"
        return [f"These columns are {why}, and get probability 0: {listing(constant)}."] * bool(
            len(constant)
        )

    def _poor_matches(self) -> list[str]:
        return [
            f"{score.name} matches only {score.matched:,} of the {len(self.columns):,} columns. "
            "Check that both use the same kind of identifier."
            for score in self.scores
            if score.matched < 0.2 * len(self.columns)
        ] + [
            f"{score.name} links no two of the columns, so it has no effect. Was its file read "
            "with the right reader?"
            for score in self.scores
            if score.matched > 1 and not score.table.any()
        ]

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
        rows = data.row_labels(X, y, *effects.tables(groups), candidates["covariates"])
        super().__init__(X, rows=rows, **candidates)
        if isinstance(y, pd.Series) and y.index.equals(self.columns) and len(y) != len(self.X):
            raise InputError("y's labels are the columns of X. X needs one row per sample: X.T.")
        self.y = data.vector("y", y, self.X.index)
        name = self.y.name
        if isinstance(name, str) and name in self.columns and (self.X[name] == self.y).all():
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
        self._warn([message for factor in self.factors for message in self._other_scales(factor)])

    @property
    def fixed_names(self) -> list[str]:
        """The names of the columns of `fixed_design`."""
        return ["intercept"] * self.intercept + list(self.covariate_names)

    def fixed_design(self, rows: Rows) -> Floats:
        """(n, k): the always-in columns. W is scaled, and centred if there is an intercept."""
        W = (rows.W - self.projection.w_mean * self.intercept) / self.projection.w_sd
        return np.column_stack([np.ones((len(W), int(self.intercept))), W])

    def new_rows(
        self, X: Any, groups: Any = None, covariates: Any = None, only: pd.Index | None = None
    ) -> Rows:
        """Check new samples, and code them as the training samples were; `only` some columns."""
        frame = data.same_columns("X_new", X, self.columns if only is None else only)
        if not len(frame):
            raise InputError("X_new has no rows.")
        rows = data.row_labels(X, *effects.tables(groups), covariates)
        if rows is not None and len(rows) == len(frame):
            frame = frame.set_axis(rows)
        frame = data.numeric("X_new", frame)
        if (covariates is None) != (self.covariates is None):
            had = "was fitted without" if self.covariates is None else "needs the new rows'"
            raise InputError(f"This model {had} covariates=.")
        W = frame.iloc[:, :0]
        if covariates is not None:
            if len(self._coding.columns) == 1 and np.ndim(covariates) == 1:
                W = data.aligned("covariates", covariates, frame.index)
                W = W.set_axis(self._coding.columns, axis=1)
            else:
                W = data.same_columns("covariates", covariates, self._coding.columns)
                labelled = data.row_labels(covariates) is not None
                W = data.aligned("covariates", W, frame.index, labelled)
            W = self._coding.code(data.complete("covariates", W))[self.covariate_names]
        if np.isscalar(groups):
            groups = [groups] * len(frame)
        factors = effects.on_new_rows(
            self.factors, effects.as_effects(groups, frame.index), len(frame)
        )
        if frame.size and (distance := np.median(np.abs(self._some_standardised(frame)))) > 4:
            warn([_FAR_FROM_TRAINING.format(distance)])
        return Rows(frame.index, frame.to_numpy(), W.to_numpy(), factors)

    def _some_standardised(self, frame: pd.DataFrame) -> Floats:
        """Up to 500 columns, one per row, in training standard deviations: a view of the scale."""
        some = frame.iloc[:, :: frame.shape[1] // 500 + 1]
        at = self.columns.get_indexer(some.columns)
        return np.asarray((some.to_numpy() - self.projection.mean[at]) / self.projection.sd[at]).T

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this model again."""
        return super().arguments() | {
            "y": self.y,
            "groups": self.effects,
            "intercept": self.intercept,
            "variance_prior": self.variance_prior,
        }

    def samples(self, rows: Ints) -> dict[str, Any]:
        """X, groups and covariates at these row positions, as `predict` takes them."""
        return {
            "X": self.X.iloc[rows],
            "groups": tuple(effect.take(rows) for effect in self.effects),
            "covariates": None if self.covariates is None else self.covariates.iloc[rows],
        }

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        return type(self)(**(self.arguments() | changes))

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

    def _other_scales(self, factor: effects.Factor) -> list[str]:
        counts = np.bincount(factor.codes)
        if len(counts) < 2 or counts.mean() < 10:  # small groups differ by chance
            return []
        sample = self._some_standardised(self.X)
        sample = sample[[len(np.unique(column)) > 2 for column in sample]]  # measurements only
        if not len(sample):
            return []
        by_level = pd.DataFrame(sample.T).groupby(factor.codes)
        between = counts @ by_level.mean().to_numpy() ** 2 / len(factor.codes)
        spread = by_level.std()[counts >= 10].median(axis=1)
        if np.median(between) < 0.3 and not spread.max() > 3 * spread.min():
            return []
        return [
            f"The levels of {factor.name!r} seem to be measured on different scales: most columns "
            "differ between them in mean or spread, which a random intercept does not correct. "
            "If that is technical, use bs.standardize_within(X, groups) first."
        ]

    def _settings(self) -> dict[str, object]:
        groups = [f"{factor.name} ({len(factor.levels):,} levels)" for factor in self.factors]
        return super()._settings() | {"groups": ", ".join(groups)}
