"""Evidence without a closed form: one integral per subset, refined where the mass is."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from bayesieve.inference.averaging import Weighting, weighting_of
from bayesieve.inference.enumeration.evidence.importance import REPLICATES, Importance
from bayesieve.inference.enumeration.evidence.integrator import Integrals, Integrator
from bayesieve.inference.enumeration.evidence.quadrature import Quadrature
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.limits import visited_sizes
from bayesieve.inference.enumeration.revisit import log_knowledge
from bayesieve.inference.enumeration.runner import Arrays, Runner
from bayesieve.inference.enumeration.shards import Enumeration, run_shards
from bayesieve.inference.enumeration.strength import derivatives, learn
from bayesieve.inference.enumeration.subsets import Listed
from bayesieve.inference.enumeration.tally import Tally, log_sum_exp
from bayesieve.inference.results.sources import Tilt
from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.model import Regression

FIRST_POINTS, MOST_POINTS = 16, 2**19
"""Per subset and replicate."""

MOST_NODES = 2**34
"""Of quadrature, over all subsets."""

MOST_WORK = 2**24
"""The most points per replicate in one round, beyond `_FIRST_ROUNDS` times the first round's."""
_FIRST_ROUNDS = 16

_MARGIN = 0.9
"""A round aims at this share of the precision: a little more work, to spare another round."""

_SHORT, _FAR_SHORT = 2.0, 16.0
_GROWTH, _FAST_GROWTH = 4, 8
"""A subset whose points fall short by these ratios gets so many times more. Small steps waste
fewer points, and large ones fewer rounds."""

_BEST_RATE, _HOPELESS = 1.5, 4
"""Variances fall at best as this power of the points. A run is refused if the most points would
still leave this many times the variance that it aims at."""

_FLAT = 1e-12
"""A smaller curvature of the log evidence is rounding."""


@dataclass(frozen=True, eq=False)
class _Task:
    which: Ints
    subsets: Ints
    points: int
    seed: int


def _integrate(integrator: Integrator, task: _Task) -> Integrals:
    rng = np.random.default_rng([task.seed, task.points, task.which[0]])
    return integrator.integrate(task.subsets, task.points, rng)


def _record(state: Arrays, task: _Task, found: Integrals) -> Arrays:
    # In place, for speed. `points` goes last, so a task that is cut short here is done again.
    for name, values in vars(found).items():
        state[name][task.which] = values
    state["points"][task.which] = task.points
    return state


def _round(runner: Runner, integrator: Integrator, subsets: Ints, seed: int) -> None:
    """Bring each subset's `points` up to `wanted`."""
    wanted, tasks = runner.state["wanted"], []
    for points in np.unique(wanted[wanted > runner.state["points"]]).tolist():
        alike = np.flatnonzero((wanted == points) & (runner.state["points"] < points))
        batch = integrator.batch(points)
        parts = np.split(alike, range(batch, len(alike), batch))
        tasks += [_Task(which, subsets[which], points, seed) for which in parts]
    if tasks:
        runner.fold("Integrating", _integrate, integrator, tasks, _record)


def integrate(
    runner: Runner, model: Regression, layout: Layout, precision: float, seed: int
) -> Integrals:
    """The integrals of every subset, in the order of a `Listed` plan."""
    integrator = integrator_for(model)
    held = Listed.of(len(model.columns), visited_sizes(model), layout).rows
    subsets = model.design.terms.columns(held)
    count, width = subsets.shape
    if isinstance(integrator, Quadrature) and count * integrator.nodes > MOST_NODES:
        raise InputError(
            f"This model has {count:,} subsets, and each takes {integrator.nodes:,} nodes of "
            f"quadrature. Either cap the size in the prior, for {MOST_NODES // integrator.nodes:,} "
            "subsets or fewer, or use bs.sample."
        )
    if not runner.state:
        none = Integrals(np.full(count, -np.inf), np.zeros(count), np.zeros((count, 2, width)))
        possible = ((held >= 0).sum(axis=1) <= model.sizes[-1]) & model.design.terms.allows(held)
        possible &= (subsets >= 0).sum(axis=1) <= model.design.most_rank
        wanted = np.where(possible, FIRST_POINTS, 0)
        runner.state = vars(none) | {"points": np.zeros(count, int), "wanted": wanted}
    while True:
        _round(runner, integrator, subsets, seed)
        found = Integrals(**{field.name: runner.state[field.name] for field in fields(Integrals)})
        if not integrator.is_random:
            return found
        enumeration = Enumeration.of(model, layout, found.log_evidence)
        more = _allocation(enumeration, runner.state["points"], found.variance, precision)
        if more is None:
            return found
        runner.state = runner.state | {"wanted": more}


def integrator_for(model: Regression, subsets: Ints | None = None) -> Integrator:
    """What integrates, and draws, the parameters given coded columns: any, or a listed row."""
    return Quadrature(model, subsets) if model.family.is_conjugate else Importance(model)


