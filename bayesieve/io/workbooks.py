"""A sheet of an xlsx workbook as rows of text cells."""

import zipfile
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from bayesieve.io import files
from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs.data import check_cells


def worksheet(path: Path, sheet: str | None) -> Iterator[files.Row]:
    """The rows of one sheet that are not blank. Formulas give their saved values."""
    import openpyxl

    try:
        with files.opened(path) as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            files.check_limit(path, unpacked, files.MAX_WORKBOOK_BYTES, "bytes in a workbook")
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


def _as_text(value: object) -> str:
    if isinstance(value, date):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
