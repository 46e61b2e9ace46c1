"""The evidence for each source of knowledge and strength, where enumeration is out of reach.

    p(y | λ) / p(y | 0) = E[exp(λ f) | y, 0] / E[exp(λ f) | 0].

The denominator is the prior's normalising constant. Each expectation comes from chains that walk
a ladder of strengths away from 0, pooled by the weighted-histogram method. An average over the
strengths needs only the denominators: its own chains weigh the data.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from bayesieve.inference.averaging import Average, ScorePrior, average_over, mean_size
from bayesieve.inference.kernels.moves.slots import sample_prior
from bayesieve.inference.kernels.scores import every_score
from bayesieve.inference.kernels.types import PriorTables, Target
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.running.workers import Map
from bayesieve.inference.sampling import tuning
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.cover_cost import CoverSizes
from bayesieve.inference.sampling.run import Problem
from bayesieve.inference.sampling.target import tilted
from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.knowledge import ScoreTable, is_given
from bayesieve.models.priors import SubsetPrior

_TUNE, _BURN, _DRAWS, _PRIOR_DRAWS = 200, 40, 400, 10_000

_UNSEEN = 1e-6
"""The prior probability of sizes that a chain of `_PRIOR_DRAWS` draws is unlikely to visit."""

_BATCHES = 8
"""Of the prior's draws. Each is left out in turn, to show the error of the constants."""

_CLEAR_GAIN = 0.5
"""Twice the error of a curve. An average loses nothing by ending where the gain is smaller."""

type Rungs = list[tuple[float, Floats]]
"""Strengths, each with the scores that were drawn at it."""


def learn(
    problem: Problem,
    averages: bool,
    spread: Map[Problem],
    rng: np.random.Generator,
    show: Callable[[str, float], None],
) -> tuple[tuple[SourceFit, ...], tuple[Floats, ...], Average | None]:
    """The rows of `Posterior.knowledge`, each source's evidence curve, and any average."""
    if not problem.scores:
        return (), (), None
    for score in problem.scores:
        _room(problem.target, score)  # to refuse before any source is walked
    nothing_to_learn = is_given(problem.scores)
    ends = [
        (source, end)
        for source, score in enumerate(problem.scores)
        for end in dict.fromkeys((max(score.bounds[1], 0.0), min(score.bounds[0], 0.0)))
        if end or not any(score.bounds)
    ]
    seeds = rng.spawn(len(ends))
    tasks = [(*end, not nothing_to_learn, seed) for end, seed in zip(ends, seeds, strict=True)]
    priors: list[Rungs] = [[] for _ in problem.scores]
    posteriors: list[Rungs] = [[] for _ in problem.scores]
    show("Weighing the knowledge", 0)
    for done, (prior, posterior) in enumerate(spread(_walk, tasks)):
        priors[ends[done][0]] += prior
        posteriors[ends[done][0]] += posterior
        show("Weighing the knowledge", (done + 1) / len(tasks))

    fits, curves = [], []
    for source, score in enumerate(problem.scores):
        low, high = _searchable(score, priors[source])
        grid = np.unique(np.linspace(low, high, 201))
        evidence = np.full(len(grid), np.nan)
        if not nothing_to_learn:
            cost, edges = _dense_subsets(problem.target.prior, score)
            known = (cost + np.outer(grid, edges)).max(axis=1)
            normaliser = np.maximum(log_moments(priors[source], grid), known)
            evidence = log_moments(posteriors[source], grid) - normaliser
        best = int(np.argmax(evidence - 1e-9 * np.abs(grid)))  # a flat curve gives 0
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


