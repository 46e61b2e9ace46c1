"""Tables and vectors as users hold them, turned into checked pandas objects."""

from typing import Any, cast

import numpy as np
import pandas as pd

from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs.labels import positions, unified
from bayesieve.models.inputs.memory import check_memory

MAX_CELLS = 500_000_000
"""The largest table taken, in rows times columns. `check_memory` may refuse a smaller X."""


def check_cells(name: str, rows: int, columns: int) -> None:
    """Refuse a table above `MAX_CELLS`, before memory is taken for it."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, above the limit of "
            f"{MAX_CELLS:,} cells. Filter the columns first, for example by variance."
        )


def row_labels(*inputs: object) -> pd.Index | None:
    """The row labels of the first input that has any."""
    for item in inputs:
        if isinstance(item, pd.DataFrame | pd.Series):
            return item.index
        if hasattr(item, "obs_names"):
            return cast(pd.Index, item.obs_names)
    return None


def has_column_names(table: object) -> bool:
    """Whether it is a pandas, Polars or AnnData table, and not a plain array."""
    return hasattr(table, "columns") or hasattr(table, "var_names")


def as_frame(name: str, table: Any) -> pd.DataFrame:
    """A pandas, Polars, AnnData, sparse or plain table as a frame; a vector is one column."""
    library = type(table).__module__.partition(".")[0]
    if library == "pytensor":
        raise InputError(f"{name} must be fixed data, not a PyMC variable such as pm.Data.")
    if len(shape := getattr(table, "shape", ())) == 2:
        check_cells(name, *shape)
        if name == "X":
            check_memory(*shape)
    if hasattr(table, "obs_names"):
        table = pd.DataFrame(_annotated_values(name, table), table.obs_names, table.var_names)
    elif library == "polars":
        table = table.to_pandas()
    else:
        table = _dense(table)
    try:
        frame = pd.DataFrame(table, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a table with one row per sample: {error}") from None
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"{name} repeats the column names {listing(repeated)}. Rename them.")
    return frame


def _annotated_values(name: str, table: Any) -> Any:
    if (values := table.X) is None:
        raise InputError(f"{name} is an AnnData without .X. Pass a layer: .to_df(layer=...).")
    return _dense(values)


def _dense(matrix: Any) -> Any:
    """A sparse matrix, a view, or a matrix that is still in its file, as an array in memory."""
    library = type(matrix).__module__.partition(".")[0]
    if library == "anndata" and hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if hasattr(matrix, "toarray"):
        return matrix.toarray()
    return np.asarray(matrix) if library in ("anndata", "h5py") else matrix


def aligned(name: str, table: Any, rows: pd.Index, by_label: bool = True) -> pd.DataFrame:
    """`table` in the order of `rows`: by label where it has labels, else by position."""
    frame = as_frame(name, table)
    if by_label and row_labels(table) is not None and not frame.index.equals(rows):
        if frame.index.has_duplicates or rows.has_duplicates:
            repeated = frame.index if frame.index.has_duplicates else rows
            raise InputError(
                f"{name} cannot be matched to X by row label, because labels repeat: "
                f"{listing(repeated[repeated.duplicated()].unique())}. Make them unique."
            )
        at = positions(rows, frame.index)
        lacking, extra = rows[at < 0], frame.index.delete(at[at >= 0])
        if len(lacking) or len(extra):
            raise InputError(
                f"The row labels of {name} do not match those of X. Only in X: "
                f"{listing(lacking) or 'none'}. Only in {name}: {listing(extra) or 'none'}. "
                "Give both the same rows, or pass a plain array to match by position."
            )
        frame = frame.iloc[at]
    if len(frame) != len(rows):
        raise InputError(f"{name} has {len(frame):,} rows, but X has {len(rows):,}.")
    return frame.set_axis(rows)


def complete(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame`, if none of its cells is missing or infinite."""
    cells = frame.astype(object)  # Arrow's text cannot be compared with a number
    _refuse_cells(name, frame, (cells.isna() | cells.isin([np.inf, -np.inf])).to_numpy())
    return frame


