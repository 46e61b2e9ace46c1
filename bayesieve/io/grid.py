"""A table of text cells: where its header is, and where its data start."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bayesieve.io import delimited
from bayesieve.io.files import Row, TextFile
from bayesieve.io.words import COUNTER, GENE_ID, ID_NAME, NUMBER, is_number, is_word
from bayesieve.models.checks import InputError, listing, warn
from bayesieve.models.inputs.data import check_cells

_CBIOPORTAL_TYPES = {"STRING", "NUMBER", "BOOLEAN"}


@dataclass(frozen=True)
class Grid:
    """A header, and the cells below it, which can be read more than once."""

    path: Path
    header: list[str]
    head: list[list[str]]
    """The first rows of data, as wide as the header."""
    blocks: Callable[[], Iterator[Any]]
    """Gives the trimmed cells, row after row, in Arrow arrays of whole rows."""
    most_rows: int
    gct: Gct | None = None


@dataclass(frozen=True)
class Gct:
    """What the second line of a GCT file states."""

    genes: int
    samples: int
    gene_notes: int = 1
    sample_notes: int = 0


def from_text(file: TextFile, separator: str, lines: int) -> Grid:
    """The table of a delimited file, below any title."""
    path = file.path
    head = delimited.head(delimited.rows(path, file.lines(), separator))
    header, body, gct = _layout(path, head, row_names=True)
    check_cells(str(path), lines - 1, len(header) - 1)
    first = body[0][0]

    def blocks() -> Iterator[Any]:
        below = islice(file.lines(), first - 1, None)
        return delimited.blocks(path, below, separator, len(header), first)

    return Grid(path, header, [cells for _, cells in _padded(body, header)], blocks, lines, gct)


def from_sheet(path: Path, rows: Iterator[Row]) -> Grid:
    """The table of a worksheet, below any title. Its rows may stop before their last cells."""
    header, body, gct = _layout(path, delimited.head(rows), row_names=False)
    return from_rows(path, header, chain(body, rows), gct)


def from_rows(path: Path, header: list[str], rows: Iterator[Row], gct: Gct | None = None) -> Grid:
    """A table that is held in memory."""
    rows = _padded(rows, header)
    head = delimited.head(rows)
    blocks = list(delimited.row_blocks(path, chain(head, rows), len(header)))
    count = sum(map(len, blocks)) // len(header)
    return Grid(path, header, [cells for _, cells in head], lambda: iter(blocks), count, gct)


def _padded(rows: Sequence[Row] | Iterator[Row], header: list[str]) -> Iterator[Row]:
    for line, cells in rows:
        yield line, [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))


def reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _layout(
    path: Path, head: list[Row], row_names: bool
) -> tuple[list[str], list[Row], Gct | None]:
    """The column names, the rows of `head` that are data, and what a GCT file states."""
    rows = [cells for _, cells in head]
    if not rows:
        raise InputError(f"{path} is empty.")
    if rows[0][0].startswith("!Series_"):
        raise InputError(f"{path} is a GEO series matrix. Read it with bs.read_geo.")
    gct = _gct(rows)
    start = 2 if gct else _header_position(rows)
    line, header = head[start]
    names, body = [name.strip() for name in header[: reach(header)]], head[start + 1 :]
    if notes := gct.sample_notes if gct else _more_headers(names, rows[start + 1 :]):
        skipped = [cells[0] for _, cells in body[:notes]]
        warn([f"{path}: the rows {listing(skipped)} describe the columns, and are left out."])
        body = body[notes:]
    if not body:
        raise InputError(f"{path} has no rows of data below a header.")
    if row_names and _has_row_names(header, [cells for _, cells in body]):
        names = ["", *names]
    if not gct:
        _check_header(path, line, names, titled=start > 0)
    return names, body, gct


def _gct(rows: list[list[str]]) -> Gct | None:
    if len(rows) < 3 or rows[0][0].strip() not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(rows[1]).split()
    if len(sizes) in (2, 4) and all(map(str.isdecimal, sizes)):
        return Gct(*map(int, sizes))
    return None


def _header_position(head: list[list[str]]) -> int:
    """The first row that is about as wide as the data. The rows above it are a title."""
    width = delimited.commonest(reach(row) for row in head if not row[0].startswith("#"))
    for position, row in enumerate(head[:-1]):
        if row[0].startswith("#") and (reach(row) < width or _is_comment(head, position)):
            continue
        filled, below = (sum(bool(c.strip()) for c in r) for r in head[position : position + 2])
        last = [other[reach(other) - 1].strip() for other in head[position + 1 :]]
        # One cell above two is a title above a header, or else a header above a row of data.
        above_data = below <= 2 and (NUMBER.fullmatch(last[0]) or last[0] in last[1:])
        if reach(row) >= width - 1 and (filled > 1 or width == 1 or above_data):
            return position
        if filled >= max(3, width / 2):  # too full for a title: a faulty header
            return position
    return 0


def _is_comment(head: list[list[str]], position: int) -> bool:
    """Whether a full-width line that starts with # is above the header, and not the header."""
    following, *data = head[position + 1 :]
    if following[0].startswith("#"):  # another comment, unless the ids are #1, #2, ...
        return not all(row[0].startswith("#") for row in data)
    types = ({cell.strip("# ").upper() for cell in row} - {""} for row in head[: position + 1])
    if any(kinds and kinds <= _CBIOPORTAL_TYPES for kinds in types):
        return True
    first = following[0].strip()
    return bool(ID_NAME.fullmatch(first) or GENE_ID.fullmatch(first)) or heads(following, data)


def heads(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row without numbers has a word above a column of numbers, as a header does."""
    if any(map(is_number, row)):
        return False
    for at, name in enumerate(row):
        column = [cells[at] for cells in below if at < len(cells)]
        if is_word(name) and any(map(is_number, column)) and not any(map(is_word, column)):
            return True
    return False


def _more_headers(names: list[str], below: list[list[str]]) -> int:
    """The number of rows under the header that go on describing the columns, as TCGA's do."""
    if names[0].lower() == "hybridization ref" and below and not any(map(is_number, below[0])):
        return 1
    for count, row in enumerate(below[:2], 1):
        if all(cell.startswith("CDE_ID:") for cell in row if cell):
            return count
    return 0


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether the rows start with names that have no header cell, as R writes them."""
    if delimited.commonest(map(reach, body)) != len(header) + 1 or len(body[0]) < 2:
        return False
    # Under "id,A", the row "s1,1,5" more likely holds an unquoted decimal comma.
    first, second = (NUMBER.fullmatch(cell) for cell in body[0][:2])
    return not (ID_NAME.fullmatch(header[0]) and second and not first)


def _check_header(path: Path, line: int, names: list[str], titled: bool) -> None:
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    if 2 * len(numbers) < len(names) or ID_NAME.fullmatch(names[0]) or GENE_ID.fullmatch(names[0]):
        return
    like_ids = len(set(numbers)) == len(numbers) and all(map(str.isdigit, numbers))
    if titled or not like_ids or COUNTER.fullmatch(names[0]):
        raise InputError(
            f"{path} seems to have no header: line {line} holds numbers, such as {numbers[0]}. "
            "Add a row of column names; if these are names, call the first column 'id'."
        )
