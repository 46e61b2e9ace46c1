"""Networks from SIF files and edge lists."""

from itertools import chain, islice, takewhile
from pathlib import Path

import networkx as nx

from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.io import delimited, files
from bayesieve.io.edge_columns import find_ends, named_pairs
from bayesieve.io.words import is_number
from bayesieve.models.checks import InputError, listing

_TELLING_ROWS = 5_000
"""The rows that must show which columns are the ends. Sorted lists need many to repeat a node."""


def read_sif(path: PathLike, *, encoding: str = "utf-8") -> nx.Graph[str]:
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
    path = Path(path)
    file = files.TextFile(path, encoding)
    file.measure()
    tabs = any("\t" in text.strip() for text in file.lines())
    rows = list(delimited.fields(file, "\t" if tabs else None))
    if _has_header([fields for _, fields in rows]):
        # Pathway Commons adds columns of evidence, and below the edges a table of the nodes.
        edges = takewhile(lambda row: row[1][0] != "PARTICIPANT", rows[1:])
        rows = [(line, fields[:3]) for line, fields in edges]
    graph: nx.Graph[str] = nx.Graph()
    for line, fields in rows:
        if len(fields) == 2 or not fields[0]:
            raise InputError(
                f"{path}, line {line}: a SIF line holds a source, a relation and the targets, not "
                f"{listing(fields)}. For two names a line, use bs.read_edges."
            )
        graph.add_node(fields[0])
        graph.add_edges_from((fields[0], target) for target in fields[2:] if target)
    _refuse_edge_list(path, [fields for _, fields in rows if len(fields) > 2])
    return _with_edges(path, graph)


def _has_header(rows: list[list[str]]) -> bool:
    """Whether the first row names the columns of source and target, in words that never recur."""
    if len(rows) < 2 or named_pairs(rows[0]) != [(0, 2)]:
        return False
    names = set(rows[0][:3])
    return all(names.isdisjoint(fields[:3]) for fields in rows[1:])


def _refuse_edge_list(path: Path, edges: list[list[str]]) -> None:
    """In an edge list the second field is a node, and the third a weight or the like."""
    if not edges:
        return
    sources, relations, targets = ({fields[at] for fields in edges} for at in range(3))
    weighted = all(map(is_number, targets)) and not any(map(is_number, sources))
    headed = (0, 1) in named_pairs(edges[0])
    if weighted or headed or len(sources & relations) > len(sources & targets):
        raise InputError(
            f"{path} is an edge list, not a SIF file: in lines such as {listing(edges[0])} the "
            "second field is no relation. Use bs.read_edges, and an extension other than .sif."
        )


def read_edges(
    path: PathLike,
    columns: tuple[str, str] | tuple[int, int] | None = None,
    *,
    encoding: str = "utf-8",
) -> nx.Graph[str]:
    """Read an undirected network from a delimited text file, gzipped or not, of one edge a line.

    Parameters
    ----------
    path
        Lines that start with # are skipped. Weights and directions are not kept.
    columns
        An edge's two ends, by their names in the header or their positions from 0. By default
        they are the columns with names such as source and target, or gene1 and gene2, and of
        several such pairs the gene symbols. Without a header they are the first two. A file that
        leaves them in doubt is refused.
    encoding
        As in `read_table`.

    Examples
    --------
    >>> with open("edges.csv", "w") as file:
    ...     print("source,target,weight", "PKC,RAF,0.9", sep="\\n", file=file)
    >>> list(bs.read_edges("edges.csv").edges)
    [('PKC', 'RAF')]
    """
    path = Path(path)
    if files.kind(path) == ".sif":
        raise InputError(f"{path} is a SIF file, whose second column is no name. Use bs.read_sif.")
    file = files.TextFile(path, encoding)
    file.measure()
    split = delimited.rows(path, file.lines(), delimited.separator_of(file))
    rows = ((line, [cell.strip() for cell in cells]) for line, cells in split)
    head = list(islice(rows, _TELLING_ROWS))
    start, ends = find_ends(path, [cells for _, cells in head], columns)
    graph: nx.Graph[str] = nx.Graph()
    for line, cells in chain(head[start:], rows):
        if cells[0].startswith("#"):
            continue
        if len(cells) <= max(ends) or not all(cells[end] for end in ends):
            raise InputError(f"{path}, line {line}: an edge needs two names, not {listing(cells)}.")
        if "-" not in (names := [cells[end] for end in ends]):  # BioGRID's mark for no name
            graph.add_edge(*names)
    return _with_edges(path, graph)


def _with_edges(path: Path, graph: nx.Graph[str]) -> nx.Graph[str]:
    if not graph.number_of_edges():
        raise InputError(f"{path} holds no edges.")
    return graph
