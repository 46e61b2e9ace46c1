"""Text cells as numbers, booleans, text and missing values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesieve.io.grid import Grid
from bayesieve.io.words import MISSING
from bayesieve.models.checks import Array, InputError

_THOUSANDS = {".": ",' \u00a0\u202f", ",": ".' \u00a0\u202f"}
_NAME_THE_MARK = "Say which is the decimal mark with decimal='.' or decimal=','."


@dataclass(frozen=True)
class CellBlock:
    """Some whole rows of data: an Arrow array of their cells, and their labels."""

    cells: Any
    rows: Sequence[str] | range
    columns: list[str]

    def by_row(self, flat: Array) -> Array:
        """One value a cell, as a matrix."""
        return flat.reshape(len(self.rows), len(self.columns))

    def cell(self, row: int, column: int) -> str:
        """A cell and where it is, for a message."""
        text = self.cells[row * len(self.columns) + column].as_py()
        return f"{text!r} (row {self.rows[row]!r}, column {self.columns[column]!r})"

    def example(self, which: Array) -> str:
        """The first of the marked cells, for a message."""
        return self.cell(*divmod(int(which.argmax()), len(self.columns)))


@dataclass(frozen=True)
class Body:
    """The columns of a grid that are data, and the one that labels the rows."""

    grid: Grid
    label: int | None
    data: list[int]

    def blocks(self) -> Iterator[CellBlock]:
        """All rows, from the top."""
        width, done = len(self.grid.header), 0
        keep = np.isin(np.arange(width), self.data)
        columns = [self.grid.header[at] for at in self.data]
        for cells in self.grid.blocks():
            count = len(cells) // width
            rows: Sequence[str] | range = range(done, done + count)
            if self.label is not None:
                rows = cells[self.label :: width].to_pylist()
            yield CellBlock(cells.filter(np.tile(keep, count)), rows, columns)
            done += count


@dataclass(frozen=True)
class DecimalMark:
    """A decimal mark, and the cell that proved it, if the user did not name it."""

    mark: str
    proof: str | None = None


def _is_number(cells: Any, mark: str) -> Array:
    """Which cells are numbers. Zero-padded codes such as 007 are not."""
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}([{_THOUSANDS[mark]}]\d{{3}})+"
    pattern = rf"^(?i)[-+−]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf)$"
    return np.asarray(pc.match_substring_regex(cells, pattern))


def find_decimal(body: Body, separator: str) -> DecimalMark:
    """The decimal mark that the cells prove. Where 1,234 could be either number, it is an error."""
    doubtful = None
    has_whole = np.zeros(len(body.data), bool)
    dotted: dict[int, str] = {}
    for block in body.blocks():
        if separator not in ",;":
            whole = pc.ascii_is_decimal(pc.utf8_ltrim(block.cells, "+-−"))
            has_whole |= block.by_row(np.asarray(whole)).any(axis=0)
        text = bytes(block.cells.buffers()[2] or b"")
        if b"." not in text and b"," not in text:  # counts: spare them the slower tests
            continue
        point, comma = _is_number(block.cells, "."), _is_number(block.cells, ",")
        for mark, proof in ((".", point & ~comma), (",", comma & ~point)):
            if proof.any():
                return DecimalMark(mark, block.example(proof))
        dots = point & np.asarray(pc.match_substring(block.cells, "."))
        unclear = point & np.asarray(pc.match_substring(block.cells, ","))
        if separator == ";":
            unclear |= dots
        if doubtful is None and unclear.any():
            doubtful = block.example(unclear)
        for column in set(np.flatnonzero(block.by_row(dots).any(axis=0)).tolist()) - set(dotted):
            row = int(block.by_row(dots)[:, column].argmax())
            dotted[column] = block.cell(row, column)
    for column in dotted:  # between tabs, 1.234 is in doubt only beside whole numbers such as 987
        if doubtful is None and has_whole[column]:
            doubtful = dotted[column]
    if doubtful:
        raise InputError(
            f"{body.grid.path} has numbers such as {doubtful}, where the mark may separate "
            f"decimals or thousands. {_NAME_THE_MARK}"
        )
    return DecimalMark(".")


def typed(
    body: Body, decimal: DecimalMark, missing: Sequence[str] = (), transpose: bool = False
) -> pd.DataFrame:
    """The body as a frame, with its labels as written.

    A column of the frame is float if all of its cells are numbers or missing. `missing` adds codes
    to the usual ones.
    """
    wordy = np.zeros(len(body.data), bool)
    scan = None
    while scan is None:  # twice, if a column proves to be text after its first cells were let go
        scan = _scan(body, decimal, missing, transpose, wordy)
    values, labels, places, texts = scan
    rows: pd.Index = pd.RangeIndex(len(values))
    if body.label is not None:
        rows = pd.Index(labels, name=body.grid.header[body.label] or None)
    columns = pd.Index([body.grid.header[at] for at in body.data])
    sample, variable = np.divmod(places, len(columns))
    if transpose:
        values, rows, columns, sample, variable = values.T, columns, rows, variable, sample
    frame = pd.DataFrame(values, rows, copy=False)
    if len(places):
        text_columns, position = np.unique(variable, return_inverse=True)
        words = np.full((len(text_columns), len(rows)), None)
        words[position, sample] = texts
        parts = dict(zip(text_columns, map(_text_column, words), strict=True))
        numbers = frame.drop(columns=text_columns)
        del frame, values, scan  # so that no more than two copies of the numbers exist at once
        frame = pd.concat([numbers, pd.DataFrame(parts, rows)], axis=1).sort_index(axis=1)
    frame.columns = columns
    return frame


def _scan(
    body: Body, decimal: DecimalMark, missing: Sequence[str], transpose: bool, wordy: Array
) -> tuple[Array, list[Any], Array, Array] | None:
    """The numbers, the row labels, and the flat places and text of the cells of text variables.

    Text is kept only where it is needed, for it takes more memory than the numbers. `wordy` marks
    the file's columns that hold words, and is updated. If that comes too late, the result is None.
    """
    values = np.empty((body.grid.most_rows, len(body.data)))
    labels: list[Any] = []
    places, texts, too_late = [], [], False
    for block in body.blocks():
        numbers, is_word = _numbers(body.grid.path, block, decimal, missing)
        done = len(labels)
        values[done : done + len(block.rows)] = block.by_row(numbers)
        labels += block.rows
        if transpose:
            keep = np.repeat(block.by_row(is_word).any(axis=1), len(body.data))
        else:
            found = block.by_row(is_word).any(axis=0)
            too_late |= done > 0 and bool((found & ~wordy).any())
            wordy |= found
            keep = np.tile(wordy, len(block.rows))
        kept = np.flatnonzero(keep & (is_word | ~np.isnan(numbers)))
        text = np.array(block.cells.take(kept), object)
        if decimal.mark == ",":  # so that a later message points at the stray word, not at 0,5
            text[~is_word[kept]] = [f"{value:.15g}" for value in numbers[kept[~is_word[kept]]]]
        places.append(kept + done * len(body.data))
        texts.append(text)
    if too_late:
        return None
    return values[: len(labels)], labels, np.concatenate(places), np.concatenate(texts)


def _numbers(
    path: Path, block: CellBlock, decimal: DecimalMark, missing: Sequence[str]
) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it is a word."""
    values = _plain_numbers(block.cells) if decimal.mark == "." else None
    if values is None:
        values = np.full(len(block.cells), np.nan)
    rest = np.flatnonzero(np.isnan(values))
    others = block.cells.take(rest)
    is_number = _is_number(others, decimal.mark)
    values[rest[is_number]] = _as_floats(others.filter(is_number), decimal.mark)
    codes = pa.array([*MISSING, *(code.lower() for code in missing)])
    is_word = np.zeros(len(values), bool)
    is_word[rest] = ~is_number & ~np.asarray(pc.is_in(pc.utf8_lower(others), codes))
    values[np.isin(values, numeric_codes(missing))] = np.nan
    if decimal.proof and is_word.any():
        rival = np.zeros_like(is_word)
        rival[is_word] = _is_number(block.cells.filter(is_word), _other(decimal.mark))
        if rival.any():
            found = {decimal.mark: decimal.proof, _other(decimal.mark): block.example(rival)}
            raise InputError(
                f"{path} has both decimal points, as in {found['.']}, and decimal commas, "
                f"as in {found[',']}. {_NAME_THE_MARK}"
            )
    return values, is_word


