"""Hill et al.'s knowledge scores f(γ), which tilt the prior by exp(λ f(γ))."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, InputError, Ints, listing

if TYPE_CHECKING:
    import networkx as nx

type Pathways = Mapping[Any, Collection[Any]]
type Strength = float | tuple[float, float]
type Lookup = Callable[[Hashable], int]
type KnowledgeRule = Literal["average", "best"]

KNOWLEDGE_RULES = ("average", "best")

LONGEST_PATH = 255
"""A table of distances has one byte for each pair."""


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """A score, matched to the columns of X and reduced to one table.

    `index[j]` is column j's row in `table`. Columns that the source does not name share row 0,
    which is all zeros. By `kind`, `table` holds

    - "cover": rows by pathways, 1 for a member. No pathway lies inside another.
    - "distance": rows by rows, the shortest path inside a shared pathway, or 0 for none.
    - "edges": rows by rows, 1 for neighbours.
    """

    name: str
    kind: Literal["cover", "distance", "edges"]
    index: Ints
    table: Array  # uint8
    bounds: tuple[float, float]  # of λ; equal when it is fixed

    @property
    def matched(self) -> int:
        """How many columns the source names."""
        return int(np.count_nonzero(self.index))

    @property
    def is_fixed(self) -> bool:
        """Whether the strength is given."""
        return self.bounds[0] == self.bounds[1]

    @property
    def expected_sign(self) -> int:
        """That of the strengths which favour related columns."""
        return 1 if self.kind == "edges" else -1

    def of(self, subset: Ints) -> float:
        """f(γ) as it is defined, for the PyMC model. The engines have faster ways."""
        rows = self.index[subset][self.index[subset] > 0]
        if self.kind == "cover" and len(rows):
            return _least_cover(self.table[rows]) - 1
        pairs = self.table[np.ix_(rows, rows)]
        if not pairs.any():
            return 0.0
        return float(pairs.sum() if self.kind == "edges" else pairs[pairs > 0].mean() - 1)


def _least_cover(members: Array) -> float:
    """The fewest pathways that cover all rows of this membership table, as an integer program."""
    from scipy.optimize import LinearConstraint, milp

    cost = np.ones(members.shape[1])
    best = milp(cost, integrality=cost.astype(int), constraints=LinearConstraint(members, lb=1))
    return float(np.round(best.fun or 0))


def is_given(scores: Sequence[ScoreTable]) -> bool:
    """Whether the knowledge leaves nothing to learn: none, or one source at a fixed strength."""
    return len(scores) <= 1 and all(score.is_fixed for score in scores)


def is_averaged(scores: Sequence[ScoreTable], rule: KnowledgeRule) -> bool:
    """Whether the prior averages over the sources, their strengths and no knowledge."""
    return rule == "average" and not is_given(scores)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Score(ABC):
    """What the three scores share."""

    strength: Strength = (-5.0, 5.0)
    name: str | None = None

    def __post_init__(self) -> None:
        ends = np.asarray(self.strength)
        numbers = ends.dtype.kind in "iuf" and ends.shape in ((), (2,)) and np.isfinite(ends).all()
        if not numbers or ends.flat[0] > ends.flat[-1]:
            raise InputError(
                f"strength must be a number or a range (low, high), not {self.strength!r}."
            )

    def __repr__(self) -> str:
        return f"{self.name or type(self).__name__}(strength={self.strength})"

    @abstractmethod
    def _names(self) -> Iterable[Hashable]:
        """Everything that the source names."""

    @abstractmethod
    def _table(self, row: Lookup, rows: int) -> tuple[Any, Array]:
        """The kind and the table of `ScoreTable`; `row` maps a name to its row."""

    def bind(self, columns: pd.Index) -> ScoreTable:
        """Match the source to these columns, ignoring case unless that would merge columns."""
        name = self.name or type(self).__name__
        labels = [str(label) for label in columns]
        fold = str.casefold if len({s.casefold() for s in labels}) == len(labels) else str
        known = set(self._names())
        keys = {fold(str(member)) for member in known}
        named = np.array([fold(label) in keys for label in labels])
        if not named.any():
            raise InputError(
                f"{name} matches 0 of the {len(columns):,} columns. It has names like "
                f"{listing(sorted(map(str, known)), 3)}; X has {listing(columns, 3)}. "
                "Use the same kind of identifier in both."
            )
        index = np.where(named, np.cumsum(named), 0)
        rows = {fold(label): int(row) for label, row in zip(labels, index, strict=True)}
        kind, table = self._table(lambda member: rows.get(fold(str(member)), 0), index.max() + 1)
        ends = np.ravel(self.strength)
        return ScoreTable(name, kind, index, table, (float(ends[0]), float(ends[-1])))


def _checked_pathways(pathways: Any) -> dict[Any, tuple[Any, ...]]:
    if not isinstance(pathways, Mapping) or any(
        isinstance(members, str) or not isinstance(members, Iterable)
        for members in pathways.values()
    ):
        raise InputError("pathways must map each name to a list of members; see bs.read_gmt.")
    return {name: tuple(dict.fromkeys(members)) for name, members in pathways.items()}


def _checked_graph(graph: Any) -> nx.Graph[Any]:
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise InputError(
            f"graph must be a NetworkX graph, not {type(graph).__name__}; see bs.read_sif and "
            "bs.read_edges."
        )
    simple: nx.Graph[Any] = nx.Graph()
    simple.add_nodes_from(graph)
    simple.add_edges_from((a, b) for a, b in graph.edges() if a != b)
    return simple


@dataclass(frozen=True, repr=False, eq=False)
class PathwayCount(Score):
    """f = max(0, K - 1), where K is the fewest pathways that cover the selected members.

    Parameters
    ----------
    pathways
        A mapping from each pathway's name to its members.
    strength
        λ, or the range over which it is learned. Negative favours few pathways.
    name
        The label in results, where two sources are of one class.

    Examples
    --------
    >>> bs.PathwayCount({"MAPK": ["RAF", "MEK", "ERK"]}, strength=-1.5)
    PathwayCount(strength=-1.5)
    """

    pathways: Pathways

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pathways", _checked_pathways(self.pathways))

    def _names(self) -> Iterable[Hashable]:
        return (member for members in self.pathways.values() for member in members)

    def _table(self, row: Lookup, rows: int) -> tuple[Any, Array]:
        measured = dict.fromkeys(frozenset(map(row, ms)) - {0} for ms in self.pathways.values())
        maximal: list[frozenset[int]] = []
        for members in sorted(measured, key=len, reverse=True):
            if not any(members <= larger for larger in maximal):
                maximal.append(members)
        table = np.zeros((rows, len(maximal)), np.uint8)
        for pathway, members in enumerate(maximal):
            table[list(members), pathway] = 1
        return "cover", table


@dataclass(frozen=True, repr=False, eq=False)
class PathwayDistance(Score):
    """f = max(0, D - 1), where D is the mean distance of selected pairs that share a pathway.

    Paths are undirected and stay inside the pathway, through unmeasured members too. A pair
    counts once, at its shortest; a pair with no such path is left out.

    Parameters
    ----------
    pathways
        A mapping from each pathway's name to its members.
    graph
        A NetworkX graph on the members.
    strength, name
        As for `PathwayCount`. Negative favours columns that lie close together.

    Examples
    --------
    >>> _, graph, pathways = bs.datasets.sachs()
    >>> bs.PathwayDistance(pathways, graph)
    PathwayDistance(strength=(-5.0, 5.0))
    """

    pathways: Pathways
    graph: nx.Graph[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pathways", _checked_pathways(self.pathways))
        object.__setattr__(self, "graph", _checked_graph(self.graph))

    def _names(self) -> Iterable[Hashable]:
        return (m for members in self._on_graph() for m in members)

    def _on_graph(self) -> list[list[Hashable]]:
        """Each pathway's members as nodes of the graph."""
        nodes = {str(node).casefold(): node for node in self.graph}
        found = [
            [m if m in self.graph else nodes.get(str(m).casefold()) for m in members]
            for members in self.pathways.values()
        ]
        on_graph = [[m for m in dict.fromkeys(members) if m is not None] for members in found]
        if not any(on_graph):
            raise InputError(
                "No pathway member is a node of the graph, whose nodes have names like "
                f"{listing(self.graph, 3)}. Use the same kind of identifier in both."
            )
        return on_graph

    def _table(self, row: Lookup, rows: int) -> tuple[Any, Array]:
        import networkx as nx
        from scipy.sparse.csgraph import shortest_path

        position = {node: i for i, node in enumerate(self.graph)}
        adjacency = nx.to_scipy_sparse_array(self.graph)
        table = np.zeros((rows, rows), np.uint8)
        for members in self._on_graph():
            own_rows = np.array([row(member) for member in members])
            if len(measured := np.flatnonzero(own_rows)) < 2:
                continue
            nodes = [position[member] for member in members]
            steps = shortest_path(adjacency[nodes][:, nodes], unweighted=True, indices=measured)
            steps = np.nan_to_num(steps[:, measured], posinf=0)
            if steps.max() > LONGEST_PATH:
                raise InputError(
                    f"A pathway has a path of over {LONGEST_PATH} steps, which is the limit."
                )
            block = np.ix_(own_rows[measured], own_rows[measured])
            # 0 stands for no path; one less, it wraps to 255 and loses every comparison.
            table[block] = np.minimum(table[block] - 1, steps.astype(np.uint8) - 1) + 1
        np.fill_diagonal(table, 0)
        return "distance", table


@dataclass(frozen=True, repr=False, eq=False)
class MRF(Score):
    """f = γ'Aγ: twice the number of edges among the selected columns. Self-loops are ignored.

    Parameters
    ----------
    graph
        A NetworkX graph; directions and weights are ignored.
    strength, name
        As for `PathwayCount`. Positive favours neighbours.

    Examples
    --------
    >>> bs.MRF(bs.datasets.sachs()[1], strength=(0, 2))
    MRF(strength=(0, 2))
    """

    graph: nx.Graph[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "graph", _checked_graph(self.graph))

    def _names(self) -> Iterable[Hashable]:
        return self.graph

    def _table(self, row: Lookup, rows: int) -> tuple[Any, Array]:
        table = np.zeros((rows, rows), np.uint8)
        for a, b in ((row(a), row(b)) for a, b in self.graph.edges()):
            if a and b and a != b:
                table[a, b] = table[b, a] = 1
        return "edges", table
