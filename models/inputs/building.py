"""From a user's arguments to a model's parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models import advice, effects
from bayesieve.models.checks import InputError, listing, one_of, positive_number, warn
from bayesieve.models.design import Design
from bayesieve.models.families import as_family
from bayesieve.models.families.base import Family
from bayesieve.models.formulas.columns import FormulaCoding
from bayesieve.models.formulas.syntax import Formula
from bayesieve.models.inputs import data, origin, row_values
from bayesieve.models.inputs.categories import with_categories
from bayesieve.models.inputs.coding import Blocks, Coded, Coding, without_redundancy
from bayesieve.models.inputs.covariates import Covariates
from bayesieve.models.inputs.imputation import Imputation, Rule
from bayesieve.models.inputs.studies import Standardization, study_labels
from bayesieve.models.knowledge import KNOWLEDGE_RULES, KnowledgeRule, Score
from bayesieve.models.model import Candidates, Regression, parts
from bayesieve.models.priors import FixedSize, Prior, cap_with_interactions, default_prior
from bayesieve.models.projection import Projection, Rows, independent, unit_rows
from bayesieve.models.slabs import as_slab
from bayesieve.models.terms import Terms

type Knowledge = Score | Sequence[Score] | None

VARIANCE_PRIOR = (0.25, 0.02)
"""The default shape and scale of the inverse-gamma prior on a random effect's variance.

The shape counts as half a level. At twice that, three levels of variance 100 gave two classes an
interval that held a new level three times in four. The scale rules out only variances below about
0.01, which are as good as none; a smaller one pulls a variance of 0.04 towards zero.
"""

INTERCEPT_SD = 2.5
"""The default for α and δ where they are not flat. It spans the plausible range of a link."""

_FEWEST_ROWS = 3
"""Beside the covariates: one each for the intercept, a column and the noise."""


def candidates(
    X: Any,
    *,
    prior: Prior | None = None,
    g: float | str | None = None,
    covariates: Any = None,
    knowledge: Knowledge = None,
    terms: Any = None,
) -> Candidates:
    """Columns and their priors, for a term of the user's own model. See `bs.selection`."""
    design = _design(X, data.row_labels(X, covariates), covariates, terms)
    built = _with_priors(design, prior, g, knowledge)
    warn(built.warnings)
    return built


def regression(
    X: Any,
    y: Any,
    groups: Any,
    *,
    family: str | Family,
    prior: Prior | None,
    g: float | str | None,
    covariates: Any,
    knowledge: Knowledge,
    knowledge_rule: KnowledgeRule,
    variance_prior: tuple[float, float] | None,
    intercept: bool,
    intercept_sd: float | None,
    positive: Any,
    interactions: bool,
    standardize_within: Any,
    check_centring: bool,
    weights: Any,
    offset: Any,
    terms: Any,
    impute: Rule | None,
) -> Regression:
    """A whole model. See `bs.Model`."""
    family = as_family(family)
    one_of("knowledge_rule", knowledge_rule, KNOWLEDGE_RULES)
    if interactions and not family.is_conjugate:
        raise InputError(f"interactions=True is for the linear model, not the {family.name} one.")
    if intercept_sd is not None and family.has_sigma:
        raise InputError(
            f"The {family.name} model's intercept has a flat prior. Leave out intercept_sd=."
        )
    if not intercept and family.needs_intercept:
        raise InputError(f"The {family.name} model needs its intercept. Leave out intercept=.")
    if not family.has_sigma:
        given = INTERCEPT_SD if intercept_sd is None else intercept_sd
        intercept_sd = positive_number("intercept_sd", given)
    beside = covariates, standardize_within, weights, offset
    rows = data.row_labels(X, y, *effects.tables(groups), *beside)
    design = _design(X, rows, covariates, terms, standardize_within, weights, impute)
    if interactions and not design.terms.is_plain:
        raise InputError(
            "interactions=True multiplies single columns, and not factors or other terms. Name "
            'the interactions in a formula, as in bs.Model.from_formula("y ~ .^2", data).'
        )
    if design.is_weighted and (interactions or standardize_within is not None):
        other = "interactions=True" if interactions else "standardize_within="
        raise InputError(f"weights= does not go with {other}. Repeat the rows instead.")
    y = _response(y, design, family)
    variance_prior = effects.positive_pair(
        "variance_prior", VARIANCE_PRIOR if variance_prior is None else variance_prior
    )
    described = effects.as_effects(groups, design.X.index)
    design = replace(
        design,
        effects=described,
        training=replace(
            design.training,
            factors=effects.factors(described, variance_prior),
            offset=row_values.offset(offset, design.X.index),
        ),
        intercept=bool(intercept) and not family.is_partial,
        is_relative=family.is_partial,
        interactions=bool(interactions),
    )
    through_the_origin = not (intercept or family.is_partial)
    if through_the_origin:
        _refuse_a_hidden_intercept(design)
    selection = _with_priors(design, prior, g, knowledge)
    response = family.code(y, positive, design)
    messages = list(selection.warnings)
    for factor in design.training.factors:
        messages += advice.other_scales(factor, design.training, design.projection)
    if through_the_origin:
        measured = response.values - design.training.offset if family.has_sigma else None
        messages += origin.check(design.projection, len(y), measured, interactions, check_centring)
    warn(messages)
    return Regression(
        **parts(selection, warnings=tuple(messages)),
        family=response.family or family,
        y=y,
        response=response.values,
        labels=response.labels,
        positive=positive,
        intercept_sd=intercept_sd,
        intercept_centre=response.centre if design.intercept else 0.0,
        variance_prior=variance_prior,
        knowledge_rule=knowledge_rule,
    )


