"""A GEO series matrix as measurements and notes on the samples."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.io import coding, delimited, grid
from bayesieve.io.cells import Body, DecimalMark, typed
from bayesieve.io.files import TextFile
from bayesieve.io.labels import check_names
from bayesieve.models.checks import InputError, listing, warn
from bayesieve.models.inputs.data import check_cells

type _Notes = dict[tuple[str, bool], dict[str, list[str]]]
"""The values given, by their name and whether it is one of GEO's own fields, then by sample."""

_UNDECODED = re.compile(r"\\x[89a-f][0-9a-f]")


def read_geo(
    path: PathLike,
    *,
    missing: coding.Missing = None,
    match_case: bool = False,
    encoding: str = "utf-8",
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a GEO series matrix file, gzipped or not.

    Parameters
    ----------
    path
        The file, as GEO gives it.
    missing, match_case, encoding
        As in `read_table`. The first two apply to the notes on the samples.

    Returns
    -------
    X : DataFrame
        Samples by probes, as deposited: nothing is imputed, logged or mapped to genes.
    samples : DataFrame
        One column for each `!Sample_` field, and for each "key: value" characteristic. If a key
        such as "status" is also the name of a field, the field is called "Sample_status".

    Examples
    --------
    >>> lines = ['!Sample_geo_accession\\t"GSM1"', '!Sample_characteristics_ch1\\t"age: 58"',
    ...          "!series_matrix_table_begin", '"ID_REF"\\t"GSM1"', '"121_at"\\t10.5',
    ...          "!series_matrix_table_end"]
    >>> with open("GSE1_series_matrix.txt", "w") as file:
    ...     print(*lines, sep="\\n", file=file)
    >>> X, samples = bs.read_geo("GSE1_series_matrix.txt")
    >>> X.to_dict(), samples["age"].to_dict()
    ({'121_at': {'GSM1': 10.5}}, {'GSM1': 58.0})
    """
    path = Path(path)
    # Submitters paste their notes in many encodings, and one stray byte must not cost the series.
    file = TextFile(path, encoding, errors="backslashreplace")
    count = file.measure()
    notes, begin = _notes(file)
    X = _measurements(file, begin, count)
    samples = _samples(path, notes, list(X.index), coding.missing_codes(missing))
    samples = coding.with_one_spelling(path, samples, match_case)
    if missing is None:
        warn(coding.doubts_about_codes(path, samples))
    return X, samples


def _tag(line: str) -> str:
    return line.partition("\t")[0].strip().strip('"')


def _notes(file: TextFile) -> tuple[list[str], int]:
    """The `!Sample_` lines, and the number of the line that begins the table."""
    notes: list[str] = []
    for number, line in enumerate(file.lines(), 1):
        if _tag(line) == "!series_matrix_table_begin":
            return [note for note in notes if _tag(note).startswith("!Sample_")], number
        if _tag(line).startswith("!"):
            notes.append(line.rstrip("\n"))
        elif notes and line.strip():  # a cell of the last line held a line break
            notes[-1] += " " + line.rstrip("\n")
    raise InputError(
        f"{file.path} is not a GEO series matrix: it has no series_matrix_table_begin."
    )


def _measurements(file: TextFile, begin: int, count: int) -> pd.DataFrame:
    path = file.path

    def below(start: int) -> Iterator[str]:
        for line in islice(file.lines(), start, None):
            if _tag(line) == "!series_matrix_table_end":
                return
            yield line.replace('"', "")
        raise InputError(f"{path} stops before the end of its table. Download it again.")

    top = list(islice(delimited.rows(path, below(begin), "\t", begin + 1), 2))
    if len(top) < 2:
        raise InputError(
            f"{path} holds no measurements. For sequencing studies GEO keeps them in the series' "
            "supplementary files; read those with bs.read_table."
        )
    line, cells = top[0]
    header = [name.strip() for name in cells[: grid.reach(cells)]]
    check_cells(str(path), count, len(header))

    def blocks() -> Iterator[Any]:
        return delimited.blocks(path, below(line), "\t", len(header), line + 1)

    body = Body(grid.Grid(path, header, [], blocks, count), 0, list(range(1, len(header))))
    X = typed(body, DecimalMark("."), transpose=True)
    check_names(path, "column", X.index)
    check_names(path, "row", X.columns)
    return X


def _values(note: str, count: int) -> list[str]:
    """The values on a line. GEO quotes each, but does not escape quotes or tabs within them."""
    text = note.partition("\t")[2]
    values = text.split("\t")
    if grid.reach(values) > count:
        values = text.split('"\t"')
    values = [value.replace('"', "").strip() for value in values]
    return values[: grid.reach(values)] if len(values) > count else values


def _samples(path: Path, notes: list[str], accessions: list[str], codes: list[str]) -> pd.DataFrame:
    if odd := [_tag(note) for note in notes if _UNDECODED.search(note)]:
        warn(
            [
                f"{path} has bytes that are not text in {listing(dict.fromkeys(odd))}. They are "
                "shown as codes such as \\xb5; encoding='cp1252' may read them."
            ]
        )
    found = _by_key(path, notes, accessions)
    found.pop(("geo_accession", True), None)
    columns = {
        f"Sample_{name}" if is_field and (name, False) in found else name: values
        for (name, is_field), values in found.items()
    }
    rows = (
        (0, [accession, *("; ".join(values.get(accession, [])) for values in columns.values())])
        for accession in accessions
    )
    if not columns:
        return pd.DataFrame(index=pd.Index(accessions))
    table = grid.from_rows(path, ["", *columns], rows)
    return typed(Body(table, 0, list(range(1, len(columns) + 1))), DecimalMark("."), codes)


def _by_key(path: Path, notes: list[str], accessions: list[str]) -> _Notes:
    """GEO's fields, and the characteristics. It does not align those, so they go by their keys."""
    order = accessions
    for note in notes:
        if _tag(note) == "!Sample_geo_accession":
            order = _values(note, len(accessions))
    found: _Notes = {}
    spelling: dict[str, str] = {}
    for note in notes:
        field, values = _tag(note).removeprefix("!Sample_"), _values(note, len(order))
        if len(values) > len(order):
            warn([f"{path}: a line of {field!r} has more values than samples, and is left out."])
            continue
        for accession, value in zip(order, values, strict=False):
            key, colon, rest = (part.strip() for part in value.partition(":"))
            name, is_field = field, not (field.startswith("characteristics") and colon and key)
            if not is_field:
                key += "_ch2" if field.endswith("_ch2") else ""
                name, value = spelling.setdefault(key.casefold(), key), rest
            if value and name:
                found.setdefault((name, is_field), {}).setdefault(accession, []).append(value)
    return found
