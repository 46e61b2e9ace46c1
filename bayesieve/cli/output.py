"""What the commands write: files that replace nothing unasked, and tables safe to open."""

import csv
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import pandas as pd

from bayesieve.inference.running.checkpoint import atomically
from bayesieve.models.checks import InputError


def check_free(paths: Iterable[Path], overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, to write where work would be lost or cannot be kept."""
    sources = [source.resolve() for source in inputs if source]
    for path in paths:
        if path.resolve() in sources:
            raise InputError(f"{path} is an input of this command. Choose another --output.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file. Choose another --output.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another --output, or pass --overwrite.")
        try:
            tempfile.TemporaryFile(dir=next(p for p in path.parents if p.exists())).close()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def unused(path: Path) -> Path:
    """`path`, or if that exists, the first of name-2, name-3, ... that does not."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = table.reset_index(allow_duplicates=True).map(_inert).rename(columns=_inert)
    with atomically(path) as scratch:
        safe.to_csv(scratch, index=False, quoting=csv.QUOTE_NONNUMERIC)
