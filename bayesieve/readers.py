"""Pathways, networks and GEO series, from their files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path

import networkx as nx
import pandas as pd

from bayesieve import files
from bayesieve.cells import typed
from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs.data import check_cells
from bayesieve.tables import Grid

_END_NAME = re.compile(
    r"#?\s*(source|target|from|to|tf|regulator|(node|gene|protein|symbol|interactor)[ _]?[12ab]?)"
    r"([ _]?(gene|node|symbol|genesymbol|name|id))?",
    re.IGNORECASE,
)


def _fields(path: Path, separator: str | None) -> Iterator[files.Row]:
    """Lines as trimmed fields, without the quotes and the padding that a spreadsheet adds."""
    for line, text in enumerate(files.lines(path), 1):
        fields = [field.strip().strip('"') for field in text.split(separator)]
        while fields and not fields[-1]:
            fields.pop()
        if fields and not fields[0].startswith("#"):
            yield line, fields


def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, gzipped or not: name, description and members, with tabs.

    Blank lines and lines that start with # are skipped. A set that repeats an earlier one in name
    and members is dropped; with other members it is kept apart, as "name (2)".

    Examples
    --------
    >>> with open("sets.gmt", "w") as file:
    ...     print("MAPK", "a description", "RAF", "MEK", "ERK", sep="\\t", file=file)
    >>> bs.read_gmt("sets.gmt")
    {'MAPK': ['RAF', 'MEK', 'ERK']}
    """
    files.measure(path := Path(path))
    sets: dict[str, list[str]] = {}
    for line, fields in _fields(path, "\t"):
        if len(fields) < 2 or not fields[0]:
            raise InputError(
                f"{path}, line {line}: a GMT line holds a name, a description and the members, "
                f"separated by tabs, not {' '.join(fields)[:60]!r}."
            )
        name, members, copy = fields[0], list(dict.fromkeys(filter(None, fields[2:]))), 1
        while set(sets.setdefault(name, members)) != set(members):
            copy += 1
            name = f"{fields[0]} ({copy})"
    if not any(sets.values()):
        raise InputError(f"{path} holds no gene sets. Members start in the third field of a line.")
    return sets


def read_sif(path: PathLike) -> nx.Graph[str]:
    """Read an undirected network from a SIF file, gzipped or not: source, relation, targets.

    A line gives one edge per target; a lone name is a node without edges. Fields are separated by
    tabs if the file has any, and else by spaces. Relations and directions are not kept.

    Examples
    --------
    >>> with open("network.sif", "w") as file:
    ...     print("PKC activates RAF MEK", file=file)
    >>> list(bs.read_sif("network.sif").edges)
    [('PKC', 'RAF'), ('PKC', 'MEK')]
    """
    files.measure(path := Path(path))
    tabs = any("\t" in text.strip() for text in files.lines(path))
    graph: nx.Graph[str] = nx.Graph()
    for line, fields in _fields(path, "\t" if tabs else None):
        if len(fields) == 2 or not fields[0]:
            raise InputError(
                f"{path}, line {line}: a SIF line holds a source, a relation and the targets, not "
                f"{listing(fields)}. For two names a line, use bs.read_edges."
            )
        graph.add_node(fields[0])
        graph.add_edges_from((fields[0], target) for target in fields[2:] if target)
    return _with_edges(path, graph)


