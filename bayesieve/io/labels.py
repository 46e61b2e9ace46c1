"""The names of samples and variables: which column holds them, and what if they repeat."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesieve.io.words import ID_NAME, MISSING, is_word
from bayesieve.models.checks import InputError, listing, warn

type Repeated = Literal["first", "highest", "mean", "sum"]
RULES = ("first", "highest", "mean", "sum")

_NO_SYMBOL = (*MISSING, "-", "--", "---", "?", ".")
_MONTH = "jan|feb|mar|mär|mrz|apr|may|jun|jul|aug|sept?|oct|okt|nov|dec|dez"
_SHORT_DATE = re.compile(
    rf"\d\d?(-|\. ?| )({_MONTH})\.?([- ]\d\d(\d\d)?)?|({_MONTH})[- ]\d\d", re.IGNORECASE
)
_FULL_DATE = re.compile(r"\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{4}")
_GENE_MONTH = re.compile(r"mar|mär|mrz|apr|sep|o[ck]t|nov|de[cz]", re.IGNORECASE)
"""Spreadsheets make dates of MARCH1, MARC1, SEPT2, DEC1, OCT4, NOV1 and APR1."""


def label_position(
    path: Path, names: list[str], first: list[str], index: str | bool | None
) -> int | None:
    """Which of the named columns labels the rows. `first` holds the cells of the first."""
    if isinstance(index, str):
        if index not in names:
            raise InputError(f"{path} has no column {index!r}. It has {listing(names)}.")
        return names.index(index)
    if index is None and len(names) > 1:
        likely = ID_NAME.fullmatch(names[0]) or 2 * sum(map(is_word, first)) > len(first)
        index = not names[0] or bool(likely and are_distinct(first))
    return 0 if index else None


def are_distinct(cells: list[str]) -> bool:
    """Whether the cells could label rows."""
    return all(cells) and len(set(cells)) == len(cells)


def check_names(path: Path, axis: str, labels: pd.Index, remedy: str = "") -> None:
    """Refuse blank and repeated names. `axis` says whether they name the file's rows or columns."""
    names = labels.tolist()
    if not names:
        raise InputError(f"{path} has no {axis}s of data.")
    if "" in names:
        after = f"after {names[names.index('') - 1]!r}" if names[0] != "" else "at the start"
        raise InputError(
            f"{path} has a {axis} without a name, {after}. Name it, or remove it.{remedy}"
        )
    if labels.has_duplicates:
        raise InputError(
            f"{path} repeats the {axis} names {listing(labels[labels.duplicated()].unique())}. "
            f"Rename them, or keep one of each.{remedy}"
        )


def one_per_name(
    path: Path, table: pd.DataFrame, axis: str, repeated: Repeated | None
) -> pd.DataFrame:
    """The table with one variable for each name: by the rule `repeated`, or else checked."""
    dates = _turned_into_dates([str(name) for name in table.columns])
    remedy = (
        " Or leave out those without a true name, and make one of those that share a name, with "
        "repeated='highest' (the one of highest mean), 'first', 'mean' or 'sum'."
    )
    if repeated is None:
        if dates:
            raise InputError(
                f"{path} has dates among its labels: {listing(dates)}. Spreadsheets turn gene "
                f"names such as SEPT2 and MARCH1 into dates. Restore the names, as text.{remedy}"
            )
        check_names(path, axis, table.columns, remedy)
        return table
    nameless = np.array([str(name).lower() in _NO_SYMBOL for name in table.columns], bool)
    nameless |= table.columns.isin(dates)
    if nameless.any():
        found = listing(table.columns[nameless].unique())
        warn([f"{path}: {axis}s left out for lack of a name ({nameless.sum():,}): {found}."])
        table = table.loc[:, ~nameless]
    if table.columns.has_duplicates:
        table = _merged(path, table, repeated)
    check_names(path, axis, table.columns)
    return table


def _turned_into_dates(names: list[str]) -> list[str]:
    """The names that were genes. In a true series of dates, most names are, or any month is."""
    short = [name for name in names if _SHORT_DATE.fullmatch(name)]
    full = [name for name in names if _FULL_DATE.fullmatch(name)]
    if len(short) == len(names) or not all(map(_GENE_MONTH.search, short)):
        short = []
    if 2 * len(full) > len(names) or not all(map(_in_gene_month, full)):
        full = []
    return short + full


def _in_gene_month(date: str) -> bool:
    numbers = {int(part) for part in re.findall(r"\d+", date)}
    return bool(numbers & {3, 4, 9, 10, 11, 12})


def _merged(path: Path, table: pd.DataFrame, rule: Repeated) -> pd.DataFrame:
    shared = table.columns.duplicated(keep=False)
    copies, firsts = table.loc[:, shared], table.loc[:, ~table.columns.duplicated()]
    names = copies.columns.unique()
    warn([f"{path}: repeated names made one by the rule {rule!r}: {listing(names)}."])
    if rule == "first":
        return firsts
    if text := [name for name, kind in copies.dtypes.items() if kind.kind not in "biuf"]:
        raise InputError(f"{path} repeats {listing(text)}, with text. Use repeated='first'.")
    merged: Any
    if rule == "highest":
        by_mean = copies.iloc[:, np.argsort(-copies.mean().to_numpy(), kind="stable")]
        merged = by_mean.loc[:, ~by_mean.columns.duplicated()]
    else:
        # Copies differ in level, so a sum or mean of only some would be another quantity.
        incomplete = copies.isna().T.groupby(level=0).any()
        merged = copies.T.groupby(level=0).agg(rule).mask(incomplete).T
    return pd.concat([table.loc[:, ~shared], merged], axis=1)[firsts.columns]
