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
    from bayesieve.inference.sampling.conditional import Conditionals

MOST_R_HAT = 1.01
"""The largest R-hat that counts as converged."""

_LARGE_ERROR = 0.05
"""An error above this gives a warning, whatever precision was asked for."""

_LARGE_DOUBT = 0.02
"""The same for the error from a rival's weight, which is a gap and not a standard deviation."""

_OFTEN, _MOST_WATCHED = 0.1, 200
"""A column that some chain holds this often must converge; there are at most this many."""

_DIAGNOSED, _DIAGNOSED_DRAWS = 100, 10**7
"""Beside the watched columns, ArviZ diagnoses the leading ones: this many, or this many draws."""

_CONSTANT = 1e-9
"""Conditional probabilities that vary by less have no ESS or R-hat: it would be the rounding's."""

_BATCHES = 8
"""Per chain, for the columns that ArviZ does not diagnose."""

_RULE_OF_THREE = 3
"""An event that never came in N independent draws has a chance of up to this over N."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Of every column. Those that ArviZ did not diagnose have no ESS or R-hat."""

    pip: Floats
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


def diagnose(subsets: Ints, p: int, conditionals: Conditionals | None = None) -> Diagnosis:
    """From (chains, draws, slots) subsets, whose counts are the estimate unless there is a better.

    ArviZ diagnoses the watched columns, and for counts the leading ones. The rest get a batch-means
    error. What never came in the run may still have a chance of three over the typical ESS, so no
    error is below that share of the most that one draw can change.
    """
    chains, draws = subsets.shape[:2]
    by_chain = np.array([frequencies(chain, p) for chain in subsets])
    counted, peak = by_chain.mean(axis=0), by_chain.max(axis=0)
    pip = counted if conditionals is None else conditionals.pip
    ranked, moved = np.argsort(-pip, kind="stable"), (counted > 0) & (counted < 1)
    often = np.argsort(-peak, kind="stable")[: min(_MOST_WATCHED, np.sum(peak > _OFTEN))]
    watched = np.union1d(ranked[:LEADING], often)
    columns: Ints
    reach: Floats
    if conditionals is None:
        columns = np.union1d(
            watched, ranked[: min(_DIAGNOSED, _DIAGNOSED_DRAWS // subsets[..., 0].size)]
        )
        columns, mcse, reach = columns[moved[columns]], _batch_means_error(subsets, p), np.ones(p)
        series = np.moveaxis(indicators(subsets, columns, p), -1, 0)
    else:
        mcse, reach = conditionals.rough_errors(_BATCHES), conditionals.reach()
        chosen = np.isin(conditionals.leading, watched)
        chosen &= np.ptp(conditionals.series, axis=(1, 2)) > _CONSTANT
        columns, series = conditionals.leading[chosen], conditionals.series[chosen]
    ess, r_hat = np.full((2, p), np.nan)
    for block in blocks(len(columns), chains * draws):
        some = columns[block]
        mcse[some], ess[some], r_hat[some] = _by_arviz(series[block].astype(float, order="C"))
    typical = np.median(ess[columns]) if len(columns) else chains * draws
    mcse = np.maximum(mcse, _RULE_OF_THREE / typical * reach)
    return Diagnosis(pip, mcse, ess, r_hat, moved, watched)


def _by_arviz(series: Floats) -> tuple[Floats, Floats, Floats]:
    """The error, ESS and R-hat of the means of (columns, chains, draws)."""
    from arviz_stats.base import array_stats

    count, chains, draws = series.shape
    halves = series if chains > 1 else series[..., : draws // 2 * 2].reshape(count, 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that are each constant
        ess = array_stats.ess(series, method="mean")
        # It is the mean that must agree. For 0 and 1, this is the rank-normalised R-hat too.
        r_hat = array_stats.rhat(halves, method="split")
    return series.std(axis=(1, 2), ddof=1) / np.sqrt(ess), ess, r_hat


def _batch_means_error(subsets: Ints, p: int) -> Floats:
    length = max(1, subsets.shape[1] // _BATCHES)
    starts = range(0, subsets.shape[1] - length + 1, length)
    seen, errors = np.unique(subsets[subsets >= 0]), np.zeros(p)  # the others never vary
    batches = [frequencies(chain[at : at + length], p)[seen] for chain in subsets for at in starts]
    errors[seen] = np.std(batches, axis=0) / np.sqrt(max(1, len(batches) - 1))
    return errors