def read_edges(path: PathLike, columns: tuple[str, str] | None = None) -> nx.Graph[str]:
    """Read an undirected network from a delimited text file, gzipped or not, of one edge a line.

    Parameters
    ----------
    path
        Lines that start with # are skipped. Weights and directions are not kept.
    columns
        The header's names for an edge's two ends. By default they are the columns with names such
        as source and target, or gene1 and gene2; without such a header, the first two.

    Examples
    --------
    >>> with open("edges.csv", "w") as file:
    ...     print("source,target,weight", "PKC,RAF,0.9", sep="\\n", file=file)
    >>> list(bs.read_edges("edges.csv").edges)
    [('PKC', 'RAF')]
    """
    if files.kind(Path(path)) == ".sif":
        raise InputError(f"{path} is a SIF file, whose second column is no name. Use bs.read_sif.")
    graph: nx.Graph[str] = nx.Graph()
    ends, headed = [0, 1], False
    for line, raw in files.delimited(path := Path(path))[0]:
        cells = [cell.strip() for cell in raw]
        if not headed and len(named := _named_ends(cells, columns)) >= 2:
            ends, headed = named[:2], True
            graph.clear()  # what stands above a header is a title
        elif cells[0].startswith("#") or (columns and not headed):
            continue
        elif len(cells) > max(ends) and cells[ends[0]] and cells[ends[1]]:
            graph.add_edge(cells[ends[0]], cells[ends[1]])
            headed = headed or len(graph) > 20
        elif len(graph) or headed:
            raise InputError(f"{path}, line {line}: an edge needs two names, not {listing(cells)}.")
    if columns and not headed:
        raise InputError(f"{path} has no header with the columns {listing(columns)}.")
    return _with_edges(path, graph)


def _named_ends(cells: list[str], columns: tuple[str, str] | None) -> list[int]:
    return [
        position
        for position, cell in enumerate(cells)
        if (cell in columns if columns else _END_NAME.fullmatch(cell))
    ]


def _with_edges(path: Path, graph: nx.Graph[str]) -> nx.Graph[str]:
    if not graph.number_of_edges():
        raise InputError(f"{path} holds no edges.")
    return graph


def read_geo(path: PathLike) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a GEO series matrix file, gzipped or not.

    Returns
    -------
    X : DataFrame
        Samples by probes, as deposited: nothing is imputed, logged or mapped to genes.
    samples : DataFrame
        One column for each `!Sample_` field, and for each "key: value" characteristic.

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
    count = files.measure(path := Path(path))
    rows = (
        (line, text.rstrip("\n").replace('"', "").split("\t"))
        for line, text in enumerate(files.lines(path), 1)
        if text.strip()
    )
    above = takewhile(lambda row: row[1][0].strip() != "!series_matrix_table_begin", rows)
    notes = [cells for _, cells in above if cells[0].startswith("!Sample_")]
    _, header = next(rows, (0, []))
    if not header:
        raise InputError(f"{path} is not a GEO series matrix: it has no series_matrix_table_begin.")
    check_cells(str(path), count, len(header))
    probes = _until_end(path, rows)
    if (first := next(probes, None)) is None:
        raise InputError(
            f"{path} holds no measurements. For sequencing studies GEO keeps them in the series' "
            "supplementary files; read those with bs.read_table."
        )
    X = typed(*Grid.of(path, header, chain([first], probes)).labelled(True), ".", transpose=True)
    return X, _annotations(path, notes, list(X.index))


def _until_end(path: Path, rows: Iterator[files.Row]) -> Iterator[files.Row]:
    for row in rows:
        if row[1][0].strip() == "!series_matrix_table_end":
            return
        yield row
    raise InputError(f"{path} stops before the end of its table. Download it again.")


def _annotations(path: Path, notes: list[list[str]], accessions: list[str]) -> pd.DataFrame:
    """GEO does not align the characteristics of different samples, so they go by their keys."""
    order = next((n[1:] for n in notes if n[0] == "!Sample_geo_accession"), accessions)
    order = [accession.strip() for accession in order]
    found: dict[str, dict[str, list[str]]] = {"geo_accession": {a: [a] for a in accessions}}
    for tag, *values in notes:
        for accession, value in zip(order, values, strict=False):
            field = tag.removeprefix("!Sample_")
            if field.startswith("characteristics") and ":" in value:
                key, value = value.split(":", 1)
                field = key.strip() + ("_ch2" if field.endswith("_ch2") else "")
            if value.strip() and field != "geo_accession":
                found.setdefault(field, {}).setdefault(accession, []).append(value.strip())
    rows = [(0, ["; ".join(field.get(a, [])) for field in found.values()]) for a in accessions]
    return typed(*Grid.of(path, list(found), rows).labelled(True), ".").rename_axis(None)
