"""How people code values by hand: one level in several spellings, and stand-ins for a gap."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.io.cells import numeric_codes
from bayesieve.io.words import NUMBER
from bayesieve.models.checks import listing, warn

type Missing = str | float | Iterable[str | float] | None

_LOW_CODES = (-9, -99, -999, -9999)
_HIGH_CODES = (99, 999, 9999)
_CODE_GAP = 5
"""A code is this many times any other value, or alone in its sign. An age of 99 is none."""
_MOST_STAND_INS = 3
"""With more different words than this among its numbers, a column is taken to be text."""
_MOST_CODES_NAMED = 5
_NUMBER_LIKE = re.compile(rf"{NUMBER.pattern}|\d+\+?", re.ASCII)
"""Numbers, zero-padded codes, and an open top class such as 3+."""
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


def _levels(table: pd.DataFrame) -> Iterator[tuple[Any, Counter[str]]]:
    """Each column of text, and how often each of its levels occurs."""
    kinds = table.dtypes
    textual = [kind for kind in set(kinds) if pd.api.types.is_string_dtype(kind)]
    text = table.loc[:, kinds.isin(textual).to_numpy()]
    for name, cells in zip(text.columns, text.to_numpy(object).T, strict=True):
        yield name, Counter(cell for cell in cells if isinstance(cell, str))


def with_one_spelling(path: Path, table: pd.DataFrame, match_case: bool) -> pd.DataFrame:
    """Give one spelling to levels that differ in case, Unicode form, spaces or a full stop."""
    recased = []
    for column, counts in _levels(table):
        chosen: dict[str, str] = {}
        respelled = {}
        for level, _ in counts.most_common():
            composed = unicodedata.normalize("NFC", level)
            key = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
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
                f"{path}: levels that differ only in letter case or typing are read as one: "
                f"{listing(recased)}. To keep them apart, pass match_case=True."
            ]
        )
    return table


def doubts_about_codes(source: object, table: pd.DataFrame) -> list[str]:
    """A message, if values look like codes for a missing one. Only the user can know."""
    columns: dict[str, list[Any]] = {}
    for code, column in (*_numeric_stand_ins(table), *_text_stand_ins(table)):
        columns.setdefault(code, []).append(column)
    if not columns:
        return []
    codes = list(columns)[:_MOST_CODES_NAMED]
    found = "; ".join(f"{code!r} in {listing(columns[code], 3)}" for code in codes)
    return [
        f"{source} has values that may be slips, or stand for a missing one: {found}. To read "
        f"them as missing, pass missing={codes!r}; to confirm them as they are, missing=[]."
    ]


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
    for column, counts in _levels(table):
        words = [level for level in counts if not _NUMBER_LIKE.fullmatch(level)]
        mostly_numbers = 2 * sum(counts[word] for word in words) < counts.total()
        if mostly_numbers and len(words) <= _MOST_STAND_INS:
            yield from ((word, column) for word in words)
