"""Delimited text as rows of cells, or as blocks of them in Arrow arrays."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesieve.io.files import Row, TextFile
from bayesieve.models.checks import InputError

BLOCK_CELLS = 100_000
"""Cells converted at once: enough to hide the cost of a call, too few to count in memory."""
_SIMPLY_QUOTED = r'^"([^"\s\pZ]([^"]*[^"\s\pZ])?)?"$'
"""A whole cell in quotes, with neither quotes nor padding inside."""
_HEAD_ROWS = 100
_FEWEST_HEAD_ROWS = 10
_HEAD_CHARACTERS = 200_000
"""A table's layout is found from its first rows; from fewer, if they hold more text than this."""


def commonest(numbers: Iterable[int]) -> int:
    """The most frequent of the numbers; of equally frequent ones the largest, and 0 of none."""
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def head(rows: Iterable[Row]) -> list[Row]:
    """Enough of the first rows to show a table's layout. Comments come with them, uncounted."""
    taken, count, size = [], 0, 0
    for line, cells in rows:
        taken.append((line, cells))
        if not cells[0].startswith("#") or len(taken) > 10 * _HEAD_ROWS:
            count += 1
            size += sum(map(len, cells))
        if count >= _HEAD_ROWS or (count >= _FEWEST_HEAD_ROWS and size > _HEAD_CHARACTERS):
            break
    return taken


def separator_of(file: TextFile) -> str:
    """The separator that splits most of the file's first lines alike."""
    filled = ((0, [line]) for line in file.lines() if line.strip() and not line.startswith("#"))
    lines = [line for _, (line,) in head(filled)]
    best, most = "\t", 0
    for separator in "\t;|, ":  # a tie goes to the sign that is least likely to be inside a cell
        if not any(separator in line for line in lines) or (separator == " " and most):
            continue
        try:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            widths = [len(cells) for cells in reader]
        except csv.Error:  # with the wrong separator, a wide line is one overlong cell
            continue
        if (width := commonest(widths)) > 1 and widths.count(width) > most:
            best, most = separator, widths.count(width)
    return best


def rows(path: Path, lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Row]:
    """The rows that are not blank, with the quoting rules of CSV. `first` numbers the lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Look for a quotation mark without its partner."
        ) from None


def blocks(
    path: Path, lines: Iterator[str], separator: str, width: int, first: int
) -> Iterator[Any]:
    """The trimmed cells of the lines, row after row, in arrays of whole rows.

    Arrow splits the lines, up to the first block that needs the rules of CSV. Its own CSV reader
    works column by column, which is slow or costly in memory for thousands of columns.
    """
    while some := list(islice(lines, BLOCK_CELLS // width + 1)):
        if (cells := _split_evenly(some, separator, width)) is None:
            yield from row_blocks(path, rows(path, chain(some, lines), separator, first), width)
            return
        yield cells
        first += len(some)


def _split_evenly(lines: list[str], separator: str, width: int) -> Any:
    """The cells, if each line is a whole row and each separator parts two cells. Else None."""
    blank = separator + ' "\t\n\u00a0'
    if separator == " " or not all(line.strip(blank) for line in lines):
        return None
    by_line = pc.split_pattern(pa.array(lines, pa.large_string()), separator)
    if (np.asarray(pc.list_value_length(by_line)) != width).any():
        return None
    cells = pc.utf8_trim_whitespace(by_line.flatten())
    if quotes := sum(line.count('"') for line in lines if '"' in line):
        quoted = cells.filter(pc.starts_with(cells, '"'))
        simple = np.asarray(pc.match_substring_regex(quoted, _SIMPLY_QUOTED))
        if quotes != 2 * simple.sum():
            return None
        cells = pc.ascii_trim(cells, '"')
    return cells


def row_blocks(path: Path, rows: Iterator[Row], width: int) -> Iterator[Any]:
    """As `blocks`, from rows that are split already. They must be as wide as the header."""
    while some := list(islice(rows, BLOCK_CELLS // width + 1)):
        flat: list[str] = []
        for line, cells in some:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{path}, line {line} (starting {cells[0][:30]!r}), has {len(cells):,} cells, "
                    f"but the header names {width:,}. Complete the row or the header, quote any "
                    "cell that holds the separator, or remove the line."
                )
            flat += cells[:width]
        yield pc.utf8_trim_whitespace(pa.array(flat, pa.large_string()))


def fields(file: TextFile, separator: str | None) -> Iterator[Row]:
    """The rows of a format without quoting rules, less the quotes and padding of a spreadsheet."""
    for line, text in enumerate(file.lines(), 1):
        cells = [cell.strip().strip('"') for cell in text.split(separator)]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("#"):
            yield line, cells
