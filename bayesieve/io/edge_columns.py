"""Which two columns of an edge list are the ends of its edges."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from bayesieve.io.delimited import commonest
from bayesieve.io.grid import heads, reach
from bayesieve.io.words import is_number
from bayesieve.models.checks import InputError, listing, warn

type Ends = tuple[int, int]

_PARTNERS = (
    *(("source", "target"), ("from", "to"), ("bait", "prey"), ("1", "2"), ("a", "b")),
    *(("tf", "target"), ("regulator", "target"), ("tf", ""), ("regulator", "")),
    *(("source", ""), ("", "target")),
)
_NODE = "node|gene|protein|symbol|interactor|participant|entity"
_END_NAME = re.compile(
    rf"(?P<role>source|target|from|to|bait|prey|tf|regulator)(?P<kind>({_NODE}|name|id|entrez)*)"
    rf"|(?P<stem>.*({_NODE}|preferredname)(name|id)?)(?P<side>[12ab])(?P<tail>(symbol|name|id)?)"
    rf"|({_NODE})(symbol|name|id)?"
)
_MOST_TITLE_ROWS = 20
_NAME_THEM = "Give the names or positions of the two ends with columns=."


def named_pairs(header: Sequence[str]) -> list[Ends]:
    """The pairs of columns whose names say that they are two ends, such as gene1 and gene2."""
    sides: dict[int, tuple[str, str]] = {}
    for at, name in enumerate(header):
        if found := _END_NAME.fullmatch(re.sub(r"[\W_]", "", name.lower())):
            if found["side"]:
                sides[at] = found["side"], found["stem"] + found["tail"]
            else:
                sides[at] = found["role"] or "", found["kind"] or ""
    pairs = [
        (first, second)
        for first, second in combinations(sides, 2)
        if {sides[first][0], sides[second][0]} in map(set, _PARTNERS)
    ]
    alike = [(a, b) for a, b in pairs if sides[a][1] == sides[b][1]] or pairs
    # A bare "gene" is an end only for want of a better one. Beside "tf", "source" is a database.
    explicit = [(a, b) for a, b in alike if sides[a][0] and sides[b][0]] or alike
    regulators = {at for at in sides if sides[at][0] in ("tf", "regulator")}
    return [pair for pair in explicit if regulators & set(pair)] or explicit


def find_ends(
    path: Path, head: list[list[str]], columns: Sequence[str | int] | None
) -> tuple[int, Ends]:
    """The number of rows above the first edge, and the positions of an edge's ends."""
    if columns is not None and (isinstance(columns, str) or len(set(columns)) != 2):
        raise InputError(f"columns= must give two different columns, not {columns!r}.")
    if columns is not None and all(isinstance(column, str) for column in columns):
        for at, row in enumerate(head):
            names = [name.lstrip("# ") for name in row]
            wanted = [str(column).lstrip("# ") for column in columns]
            if set(wanted) <= set(names):
                shift = _shift(path, row, head[at + 1 :])
                return at + 1, (names.index(wanted[0]) + shift, names.index(wanted[1]) + shift)
        raise InputError(f"{path} has no header with the columns {listing(columns)}.")

    header, start = _header(head)
    data = [row for row in head[start:] if not row[0].startswith("#")]
    if columns is not None:
        first, second = columns
        if not (isinstance(first, int) and isinstance(second, int) and min(first, second) >= 0):
            raise InputError(f"columns= takes two names, or two positions from 0, not {columns!r}.")
        return start, (first, second)
    if not data:
        raise InputError(f"{path} holds no edges.")
    if header is None:
        _check_first_two(path, data)
        return start, (0, 1)
    if not header[0] and {row[0] for row in data} <= set(header):
        raise InputError(
            f"{path} is a matrix of nodes by nodes, not a list of edges. Read it with "
            "bs.read_table, and make a graph of it with networkx.from_pandas_adjacency."
        )
    shift = _shift(path, header, data)
    named = [at + shift for at, name in enumerate(header) if name]
    if len(named) == 2 and not named_pairs(header):
        _check_first_two(path, [row[named[0] :] for row in data])
        return start, (named[0], named[1])
    first, second = _chosen(path, header)
    return start, (first + shift, second + shift)


