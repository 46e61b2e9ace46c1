"""Gene sets from GMT and GMX files."""

import re
from itertools import zip_longest
from pathlib import Path

from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.io import delimited, files
from bayesieve.io.grid import reach
from bayesieve.models.checks import InputError, warn

_WEIGHT = re.compile(r",-?\d+\.\d+$")
"""Enrichr's libraries write a member as "ESR1,1.0"."""
_DESCRIPTION = re.compile(r"na|https?://.*", re.IGNORECASE)


def read_gmt(path: PathLike, *, encoding: str = "utf-8") -> dict[str, list[str]]:
    """Read gene sets from a GMT file, gzipped or not: name, description and members, with tabs.

    A file named .gmx has the same in columns. Blank lines and lines that start with # are skipped.
    A set that repeats an earlier one in name and members is dropped; with other members it is kept
    apart, as "name (2)".

    Examples
    --------
    >>> with open("sets.gmt", "w") as file:
    ...     print("MAPK", "a description", "RAF", "MEK", "ERK", sep="\\t", file=file)
    >>> bs.read_gmt("sets.gmt")
    {'MAPK': ['RAF', 'MEK', 'ERK']}
    """
    path = Path(path)
    file = files.TextFile(path, encoding)
    file.measure()
    if files.kind(path) == ".gmx":
        place, rows = "column", _columns(file)
    else:
        place, rows = "line", list(delimited.fields(file, "\t"))
        if len(rows) > 2 and len(rows[1][1]) > 1 and all(map(_DESCRIPTION.fullmatch, rows[1][1])):
            raise InputError(
                f"{path} seems to hold one set a column, for its second line is all descriptions. "
                "That format is GMX: give the file the extension .gmx."
            )
    sets: dict[str, list[str]] = {}
    for number, fields in rows:
        if len(fields) < 2 or not fields[0]:
            raise InputError(
                f"{path}, {place} {number}: a gene set has a name, a description and the members, "
                f"separated by tabs, not {' '.join(fields)[:60]!r}."
            )
        members = list(dict.fromkeys(_WEIGHT.sub("", gene) for gene in fields[2:] if gene))
        name, copy = fields[0], 1
        while set(sets.setdefault(name, members)) != set(members):
            copy += 1
            name = f"{fields[0]} ({copy})"
    if not any(sets.values()):
        raise InputError(f"{path} holds no gene sets. Members start in a {place}'s third field.")
    _warn_of_lost_members(path, [fields[1] for _, fields in rows], sets)
    return sets


def _columns(file: files.TextFile) -> list[files.Row]:
    """The columns that are not blank. A blank second line is one of empty descriptions."""
    rows = dict(delimited.fields(file, "\t"))
    lines = list(rows.values())
    if rows and (second := min(rows) + 1) not in rows and second + 1 in rows:
        lines.insert(1, [])
    columns = enumerate(zip_longest(*lines, fillvalue=""), 1)
    return [(number, list(cells[: reach(cells)])) for number, cells in columns if any(cells)]


def _warn_of_lost_members(path: Path, descriptions: list[str], sets: dict[str, list[str]]) -> None:
    genes = {gene for members in sets.values() for gene in members}
    suspects = [text for text in descriptions if text in genes and not _DESCRIPTION.fullmatch(text)]
    if 2 * len(suspects) >= len(descriptions):
        warn(
            [
                f"{path} has genes, such as {suspects[0]!r}, where the sets' descriptions belong, "
                "and they are not read as members. If they are, put 'na' after each set's name."
            ]
        )
