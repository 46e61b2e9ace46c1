"""The knowledge scores of one subset."""

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.types import COVER, EDGES, NO_SCORE, NONE, PriorTables
from bayesieve.models.checks import Array, Ints

_MOST_BRANCHES = 20_000_000


@kernel
def smallest_cover(table: Array, index: Ints, subset: Ints) -> int:
    """The fewest pathways that cover the selected members, by branch and bound.

    It branches on the pathways of the uncovered member that has fewest. Uncovered members that
    share no pathway need one each, which is the bound.
    """
    members = np.empty(len(subset), np.int64)
    options = np.empty((len(subset), table.shape[1] + 1), np.int64)  # a count, then the pathways
    count = 0
    for column in subset:
        found = 0
        for pathway in range(table.shape[1]):
            options[count, found + 1] = pathway
            found += table[index[column], pathway] != 0
        options[count, 0] = found
        if found:
            place = count
            while place and options[members[place - 1], 0] > found:
                members[place] = members[place - 1]
                place -= 1
            members[place] = count
            count += 1
    holds = np.zeros((table.shape[1], count), np.int64)
    for place in range(count):
        for option in range(options[members[place], 0]):
            holds[options[members[place], option + 1], place] = 1
    covered, claimed = np.zeros(count, np.int64), np.zeros(table.shape[1], np.int64)
    branch, tried = np.empty(count + 1, np.int64), np.zeros(count + 1, np.int64)
    best, depth, entering = count, 0, True
    for visit in range(1, _MOST_BRANCHES):
        if entering:
            needed = 0
            for place in range(count):
                own = options[members[place]]
                apart = not covered[place]
                for option in range(own[0]):
                    apart = apart and claimed[own[option + 1]] != visit
                if apart:
                    if not needed:
                        branch[depth], tried[depth] = members[place], 0
                    needed += 1
                    for option in range(own[0]):
                        claimed[own[option + 1]] = visit
            if not needed:
                best = min(best, depth)
            entering = depth + needed < best
        else:
            entering = tried[depth] < options[branch[depth], 0] and depth + 1 < best
        if entering:
            tried[depth] += 1
        elif depth == 0:
            return best
        else:
            depth -= 1
        pathway, change = options[branch[depth], tried[depth]], 1 if entering else -1
        for place in range(count):
            covered[place] += change * holds[pathway, place]
        depth += entering
    raise ValueError("PathwayCount cannot cover subsets this large. Give the prior a max_size.")


@hot
def score(prior: PriorTables, subset: Ints) -> float:
    """f(γ)."""
    if prior.kind == NO_SCORE:
        return 0.0
    if prior.kind == COVER:
        return max(0.0, smallest_cover(prior.table, prior.row, subset) - 1.0)
    total = pairs = 0.0
    for t in range(len(subset)):
        if prior.row[subset[t]]:
            row = prior.table[prior.row[subset[t]]]
            for other in subset[:t]:
                total += row[prior.row[other]]
                pairs += row[prior.row[other]] != 0
    if prior.kind == EDGES:
        return 2 * pairs
    return total / pairs - 1 if pairs else 0.0


@hot
def tilt(prior: PriorTables, subset: Ints, base: int, option: int) -> float:
    """λ f of the first `base` columns of `subset`, with `option` added."""
    if option == NONE:
        return prior.strength * score(prior, subset[:base])
    kept, subset[base] = subset[base], option
    value = score(prior, subset[: base + 1])
    subset[base] = kept
    return prior.strength * value