def _header(head: list[list[str]]) -> tuple[list[str] | None, int]:
    """The header if there is one, and the position of the row below it and below any title."""
    plain = [at for at, row in enumerate(head) if not row[0].startswith("#")]
    if not plain:
        return None, 0
    width = commonest(reach(head[at]) for at in plain)
    for at, row in enumerate(head[: plain[0] + _MOST_TITLE_ROWS]):
        if pairs := named_pairs(row):
            names = {row[end] for end in pairs[0]}
            # Nodes can be called gene1 and gene2 too, but then they come up again.
            if not any(names & set(other[:2]) for other in head[at + 1 :] if other != row):
                return row, at + 1
    start = next((at for at in plain if reach(head[at]) > 1), plain[0])
    row, below = head[start], [head[at] for at in plain if at > start]
    numbered = _may_have_row_names(row, below) and all(is_number(other[0]) for other in below)
    if below and (heads(row, below) or numbered or (not row[0] and width > 2)):
        return row, start + 1
    return None, start


def _may_have_row_names(header: list[str], data: list[list[str]]) -> bool:
    """Whether each row has a cell more than the header, and starts differently."""
    wider = commonest(map(reach, data)) == len(header) + 1
    return wider and len({row[0] for row in data}) == len(data)


def _shift(path: Path, header: list[str], data: list[list[str]]) -> int:
    """1 if the rows start with numbers that have no header cell, as R writes them; else 0."""
    if not _may_have_row_names(header, data):
        return 0
    if all(is_number(row[0]) for row in data) and not any(map(is_number, data[0][1:3])):
        return 1
    raise InputError(
        f"{path} has rows such as {listing(data[0])} with a cell more than its header, which may "
        "be the first or the last. Give the positions of an edge's two ends with columns=."
    )


def _chosen(path: Path, header: list[str]) -> Ends:
    pairs = named_pairs(header)
    if len(pairs) == 1:
        return pairs[0]
    symbols = [pair for pair in pairs if "symbol" in header[pair[0]].lower()]
    symbols = symbols or [pair for pair in pairs if "name" in header[pair[0]].lower()]
    if len(symbols) != 1:
        raise InputError(
            f"{path} has the columns {listing(header, 20)}, and it is not clear which two are an "
            f"edge's ends. {_NAME_THEM}"
        )
    first, second = symbols[0]
    warn(
        [
            f"{path} names its nodes in several ways; {header[first]!r} and {header[second]!r} "
            "are used. Choose others with columns=."
        ]
    )
    return first, second


def _check_first_two(path: Path, data: list[list[str]]) -> None:
    """Without a header, refuse where the cells speak against the first two columns."""
    width = max(2, commonest(map(reach, data)))
    columns = [{row[at] for row in data if at < len(row)} - {""} for at in range(width)]
    numeric = [all(map(is_number, names)) for names in columns]
    shared = len(columns[0] & columns[1])
    # The two ends are names of one kind, and many a node is found at both.
    doubtful = numeric[0] != numeric[1] and bool(columns[1])
    for at in range(2, width):
        doubtful |= max(len(columns[at] & columns[0]), len(columns[at] & columns[1])) > shared
    if width > 2 and not shared and not numeric[2]:  # few words between two names are relations
        doubtful |= len(columns[1]) < len(data) and len(columns[1]) <= len(columns[2])
    if doubtful:
        raise InputError(
            f"{path} has no header that names an edge's ends, and in rows such as "
            f"{listing(data[0])} they may not be the first two columns. {_NAME_THEM}"
        )
