"""Evidence without a closed form: one integral per subset, refined where the mass is."""

from dataclasses import dataclass

import numpy as np

from bayesieve.inference.enumeration.job import Job, run_shards, visited_sizes
from bayesieve.inference.enumeration.probit import REPLICATES, Importance
from bayesieve.inference.enumeration.quadrature import Quadrature
from bayesieve.inference.enumeration.runs import Run, State
from bayesieve.inference.enumeration.strength import Tilt, derivatives, empirical_bayes
from bayesieve.inference.enumeration.subsets import Listed
from bayesieve.inference.enumeration.tally import Tally, log_sum_exp
from bayesieve.models.base import Regression
from bayesieve.models.checks import Floats, InputError, Ints
from bayesieve.models.linear import Linear
from bayesieve.models.probit import ProbitMixed

FIRST_POINTS, MOST_POINTS = 16, 2**19
"""Per subset and replicate."""

MOST_NODES = 2**34
"""Of quadrature, over all subsets."""

MOST_WORK = 2**24
"""The most points per replicate in one round, beyond 16 times the first round's."""


@dataclass(frozen=True, eq=False)
class _Task:
    which: Ints
    subsets: Ints
    points: int
    seed: int


def _integrate(method: Quadrature | Importance, task: _Task) -> dict[str, Floats]:
    if isinstance(method, Quadrature):
        return method.integrate(task.subsets)
    rng = np.random.default_rng([task.seed, task.points, task.which[0]])
    return method.integrate(task.subsets, task.points, rng)


def _record(state: State, task: _Task, found: dict[str, Floats]) -> State:
    # In place, for speed. `points` goes last, so a task that is cut short here is done again.
    for name, values in found.items():
        state[name][task.which] = values
    state["points"][task.which] = task.points
    return state


def _round(run: Run, method: Quadrature | Importance, subsets: Ints, seed: int) -> None:
    """Bring each subset's `points` up to `wanted`."""
    wanted, tasks = run.state["wanted"], []
    for points in np.unique(wanted[wanted > run.state["points"]]).tolist():
        alike = np.flatnonzero((wanted == points) & (run.state["points"] < points))
        step = max(1, 2**19 // method.nodes if isinstance(method, Quadrature) else 2**12 // points)
        parts = np.split(alike, range(step, len(alike), step))
        tasks += [_Task(which, subsets[which], points, seed) for which in parts]
    if tasks:
        run.fold("Integrating", _integrate, method, tasks, _record)


def integrate(run: Run, model: Regression, precision: float, seed: int) -> State:
    """Each subset's log evidence, its variance, and the moments of its coefficients."""
    method = integrator(model)
    subsets = Listed.of(len(model.columns), visited_sizes(model)).rows
    count, width = subsets.shape
    if isinstance(method, Quadrature) and count * method.nodes > MOST_NODES:
        raise InputError(
            f"This model has {count:,} subsets, and each takes {method.nodes:,} nodes of "
            f"quadrature. Either cap the size in the prior, for {MOST_NODES // method.nodes:,} "
            "subsets or fewer, or use bs.sample."
        )
    run.state = run.state or {
        "log_evidence": np.full(count, -np.inf),
        "variance": np.zeros(count),
        "moments": np.zeros((count, 2, width)),
        "points": np.zeros(count, int),
        "wanted": FIRST_POINTS * ((subsets >= 0).sum(axis=1) <= model.sizes[-1]),
    }
    while True:
        _round(run, method, subsets, seed)
        if isinstance(method, Quadrature):
            break
        wanted = _allocation(Job.of(model, run.state), run.state, precision)
        if wanted is None:
            break
        run.state = run.state | {"wanted": wanted}
    return {name: run.state[name] for name in ("log_evidence", "variance", "moments")}


def integrator(model: Regression) -> Quadrature | Importance:
    """What integrates, and draws, the parameters of a model given a subset."""
    if isinstance(model, Linear):
        return Quadrature(model)
    assert isinstance(model, ProbitMixed)
    return Importance(model)


@dataclass(frozen=True, eq=False)
class Listing:
    """The posterior over a `Listed` plan, a row to a subset."""

    subsets: Ints
    weights: Floats
    scores: Floats

    @classmethod
    def of(cls, job: Job, tilt: Tilt) -> "Listing":
        """Under one tilt of the prior."""
        blocks = [job.plan[number] for number in range(len(job.plan))]
        logs = np.hstack([job.evidence(b) + b.log_prior(job.model.subset_prior) for b in blocks])[0]
        scores = np.zeros(len(logs))
        if job.scorers:
            scores = np.hstack([np.take(*job.scorers[tilt.source](block)) for block in blocks])[0]
        logs += tilt.strength * scores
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


def fitted_curvature(model: Regression, tally: Tally, tilt: Tilt) -> float:
    """The curvature of the log evidence at a strength inside its bounds; else -inf."""
    low, high = model.scores[tilt.source].bounds if model.scores else (0.0, 0.0)
    curvature = derivatives(tally, tilt.strength)[1] if low < tilt.strength < high else 0.0
    return curvature if curvature < -1e-12 else -np.inf


def _allocation(job: Job, state: State, precision: float) -> Ints | None:
    """How many points each subset needs next, or None once the precision is reached."""
    model, points, variance = job.model, state["points"], state["variance"]
    tallies = run_shards(job, range(job.shards))[0]
    tilt = empirical_bayes(tallies, model.scores)[0]
    listing = Listing.of(job, tilt)
    curvature = fitted_curvature(model, tallies[tilt.source], tilt)
    pip_error = listing.errors(variance, len(model.columns), curvature).max()
    parts = listing.weights**2 * variance
    error = max(pip_error, np.sqrt(parts.sum()))
    if error <= precision:
        return None
    # Neyman's allocation. Growing by steps lets quasi-Monte Carlo's faster rate show itself, and
    # a floor under each variance keeps an estimate that is low by chance from being trusted.
    typical = np.median((variance * points)[listing.weights > 0])
    spread = listing.weights * np.sqrt(
        np.maximum(variance * points, typical / points.clip(1) ** 0.5)
    )
    goal = (0.9 * precision / error) ** 2 * parts.sum()
    ideal = spread * spread.sum() / goal
    eager = ideal / points.clip(1)
    grown = np.where(eager >= min(2.0, eager.max()), points * np.where(eager > 16, 8, 4), points)
    wanted = np.minimum(grown, MOST_POINTS)
    work = wanted[wanted > points].sum()
    hopeless = (parts * (points / MOST_POINTS) ** 1.5).sum() > 4 * goal
    if not work or hopeless or work > MOST_WORK + 16 * FIRST_POINTS * len(points):
        raise InputError(
            f"bs.exact cannot reach precision={precision:g} on this model: the standard error is "
            f"{error:.1e} with up to {REPLICATES * points.max():,} points a subset. Many random "
            "effects or nearly separable classes do that. Allow a larger precision=, or use "
            "bs.sample."
        )
    return wanted