def _design(
    X: Any,
    rows: pd.Index | None,
    covariates: Any,
    terms: Any,
    within: Any = None,
    weights: Any = None,
    impute: Rule | None = None,
) -> Design:
    """With an intercept, and with neither random effects nor products."""
    frame = data.as_frame("X", X)
    if len(frame) < _FEWEST_ROWS or frame.shape[1] < 1:
        raise InputError(f"X needs at least 3 rows and 1 column, but its shape is {frame.shape}.")
    if rows is not None and len(rows) == len(frame):
        frame = frame.set_axis(rows)
    counts, imputation = row_values.weights(weights, frame.index, _FEWEST_ROWS), None
    if impute is not None:
        studies = None if within is None else study_labels(within, frame.index)
        imputation = Imputation.learn(impute, frame, counts, studies)
        frame = imputation.fill(frame, studies)
    frame = with_categories("X", frame, indicators=not isinstance(terms, Formula))
    x_coding = _coding(frame, terms)
    if imputation is not None:
        readers, read = x_coding.sources
        imputation.refuse_gaps_in(read[readers < 0])
    numbers, always = (
        x_coding.code(frame, "X") if x_coding.recodes else Coded(frame, frame.iloc[:, :0])
    )
    table = frame.iloc[:, :0]
    if covariates is not None:
        if isinstance(covariates, str) or (
            isinstance(covariates, list) and len(covariates) != len(frame)
        ):
            raise InputError("covariates takes one row of values per sample, not column names.")
        table = data.complete("covariates", data.aligned("covariates", covariates, frame.index))
    coding = Covariates.learn(table)
    coded = pd.concat([coding.code(table), always], axis=1)
    names = _spanning(coded[counts > 0], float(counts.sum()))
    W = coded[names].to_numpy(float)
    values, standardization = numbers.to_numpy(), None
    if within is not None:
        standardization = Standardization.of(
            within, numbers.loc[:, x_coding.measured(numbers.columns)]
        )
        values = standardization.scales.apply_to(numbers, standardization.labels)
    unequal = counts if (counts != 1).any() else None
    training, projection = Rows(frame.index, values, W, ()), Projection.learn(values, W, unequal)
    grouped, kept = x_coding.terms, numbers.columns
    if x_coding.recodes:
        grouped, at = without_redundancy(x_coding, training, projection, np.sqrt(counts))
        if len(at) < len(kept):
            kept, training = kept[at], replace(training, X=np.asfortranarray(values[:, at]))
            projection = Projection.learn(training.X, W, unequal)
    return Design(
        X=frame,
        x_coding=x_coding,
        coded=kept,
        terms=grouped,
        labelled=rows is not None,
        covariates=None if covariates is None else table.copy(),
        coding=coding,
        covariate_names=names,
        standardization=standardization,
        effects=(),
        intercept=True,
        interactions=False,
        training=training,
        projection=projection,
        weights=counts,
        imputation=imputation,
    )


def _coding(frame: pd.DataFrame, terms: Any) -> Coding:
    if isinstance(terms, Formula):
        return FormulaCoding.learn(frame, terms)
    if terms is not None or any(map(data.is_categorical, set(frame.dtypes))):
        return Blocks.learn(frame, terms)
    return Coding(names=frame.columns, terms=Terms.of())