def numeric(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A private float copy of `frame`, if every cell is a finite number."""
    types = frame.dtypes
    doubtful = [kind for kind in set(types) if kind.kind not in "biuf"]
    for column in frame.columns[types.isin(doubtful)] if doubtful else ():
        cells = frame[column].astype(object)
        text = cells.notna() & ~cells.map(lambda cell: isinstance(cell, int | float | np.number))
        if text.any():
            words = text & pd.to_numeric(cells, errors="coerce").isna()
            found = cells[words if words.any() else text]
            other = "drop those rows" if name == "y" else f"take it out of {name}"
            raise InputError(
                f"Column {column!r} of {name} holds text, such as {found.iloc[0]!r}, in rows "
                f"{listing(found.index)}. Convert it to numbers, or {other}."
            )
    values = np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="F")
    _refuse_cells(name, frame, ~np.isfinite(values))
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def measurements(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """`numeric`, if no column is a category whose codes would be taken for amounts."""
    types = frame.dtypes
    categorical = [kind for kind in set(types) if is_categorical(kind)]
    for column in frame.columns[types.isin(categorical)] if categorical else ():
        if (count := frame[column].nunique()) > 2:  # two codes are an indicator, at any values
            other = "" if name == "y" else " If not, code its levels with pd.get_dummies."
            raise InputError(
                f"Column {column!r} of {name} is a category with {count:,} levels, not a "
                f"measurement. If its labels are amounts, convert it with .astype(float).{other}"
            )
    return numeric(name, frame)


def interleaved(
    first: pd.DataFrame, second: pd.DataFrame, is_first: Any, columns: pd.Index
) -> pd.DataFrame:
    """A table that was split in two by a mask of its columns, whole again."""
    parts = [part.reset_index(drop=True) for part in (first, second)]
    places = np.argsort(np.argsort(~np.asarray(is_first), kind="stable"))
    both = pd.concat(parts, axis=1, ignore_index=True).iloc[:, places]
    return both.set_axis(first.index).set_axis(columns, axis=1)


def is_categorical(kind: Any) -> bool:
    """Whether a column's type is a category, of pandas or of Arrow."""
    arrow = isinstance(kind, pd.ArrowDtype) and kind.name.startswith("dictionary")
    return arrow or isinstance(kind, pd.CategoricalDtype)


def _refuse_cells(name: str, frame: pd.DataFrame, bad: Any) -> None:
    if bad.any():
        columns, rows = frame.columns[bad.any(axis=0)], frame.index[bad.any(axis=1)]
        unnamed = frame.columns.equals(pd.RangeIndex(1))
        where = "" if unnamed else f"column {listing(columns)}, "
        has_rule = name in ("X", "X_new") and frame.isna().any(axis=None)
        how = ' (a bs.Model does, with impute="regression")' if has_rule else ""
        remedy = f"Impute them{how}, or drop those rows or columns."
        if name == "y":  # an invented outcome would count as evidence
            remedy = "Drop those rows, from X and the other inputs too."
        raise InputError(
            f"{name} has missing or infinite values in {where}rows {listing(rows)}. {remedy}"
        )


def vector(name: str, values: Any, rows: pd.Index) -> pd.Series:
    """One complete value per row."""
    frame = aligned(name, values, rows)
    if frame.shape[1] != 1:
        raise InputError(f"{name} must be one column, but it has {frame.shape[1]:,}.")
    return unified(complete(name, frame).iloc[:, 0]).copy()


def same_columns(name: str, table: Any, columns: pd.Index) -> pd.DataFrame:
    """The training columns of new data: by name, or by position for a plain array."""
    named = has_column_names(table)
    frame = as_frame(name, table)
    if frame.shape == (len(columns), 1) and not named and len(columns) > 1:
        frame = frame.T  # a vector with one value per column is one row
        named = isinstance(table, pd.Series)
    elif isinstance(table, pd.Series) and columns.isin(table.index).all() and len(columns) > 1:
        frame, named = frame.T, True
    if named:
        at = positions(columns, frame.columns)
        if (at >= 0).all():
            return frame.iloc[:, at].set_axis(columns, axis=1)
        if not isinstance(columns, pd.RangeIndex):
            raise InputError(f"{name} lacks the training columns {listing(columns[at < 0])}.")
    if frame.shape[1] != len(columns):
        raise InputError(
            f"{name} has {frame.shape[1]:,} columns, but the model was given {len(columns):,}."
        )
    return frame.set_axis(columns, axis=1)


def is_part_of(part: Any, whole: pd.DataFrame | pd.Series | None) -> bool:
    """Whether `part` is some or all of the rows of `whole`, with their labels and values."""
    if part is whole or whole is None or not isinstance(part, pd.DataFrame | pd.Series):
        return part is whole
    return bool(pd.util.hash_pandas_object(part).isin(pd.util.hash_pandas_object(whole)).all())
