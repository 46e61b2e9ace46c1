"""`bs.refit`, and its result."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from bayesieve.inference.refit.likelihood import MarginalLikelihood
from bayesieve.inference.refit.maximum import Maximum, Objective, estimate
from bayesieve.inference.refit.stepwise import Step, search
from bayesieve.inference.results.classification import classify
from bayesieve.inference.results.posterior import Posterior
from bayesieve.models.checks import (
    Floats,
    InputError,
    listing,
    one_of,
    warn,
    whole_number,
)
from bayesieve.models.inputs.data import has_column_names
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows, independent

MAX_COLUMNS = 200
"""The most candidate columns."""

_LEADING = 30
"""The candidates that a result gives by default: as many as Baragatti selects."""

_SEARCH_TOLERANCE = 1e-3
"""Of the gradient while models are only ranked. The chosen one is fitted again, more closely."""

_AIC_PENALTY = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Refit:
    """A probit mixed model fitted by maximum likelihood.

    Attributes
    ----------
    columns
        The columns that were kept, in the order in which they entered.
    coefficients
        estimate, std_error, z and p_unadjusted, per unit of each term. The last three take no
        account of the columns having been chosen on these data, and so overstate the evidence.
    random_effects, covariance
        By factor: each level's most probable effects, and the effects' covariance.
    log_likelihood, aic, bic
    steps
        The stepwise search: each change, and the criterion after it.
    separated
        Whether the classes are separated, or so nearly that the likelihood is flat. The estimates
        are then kept finite by a weak prior, and have no errors or p-values.
    """

    model: Regression
    columns: pd.Index
    coefficients: pd.DataFrame
    random_effects: dict[str, pd.DataFrame]
    covariance: dict[str, pd.DataFrame]
    log_likelihood: float
    aic: float
    bic: float
    steps: pd.DataFrame
    separated: bool
    method: str
    warnings: tuple[str, ...]

    def predict(self, X: Any, groups: Any = None, covariates: Any = None) -> pd.Series:
        """P(y = 1) for new samples. A table with named columns needs only the kept ones, if any.

        A known level gets its estimated effect. The effect of a new level, or of every level if
        `groups` is None, is integrated over.
        """
        read = pd.Index(self.columns) if has_column_names(X) else self.model.columns
        rows = self.model.design.new_rows(X, groups, covariates, read)
        values = rows.X[:, read.get_indexer(self.columns)]
        design = _design(self.model, rows, values, self.model.columns.get_indexer(self.columns))
        eta, variance = design @ self.coefficients["estimate"].to_numpy(), np.ones(len(design))
        for factor in rows.factors:
            known, z = factor.codes >= 0, factor.design
            effects = self.random_effects[factor.name].to_numpy()[factor.codes]
            covariance = self.covariance[factor.name].to_numpy()
            eta += np.where(known, (effects * z).sum(axis=1), 0.0)
            variance += np.where(known, 0.0, (z @ covariance * z).sum(axis=1))
        return pd.Series(ndtr(eta / np.sqrt(variance)), rows.index, name="mean")

    def classify(
        self,
        X: Any,
        groups: Any = None,
        covariates: Any = None,
        undetermined: tuple[float, float] = (0.5, 0.5),
    ) -> pd.Series:
        """The predicted label of new samples; missing where P(y = 1) is `undetermined`."""
        return classify(self.predict(X, groups, covariates), self.model.labels or (), undetermined)

    def __repr__(self) -> str:
        spreads = [
            f"Random effect {name}: standard deviation "
            + ", ".join(f"{sd:.3g}" for sd in np.sqrt(np.diag(table))[:8])
            for name, table in self.covariance.items()
        ]
        return "\n".join(
            [
                f"Probit model by maximum likelihood, with {self.method}.",
                f"Log likelihood {self.log_likelihood:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}",
                self.coefficients.to_string(float_format="{:.4g}".format),
                "Standard errors and p-values are not adjusted for selection.",
                *spreads,
                *(f"Warning: {message}" for message in self.warnings),
            ]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def refit(
    source: Posterior | Regression,
    columns: int | Iterable[Hashable] | None = None,
    *,
    stepwise: Literal["aic", "bic"] | None = "bic",
) -> Refit:
    """Fit a probit mixed model by maximum likelihood, on a few columns.

    The intercept, covariates and random effects are the model's; its priors play no part. One
    random intercept is integrated by adaptive quadrature, and anything more by Laplace's method.

    Parameters
    ----------
    source
        A result of `bs.sample` or `bs.exact`, or a `bs.ProbitMixed`.
    columns
        The candidates: their names, or how many of a result's leading columns. The default is
        the 30 leading columns of a result, and every column of a model.
    stepwise
        The criterion by which columns are added and dropped, starting from none of them.
        None keeps them all.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> fit = bs.refit(bs.ProbitMixed(X, y, groups=study), ["GATA3", "TFF3", "CCNE1", "ACTB"])
    >>> fit.coefficients.index.tolist()
    ['intercept', 'GATA3', 'CCNE1', 'TFF3']
    """
    model = source.model if isinstance(source, Posterior) else source
    if isinstance(model, Regression) and (model.design.is_weighted or model.design.has_offset):
        raise InputError("refit takes no model with weights or an offset.")
    if not isinstance(model, Regression) or not model.family.has_latent:
        family = f" of the {model.family.name} family" if isinstance(model, Regression) else ""
        raise InputError(
            "refit takes a probit model, such as a bs.ProbitMixed, or its result, "
            f"not a {type(model).__name__}{family}."
        )
    if model.design.x_coding.recodes:
        raise InputError(
            "refit takes plain numeric columns, and no factor, terms= or formula. For the "
            "coefficients of such a model, use the result's effects()."
        )
    if stepwise is not None:
        one_of("stepwise, if not None,", stepwise, ("aic", "bic"))
    if single := [factor.name for factor in model.factors if len(factor.levels) == len(model.X)]:
        raise InputError(
            f"Each level of {listing(single)} has one sample, so maximum likelihood cannot tell "
            "its effect from the noise. Leave it out of groups."
        )
    candidates = _candidates(source, model, columns)
    likelihood = MarginalLikelihood(model.response, model.factors)

    def design(chosen: list[int]) -> Floats:
        return _design(model, model.design.training, model.design.training.X[:, chosen], chosen)

    def dependent(chosen: list[int]) -> pd.Index:
        kept, _ = independent(model.design.matrix(np.array(chosen, int)))
        return model.columns[chosen].delete(kept)

    def fit(chosen: list[int], near: Maximum | None) -> Maximum | None:
        if len(dependent(chosen)):
            return None
        return Objective(likelihood, design(chosen)).maximise(near, tolerance=_SEARCH_TOLERANCE)

    with threadpool_limits(1, "blas"):
        path, chosen = [], candidates
        if stepwise is not None:
            penalty = _AIC_PENALTY if stepwise == "aic" else np.log(len(model.X))
            path = search(fit, candidates, penalty)
            chosen = path[-1].columns
        elif len(redundant := dependent(chosen)):
            raise InputError(
                f"The columns {listing(redundant)} are constant or depend on the other terms. "
                "Leave them out, or let stepwise= choose."
            )
        steps = _steps(model.columns, path, stepwise or "criterion")
        return _result(model, model.columns[chosen], likelihood, design(chosen), steps)


def _candidates(source: Posterior | Regression, model: Regression, columns: Any) -> list[int]:
    if columns is None:
        columns = _LEADING if isinstance(source, Posterior) else model.columns
    if isinstance(columns, Number):
        if not isinstance(source, Posterior):
            raise InputError("A model has no leading columns. Name them, or pass its result.")
        columns = source.pip.nlargest(whole_number("columns", columns, 1)).index
    elif isinstance(columns, pd.Series) and columns.name == "pip":  # from `select`
        columns = columns.index
    names = pd.Index([columns] if isinstance(columns, str) else list(columns)).unique()
    positions = model.positions(names)
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"refit takes at most {MAX_COLUMNS} columns, not {len(names):,}. Name fewer, or "
            "pass the result of bs.sample to take its leading ones."
        )
    return list(map(int, positions))


def _design(model: Regression, rows: Rows, values: Floats, positions: Any) -> Floats:
    """The intercept, W and the columns on the user's scale; centred if there is no intercept."""
    if model.intercept:
        return np.column_stack([np.ones(len(values)), rows.W, values])
    return np.column_stack([rows.W, values - model.design.projection.mean[positions]])


