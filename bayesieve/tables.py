"""Tables as people save them: where the header is, what labels the rows, and which way is up."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesieve import files
from bayesieve.cells import MISSING, decimal_mark, typed
from bayesieve.files import Row
from bayesieve.inference.checkpoint import PathLike
from bayesieve.models.checks import InputError, listing, one_of
from bayesieve.models.data import check_cells

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)?([.,]\d+)*([eE][-+]?\d+)?(?<=\d)")
_DRESSING = re.compile(r"[\s'%()<>$€£−]")  # 12% is a faulty number, not a sample's name
ID_NAME = re.compile(
    r"|unnamed: 0|id|id_ref|row\.?names?|(sample|patient|subject)([ _.]?(id|name))?", re.IGNORECASE
)
_UNNAMED_INDEX = "__index_level_0__"
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|mean|average):?", re.IGNORECASE)


def read_table(
    path: PathLike,
    samples: Literal["rows", "columns"] = "rows",
    *,
    index: str | bool | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet table, gzipped or not, with one row per sample.

    The separator, the decimal mark and the header's place are found from the file. What could be
    read in two ways is an error. Labels are text exactly as written, numbers are floats, and
    empty cells and NA are missing.

    Parameters
    ----------
    path
        The format follows from the extension; any but .xlsx and .parquet is UTF-8 text.
    samples
        Whether the file has its samples in "rows" or in "columns".
    index
        The name of the column that labels the file's rows; True for the first, False for none.
        By default it is the first, if samples are in columns, if it has no name or one such as
        "id" or "sample", or if it holds text that differs in every row.
    decimal
        The decimal mark of a text file, for when numbers such as 1,234 leave it open.
    sheet
        The sheet, for a workbook with data on several.

    Examples
    --------
    >>> with open("genes.csv", "w") as file:
    ...     print("gene;007;008", "ESR1;0,5;1,25", "NA;2;-3", sep="\\n", file=file)
    >>> bs.read_table("genes.csv", samples="columns").to_dict()
    {'ESR1': {'007': 0.5, '008': 1.25}, 'NA': {'007': 2.0, '008': -3.0}}
    """
    one_of("samples", samples, ("rows", "columns"))
    one_of("decimal", decimal or ".", ".,")
    path, transpose = Path(path), samples == "columns"
    if files.kind(path) in (".parquet", ".pq"):
        return _parquet(path, index, transpose)
    if transpose and index is None:
        index = True
    if files.kind(path) in (".xlsx", ".xlsm"):
        body = Grid.under_header(path, files.worksheet(path, sheet), padded=True).labelled(index)
        if decimal != "." and decimal_mark(str(path), *body, ",") == ",":
            raise InputError(
                f"{path} holds numbers as text, with decimal commas. Convert them to numbers "
                "in the spreadsheet, or save the sheet as CSV."
            )
        return typed(*body, ".", transpose)
    rows, separator = files.delimited(path)
    body = Grid.under_header(path, rows).labelled(index)
    return typed(*body, decimal or decimal_mark(str(path), *body, separator), transpose)


@dataclass(frozen=True)
class Grid:
    """A header, and below it an Arrow array of trimmed text cells, row after row."""

    path: Path
    header: list[str]
    cells: Any

    @classmethod
    def under_header(cls, path: Path, rows: Iterator[Row], padded: bool = False) -> "Grid":
        """The table below any title. With `padded`, a row may stop before its last cells."""
        head = list(islice(rows, 100))
        line, header = head[start := _header_position(path, [cells for _, cells in head])]
        names = header[: _reach(header)]
        body = head[start + 1 :]
        if not body:
            raise InputError(f"{path} has no rows of data below a header.")
        if not padded and _has_row_names(header, [cells for _, cells in body]):
            names = ["", *names]
        _check_header(path, line, names, titled=start > 0)
        return cls.of(path, names, chain(body, rows), padded)

    @classmethod
    def of(cls, path: Path, header: list[str], rows: Iterable[Row], padded: bool = False) -> "Grid":
        """The rows, which must be as wide as the header."""
        width, parts, batch = len(header), [], list[str]()
        for line, cells in rows:
            if padded:
                _check_dates(path, cells[:1])
                cells = cells + [""] * (width - len(cells))
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{path}, line {line} (starting {cells[0][:30]!r}), has {len(cells):,} cells, "
                    f"but the header names {width:,}. Complete the row or the header, quote any "
                    "cell that holds the separator, or remove the line."
                )
            batch += cells[:width]
            if len(batch) > 10**5:
                parts.append(pa.array(batch, pa.large_string()))
                batch = []
        flat = pa.concat_arrays([*parts, pa.array(batch, pa.large_string())])
        return cls(path, [name.strip() for name in header], pc.utf8_trim_whitespace(flat))

    def column(self, position: int) -> list[str]:
        """The cells of one column."""
        return list(self.cells[position :: len(self.header)].to_pylist())

    def labelled(self, index: str | bool | None) -> tuple[Any, pd.Index, pd.Index]:
        """The cells of the data, with their row and column labels."""
        used = [at for at, name in enumerate(self.header) if name or any(self.column(at))]
        first, count = self.column(used[0]), len(self.cells) // len(self.header)
        if _TOTAL.fullmatch(first[-1]) and first.count(first[-1]) == 1:
            raise InputError(
                f"The last row of {self.path}, {first[-1]!r}, looks like a summary of the other "
                "rows. Remove it, or rename it if it is data."
            )
        rows: pd.Index = pd.RangeIndex(count)
        names = [self.header[at] for at in used]
        if (position := _label_position(self.path, names, first, index)) is not None:
            at = used.pop(position)
            rows = _labels(self.path, "row", self.column(at)).rename(self.header[at] or None)
        columns = _labels(self.path, "column", [self.header[at] for at in used])
        keep = np.isin(np.arange(len(self.header)), used)
        return self.cells.filter(np.tile(keep, count)), rows, columns


