"""A table in any format, with one row per sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.io import annotation, coding, delimited, files, grid, labels
from bayesieve.io.cells import Body, DecimalMark, find_decimal, typed
from bayesieve.io.grid import Grid
from bayesieve.io.h5ad import read_h5ad
from bayesieve.io.parquet import read_parquet
from bayesieve.io.words import TOTAL
from bayesieve.io.workbooks import worksheet
from bayesieve.models.checks import InputError, one_of, warn


@dataclass(frozen=True)
class _Request:
    """The arguments of `read_table` that the formats share."""

    path: Path
    transpose: bool
    index: str | bool | None
    sample_ids: pd.Index | None
    missing: list[str]
    decimal: str | None


def read_table(
    path: PathLike,
    samples: Literal["rows", "columns"] = "rows",
    *,
    index: str | bool | None = None,
    sample_ids: Iterable[object] | None = None,
    repeated: labels.Repeated | None = None,
    missing: coding.Missing = None,
    match_case: bool = False,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    layer: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, GCT, xlsx, Parquet or h5ad table, gzipped or not, with one row per sample.

    The separator, the decimal mark and the header's place are found from the file. What could be
    read in two ways is an error. Labels are text exactly as written, numbers are floats, and
    empty cells, NA and [Not Available] are missing. Columns that describe genes, and rows that
    tally unassigned reads, are left out with a warning.

    Parameters
    ----------
    path
        The format follows from the extension; any but .xlsx, .parquet and .h5ad is text.
    samples
        Whether the file has its samples in "rows" or in "columns".
    index
        The name of the column that labels the file's rows; True for the first, False for none.
        By default it is the first, if samples are in columns, if it has no name or one such as
        "id" or "sample", or if it holds text that differs in every row.
    sample_ids
        The samples that have an outcome, such as the index of a clinical table. This settles
        which columns of a matrix are samples. All others are left out, with a warning.
    repeated
        What to make of genes or other variables that share a name: the "first", the one of
        "highest" mean, their "mean" or their "sum". Those without a name are then left out.
        By default both are refused.
    missing
        More codes for a missing value, such as -9 or "unknown". By default a value that looks
        like such a code gives a warning; an empty list says that there are none.
    match_case
        Keep apart levels that differ only in letter case, such as "pos" and "Pos".
    decimal
        The decimal mark of a text file, for when numbers such as 1,234 leave it open.
    encoding
        That of a text file. Excel on Windows often saves "cp1252", or "utf-16".
    sheet
        The sheet, for a workbook with data on several.
    layer
        The part of an h5ad file to read in place of X: a layer's name, "raw", or "obs" for the
        table that describes the cells.

    Examples
    --------
    >>> with open("genes.csv", "w") as file:
    ...     print("gene;007;008", "ESR1;0,5;1,25", "NA;2;-3", sep="\\n", file=file)
    >>> bs.read_table("genes.csv", samples="columns").to_dict()
    {'ESR1': {'007': 0.5, '008': 1.25}, 'NA': {'007': 2.0, '008': -3.0}}
    """
    one_of("samples", samples, ("rows", "columns"))
    one_of("decimal", decimal or ".", ".,")
    one_of("repeated", repeated or "first", labels.RULES)
    path, transpose = Path(path), samples == "columns"
    ids = None if sample_ids is None else pd.Index(list(sample_ids)).unique()
    request = _Request(path, transpose, index, ids, coding.missing_codes(missing), decimal)
    kind = files.kind(path)
    if layer is not None and kind != ".h5ad":
        raise InputError(f"layer= is for h5ad files, and {path} is none.")

    if kind == ".h5ad":
        if transpose:
            raise InputError(f"{path} has its cells in rows, as AnnData does. Drop samples=.")
        table = coding.without_codes(read_h5ad(path, layer, index), request.missing)
    elif kind in (".parquet", ".pq"):
        table = _from_parquet(request)
    elif kind in (".xlsx", ".xlsm"):
        table = _from_grid(request, grid.from_sheet(path, worksheet(path, sheet)), None)
    else:
        file = files.TextFile(path, encoding)
        lines = file.measure()
        separator = delimited.separator_of(file)
        table = _from_grid(request, grid.from_text(file, separator, lines), separator)

    if not transpose:
        table = _sample_rows(request, table)
    sample_axis, variable_axis = ("column", "row") if transpose else ("row", "column")
    if table.index.dtype.kind not in "iu":  # pandas' own row numbers may repeat, as they did there
        labels.check_names(path, sample_axis, table.index)
    if layer == "obs" and table.columns.empty:
        return table
    table = annotation.without_counters(path, table)
    table = labels.one_per_name(path, table, variable_axis, repeated)
    table = coding.with_one_spelling(path, table, match_case)
    if missing is None:
        warn(coding.doubts_about_codes(path, table))
    return table


