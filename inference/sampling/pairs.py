"""A search, while tuning, for two columns that matter only together.

Two near-twins may explain y by their difference, and two columns by their product, while neither
does alone. Moves of one slot would hardly ever find them. So a chain is moved to the best such
pair, once, if it looks better than where the chain is; the ordinary moves then judge it.
"""

import numpy as np

from bayesieve.inference.kernels.conditionals import nuisance_mean
from bayesieve.inference.kernels.types import State, Target
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.design import blocks, independent

_MOST_FOR_PRODUCTS = 5000
"""The search of all products is quadratic, so it covers no more columns than this."""


def try_a_pair(rng: np.random.Generator, target: Target, state: State) -> None:
    """Put the most promising pair in the subset, if its evidence outweighs its prior cost."""
    prior, subset = target.prior, state.subset[: state.size[0]].copy()
    if prior.largest < 2:
        return
    residual = state.latent - nuisance_mean(target, state)
    basis = independent(target.table[subset])[1]
    residual -= basis @ residual @ basis
    residual /= np.linalg.norm(residual) or 1.0
    found = [_by_difference(rng, target.rough, residual)]
    if 0 < len(target.standardised) <= _MOST_FOR_PRODUCTS:
        found.append(_by_product(target.standardised, residual))
    share, pair = max(found, key=lambda candidate: candidate[0])
    evidence = -0.5 * (len(residual) - len(subset)) * np.log1p(-min(share, 1 - 1e-9))
    cost = np.log1p(state.g[0]) + 2 * np.log(len(target.rough))
    others = subset[~np.isin(subset, pair)]
    new = np.append(pair, rng.permutation(others)[: prior.largest - 2])
    if evidence > cost and len(independent(target.table[new])[0]) == len(new):
        state.subset[: len(new)], state.size[0], state.beta[:] = new, len(new), 0.0


def _by_difference(
    rng: np.random.Generator, design: Floats, residual: Floats
) -> tuple[float, Ints]:
    """The near-twins that explain most beyond the better of the two, and that share."""
    partner, correlation = _near_twins(rng, design)
    own = design @ residual.astype(design.dtype)
    weaker, stronger = np.where(
        np.abs(own) < np.abs(own[partner]), [own, own[partner]], [own[partner], own]
    )
    share = (weaker - correlation * stronger) ** 2 / np.maximum(1 - correlation**2, 1e-5)
    best = int(np.argmax(share))
    return float(share[best]), np.array([best, partner[best]])


def _near_twins(rng: np.random.Generator, design: Floats) -> tuple[Ints, Floats]:
    """Each column's likely nearest neighbour, and their correlation, in time linear in p.

    Near-twins fall on the same side of most random planes, so sorting by side puts them together.
    """
    p, n = design.shape
    sides = design @ rng.standard_normal((n, 64), np.float32) > 0
    partner, distance = np.arange(p), np.full(p, 64)
    for _ in range(16):
        shuffled = sides[:, rng.permutation(64)]
        codes = np.packbits(shuffled ^ shuffled[:, :1], axis=1)  # x and -x are alike
        codes = np.ascontiguousarray(codes).view(">u8")[:, 0]
        order = np.argsort(codes, kind="stable")
        apart = np.bitwise_count(codes[order[1:]] ^ codes[order[:-1]])
        for one, other in ((order[1:], order[:-1]), (order[:-1], order[1:])):
            closer = apart < distance[one]
            partner[one[closer]], distance[one[closer]] = other[closer], apart[closer]
    products = [np.vecdot(design[some], design[partner[some]]) for some in blocks(p, n)]
    return partner, np.concatenate(products)


def _by_product(standardised: Floats, residual: Floats) -> tuple[float, Ints]:
    """The two columns whose product explains most, and that share."""
    best, pair, squares = 0.0, np.arange(2), standardised**2
    for some in blocks(len(standardised), len(standardised)):
        share = (standardised[some] * residual @ standardised.T) ** 2
        share = np.triu(share / np.maximum(squares[some] @ squares.T, 1e-9), some.start + 1)
        row, column = np.unravel_index(np.argmax(share), share.shape)
        if share[row, column] > best:
            best, pair = float(share[row, column]), np.array([some.start + row, column])
    return best, pair
