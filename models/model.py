"""A model as the engines read it: frozen, and made of checked parts."""

import inspect
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, InputError, Ints, listing
from bayesieve.models.design import Design
from bayesieve.models.effects import Factor, RandomEffect
from bayesieve.models.families.base import Family
from bayesieve.models.families.likelihood import Likelihood
from bayesieve.models.inputs import data
from bayesieve.models.inputs.studies import Studies
from bayesieve.models.knowledge import KnowledgeRule, Score, ScoreTable
from bayesieve.models.priors import Prior, SubsetPrior
from bayesieve.models.projection import independent
from bayesieve.models.slabs import Slab


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Candidates:
    """Candidate columns, and the priors of their subsets and coefficients. It has no response."""

    design: Design
    slab: Slab
    prior: Prior
    knowledge: tuple[Score, ...]
    subset_prior: SubsetPrior  # `prior`, bound to the columns
    scores: tuple[ScoreTable, ...]  # `knowledge`, likewise
    warnings: tuple[str, ...]
    as_given: dict[str, Any]  # the arguments prior and g, whose defaults follow the data

    @property
    def X(self) -> pd.DataFrame:
        """The candidate columns, as given."""
        return self.design.given

    @property
    def columns(self) -> pd.Index:
        """The candidates' names. A term of several columns has one."""
        return self.design.columns

    @property
    def terms(self) -> Any:
        """The argument `terms`, or the formula."""
        return self.design.x_coding.argument

    @property
    def covariates(self) -> pd.DataFrame | None:
        """The covariates, as given."""
        return self.design.covariates

    @property
    def interactions(self) -> bool:
        """Whether a subset brings every product of its columns."""
        return self.design.interactions

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The random effects, coded."""
        return self.design.training.factors

    @property
    def g(self) -> float | str:
        """A number, or the name of its prior."""
        return self.slab.g

    @cached_property
    def sizes(self) -> range:
        """The sizes that the prior allows and that can be linearly independent."""
        allowed = self.subset_prior.sizes
        return range(allowed.start, min(allowed[-1], self.design.room) + 1)

    @property
    def default_cap(self) -> int | None:
        """The size at which the prior stops, if the default chose that and the user did not."""
        largest = self.subset_prior.sizes[-1]
        return largest if self.as_given["prior"] is None and largest < len(self.columns) else None

    def positions(self, names: Iterable[Hashable]) -> Ints:
        """Where these columns are. A name that is not a column is refused."""
        wanted = names if isinstance(names, pd.Index) else pd.Index(list(names))
        positions = self.columns.get_indexer(wanted)
        if (positions < 0).any():
            raise InputError(f"The model has no columns {listing(wanted[positions < 0])}.")
        return positions

    def allows(self, columns: Ints) -> bool:
        """Whether these coded columns are whole, independent terms, which the prior allows."""
        if not np.isin(columns, np.arange(len(self.design.coded))).all():
            return False
        return (
            np.array_equal(np.sort(columns), self.design.terms.completed(columns))
            and len(self.design.terms.held(columns)) in self.sizes
            and len(independent(self.design.matrix(columns))[0]) == len(columns)
        )

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this very model again, whatever the defaults become."""
        return {
            name: getattr(self, name)
            for name in ("X", "prior", "g", "covariates", "knowledge", "terms")
        }

    def settings(self) -> dict[str, object]:
        """What describes the model to a reader."""
        knowledge = [
            f"{source!r} on {score.matched:,} columns"
            for source, score in zip(self.knowledge, self.scores, strict=True)
        ]
        groups = [f"{factor.name} ({len(factor.levels):,} levels)" for factor in self.factors]
        per_column = self.subset_prior.by_column.any()
        within = self.design.standardization
        wide = self.columns[np.bincount(self.design.owners) > 1]
        every = {
            "samples": f"{len(self.X):,}",
            "columns": f"{len(self.columns):,}",
            "terms of several columns": listing(wide),
            "prior": "Bernoulli, one probability per column" if per_column else self.prior,
            "g": self.g,
            "covariates": ", ".join(self.design.covariate_names),
            "knowledge": "; ".join(knowledge),
            "groups": ", ".join(groups),
            "standardised within": None if within is None else within.scales.name,
            "interactions": self.interactions,
            "weights": self.design.is_weighted and f"they add up to {self.design.count:,g}",
            "offset": self.design.has_offset,
            "imputed": self.design.imputation and self.design.imputation.description,
        }
        return {name: value for name, value in every.items() if value}

    def __repr__(self) -> str:
        lines = [f"  {name}: {value}" for name, value in self.settings().items()]
        return "\n".join([type(self).__name__, *lines])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(Candidates):
    """Candidates with a response. Users build one as a `bs.Model`, which is a subclass."""

    family: Family
    y: pd.Series | pd.DataFrame  # as given, in the row order of X
    response: Floats  # y as numbers
    labels: tuple[Any, ...] | None  # of the classes 0, 1, ..., if y holds classes
    positive: Any
    intercept_sd: float | None  # of α and δ; None if they are flat
    intercept_centre: float  # α's prior mean; if α is flat, a value to start from
    variance_prior: tuple[float, float]
    knowledge_rule: KnowledgeRule

    @property
    def intercept(self) -> bool:
        """Whether α is in the model."""
        return self.design.intercept

    @property
    def effects(self) -> tuple[RandomEffect, ...]:
        """The random effects, as described."""
        return self.design.effects

    groups = effects

    @property
    def standardize_within(self) -> Any:
        """The study of each row, if X is standardised within them."""
        within = self.design.standardization
        return None if within is None else within.argument

    @property
    def impute(self) -> str | None:
        """The rule that fills the empty cells of X, if there is one."""
        return None if self.design.imputation is None else self.design.imputation.rule

    @property
    def weights(self) -> Floats | None:
        """How many times each row counts, unless all count once."""
        return self.design.weights if self.design.is_weighted else None

    @property
    def offset(self) -> Floats | None:
        """The known part of each row's linear predictor, if there is one."""
        return np.asarray(self.design.training.offset) if self.design.has_offset else None

    @property
    def response_name(self) -> Hashable:
        """The name of y, or of its columns."""
        return self.y.name if isinstance(self.y, pd.Series) else ", ".join(map(str, self.y))

    @cached_property
    def likelihood(self) -> Likelihood:
        """Of the training rows. Its offset holds `intercept_centre`, so its α is centred on 0."""
        offset = np.full(len(self.X), self.intercept_centre) + self.design.training.offset
        return self.family.likelihood(self.response, self.design.weights, offset)

    @cached_property
    def residual(self) -> Floats:
        """A measured response, less its offset: see `Design.residual`."""
        return self.design.residual(self.response - self.design.training.offset)

    def on_rows(self, rows: Ints) -> Self:
        """The same model, for the rows at these positions alone."""
        weights = None if self.weights is None else self.weights[rows]
        return self.replace(**self.design.samples(rows), y=self.y.iloc[rows], weights=weights)

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this very model again, whatever the defaults become.

        Each argument of the constructor that describes the model is an attribute of that name.
        """
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if name != "check_centring"}

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed. Defaults follow the new data."""
        own = self.arguments()
        as_given = {name: value for name, value in self.as_given.items() if name in own}
        new = own | as_given | changes
        groups, within = new["groups"], self.design.standardization
        if isinstance(groups, tuple) and groups and isinstance(groups[-1], Studies):
            new["groups"] = groups[:-1]
            if within is not None and within.learned and "standardize_within" not in changes:
                new["standardize_within"] = groups[-1].groups
        centring_matters = not (self.intercept or self.family.is_partial)
        if centring_matters and new.get("interactions") == own.get("interactions"):
            # These data were accepted, and a fold of centred data is never exactly centred.
            known = all(data.is_part_of(new[name], own[name]) for name in ("X", "y", "covariates"))
            new.setdefault("check_centring", not known)
        return type(self)(**new)

    def without_knowledge(self) -> Self:
        """The same model under its base prior alone. It shares this model's data."""
        plain = object.__new__(type(self))
        Regression.__init__(plain, **parts(self, knowledge=(), scores=()))
        return plain


def parts(model: Candidates, **changes: Any) -> dict[str, Any]:
    """The fields by name, with some changed."""
    return {field.name: getattr(model, field.name) for field in fields(model)} | changes


def require_model(model: object) -> None:
    """Refuse anything that an engine cannot fit."""
    if not isinstance(model, Regression):
        raise InputError(
            f"model must be a bs.Model, bs.Linear or bs.ProbitMixed, not a {type(model).__name__}. "
            "The model of a result is its .model."
        )
