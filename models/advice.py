"""What a model says about its data: input that can be fitted, but is likely a mistake."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, Ints, listing
from bayesieve.models.effects import Factor
from bayesieve.models.knowledge import ScoreTable
from bayesieve.models.priors import EXPECTED_SIZE
from bayesieve.models.projection import Projection, Rows

_POOR_MATCH = 0.2
"""A source that names a smaller share of the columns probably uses other identifiers."""

_SAMPLED_COLUMNS = 500
"""This many evenly spaced columns show a table's scale."""

_FEW_LEVELS = 10
"""Up to this many levels may be studies. More are usually people or places, which do differ."""


class _ScaleLimits(NamedTuple):
    """Beyond which a factor's levels count as measured on different scales."""

    fewest_rows: int  # that a level needs to be judged
    share: float  # of a typical column's variance that lies between levels
    ratio: float  # of two levels' spreads


_STUDIES = _ScaleLimits(fewest_rows=10, share=0.3, ratio=3.0)
_PEOPLE = _ScaleLimits(fewest_rows=30, share=0.9, ratio=10.0)

_FAR = 4.0
"""A row is far if its typical column lies this many standard deviations from the training mean."""
_BEYOND = 3.0
"""A value is far if it lies this many standard deviations outside the training range."""
_STRAYS = 0.05
"""A heavy tail puts up to this share of new values that far, but within the range's own width."""
_MATTERS = 0.1
"""A column moves the predictions if its inclusion probability is at least this."""


def constant_columns(constant: pd.Index, projection: Projection) -> list[str]:
    """Columns that cannot be selected."""
    if not len(constant):
        return []
    why = "constant, or explained by the covariates" if projection.w_mean.size else "constant"
    return [f"These columns are {why}, and get probability 0: {listing(constant)}."]


def poor_matches(scores: Iterable[ScoreTable], p: int) -> list[str]:
    """Sources of knowledge that say little about these columns."""
    messages = []
    for score in scores:
        if score.matched < _POOR_MATCH * p:
            messages.append(
                f"{score.name} matches only {score.matched:,} of the {p:,} columns. "
                "Check that both use the same kind of identifier."
            )
        if score.matched > 1 and not score.table.any():
            messages.append(
                f"{score.name} links no two of the columns, so it has no effect. Was its file "
                "read with the right reader?"
            )
    return messages


def _evenly_spaced(count: int) -> slice:
    return slice(None, None, count // _SAMPLED_COLUMNS + 1)


def other_scales(factor: Factor, training: Rows, projection: Projection) -> list[str]:
    """Levels, such as studies, whose columns were measured on different scales."""
    counts = np.bincount(factor.codes)
    limits = _STUDIES if len(counts) <= _FEW_LEVELS else _PEOPLE
    if len(counts) < 2 or counts.mean() < limits.fewest_rows:  # small groups differ by chance
        return []
    judged = counts >= limits.fewest_rows
    sample = pd.DataFrame(projection.standardised(training, _evenly_spaced(training.X.shape[1])).T)
    by_level = sample.groupby(factor.codes)
    varies = (by_level.max() > by_level.min())[judged]
    # Only a measurement has a scale. A column that is constant within levels describes them.
    measured = (sample.nunique() > 2) & (varies.mean() > 0.5)
    if not measured.any():
        return []
    share = counts @ by_level.mean().loc[:, measured].to_numpy() ** 2 / len(sample)
    spread = by_level.std()[judged].where(varies).loc[:, measured].median(axis=1)
    chance = np.exp(1 / np.sqrt(2 * (counts[judged] - 1)))  # a spread's standard error
    ratio = (spread / chance).max() / (spread * chance).min()
    if np.median(share) < limits.share and ratio < limits.ratio:
        return []
    return [
        f"The levels of {factor.name!r} seem to be measured on different scales: most columns "
        "differ between them in mean or spread, which a random intercept does not correct. If "
        f"that is technical, as between laboratories, pass standardize_within={factor.name}. If "
        "the levels really differ, do not: it would erase those differences."
    ]


def far_from_training(
    new: Rows,
    training: Rows,
    projection: Projection,
    columns: Ints,
    names: pd.Index,
    covariate_names: pd.Index,
    inclusion: Floats | None,
) -> list[str]:
    """New rows, of the training `columns` so named, where a prediction is an extrapolation."""
    remedy = "If the training data were standardised or logged, do the same to the new samples."
    if (far := _far_rows(new, training, projection, columns)).any():
        return [
            f"{far.sum():,} of the {len(far):,} new samples ({listing(new.index[far], 4)}) "
            f"typically lie over {_FAR:.0f} standard deviations from the training data, so their "
            f"predictions are not to be trusted. {remedy}"
        ]
    if inclusion is None:
        # The columns are taken to share the default prior's expected size evenly.
        matters = np.full(len(columns), len(columns) * _MATTERS <= EXPECTED_SIZE)
    else:
        matters = inclusion[columns] >= _MATTERS
    values = np.hstack([new.X[:, matters], new.W])
    known = np.hstack([training.X[:, columns[matters]], training.W])
    sd = np.append(projection.sd[columns[matters]], projection.w_sd)
    outside = np.maximum(values - known.max(axis=0), known.min(axis=0) - values) / sd
    cells = outside > _BEYOND
    cells &= (cells.mean(axis=0) > _STRAYS) | (outside > np.ptp(known, axis=0) / sd)
    if not cells.any():
        return []
    far = cells.any(axis=1)
    checked = [*names[matters], *covariate_names]
    culprits = [checked[at] for at in np.flatnonzero(cells.any(axis=0))]
    return [
        f"In {listing(culprits, 4)}, {far.sum():,} of the {len(far):,} new samples "
        f"({listing(new.index[far], 4)}) lie up to {outside.max():,.0f} standard deviations from "
        f"the training data, so their predictions are not to be trusted. {remedy}"
    ]


def _far_rows(new: Rows, training: Rows, projection: Projection, columns: Ints) -> Array:
    varying = np.flatnonzero(np.isfinite(projection.sd[columns]))
    view = varying[_evenly_spaced(len(varying))]
    if not len(view):
        return np.zeros(len(new.X), bool)
    mean, sd = projection.mean[columns[view]], projection.sd[columns[view]]
    distance, usual = (
        np.median(np.abs(values - mean) / sd, axis=1)
        for values in (new.X[:, view], training.X[:, columns[view]])
    )
    # With heavy tails some training rows are far too. A few like those are no sign of a mistake.
    most_are_far = np.median(distance) > _FAR
    return np.asarray(distance > (_FAR if most_are_far else max(_FAR, 2 * usual.max())))