@dataclass(frozen=True, eq=False)
class ListedPosterior:
    """The posterior over a `Listed` plan, a row to a subset."""

    subsets: Ints
    weights: Floats
    scores: Floats  # under a single source, else 0

    @classmethod
    def of(cls, enumeration: Enumeration, weighting: Weighting) -> ListedPosterior:
        """Under one prior."""
        blocks = [enumeration.plan[number] for number in range(len(enumeration.plan))]
        prior = enumeration.model.subset_prior
        logs = np.hstack(
            [
                enumeration.evidence(b)
                + b.log_prior(prior)
                + log_knowledge(enumeration, weighting, b)
                for b in blocks
            ]
        )[0]
        scores = np.zeros(len(logs))
        if enumeration.scorers and isinstance(weighting, Tilt):
            scorer = enumeration.scorers[weighting.source]
            scores = np.hstack([np.take(*scorer(block)) for block in blocks])[0]
        subsets = np.vstack([block.heads for block in blocks])
        return cls(subsets, np.exp(logs - log_sum_exp(logs)), scores)

    def by_column(self, values: Floats, p: int) -> Floats:
        """The sum of values, per subset or per slot, over the subsets that hold each column."""
        slots = np.broadcast_to(values.reshape(len(values), -1), self.subsets.shape)
        return np.bincount(self.subsets.ravel() + 1, slots.ravel(), p + 1)[1:]

    def errors(self, variance: Floats, p: int, curvature: float) -> Floats:
        """The standard error of each inclusion probability, by the delta method.

        Errors in the evidence also move a fitted strength, the more the flatter its `curvature`.
        """
        pip, parts = self.by_column(self.weights, p), self.weights**2 * variance
        centred = self.scores - self.weights @ self.scores
        drift = -self.by_column(self.weights * centred, p) / curvature
        held = self.by_column(parts, p)
        squares = held * (1 - pip) ** 2 + (parts.sum() - held) * pip**2
        squares += 2 * drift * (self.by_column(parts * centred, p) - pip * (parts @ centred))
        return np.sqrt(np.maximum(squares + drift**2 * (parts @ centred**2), 0))


def fitted_curvature(model: Regression, tallies: Sequence[Tally], weighting: Weighting) -> float:
    """The curvature of the log evidence at a single strength inside its bounds; else -inf."""
    if not model.scores or not isinstance(weighting, Tilt):
        return -np.inf
    low, high = model.scores[weighting.source].bounds
    if not low < weighting.strength < high:
        return -np.inf
    curvature = derivatives(tallies[weighting.source], weighting.strength)[1]
    return curvature if curvature < -_FLAT else -np.inf


def _allocation(
    enumeration: Enumeration, points: Ints, variance: Floats, precision: float
) -> Ints | None:
    """How many points each subset needs next, or None once the precision is reached."""
    model = enumeration.model
    tallies = run_shards(enumeration, range(enumeration.shards))[0]
    sources, average = learn(tallies, model)
    weighting = weighting_of(average, sources)
    listed = ListedPosterior.of(enumeration, weighting)
    curvature = fitted_curvature(model, tallies, weighting)
    pip_error = listed.errors(variance, len(model.columns), curvature).max()
    parts = listed.weights**2 * variance
    error = max(pip_error, np.sqrt(parts.sum()))
    if error <= precision:
        return None
    # Neyman's allocation. Growing by steps lets quasi-Monte Carlo's faster rate show itself, and
    # a floor under each variance keeps an estimate that is low by chance from being trusted.
    typical = np.median((variance * points)[listed.weights > 0])
    floor = typical / points.clip(1) ** 0.5
    spread = listed.weights * np.sqrt(np.maximum(variance * points, floor))
    goal = (_MARGIN * precision / error) ** 2 * parts.sum()
    ideal = spread * spread.sum() / goal
    shortfall = ideal / points.clip(1)
    growth = np.where(shortfall > _FAR_SHORT, _FAST_GROWTH, _GROWTH)
    grown = np.where(shortfall >= min(_SHORT, shortfall.max()), points * growth, points)
    wanted = np.minimum(grown, MOST_POINTS)
    work = wanted[wanted > points].sum()
    hopeless = (parts * (points / MOST_POINTS) ** _BEST_RATE).sum() > _HOPELESS * goal
    if not work or hopeless or work > MOST_WORK + _FIRST_ROUNDS * FIRST_POINTS * len(points):
        raise InputError(
            f"bs.exact cannot reach precision={precision:g} on this model: the standard error is "
            f"{error:.1e} with up to {REPLICATES * points.max():,} points a subset. Many random "
            "effects or nearly separable classes do that. Allow a larger precision=, or use "
            "bs.sample."
        )
    return wanted
