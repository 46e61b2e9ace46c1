"""The knowledge scores of one subset."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.cover import GAVE_UP, call_smallest_cover
from bayesieve.inference.kernels.types import (
    COVER,
    EDGES,
    END_TERM,
    FIRST_TERM,
    KIND,
    NONE,
    ROWS,
    START,
    WIDTH,
    PriorTables,
)
from bayesieve.models.checks import Floats, InputError, Ints


@hot
def score_under(prior: PriorTables, source: int, subset: Ints) -> float:
    """f(γ) of one source."""
    layout, index = prior.sources[source], prior.rows[source]
    rows, width = layout[ROWS], layout[WIDTH]
    table = prior.tables[layout[START] : layout[START] + rows * width]
    if layout[KIND] == COVER:
        arguments = table.reshape(rows, width), index, subset
        count = call_smallest_cover(prior.cover.address, arguments)
        if count == GAVE_UP:
            raise InputError(
                "The data ask for a subset so large that PathwayCount cannot find the fewest "
                "pathways that cover it. Give the prior a small max_size, or use PathwayDistance "
                "or MRF."
            )
        return float(max(0.0, count - 1.0))
    total = pairs = 0.0
    for t in range(len(subset)):
        if index[subset[t]]:
            row = table[index[subset[t]] * width :]
            for other in subset[:t]:
                total += row[index[other]]
                pairs += row[index[other]] != 0
    if layout[KIND] == EDGES:
        return 2 * pairs
    return total / pairs - 1 if pairs else 0.0


@hot
def score(prior: PriorTables, subset: Ints) -> float:
    """f(γ) under a prior with one source."""
    return score_under(prior, 0, subset)


@kernel
def every_score(prior: PriorTables, subsets: Ints) -> Floats:
    """(subsets, sources): f(γ) of subsets that are padded at their end."""
    scores = np.empty((len(subsets), len(prior.sources)))
    for number in range(len(subsets)):
        size = 0
        while size < subsets.shape[1] and subsets[number, size] != NONE:
            size += 1
        for source in range(len(prior.sources)):
            scores[number, source] = score_under(prior, source, subsets[number][:size])
    return scores


@hot
def log_tilt(prior: PriorTables, subset: Ints) -> float:
    """The log of the knowledge's factor on the base prior. With one term, it is λ f(γ)."""
    if len(prior.sources) == 0:
        return 0.0
    peak, total = -math.inf, 0.0  # the sum so far is total · exp(peak)
    for source in range(len(prior.sources)):
        value = score_under(prior, source, subset)
        for k in range(prior.sources[source, FIRST_TERM], prior.sources[source, END_TERM]):
            term = prior.terms[k, 0] + prior.terms[k, 1] * value
            if term > peak:
                peak, total = term, total * math.exp(peak - term) + 1
            else:
                total += math.exp(term - peak)
    return peak + math.log(total)


@hot
def tilt(prior: PriorTables, subset: Ints, base: int, option: int) -> float:
    """`log_tilt` of the first `base` columns of `subset`, with `option` added."""
    if option == NONE:
        return log_tilt(prior, subset[:base])
    kept, subset[base] = subset[base], option
    value = log_tilt(prior, subset[: base + 1])
    subset[base] = kept
    return value