def _average(problem: Problem, priors: list[Rungs]) -> Average:
    """The average over the strengths that the prior's chains reached, with its jackknife."""
    tables = problem.target.prior
    base = SubsetPrior(tables.by_size, tables.by_column)
    dense = [_dense_subsets(tables, score) for score in problem.scores]

    def from_draws(kept: Array) -> Average:
        found = []
        for score, rungs, subsets in zip(problem.scores, priors, dense, strict=True):
            seen = score_distribution([(strength, drawn[kept]) for strength, drawn in rungs])
            found.append(ScorePrior(*_with_dense(seen, subsets), _searchable(score, rungs)))
        return average_over(problem.scores, found, base)

    batch = np.arange(_PRIOR_DRAWS) * _BATCHES // _PRIOR_DRAWS
    jackknife = [from_draws(batch != left_out).log_weight for left_out in range(_BATCHES)]
    return replace(from_draws(np.full(_PRIOR_DRAWS, True)), jackknife=np.array(jackknife))


def _with_dense(seen: tuple[Floats, Floats], dense: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """A score's distribution, in which no value is rarer than a dense subset that has it."""
    (values, logs), (cost, edges) = seen, dense
    every, position = np.unique(np.append(values, edges), return_inverse=True)
    floored = np.full(len(every), -np.inf)
    np.maximum.at(floored, position, np.append(logs, cost))
    return every, floored - logsumexp(floored)


def refuse_runaway(target: Target, score: ScoreTable) -> None:
    """Refuse a fixed strength at which the prior runs away."""
    _searchable(score, _walk_prior(np.random.default_rng(0), target, score, score.bounds[0]))


def _searchable(score: ScoreTable, prior: Rungs) -> tuple[float, float]:
    """The part of the score's range that the prior's chains reached."""
    reached = [strength for strength, _ in prior] or [0.0]
    low, high = max(score.bounds[0], min(reached)), min(score.bounds[1], max(reached))
    if low > high:
        raise InputError(
            f"At strength {score.bounds[0]:g}, {score.name} pulls the prior to subsets far "
            f"larger than the base prior expects. Use a strength of at most {high:.2g}, or give "
            "the prior a max_size, or a lower one."
        )
    return low, high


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


def _ladder(end: float) -> list[float]:
    """Strengths from 0 to `end`; close together at first, where a network prior can tip over."""
    steps = [0, 0.1, 0.2, 0.35, 0.5, 0.75, *np.arange(1, 5, 0.5), *5 * 1.2 ** np.arange(60)]
    return [float(np.copysign(step, end)) for step in steps if step < abs(end)] + [end]


def _walk(
    problem: Problem, task: tuple[int, float, bool, np.random.Generator]
) -> tuple[Rungs, Rungs]:
    source, end, with_data, rng = task
    score = problem.scores[source]
    # Where this walk runs away decides the range, and so the prior, which no seed should change.
    prior = _walk_prior(np.random.default_rng([source, end > 0]), problem.target, score, end)
    if not with_data:
        return prior, []
    chain, posterior = Chain.start(rng, problem.target, _TUNE), []
    chain.draw(problem.target, problem.settings.moves, _TUNE)
    for strength, _ in prior:
        target = tilted(problem.target, score, strength)
        subsets = chain.draw(target, problem.settings.moves, _BURN + _DRAWS).subset[_BURN:]
        scores = every_score(target.prior, np.ascontiguousarray(subsets, np.int64))
        posterior.append((strength, scores[:, 0]))
    return prior, posterior


def _room(target: Target, score: ScoreTable) -> tuple[int, CoverSizes | None]:
    """The size that counts as running away, and the sizes of covers if their cost has set it.

    A capped prior never runs away, unless its covers are too dear at the cap.
    """
    base = SubsetPrior(target.prior.by_size, target.prior.by_column)
    p, cap, mass = len(base.by_column), base.sizes[-1], base.size_probabilities()
    tail = int(np.searchsorted(np.cumsum(mass), 1 - 1e-9))
    room = cap + 1 if cap < p else min(p + 1, max(50, tail, int(2 * mean_size(base)) + 10))
    if score.kind != "cover":
        return room, None
    jumps_to = target.prior.largest if target.saturates else 0
    covers = CoverSizes.of(score, base.by_column, max(min(room, cap), jumps_to))
    if jumps_to > covers.passable:
        raise covers.refusal()
    if cap <= covers.bearable or room <= covers.passable:
        return room, None
    if mass[covers.passable :].sum() > _UNSEEN:
        raise covers.refusal()
    return covers.passable, covers


def _walk_prior(rng: np.random.Generator, target: Target, score: ScoreTable, end: float) -> Rungs:
    """Scores under the prior alone, up to the strength at which it runs away."""
    base = SubsetPrior(target.prior.by_size, target.prior.by_column)
    (room, covers), mean = _room(target, score), mean_size(base)
    cost, edges = (part[room:] for part in _dense_subsets(target.prior, score))
    # Short of where one huge subset outweighs the rest, since its many neighbours add to it.
    tipping = 0.8 * np.min(-cost / np.maximum(edges, 1e-9), initial=np.inf)
    linked = np.sqrt(np.count_nonzero(score.table, axis=1))[score.index] + 1e-9
    share = softmax(base.by_column) + 0.5 * linked / linked.sum()
    proposal = tuning.from_shares(target, share, np.ones(len(share)))
    proposal = proposal._replace(size=mean, vacancies=max(1.0, mean))
    first = base.draw(rng, room - 1)
    subset, size = np.resize(np.append(first, 0), room), len(first)
    moves = 10 if score.kind == "cover" else 40
    rungs: Rungs = []
    for strength in _ladder(min(end, tipping)):
        prior = tilted(target, score, strength).prior._replace(largest=base.sizes[-1])
        values = np.empty(_PRIOR_DRAWS * 11 // 10)
        size = sample_prior(rng, prior, proposal, subset, size, moves, values)
        if size == room:
            if covers and strength <= 0:  # not pulled there: the base prior reaches this size
                raise covers.refusal()
            break
        rungs.append((strength, values[-_PRIOR_DRAWS:]))
    return rungs


def _dense_subsets(prior: PriorTables, score: ScoreTable) -> tuple[Floats, Floats]:
    """The log base prior and the MRF score of a dense subset of each size.

    A chain can sit for ever among sparse subsets while a few dense ones hold the prior's mass.
    These come from dropping the least connected column again and again, and bound the constant.
    """
    if score.kind != "edges":
        return np.full(1, -np.inf), np.zeros(1)
    columns, adjacency = np.flatnonzero(score.index), score.table[1:, 1:]
    degree = adjacency.sum(axis=1, dtype=float)
    lost = np.zeros((2, len(columns) + 1))
    for size in range(len(columns), 0, -1):
        weakest = int(np.argmin(degree))
        lost[:, size] = 2 * degree[weakest], prior.by_column[columns[weakest]]
        degree -= adjacency[weakest]
        degree[weakest] = np.inf
    edges, odds = lost.cumsum(axis=1)
    return prior.by_size[: len(edges)] + odds, edges


def log_moments(rungs: Rungs, grid: Floats) -> Floats:
    """log E[exp(λ f)] at λ = 0's distribution of f, for each λ of `grid`."""
    values, logs = score_distribution(rungs)
    return np.asarray(logsumexp(logs + np.outer(grid, values), axis=1))


def score_distribution(rungs: Rungs) -> tuple[Floats, Floats]:
    """The values of f that were drawn, and the log probability of each at λ = 0."""
    from scipy.optimize import minimize

    strengths = np.array([strength for strength, _ in rungs])
    values, counts = np.unique(np.concatenate([f for _, f in rungs]).round(3), return_counts=True)
    share, tilts = counts / counts.sum(), np.outer(strengths, values)

    def loss(constants: Floats) -> tuple[float, Floats]:
        """The histogram method's convex loss, in each rung's log normalising constant."""
        mixture = logsumexp(tilts - constants[:, None], axis=0)
        slope = 1 / len(rungs) - np.exp(tilts - constants[:, None] - mixture) @ share
        return float(share @ mixture + constants.mean()), slope

    order = np.argsort(strengths)
    means, start = np.array([f.mean() for _, f in rungs])[order], np.zeros(len(rungs))
    start[order[1:]] = np.cumsum(np.diff(strengths[order]) * (means[1:] + means[:-1]) / 2)
    constants = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x
    density = np.log(share) - logsumexp(tilts - constants[:, None], axis=0)
    return values, density - logsumexp(density)
