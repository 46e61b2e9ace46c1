"""A Parquet table, with its own column types and the row labels that pandas stored."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayesieve.io import files
from bayesieve.io.labels import are_distinct, check_names, label_position
from bayesieve.io.words import GENE_ID, is_number
from bayesieve.models.checks import InputError
from bayesieve.models.inputs.data import check_cells

_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(path: Path, index: str | bool | None, genes_in_rows: bool) -> pd.DataFrame:
    """The table as the file has it, with its rows labelled."""
    frame = _stored(path)
    if _UNNAMED_INDEX in frame.columns:  # another program has dropped pandas' note on it
        frame = frame.set_index(_UNNAMED_INDEX).rename_axis(None)
    frame.columns = pd.Index([str(name).strip() for name in frame.columns])
    stored = frame.index
    if stored.nlevels > 1:
        if index in (None, True):
            return frame
        frame = frame.reset_index()
    elif stored.name in frame.columns:  # set_index(drop=False) stores the labels twice
        frame, index = frame.reset_index(drop=True), str(stored.name) if index is None else index
    elif stored.name or stored.dtype.kind not in "iu":
        frame, index = frame.reset_index(names=str(stored.name or "")), index or index is None
    # Integers that are not the positions may be all that matches these rows to their outcomes.
    numbered = not frame.index.equals(pd.RangeIndex(len(frame)))
    names = list(frame.columns)
    if genes_in_rows and index is None and (not numbered or GENE_ID.fullmatch(names[0])):
        index = True
    first = _as_text(frame.iloc[:, 0])
    measured = not are_distinct(first) or any("." in cell and is_number(cell) for cell in first)
    if index is True and numbered and measured and not genes_in_rows:
        index = None  # the labels that are asked for can only be the stored ones
    position = label_position(path, names, first, index)
    if position is not None:
        labels = _as_text(frame.pop(names[position]))
        frame.index = pd.Index(labels, name=names[position] or None)
    elif index is False or not numbered:
        frame = frame.reset_index(drop=True)
    return frame


def _stored(path: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        with files.opened(path) as file:
            table = pq.ParquetFile(file)
            check_cells(str(path), table.metadata.num_rows, table.metadata.num_columns)
            names = [name.strip() or " " for name in table.schema_arrow.names]
            check_names(path, "column", pd.Index(names))
            frame: pd.DataFrame = table.read().to_pandas()
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a Parquet table, or is damaged: {error}") from None
    if frame.empty:
        raise InputError(f"{path} is empty.")
    return frame


def _as_text(column: pd.Series) -> list[str]:
    return [str(cell).strip() for cell in column.astype(object).fillna("")]