def _plain_numbers(cells: Any) -> Array | None:
    """The cells that start and end as plain numbers do, and NaN for the rest; None if one is not.

    A look at a few bytes of each cell takes a fraction of the time of `_is_number`.
    """
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1]
    text = np.frombuffer(bytes(data or b"") + b"   ", np.uint8)  # room to look past the last cell
    start, end = bounds[:-1], bounds[1:]
    start = start + (text[start] == ord("-"))
    first = text[start]
    padded = (first == ord("0")) & (end - start > 1) & (text[start + 1] != ord("."))
    plain = (end > start) & _is_digit(first) & _is_digit(text[end - 1]) & ~padded
    try:
        if plain.all():
            return np.array(pc.cast(cells, pa.float64()))
        values = np.full(len(cells), np.nan)
        values[plain] = pc.cast(cells.filter(plain), pa.float64())
    except pa.ArrowInvalid:
        return None
    return values


def _is_digit(characters: Array) -> Array:
    return (characters >= ord("0")) & (characters <= ord("9"))


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def numeric_codes(missing: Sequence[str]) -> Array:
    """The codes that are numbers, so that -9 matches -9.0 too."""
    codes = pa.array(missing, pa.string())
    return _as_floats(codes.filter(_is_number(codes, ".")), ".")


def _as_floats(digits: Any, mark: str) -> Array:
    if mark == ",":
        digits = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    try:
        return np.asarray(pc.cast(digits, pa.float64()))
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(digits, f"[{_THOUSANDS['.']}]", "")
        return np.asarray(pc.cast(pc.replace_substring(digits, "−", "-"), pa.float64()))


def _text_column(words: Array) -> Array:
    if all(str(word).lower() in ("true", "false") for word in words):
        return np.array([word.lower() == "true" for word in words])
    return words
