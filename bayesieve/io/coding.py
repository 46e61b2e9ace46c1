"""How people code values by hand: one level in several spellings, and stand-ins for a gap."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.io.cells import numeric_codes
from bayesieve.io.words import is_number
from bayesieve.models.checks import listing, warn

type Missing = str | float | Iterable[str | float] | None

_LOW_CODES = (-9, -99, -999, -9999)
_HIGH_CODES = (99, 999, 9999)
_CODE_GAP = 5
"""A code is this many times any other value, or alone in its sign. An age of 99 is none."""
_MOST_STAND_INS = 3
"""With more different words than this among its numbers, a column is taken to be text."""
_GENOTYPE = re.compile(r"(([a-z])/?\2)+")


def missing_codes(missing: Missing) -> list[str]:
    """The user's codes for a missing value, as text."""
    if missing is None:
        return []
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [missing]
    return [str(code).strip() for code in missing]


def without_codes(table: pd.DataFrame, codes: Sequence[str]) -> pd.DataFrame:
    """A table that came with its own types, with the codes made missing."""
    return table.mask(table.isin([*codes, *numeric_codes(codes)])) if codes else table


def _text_columns(table: pd.DataFrame) -> list[Any]:
    kinds = table.dtypes
    textual = [kind for kind in set(kinds) if pd.api.types.is_string_dtype(kind)]
    names = table.columns[kinds.isin(textual)]
    return [name for name in names if pd.api.types.infer_dtype(table[name]) == "string"]


def with_one_spelling(path: Path, table: pd.DataFrame, match_case: bool) -> pd.DataFrame:
    """Levels that differ only in Unicode form or letter case get their commonest spelling."""
    recased = []
    for column in _text_columns(table):
        chosen: dict[str, str] = {}
        respelled = {}
        for level in map(str, table[column].value_counts(sort=False).nlargest(len(table)).index):
            composed = unicodedata.normalize("NFC", level)
            key = composed.casefold()
            if match_case or _GENOTYPE.fullmatch(key):  # AA, Aa and aa are three levels
                key = composed
            spelling = chosen.setdefault(key, composed)
            if spelling != level:
                respelled[level] = spelling
            if spelling != composed:
                recased.append(f"{level} as {spelling} in {column}")
        if respelled:
            table[column] = table[column].replace(respelled)
    if recased:
        warn(
            [
                f"{path}: levels that differ only in letter case are read as one: "
                f"{listing(recased)}. To keep them apart, pass match_case=True."
            ]
        )
    return table


def warn_of_stand_ins(path: Path, table: pd.DataFrame) -> None:
    """Name the values that look like codes for a missing value, which only the user can know."""
    columns: dict[str, list[Any]] = {}
    for code, column in (*_numeric_stand_ins(table), *_text_stand_ins(table)):
        columns.setdefault(code, []).append(column)
    if columns:
        found = "; ".join(f"{code!r} in {listing(columns[code], 3)}" for code in list(columns)[:5])
        warn(
            [
                f"{path} has values that may stand for a missing one, but are read as they are: "
                f"{found}. If they do, pass missing={list(columns)[:5]!r}; if not, missing=[]."
            ]
        )


def _numeric_stand_ins(table: pd.DataFrame) -> Iterable[tuple[str, Any]]:
    lowest, highest = table.min(numeric_only=True), table.max(numeric_only=True)
    for column, code in lowest[lowest.isin(_LOW_CODES)].items():
        others = table[column][table[column] != code].dropna()
        if len(others) and (others.min() >= 0 or _CODE_GAP * others.abs().max() < -code):
            yield f"{code:g}", column
    for column, code in highest[highest.isin(_HIGH_CODES)].items():
        coded = table[column] == code
        if coded.sum() > 1 and _CODE_GAP * table[column][~coded].max() < code:
            yield f"{code:g}", column


def _text_stand_ins(table: pd.DataFrame) -> Iterable[tuple[str, Any]]:
    for column in _text_columns(table):
        counts = table[column].value_counts()
        words = [str(level) for level in counts.index if not re.search(r"\d", str(level))]
        numbers = [level for level in counts.index if is_number(str(level))]
        if len(words) <= _MOST_STAND_INS and 2 * counts.loc[numbers].sum() > counts.sum():
            yield from ((word, column) for word in words)
