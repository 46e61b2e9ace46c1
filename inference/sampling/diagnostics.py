"""Monte Carlo error and convergence, per column and never per slot, as slots switch labels."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesieve.inference.results.posterior import LEADING
from bayesieve.inference.sampling.rivals import Doubt, doubts
from bayesieve.models.checks import Array, Floats, Ints, listing
from bayesieve.models.projection import blocks

if TYPE_CHECKING:
    from bayesieve.inference.kernels.types import Explanations

MOST_R_HAT = 1.01
"""The largest R-hat that counts as converged."""

_LARGE_ERROR = 0.05
"""An error above this gives a warning, whatever precision was asked for."""

_LARGE_DOUBT = 0.02
"""The same for the error from a rival's weight, which is a gap and not a standard deviation."""

_OFTEN, _MOST_WATCHED = 0.1, 200
"""A column that some chain holds this often must converge; there are at most this many."""

_BATCHES = 8
"""Per chain, for the columns that ArviZ does not diagnose."""

_RULE_OF_THREE = 3
"""An event that never came in N independent draws has a chance of up to this over N."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Of every column. Those that ArviZ did not diagnose have no ESS or R-hat."""

    mcse: Floats
    ess: Floats
    r_hat: Floats
    moved: Array
    watched: Ints  # the columns that must converge
    doubts: tuple[Doubt, ...] = ()

    @property
    def largest_mcse(self) -> float:
        """Among the watched columns."""
        return float(self.mcse[self.watched].max())

    @property
    def largest_r_hat(self) -> float:
        """Among the watched columns."""
        return float(np.nan_to_num(self.r_hat[self.watched], nan=1.0, posinf=np.inf).max())

    def meets(self, precision: float) -> bool:
        """Whether the run may stop."""
        return self.largest_mcse <= precision and self.largest_r_hat <= MOST_R_HAT

    def with_rivals(self, subsets: Ints, found: Explanations) -> Diagnosis:
        """With errors that cover the explanations that the chains entered too seldom."""
        unsettled = doubts(subsets, found, len(self.mcse))
        mcse = np.max([self.mcse, *(doubt.errors for doubt in unsettled)], axis=0)
        watched = np.union1d(self.watched, np.flatnonzero(mcse > self.mcse))
        return replace(self, mcse=mcse, watched=watched, doubts=tuple(unsettled))

    def warnings(self, names: pd.Index) -> list[str]:
        """What to say of rivals whose weights are unknown, and of chains that have not mixed."""
        messages = []
        worst = max(self.doubts, key=lambda doubt: doubt.errors.max(), default=None)
        if worst is not None and worst.errors.max() > _LARGE_DOUBT:
            entered = f"only {worst.entries} times" if worst.entries else "never"
            messages.append(
                f"The data have a rival explanation ({listing(names[worst.columns]) or 'no column'}"
                f") of probability roughly {worst.estimate:.2g}. The chains crossed to it "
                f"{entered}, and it has {worst.share:.1%} of the draws, so do not trust these "
                "probabilities yet. Sample for longer, and tune for longer. If that does not "
                "help, use bs.exact on the columns of both explanations."
            )
        unmixed = (self.r_hat > MOST_R_HAT) | (self.mcse > _LARGE_ERROR)
        bad = replace(self, watched=self.watched[unmixed[self.watched]])
        if len(bad.watched) and not (messages and bad.largest_r_hat <= MOST_R_HAT):
            messages.append(
                f"The chains have not mixed for {listing(names[bad.watched], 5)} (R-hat up to "
                f"{bad.largest_r_hat:.3g}, error up to {bad.largest_mcse:.2g}), so do not trust "
                "these probabilities yet. Sample for longer. If that does not help, lower g or "
                "cap the size: very different subsets may each fit the data almost perfectly."
            )
        return messages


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


def diagnose(subsets: Ints, p: int, leading: int = LEADING) -> Diagnosis:
    """From (chains, draws, slots) subsets.

    ArviZ diagnoses the watched and the `leading` columns. The rest get a batch-means error. No
    error is below three over the typical ESS: a column that seldom changes shows too little of
    its spread.
    """
    from arviz_stats.base import array_stats

    chains, draws = subsets.shape[:2]
    by_chain = np.array([frequencies(chain, p) for chain in subsets])
    pip, peak = frequencies(subsets, p), by_chain.max(axis=0)
    ranked = np.argsort(-pip, kind="stable")
    moved = (pip > 0) & (pip < 1)
    often = np.argsort(-peak, kind="stable")[: min(_MOST_WATCHED, np.sum(peak > _OFTEN))]
    watched = np.union1d(ranked[:LEADING], often)
    columns = np.union1d(watched, ranked[:leading])
    columns = columns[moved[columns]]
    mcse = _batch_means_error(subsets, p)
    ess, r_hat = np.full((2, p), np.nan)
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
    return Diagnosis(np.maximum(mcse, _RULE_OF_THREE / typical), ess, r_hat, moved, watched)


def _batch_means_error(subsets: Ints, p: int) -> Floats:
    length = max(1, subsets.shape[1] // _BATCHES)
    starts = range(0, subsets.shape[1] - length + 1, length)
    batches = [
        frequencies(chain[start : start + length], p) for chain in subsets for start in starts
    ]
    return np.asarray(np.std(batches, axis=0) / np.sqrt(max(1, len(batches) - 1)))
