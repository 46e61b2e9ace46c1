"""Each coefficient's size given that its column is in the model, with an interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesieve.inference.results.draws import Draws, adjusted_effects
from bayesieve.models.checks import Floats, InputError, Ints, tails
from bayesieve.models.model import Candidates, Regression

_ESTIMATES = ["mean", "sd", "lower", "upper"]

_FEWEST_DRAWS = 40
"""With fewer, no draw lies beyond either end of a 95% interval."""

_LEAST_PROBABILITY = 1e-9
"""Enumeration skips up to 1e-13 of the posterior, which would show in a rarer column's moments."""


@dataclass(frozen=True, eq=False)
class Included:
    """Draws of coefficients, each from its posterior given that its column is in the model."""

    columns: Ints  # (draws,)
    beta: Floats  # (draws,): on the columns of `model.design.matrix()`

    @classmethod
    def of(cls, draws: Draws) -> Included:
        """Every coefficient of every draw."""
        used = draws.subset >= 0
        return cls(draws.subset[used], draws.beta[used])

    def joined(self, other: Included) -> Included:
        """These draws and the other's."""
        return Included(np.append(self.columns, other.columns), np.append(self.beta, other.beta))


def candidate_effects(
    model: Candidates,
    pip: Floats,
    shares: Floats,
    moments: tuple[Floats, Floats],
    included: Included,
    level: float,
) -> pd.DataFrame:
    """One row per column, the most probable first.

    `moments` are the mean and standard deviation over all models, in which an absent column's
    coefficient is 0. So the first two raw moments given inclusion are theirs over `shares`:
    the inclusion probabilities by the same draws or sums.
    """
    ends_at, length = tails(level), model.design.projection.length
    counts = np.bincount(included.columns, minlength=len(pip))
    ends = counts.cumsum()
    ordered = included.beta[np.argsort(included.columns, kind="stable")]
    interval = np.full((len(pip), 2), np.nan)
    for column in np.flatnonzero(counts >= max(_FEWEST_DRAWS, 1 / ends_at[0] - 1)):
        own = ordered[ends[column] - counts[column] : ends[column]]
        interval[column] = _quantiles(own, ends_at) / length[column]
    known = np.where((counts >= _FEWEST_DRAWS) & (pip > _LEAST_PROBABILITY), shares, np.nan)
    mean = moments[0] / known
    square = (moments[0] ** 2 + moments[1] ** 2) / known
    interval[np.isnan(known)] = np.nan
    values = np.column_stack([pip, mean, np.sqrt(np.maximum(square - mean**2, 0)), interval])
    table = pd.DataFrame(values, model.design.coded, ["pip", *_ESTIMATES])
    return table.sort_values("pip", ascending=False, kind="stable")


def with_covariates(
    table: pd.DataFrame, model: Regression, draws: Draws, level: float
) -> pd.DataFrame:
    """The table under a row for each covariate, whose effect is adjusted for the selection."""
    slopes = adjusted_effects(model, draws)[1]
    lower, upper = _quantiles(slopes, tails(level))
    values = [np.ones(slopes.shape[1]), slopes.mean(axis=0), slopes.std(axis=0), lower, upper]
    names = [
        f"{name} (covariate)" if name in table.index else name
        for name in model.design.covariate_names
    ]
    return pd.concat([pd.DataFrame(np.column_stack(values), names, table.columns), table])


def require_ratios(model: Candidates) -> None:
    """Refuse a model in which the exponential of a coefficient is not known to be a ratio."""
    if not isinstance(model, Regression):
        raise InputError(
            "This result is one term of your own model, whose link is not known here. If it is "
            "a log or logit link, take np.exp of the columns mean, lower and upper."
        )
    if model.family.ratio is None:
        raise InputError(
            f"In the {model.family.name} family a coefficient is on the {model.family.scale}, and "
            "its exponential is no odds, rate or hazard ratio. Leave out ratios=True."
        )


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its estimates exponentiated."""
    with np.errstate(over="ignore"):  # a column in tiny units has a huge ratio per unit
        return table.assign(**{name: np.exp(table[name]) for name in _ESTIMATES})


def _quantiles(draws: Floats, levels: Floats) -> Floats:
    """Weibull's rule covers at the stated rate on few draws too, where NumPy's own falls short."""
    return np.asarray(np.quantile(draws, levels, axis=0, method="weibull"))
