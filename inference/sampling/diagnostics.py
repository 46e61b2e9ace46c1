"""Monte Carlo error and convergence, per column and never per slot, as slots switch labels."""

import numpy as np

from bayesieve.inference.posterior import LEADING
from bayesieve.models.base import Candidates
from bayesieve.models.checks import Array, Floats, Ints, listing
from bayesieve.models.design import blocks

R_HAT = 1.01
"""The largest R-hat that counts as converged."""

_MOST_WATCHED = 200
_BATCHES = 8


def frequencies(subsets: Ints, p: int) -> Floats:
    """The share of these draws that hold each column."""
    return np.bincount(subsets[subsets >= 0], minlength=p) / np.prod(subsets.shape[:-1])


def indicators(subsets: Ints, columns: Ints, p: int) -> Array:
    """(..., columns): whether each draw holds each of these distinct columns."""
    position = np.full(p + 1, len(columns))
    position[columns] = np.arange(len(columns))
    held = np.zeros((*subsets.shape[:-1], len(columns) + 1), bool)
    np.put_along_axis(held, position[subsets], True, axis=-1)
    return held[..., :-1]


def watched(subsets: Ints, p: int) -> Ints:
    """The columns that must converge: the leading ones, and any that one chain holds often."""
    by_chain = np.array([frequencies(chain, p) for chain in subsets])
    leading = np.argsort(-by_chain.mean(axis=0), kind="stable")[:LEADING]
    peak = by_chain.max(axis=0)
    often = np.argsort(-peak, kind="stable")[: min(_MOST_WATCHED, np.sum(peak > 0.1))]
    return np.union1d(leading, often)


def errors(subsets: Ints, p: int, columns: Ints) -> dict[str, Array]:
    """mcse, ess, r_hat and moved for every column, from (chains, draws, slots) subsets.

    ArviZ diagnoses `columns`. The rest get a batch-means error, and no ESS or R-hat. A column
    that never changed has neither. No error is below three over the typical ESS (the rule of
    three for a count of zero): a column that seldom changes shows too little of its spread.
    """
    from arviz_stats.base import array_stats

    pip, (chains, draws) = frequencies(subsets, p), subsets.shape[:2]
    moved = (pip > 0) & (pip < 1)
    length = max(1, draws // _BATCHES)
    starts = range(0, draws - length + 1, length)
    batches = [
        frequencies(chain[start : start + length], p) for chain in subsets for start in starts
    ]
    mcse = np.std(batches, axis=0) / np.sqrt(max(1, len(batches) - 1))
    ess, r_hat = np.full((2, p), np.nan)
    columns = columns[moved[columns]]
    every = np.moveaxis(indicators(subsets, columns, p), -1, 0)
    for block in blocks(len(columns), chains * draws):
        some, held = columns[block], every[block].astype(float, order="C")
        halves = held if chains > 1 else held[..., : draws // 2 * 2].reshape(len(held), 2, -1)
        with np.errstate(divide="ignore", invalid="ignore"):  # chains that are each constant
            ess[some] = array_stats.ess(held, method="mean")
            # Ranks change nothing for 0/1 draws, so the split R-hat is the rank-normalised one.
            r_hat[some] = array_stats.rhat(halves, method="split")
        mcse[some] = held.std(axis=(1, 2), ddof=1) / np.sqrt(ess[some])
    typical = np.median(ess[columns]) if len(columns) else chains * draws
    return {"mcse": np.maximum(mcse, 3 / typical), "ess": ess, "r_hat": r_hat, "moved": moved}


def worst(found: dict[str, Array], columns: Ints) -> tuple[float, float]:
    """The largest error and R-hat among these columns."""
    r_hat = np.nan_to_num(found["r_hat"][columns], nan=1.0, posinf=np.inf)
    return float(found["mcse"][columns].max()), float(r_hat.max())


def mixing_warnings(model: Candidates, found: dict[str, Array], columns: Ints) -> list[str]:
    """What to say of chains that disagree, or that have too few effective draws."""
    bad = columns[(found["r_hat"][columns] > R_HAT) | (found["mcse"][columns] > 0.05)]
    if not len(bad):
        return []
    mcse, r_hat = worst(found, bad)
    return [
        f"The chains have not mixed for {listing(model.columns[bad], 5)} (R-hat up to "
        f"{r_hat:.3g}, error up to {mcse:.2g}), so do not trust these probabilities yet. Sample "
        "for longer. If that does not help, lower g or cap the size: "
        "very different subsets may each fit the data almost perfectly."
    ]
