"""The fewest pathways that cover a subset: exact set cover, by reduction and branch and bound.

The selected members and the pathways that hold two or more of them are the nodes of a bipartite
graph. Any member can also be covered alone, for one pathway. A state of the search says which
nodes are `alive`: the members still to cover, and the pathways still on offer.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesieve.inference.kernels.compile import callback, caller, hot, kernel
from bayesieve.models.checks import Array, Floats, Ints

GAVE_UP = -1
"""In place of a count: the search ran out of work."""

_MOST_WORK = 2_000_000_000
"""Some seconds for one cover. A chain needs thousands, so more patience would not save it."""

_ROUNDING = 1e-9

_SIGNATURE = numba.int64(numba.uint8[:, ::1], numba.int64[::1], numba.int64[::1])
call_smallest_cover = caller(_SIGNATURE)


class CoverFunction(NamedTuple):
    """Where `call_smallest_cover` finds the search; 0 for a prior that does not need it."""

    address: int

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process."""
        return cover_function, (bool(self.address),)


def cover_function(is_needed: bool) -> CoverFunction:
    """Compile the search if it is needed, or load it from the cache."""
    return CoverFunction(_compiled().address if is_needed else 0)


@cache
def _compiled() -> Any:
    return callback(_smallest_cover, _SIGNATURE, allocates=True)


def _smallest_cover(table: Array, index: Ints, subset: Ints) -> int:
    return search_cover(table, index, subset, _MOST_WORK)[0]


class Overlaps(NamedTuple):
    """The graph. Its first `members` nodes are the members, and the rest are the pathways."""

    members: int
    holds: Array  # (pathways, members): 1 for a link
    counts: Ints  # (nodes,): how many neighbours each has
    links: Ints  # (nodes, room): each row starts with the node's neighbours


@kernel
def search_cover(table: Array, index: Ints, subset: Ints, most_work: int) -> tuple[int, int]:
    """The size of the least cover, or GAVE_UP, and the work done: links times states visited.

    `table` and `index` are those of a `ScoreTable`. Columns in no pathway need no cover.
    """
    graph = _overlaps(table, index, subset)
    alive = np.ones(len(graph.counts), np.bool_)
    count, work = _reduce(graph, alive), int(graph.counts.sum())
    for member in range(graph.members):
        if alive[member]:
            part = _take_component(graph, alive, member)
            needed, spent = _branch_and_bound(graph, part, most_work - work)
            if needed == GAVE_UP:
                return GAVE_UP, work + spent
            count, work = count + needed, work + spent
    return count, work


@kernel
def _overlaps(table: Array, index: Ints, subset: Ints) -> Overlaps:
    rows, held = np.empty(len(subset), np.int64), np.zeros(table.shape[1], np.int32)
    members = 0
    for column in subset:
        row, in_any = table[index[column]], False
        for pathway in range(len(row)):
            held[pathway] += row[pathway]
            in_any |= row[pathway] != 0
        if in_any:
            rows[members] = index[column]
            members += 1
    shared, pathways = np.empty(len(held), np.int64), 0
    for pathway in range(len(held)):
        if held[pathway] > 1:
            shared[pathways] = pathway
            pathways += 1

    holds, counts = np.empty((pathways, members), np.uint8), np.zeros(members + pathways, np.int64)
    links = np.empty((len(counts), max(members, pathways)), np.int64)
    for member in range(members):
        row = table[rows[member]]
        for pathway in range(pathways):
            holds[pathway, member] = row[shared[pathway]]
            if holds[pathway, member]:
                node = members + pathway
                links[member, counts[member]], links[node, counts[node]] = node, member
                counts[member] += 1
                counts[node] += 1
    return Overlaps(members, holds, counts, links)


@hot
def _degree(graph: Overlaps, alive: Array, node: int) -> tuple[int, int]:
    """How many of a node's neighbours are alive, and the last of them."""
    count = last = 0
    for other in graph.links[node, : graph.counts[node]]:
        count += alive[other]
        last = other if alive[other] else last
    return count, last


@hot
def _within(graph: Overlaps, alive: Array, node: int, wider: int) -> bool:
    """Whether each living neighbour of `node` is a neighbour of `wider`, of the same kind."""
    for other in graph.links[node, : graph.counts[node]]:
        if alive[other] and not graph.holds[max(other, wider) - graph.members, min(other, wider)]:
            return False
    return True


