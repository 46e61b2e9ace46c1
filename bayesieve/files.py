"""A user's file as rows of text cells, within the size limits."""

import csv
import gzip
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from io import TextIOWrapper
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs.data import check_cells

type Row = tuple[int, list[str]]
"""A line number, and the cells on that line."""

MAX_BYTES = 10**10
"""The largest text file, once unpacked."""
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_LINES = 20_000_000
MAX_LINE = 2**25
"""A line of up to this many characters is always taken."""


def kind(path: Path) -> str:
    """The file's extension, beneath any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's bytes, unpacked if its name ends in `.gz`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield file
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not UTF-8 text. Save it with that encoding (in Excel, as 'CSV UTF-8'), or "
        "give it the extension of its format: .gz, .xlsx or .parquet."
    )


def _within(path: Path, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{path} is above the limit of {limit:,} {unit}. Filter it first.")


def lines(path: Path) -> Iterator[str]:
    """The lines of a text file that `measure` has passed."""
    with opened(path) as file, TextIOWrapper(file, "utf-8-sig") as text:
        yield from text


def measure(path: Path) -> int:
    """The number of lines. A file past a limit is refused, and nothing of it is kept."""
    size = count = 0
    with opened(path) as file, TextIOWrapper(file, "utf-8-sig") as text:
        _within(path, path.stat().st_size, MAX_BYTES, "bytes")
        while chunk := text.read(MAX_LINE + 1):
            if "\0" in chunk:
                raise _not_text(path)
            size, count = size + len(chunk), count + chunk.count("\n")
            _within(path, size, MAX_BYTES, "bytes")
            _within(path, count, MAX_LINES, "lines")
            _within(path, 0 if "\n" in chunk else len(chunk), MAX_LINE, "characters a line")
    return count


def commonest(numbers: Iterable[int]) -> int:
    """The most frequent of the numbers; of equally frequent ones the largest, and 0 of none."""
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _separator(head: list[str]) -> tuple[str, int]:
    """The separator that splits most of these lines alike, and into how many cells."""
    best = (0, "\t", 1)
    for separator in "\t;|, ":  # a tie goes to the sign that is least likely to be inside a cell
        if any(separator in line for line in head) and not (separator == " " and best[0]):
            try:
                rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
                widths = [len(row) for row in rows]
            except csv.Error:  # with the wrong separator, a wide line is one overlong cell
                continue
            if (width := commonest(widths)) > 1 and widths.count(width) > best[0]:
                best = (widths.count(width), separator, width)
    return best[1:]


def delimited(path: Path) -> tuple[Iterator[Row], str]:
    """The rows of a delimited text file that are not blank, and its separator."""
    count, head, size = measure(path), list[str](), 0
    for line in lines(path):
        if len(head) >= 100 or (len(head) >= 10 and size > 10**6):
            break
        if line.strip() and not line.startswith("#"):
            head.append(line)
            size += len(line)
    separator, width = _separator(head)
    check_cells(str(path), count - 1, width - 1)
    return split(path, separator), separator


def split(path: Path, separator: str) -> Iterator[Row]:
    """The rows that are not blank, with the quoting rules of CSV."""
    reader = csv.reader(lines(path), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Look for a quotation mark without its partner."
        ) from None


def worksheet(path: Path, sheet: str | None) -> Iterator[Row]:
    """The rows of one sheet of a workbook that are not blank. Formulas give their saved values."""
    import openpyxl

    try:
        with opened(path) as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            _within(path, unpacked, MAX_WORKBOOK_BYTES, "bytes in a workbook")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            page, width = _page(path, book.worksheets, sheet), 0
            for line, values in enumerate(page.values, 1):
                width = max(width, len(values))
                check_cells(str(path), line, width)
                cells = [_as_text(value) for value in values]
                if any(map(str.strip, cells)):
                    yield line, cells
    except (zipfile.BadZipFile, KeyError, ParseError) as error:
        raise InputError(f"{path} is not an xlsx workbook, or is damaged: {error}") from None


def _page(path: Path, pages: list[Any], sheet: str | None) -> Any:
    for page in pages:
        page.reset_dimensions()  # some programs record a wrong extent, which would cut the table
    filled = {page.title: page for page in pages if any(map(any, page.values))}
    if sheet is None and len(filled) <= 1:
        return next(iter(filled.values()), pages[0])
    if sheet not in filled:
        raise InputError(f"{path} has data on the sheets {listing(filled)}. Name one with sheet=.")
    return filled[sheet]


class DateCell(str):
    """A cell that a spreadsheet holds as a date."""


def _as_text(value: object) -> str:
    if isinstance(value, date):
        return DateCell(str(value).removesuffix(" 00:00:00"))
    return "" if value is None else str(value)
