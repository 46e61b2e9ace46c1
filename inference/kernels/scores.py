"""The knowledge scores of one subset."""

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.cover import GAVE_UP, search_cover
from bayesieve.inference.kernels.types import COVER, EDGES, NO_SCORE, NONE, PriorTables
from bayesieve.models.checks import Array, InputError, Ints

_MOST_WORK = 2_000_000_000
"""Some seconds for one cover. A chain needs thousands, so more patience would not save it."""


@kernel
def smallest_cover(table: Array, index: Ints, subset: Ints) -> int:
    """The fewest pathways that cover the selected members."""
    count, _ = search_cover(table, index, subset, _MOST_WORK)
    if count == GAVE_UP:
        raise InputError(
            "The data ask for a subset so large that PathwayCount cannot find the fewest pathways "
            "that cover it. Give the prior a small max_size, or use PathwayDistance or MRF."
        )
    return count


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
def log_tilt(prior: PriorTables, subset: Ints) -> float:
    """λ f(γ)."""
    return prior.strength * score(prior, subset)


@hot
def tilt(prior: PriorTables, subset: Ints, base: int, option: int) -> float:
    """λ f of the first `base` columns of `subset`, with `option` added."""
    if option == NONE:
        return log_tilt(prior, subset[:base])
    kept, subset[base] = subset[base], option
    value = log_tilt(prior, subset[: base + 1])
    subset[base] = kept
    return value
