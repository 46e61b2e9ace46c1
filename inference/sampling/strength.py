"""The evidence for each source of knowledge and strength, where enumeration is out of reach.

    p(y | λ) / p(y | 0) = E[exp(λ f) | y, 0] / E[exp(λ f) | 0].

The denominator is the prior's normalising constant. Each expectation comes from chains that walk
a ladder of strengths away from 0, pooled by the weighted-histogram method. An average over the
strengths needs only the denominators: its own chains weigh the data.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesieve.inference.averaging import Average, ScorePrior, average_over
from bayesieve.inference.kernels.scores import every_score
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.running.workers import Map
from bayesieve.inference.sampling import prior_walk
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.histogram import Rung, log_moments, score_distribution
from bayesieve.inference.sampling.prior_walk import DenseSubsets, dense_subsets, searchable
from bayesieve.inference.sampling.run import Problem
from bayesieve.inference.sampling.target import base_prior, terms_of, tilted
from bayesieve.models.checks import Array, Floats
from bayesieve.models.knowledge import ScoreTable, is_given

_TUNE, _BURN, _DRAWS = 200, 40, 400
"""Of a chain that sees the data: once, and then dropped and kept at each strength. More would
steady the curve, but every source and strength pays for them before the first real draw."""

_GRID_POINTS = 201
"""Strengths on an evidence curve."""

_TOWARDS_ZERO = 1e-9
"""A penalty per unit of strength, so that the best of a flat curve is 0."""

_BATCHES = 8
"""Of the prior's draws. Each is left out in turn, to show the error of the constants."""

_CLEAR_GAIN = 0.5
"""Twice the error of a curve. An average loses nothing by ending where the gain is smaller."""


class _Ladder(NamedTuple):
    """One source's strengths, from 0 to `end`."""

    source: int
    end: float
    with_data: bool
    rng: np.random.Generator


def learn(
    problem: Problem,
    averages: bool,
    map_tasks: Map[Problem],
    rng: np.random.Generator,
    show: Callable[[str, float], None],
) -> tuple[tuple[SourceFit, ...], tuple[Floats, ...], Average | None]:
    """The rows of `Posterior.knowledge`, each source's evidence curve, and any average."""
    if not problem.scores:
        return (), (), None
    for score in problem.scores:
        prior_walk.runaway_size(problem.target, score)  # to refuse before any source is walked
    nothing_to_learn = is_given(problem.scores)
    ends = [
        (source, end)
        for source, score in enumerate(problem.scores)
        for end in dict.fromkeys((max(score.bounds[1], 0.0), min(score.bounds[0], 0.0)))
        if end or not any(score.bounds)
    ]
    seeds = rng.spawn(len(ends))
    tasks = [
        _Ladder(source, end, with_data=not nothing_to_learn, rng=seed)
        for (source, end), seed in zip(ends, seeds, strict=True)
    ]
    priors: list[list[Rung]] = [[] for _ in problem.scores]
    posteriors: list[list[Rung]] = [[] for _ in problem.scores]
    show("Weighing the knowledge", 0)
    for done, (prior, posterior) in enumerate(map_tasks(_walk, tasks)):
        priors[tasks[done].source] += prior
        posteriors[tasks[done].source] += posterior
        show("Weighing the knowledge", (done + 1) / len(tasks))

    fits, curves = [], []
    for source, score in enumerate(problem.scores):
        low, high = searchable(score, priors[source])
        grid = np.unique(np.linspace(low, high, _GRID_POINTS))
        evidence = np.full(len(grid), np.nan)
        if not nothing_to_learn:
            dense = dense_subsets(problem.target.prior, score)
            known = (dense.log_prior + np.outer(grid, dense.score)).max(axis=1)
            normaliser = np.maximum(log_moments(priors[source], grid), known)
            evidence = log_moments(posteriors[source], grid) - normaliser
        best = int(np.argmax(evidence - _TOWARDS_ZERO * np.abs(grid)))
        curves.append(np.array([grid, evidence]))
        fits.append(
            SourceFit(
                source=score.name,
                strength=float(grid[best]),
                log_evidence=float(evidence[best]),
                chosen=False,
                matched=score.matched,
                searched_to=high,
                cut_short=bool(grid[best] == high < score.bounds[1]),
            )
        )
    chosen = max(fits, key=lambda fit: fit.log_evidence)
    average = _average(problem, priors) if averages else None
    return tuple(replace(fit, chosen=fit is chosen) for fit in fits), tuple(curves), average


def _average(problem: Problem, priors: list[list[Rung]]) -> Average:
    """The average over the strengths that the prior's chains reached, with its jackknife."""
    base = base_prior(problem.target)
    dense = [dense_subsets(problem.target.prior, score) for score in problem.scores]

    def from_draws(kept: Array) -> Average:
        found = []
        for score, rungs, subsets in zip(problem.scores, priors, dense, strict=True):
            seen = score_distribution([Rung(strength, drawn[kept]) for strength, drawn in rungs])
            found.append(ScorePrior(*_with_dense(seen, subsets), searchable(score, rungs)))
        return average_over(problem.scores, found, base)

    batch = np.arange(prior_walk.DRAWS) * _BATCHES // prior_walk.DRAWS
    jackknife = [from_draws(batch != left_out).log_weight for left_out in range(_BATCHES)]
    return replace(from_draws(np.full(prior_walk.DRAWS, True)), jackknife=np.array(jackknife))


def _with_dense(seen: tuple[Floats, Floats], dense: DenseSubsets) -> tuple[Floats, Floats]:
    """A score's distribution, in which no value is rarer than a dense subset that has it."""
    values, logs = seen
    every, position = np.unique(np.append(values, dense.score), return_inverse=True)
    floored = np.full(len(every), -np.inf)
    np.maximum.at(floored, position, np.append(logs, dense.log_prior))
    return every, floored - logsumexp(floored)


def warnings(sources: tuple[SourceFit, ...], scores: tuple[ScoreTable, ...]) -> list[str]:
    """What to say when the best strength is the last before the prior runs away."""
    return [
        f"The evidence for {fit.source} still rose at strength {fit.strength:g}, beyond "
        "which the prior runs away to huge subsets. To search further, give the prior a "
        "max_size, or a lower one."
        for fit, score in zip(sources, scores, strict=True)
        if fit.chosen and fit.cut_short and _loses_by_the_cut(fit, score)
    ]


def _loses_by_the_cut(fit: SourceFit, score: ScoreTable) -> bool:
    """The best source always does. An average gives little weight to the unexpected sign."""
    is_averaged = fit.probability is not None
    return not is_averaged or (score.expected_sign > 0 and fit.log_evidence > _CLEAR_GAIN)


def _walk(problem: Problem, task: _Ladder) -> tuple[list[Rung], list[Rung]]:
    source, end, with_data, rng = task
    score = problem.scores[source]
    # Where this walk runs away decides the range, and so the prior, which no seed should change.
    fixed_rng = np.random.default_rng([source, end > 0])
    prior = prior_walk.walk(fixed_rng, problem.target, score, end)
    if not with_data:
        return prior, []
    chain, posterior = Chain.start(rng, problem.target, _TUNE), []
    chain.draw_paced(problem.target, problem.settings.moves, _TUNE)
    for strength, _ in prior:
        target = tilted(problem.target, score, strength)
        columns = chain.draw_paced(target, problem.settings.moves, _BURN + _DRAWS).subset[_BURN:]
        subsets = terms_of(target).held(columns)
        scores = every_score(target.prior, np.ascontiguousarray(subsets, np.int64))
        posterior.append(Rung(strength, scores[:, 0]))
    return prior, posterior