@hot
def _choose(graph: Overlaps, alive: Array, pathway: int) -> None:
    alive[pathway] = False
    for member in graph.links[pathway, : graph.counts[pathway]]:
        alive[member] = False


@hot
def _reduce(graph: Overlaps, alive: Array) -> int:
    """Make every choice that loses nothing, and return how many pathways that took."""
    taken, changed = 0, True
    while changed:
        changed = False
        for node in range(len(alive)):
            if not alive[node]:
                continue
            is_member = node < graph.members
            degree, last = _degree(graph, alive, node)
            if degree <= 1:  # a member with no choice, or a pathway that saves nothing
                alive[node], changed = False, True
                taken += is_member
                if is_member and degree:
                    _choose(graph, alive, last)
                continue
            for wider in graph.links[last, : graph.counts[last]]:
                if alive[wider] and wider != node and _within(graph, alive, node, wider):
                    # A wider member is covered whenever this one is; a wider pathway does more.
                    alive[wider if is_member else node], changed = False, True
                    if not is_member:
                        break
    return taken


@kernel
def _take_component(graph: Overlaps, alive: Array, first: int) -> Array:
    """Move the nodes that are connected with `first` out of `alive`, to a state of their own."""
    part, waiting = np.zeros(len(alive), np.bool_), np.empty(len(alive), np.int64)
    alive[first], part[first], waiting[0], count = False, True, first, 1
    while count:
        count -= 1
        node = waiting[count]
        for other in graph.links[node, : graph.counts[node]]:
            if alive[other]:
                alive[other], part[other], waiting[count] = False, True, other
                count += 1
    return part


@hot
def _lower_bound(graph: Overlaps, alive: Array, degrees: Ints, slack: Floats) -> int:
    """Give the members prices that add up to at most 1 in any pathway: a cover costs their sum.

    Each starts at its share of its largest pathway, and then takes what its pathways have left.
    """
    total = 0.0
    for node in range(len(slack)):
        slack[node] = 1.0
    for first_round in (True, False):
        for member in range(graph.members):
            if not alive[member]:
                continue
            price = 1.0
            for pathway in graph.links[member, : graph.counts[member]]:
                if alive[pathway]:
                    price = min(price, 1 / degrees[pathway] if first_round else slack[pathway])
            for pathway in graph.links[member, : graph.counts[member]]:
                slack[pathway] -= price
            total += price
    return math.ceil(total - _ROUNDING)


@hot
def _branching_pathway(graph: Overlaps, alive: Array, degrees: Ints) -> int:
    """The largest pathway of the member that has fewest."""
    member = pathway = -1
    for other in range(graph.members):
        if alive[other] and (member < 0 or degrees[other] < degrees[member]):
            member = other
    for other in graph.links[member, : graph.counts[member]]:
        if alive[other] and (pathway < 0 or degrees[other] > degrees[pathway]):
            pathway = other
    return pathway


@kernel
def _branch_and_bound(graph: Overlaps, start: Array, most_work: int) -> tuple[int, int]:
    """Depth first: with one pathway in the cover, and then without it."""
    nodes = len(start)
    states = np.empty((graph.members + 1, nodes), np.bool_)
    taken = np.zeros(graph.members + 1, np.int64)
    degrees, slack = np.empty(nodes, np.int64), np.empty(nodes)
    _copy(start, states[0])
    links = int(graph.counts.sum())
    best, depth, work = graph.members, 0, 0
    while depth >= 0:
        work += links
        if work > most_work:
            return GAVE_UP, work
        alive = states[depth]
        taken[depth] += _reduce(graph, alive)
        for node in range(nodes):
            degrees[node] = _degree(graph, alive, node)[0] if alive[node] else 0
        needed = _lower_bound(graph, alive, degrees, slack)
        if not needed:
            best = min(best, taken[depth])
        if taken[depth] + needed >= best:
            depth -= 1
            continue
        pathway = _branching_pathway(graph, alive, degrees)
        alive[pathway] = False
        depth += 1
        _copy(alive, states[depth])
        _choose(graph, states[depth], pathway)
        taken[depth] = taken[depth - 1] + 1
    return best, work


@hot
def _copy(source: Array, target: Array) -> None:
    """As a loop, since an assignment to a slice takes numba seconds to compile."""
    for node in range(len(source)):
        target[node] = source[node]