def _steps(names: pd.Index, path: list[Step], criterion: str) -> pd.DataFrame:
    rows: list[tuple[str, Any, float]] = [("start", None, value) for _, value in path[:1]]
    for (before, _), (after, value) in pairwise(path):
        (changed,) = set(before) ^ set(after)
        rows.append(("add" if changed in after else "drop", names[changed], value))
    return pd.DataFrame(rows, columns=["step", "column", criterion], dtype=object).astype(
        {criterion: float}
    )


def _result(
    model: Regression,
    kept: pd.Index,
    likelihood: MarginalLikelihood,
    design: Floats,
    steps: pd.DataFrame,
) -> Refit:
    names = pd.Index([*model.design.fixed_names, *kept])
    best, errors, separated, messages = estimate(likelihood, design, names)
    warn(messages)
    z = best.coefficients / errors
    table = {"estimate": best.coefficients, "std_error": errors, "z": z}
    effects, covariance = {}, {}
    modes, roots = likelihood.effects(best.offset, best.theta), likelihood.roots(best.theta)
    for factor, mode, root in zip(model.factors, modes, roots, strict=True):
        terms = list(factor.terms)
        effects[factor.name] = pd.DataFrame(mode, pd.Index(factor.levels, name=factor.name), terms)
        covariance[factor.name] = pd.DataFrame(root @ root.T, terms, terms)
    return Refit(
        model=model,
        columns=kept,
        coefficients=pd.DataFrame(table | {"p_unadjusted": 2 * ndtr(-np.abs(z))}, names),
        random_effects=effects,
        covariance=covariance,
        log_likelihood=best.log_likelihood,
        aic=best.criterion(_AIC_PENALTY),
        bic=best.criterion(float(np.log(len(design)))),
        steps=steps,
        separated=separated,
        method=likelihood.method,
        warnings=tuple(messages),
    )