def _reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _header_position(path: Path, head: list[list[str]]) -> int:
    """The first row that is about as wide as the data. The rows above it are a title."""
    if not head:
        raise InputError(f"{path} is empty.")
    if head[0][0].startswith("!Series_"):
        raise InputError(f"{path} is a GEO series matrix. Read it with bs.read_geo.")
    width = files.commonest(_reach(row) for row in head if not row[0].startswith("#"))
    for position, row in enumerate(head[:-1]):
        filled, below = (sum(bool(c.strip()) for c in r) for r in head[position : position + 2])
        last = [other[_reach(other) - 1].strip() for other in head[position + 1 :]]
        # One cell above two is a title above a header, or else a header above a row of data.
        above_data = below <= 2 and (_NUMBER.fullmatch(last[0]) or last[0] in last[1:])
        comment = row[0].startswith("#") and _reach(row) < width
        if not comment and _reach(row) >= width - 1 and (filled > 1 or width == 1 or above_data):
            return position
        if not comment and filled >= max(3, width / 2):  # too full for a title: a faulty header
            return position
    return 0


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether the rows start with names that have no header cell, as R writes them."""
    if files.commonest(map(_reach, body)) != len(header) + 1 or len(body[0]) < 2:
        return False
    # Under "id,A", the row "s1,1,5" more likely holds an unquoted decimal comma.
    first, second = (_NUMBER.fullmatch(cell) for cell in body[0][:2])
    return not (ID_NAME.fullmatch(header[0]) and second and not first)


def _check_header(path: Path, line: int, names: list[str], titled: bool) -> None:
    _check_dates(path, names)
    numbers = [name.strip() for name in names if _NUMBER.fullmatch(name.strip())]
    measured = titled or len(set(numbers)) < len(numbers) or not all(map(str.isdigit, numbers))
    if measured and 2 * len(numbers) >= len(names) and not ID_NAME.fullmatch(names[0].strip()):
        raise InputError(
            f"{path} seems to have no header: line {line} holds numbers, such as {numbers[0]}. "
            "Add a row of column names; if these are names, call the first column 'id'."
        )


def _check_dates(path: Path, labels: list[str]) -> None:
    if dates := [label for label in labels if isinstance(label, files.DateCell)]:
        raise InputError(
            f"{path} has dates among its labels: {listing(map(str, dates))}. Spreadsheets turn "
            "gene names such as SEPT2 and MARCH1 into dates. Format those cells as text."
        )


def _label_position(
    path: Path, names: list[str], first: list[str], index: str | bool | None
) -> int | None:
    if isinstance(index, str):
        if index not in names:
            raise InputError(f"{path} has no column {index!r}. It has {listing(names)}.")
        return names.index(index)
    if index is None and len(names) > 1:
        bare = (_DRESSING.sub("", cell) for cell in first)
        words = [c for c in bare if not _NUMBER.fullmatch(c) and c.lower() not in MISSING]
        likely = ID_NAME.fullmatch(names[0]) or 2 * len(words) > len(first)
        index = not names[0] or bool(likely and all(first) and len(set(first)) == len(first))
    return 0 if index else None


def _labels(path: Path, axis: str, names: list[str]) -> pd.Index:
    labels = pd.Index(names)
    if not names:
        raise InputError(f"{path} has no {axis}s of data.")
    if "" in names:
        after = f"after {names[names.index('') - 1]!r}" if names[0] else "at the start"
        raise InputError(f"{path} has a {axis} without a name, {after}. Name it, or remove it.")
    if labels.has_duplicates:
        raise InputError(
            f"{path} repeats the {axis} names {listing(labels[labels.duplicated()].unique())}. "
            "Rename them, or keep one of each."
        )
    return labels


def _parquet(path: Path, index: str | bool | None, transpose: bool) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        with files.opened(path) as file:
            table = pq.ParquetFile(file)
            check_cells(str(path), table.metadata.num_rows, table.metadata.num_columns)
            _labels(path, "column", [name.strip() or " " for name in table.schema_arrow.names])
            frame: pd.DataFrame = table.read().to_pandas()
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a Parquet table, or is damaged: {error}") from None
    if frame.empty:
        raise InputError(f"{path} is empty.")
    if _UNNAMED_INDEX in frame.columns:  # another program has dropped pandas' note on it
        frame = frame.set_index(_UNNAMED_INDEX).rename_axis(None)
    stored = frame.index
    if stored.nlevels == 1 and (stored.name or stored.dtype.kind not in "iu"):
        frame, index = frame.reset_index(names=stored.name or ""), index or index is None
    elif stored.nlevels > 1 and index not in (None, True):
        frame = frame.reset_index()
    # Integers that are not the positions may be all that matches these rows to their outcomes.
    numbered = not frame.index.equals(pd.RangeIndex(len(frame)))
    if transpose and index is None and not numbered:
        index = True
    frame.columns = names = pd.Index([str(name).strip() for name in frame.columns])
    first = [str(cell).strip() for cell in frame.iloc[:, 0]]
    position = _label_position(path, list(names), first, index)
    if position is not None and frame.index.nlevels == 1:
        labels = [
            str(cell).strip() for cell in frame.pop(names[position]).astype(object).fillna("")
        ]
        frame.index = _labels(path, "row", labels).rename(names[position] or None)
    elif index is False or not numbered:
        frame = frame.reset_index(drop=True)
    return frame.T.infer_objects() if transpose else frame