def _spanning(coded: pd.DataFrame, count: float) -> pd.Index:
    """Only the span of W matters, so columns that add nothing to it are left out."""
    varies = (coded.nunique() > 1).to_numpy()
    centred = np.where(varies, (coded - coded.mean()).to_numpy(), 0.0)  # not left to rounding
    names = coded.columns[independent(unit_rows(centred.T))[0]]
    if len(names) > min(len(coded), count) - _FEWEST_ROWS:
        raise InputError(
            f"The covariates take {len(names)} columns, too many for {len(coded)} rows. Is one of "
            "them an identifier, or a number stored as text?"
        )
    return names


def _refuse_a_hidden_intercept(design: Design) -> None:
    if design.covariates is not None:
        coded = design.coding.code(design.covariates).to_numpy().T
        if len(independent(unit_rows(coded))[0]) > len(design.covariate_names):
            raise InputError(
                "The covariates add up to a constant, which is an intercept. Use intercept=True."
            )


def _response(y: Any, design: Design, family: Family) -> pd.Series | pd.DataFrame:
    X, wanted = design.X, family.response_columns
    if isinstance(y, pd.Series) and y.index.equals(X.columns) and len(y) != len(X):
        raise InputError("y's labels are the columns of X. X needs one row per sample: X.T.")
    if len(wanted) == 1:
        if isinstance(y, pd.DataFrame) and y.shape[1] == 2:
            raise InputError(
                f"y must be one column, but it has two: {listing(y.columns)}. If they are a time "
                'and an event, pass family="cox".'
            )
        columns = [data.vector("y", y, X.index)]
    else:
        frame = data.aligned("y", y, X.index)
        if frame.shape[1] != len(wanted):
            raise InputError(
                f"For the {family.name} family, y must be {len(wanted)} columns "
                f"({', '.join(wanted)}), but it has {frame.shape[1]:,}."
            )
        columns = [data.vector("y", column, X.index) for _, column in frame.items()]
    for values in columns:
        name = values.name
        is_named = isinstance(name, str) and name in X.columns.to_flat_index()
        if is_named and (X[name].astype(object) == values.astype(object)).all():
            raise InputError(f"X holds the response, {name!r}. Use X.drop(columns={name!r}).")
    return columns[0] if len(wanted) == 1 else pd.concat(columns, axis=1)


def _with_priors(
    design: Design, prior: Prior | None, g: float | str | None, knowledge: Knowledge
) -> Candidates:
    n, p = len(design.X), len(design.columns)
    as_given = {"prior": prior, "g": g}
    if prior is None:
        cap = cap_with_interactions(p, int(design.freedom)) if design.interactions else None
        prior = default_prior(p, cap)
    if not isinstance(prior, Prior):
        raise InputError(
            "prior must be a bs.FixedSize, bs.Uniform, bs.Bernoulli or bs.BetaBinomial, "
            f"not {prior!r}."
        )
    if isinstance(prior, FixedSize):
        works = len(design.first_independent(prior.size))
        if works < prior.size:
            raise InputError(
                f"No subset of {prior.size} of these {p:,} columns is linearly independent on "
                f"{n:,} rows. The largest size that works is {works}."
            )
    sources = _sources(knowledge)
    if sources and design.terms.parents.size:
        raise InputError(
            "knowledge= cannot weigh subsets in which interactions need their main effects. Pass "
            "heredity=False, or put those main effects in always=."
        )
    scores = tuple(source.bind(design.columns) for source in sources)
    names = [score.name for score in scores]
    if len(set(names)) < len(names):
        raise InputError(f"Sources share a name ({listing(names)}). Give each its own name=.")
    messages = [] if design.standardization is None else design.standardization.scales.warnings()
    messages += [] if design.imputation is None else design.imputation.warnings()
    messages += advice.constant_columns(design.columns[~design.usable], design.projection)
    messages += advice.poor_matches(scores, p)
    return Candidates(
        design=design,
        slab=as_slab(g, design.count, p),
        prior=prior,
        knowledge=sources,
        subset_prior=prior.bind(design.columns),
        scores=scores,
        warnings=tuple(messages),
        as_given=as_given,
    )


def _sources(knowledge: Knowledge) -> tuple[Score, ...]:
    if knowledge is None:
        return ()
    sources = tuple(knowledge) if isinstance(knowledge, Sequence) else (knowledge,)
    if not all(isinstance(source, Score) for source in sources):
        raise InputError("knowledge must hold bs.PathwayCount, bs.PathwayDistance or bs.MRF.")
    return sources
