"""Text cells as numbers, booleans, text and missing values."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesieve.models.checks import Array, InputError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
_THOUSANDS = {".": ",' \u00a0\u202f", ",": ".' \u00a0\u202f"}


def _number(decimal: str) -> str:
    """What a number looks like. Zero-padded codes such as 007 are not numbers."""
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}([{_THOUSANDS[decimal]}]\d{{3}})+"
    return rf"^(?i)[-+−]?((({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf)$"


def _matches(cells: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def decimal_mark(name: str, cells: Any, rows: pd.Index, columns: pd.Index, separator: str) -> str:
    """The decimal mark that the cells prove. Where 1,234 could be either number, it is an error."""

    def example(which: Array) -> str:
        row, column = divmod(first := int(which.argmax()), len(columns))
        return f"{cells[first].as_py()!r} (row {rows[row]!r}, column {columns[column]!r})"

    commas = np.asarray(pc.match_substring(cells, ","))
    early = cells[:10_000]  # most files are settled by these, and need no slow look at the rest
    proved = (_matches(early, _number(".")) & ~_matches(early, _number(","))).any()
    if not commas.any() and (separator == "," or proved):
        return "."
    point, comma = (_matches(cells, _number(mark)) for mark in ".,")
    only_point, only_comma = point & ~comma, comma & ~point
    remedy = "Say which is the decimal mark with decimal='.' or decimal=','."
    if only_point.any() and only_comma.any():
        raise InputError(
            f"{name} has both decimal points, as in {example(only_point)}, and decimal commas, "
            f"as in {example(only_comma)}. {remedy}"
        )
    if only_point.any() or only_comma.any():
        return "." if only_point.any() else ","
    dots = point & np.asarray(pc.match_substring(cells, "."))
    if separator != ";":  # here 1.234 is in doubt only beside whole numbers such as 987
        whole = (point & ~dots).reshape(len(rows), -1).any(axis=0)
        dots &= np.tile(whole, len(rows)) & (separator != ",")
    if (doubtful := dots | (point & commas)).any():
        raise InputError(
            f"{name} has numbers such as {example(doubtful)}, where the mark may separate "
            f"decimals or thousands. {remedy}"
        )
    return "."


def typed(
    cells: Any, rows: pd.Index, columns: pd.Index, decimal: str, transpose: bool = False
) -> pd.DataFrame:
    """A frame from an Arrow array of trimmed cells, row after row.

    A column is float if all of its cells are numbers or missing.
    """
    number = _matches(cells, _number(decimal))
    digits, values = cells.filter(number), np.full(len(cells), np.nan)
    if decimal == ",":
        digits = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    try:
        values[number] = pc.cast(digits, pa.float64())
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(digits, f"[{_THOUSANDS['.']}]", "")
        values[number] = pc.cast(pc.replace_substring(digits, "−", "-"), pa.float64())
    missing = np.zeros(len(cells), bool)
    missing[~number] = pc.is_in(pc.utf8_lower(cells.filter(~number)), pa.array(MISSING))

    def shaped(flat: Array) -> Array:
        grid = flat.reshape(len(rows), len(columns))
        return grid.T if transpose else grid

    index, names = (columns, rows) if transpose else (rows, columns)
    frame = pd.DataFrame(shaped(values), index, names, copy=False)
    text = shaped(~number & ~missing).any(axis=0)
    if not text.any():
        return frame
    where = shaped(np.arange(len(cells)))[:, text]
    words = np.array(cells.take(where.ravel()), object).reshape(where.shape)
    if decimal == ",":  # so that a later message points at the stray word, not at 0,5
        words[number[where]] = [f"{value:.15g}" for value in values[where[number[where]]]]
    words[missing[where]] = None
    parts = {name: _text_column(column) for name, column in zip(names[text], words.T, strict=True)}
    return pd.concat([frame.loc[:, ~text], pd.DataFrame(parts, index)], axis=1)[names]


def _text_column(words: Array) -> Array:
    if all(str(word).lower() in ("true", "false") for word in words):
        return np.array([word.lower() == "true" for word in words])
    return words
