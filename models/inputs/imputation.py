"""`impute=`: filling the empty cells of X, in training rows and in new ones, by one rule."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesieve.models import neighbours
from bayesieve.models.checks import Array, Floats, InputError, Ints, listing, one_of, warn
from bayesieve.models.inputs.labels import Levels
from bayesieve.models.inputs.scaling import FEWEST_TO_SCALE

type Rule = Literal["mean", "regression"]

RULES = ("mean", "regression")

_MANY, _TOO_MANY = 0.1, 0.5
"""The share of a column's cells, beyond which their absence is a warning, and an error."""

_NUMBERS = ("floating", "integer", "mixed-integer-float", "empty")
"""What pandas calls an untyped column that holds nothing but numbers and gaps."""


@dataclass(frozen=True, eq=False)
class Imputation:
    """What was learned from the training rows. It never reads the response."""

    rule: Rule
    gaps: pd.DataFrame  # of the training X: True where a cell was empty
    weights: Floats
    numbers: pd.Index  # the columns that hold numbers
    standard: Floats  # (numbers, n): standardised within each study, and 0 in the gaps
    studies: Levels
    moments: dict[str | None, Floats]  # (2, numbers): mean and SD, of each study; None is all
    commonest: dict[Any, Any]  # the level of each other column

    @classmethod
    def learn(cls, rule: Any, X: pd.DataFrame, weights: Floats, studies: Any = None) -> Imputation:
        """`studies` labels the rows, if the model standardises within them."""
        one_of("impute", rule, RULES)
        gaps = X.isna()
        if (empty := _shares(gaps, weights) > _TOO_MANY).any():
            raise InputError(
                f"More than half the cells are empty in column {listing(X.columns[empty])}. "
                "impute= is for a few gaps: leave such columns out."
            )
        is_number = _holds_numbers(X)
        values = _values(X.loc[:, is_number])
        levels = Levels(() if studies is None else studies)
        moments: dict[str | None, Floats] = {None: _moments(values, weights, 0.0)}
        standard = np.empty(values.shape)
        for study, rows in _by_study(levels, studies, len(X)).items():
            moments[study] = _moments(values[rows], weights[rows], moments[None])
            standard[rows] = _standardised(values[rows], moments[study])
        commonest = {
            name: pd.Series(weights).groupby(column.to_numpy(object), sort=False).sum().idxmax()
            for name, column in X.loc[:, ~is_number].items()
        }
        return cls(
            rule, gaps, weights, X.columns[is_number], standard.T, levels, moments, commonest
        )

    @property
    def description(self) -> str:
        """For a model's settings."""
        return f"{self.gaps.to_numpy().sum():,} cells, by {self.rule}"

    def warnings(self) -> list[str]:
        """Training columns with more than a few gaps."""
        if not (many := _shares(self.gaps, self.weights) > _MANY).any():
            return []
        return [
            f"More than {_MANY:.0%} of the cells are imputed in column "
            f"{listing(self.gaps.columns[many])}. The fit takes them for measured, so a complete "
            "column that resembles one of these may be selected in its place."
        ]

    def refuse_gaps_in(self, always_in: Ints) -> None:
        """What imputing misses of a confounder would be credited to the candidates."""
        gaps = self.gaps.iloc[:, np.unique(always_in)]
        if len(names := gaps.columns[gaps.any()]):
            raise InputError(
                f"Column {listing(names)} is always in, and has missing values in rows "
                f"{listing(gaps.index[gaps.any(axis=1)])}. impute= fills only candidates: drop "
                "those rows, or fill them yourself."
            )

    def fill_new(self, X: pd.DataFrame, studies: Any = None) -> pd.DataFrame:
        """`fill`, with a warning if a cohort all but lacks a column."""
        empty = _shares(X.isna(), np.ones(len(X))) > _TOO_MANY
        if len(X) >= FEWEST_TO_SCALE and empty.any():
            message = (
                f"Most new samples have no value in column {listing(X.columns[empty])}, so it is "
                'imputed. To learn what that costs, drop it and predict with absent="estimate".'
            )
            warn([message])
        return self.fill(X, studies)

    def fill(self, X: pd.DataFrame, studies: Any = None) -> pd.DataFrame:
        """Rows with some or all of the training columns, with their gaps filled."""
        gaps = X.isna()
        if not gaps.any(axis=None):
            return X
        is_number = X.columns.isin(self.numbers) & _holds_numbers(X)
        numbers, rest = X.loc[:, is_number], X.loc[:, ~is_number].copy()
        values = _values(numbers)
        estimates = self._estimates(values, self.numbers.get_indexer(numbers.columns), studies)
        filled = pd.DataFrame(
            np.where(np.isnan(values), estimates, values), X.index, numbers.columns
        )
        for name in X.columns[gaps.any().to_numpy() & X.columns.isin(list(self.commonest))]:
            rest = rest.drop(columns=[name], errors="ignore")
            filled = filled.drop(columns=[name], errors="ignore")
            rest[name] = _with_level(X[name], self.commonest[name])
        return pd.concat([filled, rest], axis=1)[X.columns] if rest.shape[1] else filled

    def _estimates(self, values: Floats, columns: Ints, studies: Any) -> Floats:
        """(n, columns): what the rule gives each cell of the columns that have gaps."""
        mean, sd = np.empty((2, *values.shape))
        for study, rows in _by_study(self.studies, studies, len(values)).items():
            if study in self.moments:
                mean[rows], sd[rows] = self.moments[study][:, columns]
            else:  # a new study is on a scale of its own
                pooled = self.moments[None][:, columns]
                mean[rows], sd[rows] = _moments(values[rows], np.ones(rows.sum()), pooled)
        if self.rule == "regression":
            new = np.zeros((len(self.numbers), len(values)))
            new[columns] = _standardised(values, (mean, sd)).T
            lacking = np.isnan(values).any(axis=0)
            targets = columns[lacking]
            known = ~self.gaps[self.numbers[targets]].to_numpy().T
            found = neighbours.estimate(self.standard, self.weights, targets, columns, new, known)
            mean[:, lacking] += sd[:, lacking] * found.T
        return np.asarray(mean)


