"""Why a column that goes with the response may be improbable: another does its work."""

import numpy as np
import pandas as pd

from bayesieve.inference.results.small_fits import SmallFits
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.model import Candidates

STRONG = 3.0
"""A log Bayes factor from which evidence is usually called strong: the odds rise 20-fold."""

SHARED = "Some columns certainly matter, but no one column is needed: they can replace each other."

_TRIED = 3
"""Of the findings, the most correlated with a column are tried as its stand-in."""

_LEAST_TAKEN = 0.5
"""A stand-in takes at least this share of a column's log Bayes factor. Any real column takes or
adds a little, through the noise that it removes."""

_CERTAIN, _FINEST = 0.01, 1e-3
"""The probability of no signal below which there certainly is one; the least that draws show."""


def explanation(fits: SmallFits, pip: pd.Series, leaders: Ints) -> pd.DataFrame:
    """`Posterior.explain`. `leaders` hold one column for each finding."""
    every, chances = np.arange(len(pip)), pip.to_numpy()
    alone = log_bayes_factors(fits, every)
    stand_in, beside = np.full(len(pip), -1), np.full(len(pip), np.nan)
    correlation = beside.copy()
    replaced = np.flatnonzero((alone > STRONG) & (chances <= 0.5))
    if len(replaced) and len(leaders):
        design = fits.model.design
        likeness = design.spans(replaced).correlations(design.spans(leaders))
        likeness[chances[leaders] < chances[replaced, None]] = -1
        likeness[leaders == replaced[:, None]] = -1
        least = (1 - _LEAST_TAKEN) * alone[replaced]
        for at in np.argsort(-likeness, axis=1, kind="stable").T[:_TRIED]:
            rows = np.flatnonzero(likeness[np.arange(len(at)), at] >= 0)
            left = log_bayes_factors(fits, replaced[rows], leaders[at[rows]])
            is_better = left < least[rows]
            rows = rows[is_better]
            columns, others = replaced[rows], leaders[at[rows]]
            least[rows] = beside[columns] = left[is_better]
            stand_in[columns], correlation[columns] = others, likeness[rows, at[rows]].clip(0, 1)
    names = [*pip.index, None]
    table = {
        "pip": pip,
        "log_bf_alone": np.where(np.isfinite(alone), alone, np.nan),
        "stand_in": pd.Series([names[at] for at in stand_in], pip.index, object),
        "stand_in_pip": np.append(chances, np.nan)[stand_in],
        "correlation": correlation,
        "log_bf_beside": beside,
    }
    return pd.DataFrame(table).sort_values("pip", ascending=False, kind="stable")


def log_bayes_factors(fits: SmallFits, added: Ints, beside: Ints | None = None) -> Floats:
    """Of adding each term to a model with only the terms that it needs, and any one `beside` it."""
    terms = fits.model.design.terms
    others = np.empty((len(added), 0), int) if beside is None else beside[:, None]
    if terms.parents.size:
        needed = terms.parents[np.column_stack([others, added])]
        others = np.hstack([others, *needed.swapaxes(0, 1)])
    with np.errstate(invalid="ignore"):
        return _evidence(fits, np.column_stack([others, added])) - _evidence(fits, others)


def _evidence(fits: SmallFits, subsets: Ints) -> Floats:
    """Of rows of terms in any order, with repeats, and with -1 for none."""
    if not subsets.size:
        return np.zeros(len(subsets))
    subsets = np.sort(subsets, axis=1)
    subsets[:, 1:][np.diff(subsets, axis=1) == 0] = -1
    distinct, back = np.unique(-np.sort(-subsets, axis=1), axis=0, return_inverse=True)
    columns = fits.model.design.terms.columns(distinct)
    widths, found = (columns >= 0).sum(axis=1), np.empty(len(columns))
    for width in np.unique(widths):
        found[widths == width] = fits.log_bayes_factors(columns[widths == width, :width])
    return found[back]


def rules_out_no_column(model: Candidates, posterior: float) -> bool:
    """Whether the data, and not the prior, have left the empty subset so little probability."""
    prior = model.subset_prior.size_probabilities()[0]
    return bool(max(posterior, _FINEST) < min(_CERTAIN, prior * np.exp(-STRONG)))


def some_column_matters(fits: SmallFits, leading: Ints) -> bool:
    """From the Bayes factors of a few columns, whatever the prior on the size.

    Their sum, over the number of all columns, is at most that of one unknown column against none.
    """
    total = np.logaddexp.reduce(np.fmax(log_bayes_factors(fits, leading), -np.inf))
    return bool(total - np.log(len(fits.model.columns)) > -np.log(_CERTAIN))
