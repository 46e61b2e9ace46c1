"""How many subsets a model has to visit, and whether that can be done."""

from math import log10

from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.scores import MAX_COVERED, MAX_TABULATED
from bayesieve.inference.enumeration.subsets import count_subsets
from bayesieve.models.checks import InputError
from bayesieve.models.model import Regression

MOST_KEPT = 2**19
"""Subsets whose integrals are kept in memory."""

MOST_IN_A_CUBE, MOST_BY_SIZE = 2**40, 2**36
"""Subsets with a closed form: a few hours on one core."""

MOST_WITH_PRODUCTS = {2: 2**36, 3: 2**33, 4: 2**30, 5: 2**27, 6: 2**24, 7: 2**21}
"""The same with interactions, by the largest size. Larger ones are all fitted one by one."""


def closed_form(model: Regression) -> bool:
    """Whether the evidence is cheap enough to stream. Otherwise it is integrated, and kept."""
    return model.family.is_conjugate and not model.factors and model.design.terms.is_plain


def visited_sizes(model: Regression) -> range:
    """A tilted prior's total needs the scores even of subsets too large to be independent."""
    return model.subset_prior.sizes if model.scores else model.sizes


def fills_cube(model: Regression, count: int, layout: Layout) -> bool:
    """Whether visiting all 2^p subsets is quicker than picking out these many."""
    return not model.interactions and 2 ** len(model.columns) <= layout.cube_share * count


def _limit(model: Regression, largest: int, count: int) -> int:
    if not closed_form(model):
        return MOST_KEPT
    if model.interactions:
        listed = sorted(MOST_WITH_PRODUCTS)
        return MOST_WITH_PRODUCTS[min(max(largest, listed[0]), listed[-1])]
    return MOST_IN_A_CUBE if fills_cube(model, count, Layout()) else MOST_BY_SIZE


def _largest_cap(model: Regression) -> int:
    p = len(model.columns)
    for cap in range(2, p + 1):
        count = count_subsets(p, range(cap + 1))
        if count > _limit(model, cap, count):
            return cap - 1
    return p


def checked_count(model: Regression) -> int:
    """The number of subsets to visit, if that can be done."""
    sizes = visited_sizes(model)
    count = count_subsets(len(model.columns), sizes)
    if count > (limit := _limit(model, sizes[-1], count)):
        shown = f"{count:,}" if count < 10**21 else f"about 10^{log10(count):.0f}"
        raise InputError(
            f"This model has {shown} subsets, and bs.exact takes at most {limit:,} of its kind. "
            f"Either cap the size in the prior (max_size={_largest_cap(model)} works here), or "
            "use bs.sample."
        )
    for score in model.scores:
        if score.kind == "cover" and score.matched > MAX_TABULATED and sizes[-1] > MAX_COVERED:
            raise InputError(
                f"{score.name} matches {score.matched:,} columns. Above {MAX_TABULATED}, bs.exact "
                f"finds the least cover for at most {MAX_COVERED} of them at a time. Either cap "
                f"the size in the prior (max_size={MAX_COVERED}), or use bs.sample."
            )
    return count
