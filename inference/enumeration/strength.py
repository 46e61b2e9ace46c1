"""From the tallies: the best source of knowledge and strength, and the average over them all."""

from collections.abc import Sequence

import numpy as np

from bayesieve.inference.averaging import Average, ScorePrior, Weighting, average_over
from bayesieve.inference.enumeration.tally import Tally, log_sum_exp
from bayesieve.inference.results.sources import SourceFit, with_probabilities
from bayesieve.models.checks import Floats
from bayesieve.models.knowledge import ScoreTable, is_averaged
from bayesieve.models.model import Regression

_GRID_POINTS = 201
"""Strengths that are tried before Newton's method, since the curve may have several peaks."""

_ROUNDING = 1e-12
"""Log evidences that differ by less than this share are level."""

_MOST_STEPS, _CONVERGED = 60, 1e-11
"""Of Newton's method, and the step in the strength at which it stops."""


def log_evidence(tally: Tally, strengths: Floats) -> Floats:
    """log p(y | λ) at each strength: the tilted mass over the tilted prior's own total."""
    if len(tally.values) == 1:  # nothing to tilt, and the base prior's total is 1
        return np.repeat(tally.log_mass, len(strengths))
    tilt = strengths[:, None] * tally.values
    return log_sum_exp(tally.log_mass + tilt) - log_sum_exp(tally.log_prior + tilt)


def derivatives(tally: Tally, strength: float) -> tuple[float, float]:
    """Slope and curvature of the log evidence: the score's mean and variance, less the prior's."""
    logs = np.array([tally.log_mass, tally.log_prior]) + strength * tally.values
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = weights @ tally.values
    variance = (weights * (tally.values - mean[:, None]) ** 2).sum(axis=1)
    return float(mean[0] - mean[1]), float(variance[0] - variance[1])


def best_strength(tally: Tally, bounds: tuple[float, float]) -> float:
    """The maximum within the bounds. Where the score cannot matter, the strength nearest 0."""
    if len(tally.values) == 1 or bounds[0] == bounds[1]:
        return float(np.clip(0.0, *bounds))
    grid = np.linspace(*bounds, _GRID_POINTS)
    curve = log_evidence(tally, grid)
    # The curve may level off to within rounding, and is then followed to its end.
    level = np.flatnonzero(curve >= curve.max() - _ROUNDING * (1 + abs(curve.max())))
    if len(level) == len(grid):
        return float(np.clip(0.0, *bounds))
    best = level[-1] if level[-1] == len(grid) - 1 else level[0]
    if len(level) > 1 and best in (0, len(grid) - 1):
        return float(grid[best])
    low, strength, high = grid[np.clip([best - 1, best, best + 1], 0, len(grid) - 1)]
    for _ in range(_MOST_STEPS):  # Newton's method, kept inside a shrinking bracket
        slope, curvature = derivatives(tally, strength)
        if slope > 0:
            low = strength
        else:
            high = strength
        step = -slope / curvature if curvature < 0 else np.inf
        if min(abs(step), high - low) < _CONVERGED:
            break
        strength = strength + step if low < strength + step < high else (low + high) / 2
    return float(strength)


def learn(
    tallies: Sequence[Tally], model: Regression
) -> tuple[tuple[SourceFit, ...], Average | None]:
    """The rows of `Posterior.knowledge`, and the average if the model's rule asks for one."""
    sources = empirical_bayes(tallies, model.scores)
    if not is_averaged(model.scores, model.knowledge_rule):
        return sources, None
    average = exact_average(tallies, model)
    values = [tally.values for tally in tallies]
    masses = [tally.log_mass for tally in tallies]
    return with_probabilities(sources, average.probabilities(values, masses)), average


def exact_average(tallies: Sequence[Tally], model: Regression) -> Average:
    """The average over the model's sources, their strengths and no knowledge."""
    priors = [
        ScorePrior(tally.values, tally.log_prior, score.bounds)
        for tally, score in zip(tallies, model.scores, strict=True)
    ]
    return average_over(model.scores, priors, model.subset_prior)


def posterior_sums(tallies: Sequence[Tally], weighting: Weighting) -> tuple[float, Floats, Floats]:
    """The log of the weighted mass; and each column's and each size's share of it."""
    used = [tallies[source] for source in weighting.sources]
    factors = np.concatenate(
        [weighting.log_factor(source, tallies[source].values) for source in weighting.sources]
    )
    total = float(log_sum_exp(np.concatenate([tally.log_mass for tally in used]) + factors))
    weights = np.exp(np.concatenate([tally.peak for tally in used]) + factors - total)
    by_column = weights @ np.vstack([tally.by_column for tally in used])
    return total, by_column, weights @ np.vstack([tally.by_size for tally in used])


def empirical_bayes(
    tallies: Sequence[Tally], scores: Sequence[ScoreTable]
) -> tuple[SourceFit, ...]:
    """Each source at its best strength. The best of them is chosen."""
    strengths = [best_strength(tallies[i], score.bounds) for i, score in enumerate(scores)]
    logs = [float(log_evidence(tallies[i], np.array([at]))[0]) for i, at in enumerate(strengths)]
    return tuple(
        SourceFit(
            source=score.name,
            strength=strengths[i],
            log_evidence=logs[i],
            chosen=i == int(np.argmax(logs)),
            matched=score.matched,
        )
        for i, score in enumerate(scores)
    )