def _shares(gaps: pd.DataFrame, weights: Floats) -> Floats:
    return np.asarray(weights @ gaps.to_numpy(bool) / weights.sum())


def _holds_numbers(X: pd.DataFrame) -> Array:
    """By column. One that is empty throughout counts, whatever its type."""
    found = np.array([kind.kind in "biuf" for kind in X.dtypes], bool)
    for at in np.flatnonzero(~found).tolist():
        column: Any = X.iloc[:, at]
        found[at] = column.isna().all() or pd.api.types.infer_dtype(column) in _NUMBERS
    return found


def _values(numbers: pd.DataFrame) -> Floats:
    if not all(kind.kind in "biuf" for kind in set(numbers.dtypes)):
        numbers = numbers.astype(object).where(numbers.notna(), np.nan)
    return numbers.to_numpy(float, na_value=np.nan)


def _with_level(column: pd.Series, level: Any) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) and level in column.cat.categories:
        return column.fillna(level)
    return column.astype(object).where(column.notna(), level)


def _by_study(levels: Levels, studies: Any, count: int) -> dict[str | None, Array]:
    if studies is None:
        return {None: np.ones(count, bool)}
    names = np.array(levels.name_each(studies, "study"))
    return {study: names == study for study in set(names.tolist())}


def _moments(values: Floats, weights: Floats, otherwise: Floats | float) -> Floats:
    """(2, p): the mean and SD of the finite cells; `otherwise` for a column without any."""
    seen = np.isfinite(values) & (weights > 0)[:, None]
    count = weights @ seen
    divisor = np.where(count > 0, count, 1)
    # Measured from one of its own values, a constant column's mean is that constant exactly.
    origin = np.where(count > 0, values[seen.argmax(axis=0), np.arange(len(count))], 0)
    mean = origin + weights @ np.where(seen, values - origin, 0) / divisor
    sd = np.sqrt(weights @ np.where(seen, values - mean, 0) ** 2 / divisor)
    return np.where(count > 0, [mean, sd], otherwise)


def _standardised(values: Floats, moments: Any) -> Floats:
    mean, sd = moments
    return np.asarray(
        np.where(np.isfinite(values), values - mean, 0) / np.where(sd > 0, sd, np.inf)
    )
