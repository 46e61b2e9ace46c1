"""Text and categorical candidates: which columns are factors, and their indicators."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, InputError, listing, warn
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import Levels, unified

MOST_NUMERIC_LEVELS = 10
"""Text with more distinct numbers than this is a measurement with a stray word, not a category."""

_STRAY_ROWS, _STRAY_SHARE = 2, 0.05
"""Beside whole numbers, words in no more rows than this, or this share, are slips and no level."""

_NO_VALUE = re.compile(r"\W*(na|n/a|n\.a|nan|nd|null|none|missing|unknown|not .*)?\W*", re.I)
"""Beside numbers, such a word stands for a missing value."""

_FEWEST_LEVELS_OF_AN_ID = 4
"""A factor with this many levels, and more than half as many as rows, identifies the samples."""


def with_categories(name: str, frame: pd.DataFrame, indicators: bool = True) -> pd.DataFrame:
    """A private, complete copy in which each column is a float or a category.

    With `indicators`, a category of at most two numbers is taken for those numbers.
    """
    types = frame.dtypes
    doubtful = [kind for kind in set(types) if kind.kind not in "biuf"]
    factors = {}
    for column in frame.columns[types.isin(doubtful)] if doubtful else ():
        if _is_factor(name, frame[column], indicators):
            factors[column] = as_category(name, frame[column])
    if not factors:
        return data.numeric(name, frame)
    is_factor = np.array([column in factors for column in frame.columns])
    numbers = data.numeric(name, frame.loc[:, ~is_factor])
    labels = pd.DataFrame({at: values.array for at, values in enumerate(factors.values())})
    return data.interleaved(numbers, labels, ~is_factor, frame.columns)


def _is_factor(name: str, column: pd.Series, indicators: bool) -> bool:
    """Text that seems to be numbers is refused. Anything else is left to `data.numeric`."""
    cells = column.astype(object).dropna()
    is_text = cells.map(lambda cell: isinstance(cell, str)).astype(bool)
    if data.is_categorical(column.dtype):
        levels = len(column.astype("category").cat.categories)  # a fold may lack some
        return not indicators or bool(is_text.any()) or levels > 2
    if not is_text.any():
        return False
    numbers = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
    words, numbers = cells[numbers.isna().to_numpy()], numbers.dropna()
    if numbers.empty:
        return True
    if (
        is_text.all()
        and numbers.nunique() <= MOST_NUMERIC_LEVELS
        and (numbers % 1 == 0).all()
        and len(words) > max(_STRAY_ROWS, _STRAY_SHARE * len(cells))
        and not any(map(_NO_VALUE.fullmatch, words.unique()))
    ):
        return True  # such as 0, 1, 2 and 3+
    try:
        data.numeric(name, column.to_frame())
    except InputError as error:
        remedy = 'If its values are labels, convert it with .astype("category").'
        raise InputError(f"{error} {remedy}") from None
    return False


def as_category(name: str, column: pd.Series) -> pd.Series:
    """A complete column of labels as a category. One that identifies the samples is refused."""
    data.complete(name, column.to_frame())
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = unified(column.astype(object)).astype("category")
    count = column.nunique()
    if count >= _FEWEST_LEVELS_OF_AN_ID and count > len(column) / 2:
        raise InputError(
            f"Column {column.name!r} of {name} has {count:,} different labels in {len(column):,} "
            f"rows, such as {column.iloc[0]!r}, so it is an identifier and not a factor. Use it "
            f"to label the rows, or take it out of {name}."
        )
    names = pd.Series(column.unique()).astype(str)
    if len(alike := names[names.str.strip().duplicated(keep=False)]):
        raise InputError(
            f"Column {column.name!r} of {name} has the labels {listing(alike)}, which differ only "
            "in spaces. Remove those with .str.strip()."
        )
    return column.copy()


@dataclass(frozen=True, eq=False)
class Categories:
    """A factor's levels. The first is the reference."""

    name: str
    known: Levels  # with any that the category declares, but that have no training row
    levels: tuple[str, ...]
    shares: Floats  # of the training rows

    @classmethod
    def learn(cls, column: pd.Series, reference: Any = None) -> Categories:
        """From a category, in the order of its levels."""
        name, known = str(column.name), Levels(column.cat.categories)
        counts = column.value_counts(sort=False)
        names = known.name_each(counts.index, name)
        counts = counts.groupby(np.array(names), sort=False).sum()
        counts = counts[counts > 0]
        if reference is not None:
            if (first := known.find(reference)) not in counts.index:
                raise InputError(
                    f"{name!r} has no level {reference!r}. Its levels are {listing(counts.index)}."
                )
            counts = counts.iloc[np.argsort(counts.index != first, kind="stable")]
        return cls(name, known, tuple(counts.index), counts.to_numpy() / counts.sum())

    def indicators(self, column: pd.Series) -> Floats:
        """(n, levels). A row of a declared level that was not trained on is an average row."""
        codes, distinct = pd.factorize(data.complete("X", column.to_frame()).iloc[:, 0])
        names = self.known.name_each(distinct, self.name)
        if unknown := sorted(set(names) - set(self.known.names)):
            raise InputError(
                f"{self.name!r} has levels not seen in training: {listing(unknown)}. If new levels "
                "are to be expected, pass it as groups."
            )
        if untrained := sorted(set(names) - set(self.levels)):
            warn(
                [
                    f"No training row has the levels {listing(untrained)} of {self.name!r}, so "
                    "they are given the average effect of the other levels."
                ]
            )
        table = np.vstack([np.eye(len(self.levels)), self.shares])
        return np.asarray(table[pd.Index(self.levels).get_indexer(pd.Index(names))[codes]])

    def contrasts(self, column: pd.Series) -> tuple[list[str], Floats]:
        """The levels after the reference, and their indicators. A lone level is a constant."""
        first = min(1, len(self.levels) - 1)
        return list(self.levels[first:]), self.indicators(column)[:, first:]