def _from_parquet(request: _Request) -> pd.DataFrame:
    frame = read_parquet(request.path, request.index, request.transpose)
    if request.transpose:
        names = list(frame.columns)
        notes = annotation.notes_by_name(names)
        kept = annotation.sample_positions(
            request.path, dict(enumerate(names)), notes, request.sample_ids
        )
        frame = frame.iloc[:, kept].T.infer_objects()
    return coding.without_codes(frame, request.missing)


def _from_grid(request: _Request, grid: Grid, separator: str | None) -> pd.DataFrame:
    """The table of a text file, or without a separator that of a workbook."""
    body = _body(request, grid)
    table = typed(body, _decimal(request, body, separator), request.missing, request.transpose)
    row_labels = table.columns if request.transpose else table.index
    guessed = request.index is None and not request.transpose and row_labels.name
    if guessed and not labels.are_distinct(row_labels.tolist()):  # only the first rows differed
        return _from_grid(replace(request, index=False), grid, separator)

    annotation.check_gct(grid, len(row_labels))
    _refuse_summary(request.path, row_labels.tolist())
    if request.transpose:
        annotation.check_counts_have_header(grid, row_labels.astype(str))
        blank = table.index == ""
        return table[~blank] if blank.any() and table[blank].isna().all(axis=None) else table
    annotation.warn_of_genes_in_rows(grid)
    _refuse_summary(request.path, table.iloc[:, 0].tolist())
    blank = table.columns == ""
    if blank.any():
        blank[blank] = table.loc[:, blank].isna().all().to_numpy()
        return table.loc[:, ~blank]
    return table


def _body(request: _Request, grid: Grid) -> Body:
    """Which column labels the rows, and which are data."""
    header = grid.header
    used = [at for at, name in enumerate(header) if name or any(row[at] for row in grid.head)]
    index = request.index
    if request.transpose and index is None:
        index = annotation.gene_column(grid, used[0])
    first = [row[used[0]] for row in grid.head]
    position = labels.label_position(grid.path, [header[at] for at in used], first, index)
    label = None if position is None else used[position]
    names = {at: name for at, name in enumerate(header) if at != label}
    data = list(names)
    if request.transpose:
        notes = annotation.note_columns(grid)
        data = annotation.sample_positions(grid.path, names, notes, request.sample_ids)
    if not data:
        raise InputError(f"{grid.path} has no columns of data.")
    return Body(grid, label, data)


def _decimal(request: _Request, body: Body, separator: str | None) -> DecimalMark:
    if separator is not None:
        return DecimalMark(request.decimal) if request.decimal else find_decimal(body, separator)
    decimal = DecimalMark(".") if request.decimal == "." else find_decimal(body, ",")
    if decimal.mark == ",":
        raise InputError(
            f"{request.path} holds numbers as text, with decimal commas. Convert them to numbers "
            "in the spreadsheet, or save the sheet as CSV."
        )
    return decimal


def _refuse_summary(path: Path, column: Sequence[object]) -> None:
    if TOTAL.fullmatch(str(column[-1])) and column.count(column[-1]) == 1:
        raise InputError(
            f"The last row of {path}, {column[-1]!r}, looks like a summary of the other rows. "
            "Remove it, or rename it if it is data."
        )


def _sample_rows(request: _Request, table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are samples. A matrix that was turned over still has its row of Entrez ids."""
    if request.sample_ids is None and table.index.dtype.kind in "iu":
        return table
    names = dict(enumerate(table.index.tolist()))
    notes = {at for at, name in names.items() if str(name).lower().startswith("entrez")}
    kept = annotation.sample_positions(request.path, names, notes, request.sample_ids)
    return table if len(kept) == len(table) else table.iloc[kept]
