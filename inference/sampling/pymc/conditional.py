"""The target of a term under any likelihood that is a sum over its rows.

The kernels see n rows of data, and then one row for the prior of each companion. A companion's
coefficient is its distance from an anchor, which follows the chain only while that tunes. Where
other variables keep a companion from acting as the term could, a standard normal variable that
touches nothing takes its place for that draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayesieve.inference.kernels.density import linear_predictor
from bayesieve.inference.kernels.likelihood import FamilyKernel, Functions
from bayesieve.inference.kernels.types import State, Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.pymc.companions import Companion, Companions
from bayesieve.inference.sampling.pymc.dependence import Unsupported, dependents, reads, rebuilt
from bayesieve.inference.sampling.pymc.factors import (
    ETA,
    Factors,
    factors_of,
    log_densities,
)
from bayesieve.inference.sampling.pymc.functions import UNCOMPILED, Point, PointFunction
from bayesieve.inference.sampling.pymc.graph import refusal
from bayesieve.inference.sampling.pymc.loops import Loops, evaluate
from bayesieve.inference.sampling.pymc.rows import Tracer, givens
from bayesieve.inference.sampling.pymc.summands import summands
from bayesieve.inference.sampling.target import term_target
from bayesieve.models.checks import Array, Floats, InputError
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import Term

_MOVABLE = "the companions that can move"
"""The name in a point of 1 for each that can, and 0 for each that cannot."""

_PROBES = 1e-4, 0.01, 0.1, 1.0
"""How far the checks against PyMC's log density move η, in units of the term's scale."""

_AGREEMENT, _ROUNDING = 1e-5, 1e-9
"""They allow this error in a change of the log density, and this share of the density itself."""

_NEGLIGIBLE = 500.0
"""Where both fall by this much there is no mass, and either may overflow before the other."""


class Position(NamedTuple):
    """The model around the term, at one point."""

    family: FamilyKernel
    noise: float  # φ
    columns: Floats  # (k, n + k): of the companions
    anchor: Floats  # (k,)
    distance: Floats  # (k,): of the companions from it
    movable: Array  # (k,) bool

    def target(self, base: Target) -> Target:
        """The term's target here. It writes the companions' columns into the table of `base`."""
        base.table[len(base.table) - len(self.columns) :] = self.columns
        return base._replace(family=self.family)

    def put(self, state: State, rng: np.random.Generator) -> None:
        """Set what it decides of a chain's state."""
        state.noise[0], state.nuisance[:] = self.noise, self.distance
        if not self.movable.all():
            state.nuisance[~self.movable] = rng.standard_normal((~self.movable).sum())


class Conditional:
    """A user's log density, compiled as a function of one term and its companions."""

    def __init__(
        self, term: Term, model: pm.Model, point: Point, options: Mapping[str, Any]
    ) -> None:
        self.term, self.rows = term, len(term.model.X)
        with model:  # where PyMC looks for check_bounds
            try:
                self._compile(factors_of(term, model), model, point, options)
            except Unsupported as reason:
                raise refusal(term, str(reason)) from None

    def _compile(
        self, factors: Factors, model: pm.Model, point: Point, options: Mapping[str, Any]
    ) -> None:
        def is_separable(companion: Companion) -> bool:
            shift = pt.dvector(ETA, shape=(len(companion.places),))
            try:
                _traced(companion.shifted(factors, shift), shift, model, point, [])
            except Unsupported:
                return False
            return True

        whole = log_densities(self.term, model, {self.term.effect: factors.eta})
        self.data = _data([*whole.values(), factors.scale])
        self.companions = Companions(factors, model, point, is_separable, options)
        eta = pt.dvector(ETA, shape=(self.rows + self.companions.count,))
        logs = rebuilt(list(factors.by_name.values()), {factors.slot: factors.predictor})
        logs, start = rebuilt(logs, {factors.eta: eta[: self.rows]}), self.rows
        movable = pt.dvector(_MOVABLE, shape=(self.companions.count,))
        if self.companions.count:
            logs.append((movable - 1) * eta[self.rows :] ** 2 / 2)
        for member in self.companions.members:
            end = start + len(member.places)
            shift = movable[start - self.rows : end - self.rows] * eta[start:end]
            logs, start = logs + member.shifted(factors, shift), end
        point = point | {_MOVABLE: np.ones(self.companions.count)}
        tracer, cells = _traced(logs, eta, model, point, [movable])
        if not any((output["row"] < self.rows).any() for output in cells):
            raise Unsupported("it enters no likelihood")
        loops = Loops(tracer.steps, cells, start)
        self.program, self.numbers = loops.program, loops.data
        self.program.compile()
        for copy in loops.copies:
            copy.write(self.numbers, tracer.values[copy.given])
        copies = [copy for copy in loops.copies if copy.given in tracer.moving]
        moving = list(dict.fromkeys(copy.given for copy in copies))
        self.copies = [(copy, moving.index(copy.given)) for copy in copies]
        self.shapes = [np.shape(tracer.values[given]) for given in moving]
        outputs = rebuilt(moving, {eta: pt.zeros(start)})  # they read at most its shape
        self.givens = PointFunction([*map(pt.as_tensor, outputs), factors.scale], options)
        sources = [factors.eta, *(member.value for member in self.companions.members)]
        changed = [log.sum() for log in whole.values() if reads([log], sources)]
        self.reference = PointFunction([pt.add(0.0, *changed)], UNCOMPILED)

    def base_target(self) -> Target:
        """Without a family, whose address would not survive the way to another process."""
        k = self.companions.count
        target = term_target(self.term.model, None, np.zeros((self.rows, k)))  # type: ignore[arg-type]
        longer = (0, 0), (0, k)
        return target._replace(
            table=np.pad(target.table, longer),
            single=np.pad(target.single, longer),
            offset=np.zeros(self.rows + k),
        )

    def at(self, point: Point, anchor: Floats | None = None) -> Position:
        """It holds until the next call. Without an anchor, that is the point itself."""
        n, address, here = self.rows, self.program.address, self.companions.read(point)
        design, movable = self.companions.design(point)
        anchor = here if anchor is None else np.where(movable, anchor, here)
        *values, scale = self.givens(self.companions.written(point, anchor) | {_MOVABLE: movable})
        if [value.shape for value in values] != self.shapes:
            raise refusal(self.term, "the shape of its likelihood changes from draw to draw")
        for copy, which in self.copies:
            copy.write(self.numbers, values[which])
        noise, lengths = float(scale) ** 2, np.empty(0)
        if len(here):
            # A prior's row is stretched to a curvature of 1/φ, which the proposals can learn.
            units = self.numbers[0, n : n + len(here)]
            units[:] = 1
            curve = evaluate(address, self.numbers, noise, np.zeros(n + len(here)))[2]
            lengths = np.sqrt(curve[n:] * noise)
            units /= lengths
        family = FamilyKernel(
            Functions(address, 0, 0),
            self.numbers,
            parameters=0,
            quadratic=False,
            rough_curvature=True,
        )
        columns = np.hstack([design, np.diag(lengths)])
        return Position(family, noise, columns, anchor, here - anchor, movable)

    def moved(self, point: Point, position: Position, state: State) -> Point:
        """The point with the companions where the chain has left them."""
        distance = np.where(position.movable, state.nuisance, 0.0)
        return self.companions.written(point, position.anchor + distance)

    def with_companions(self, draw: Draws) -> Draws:
        """One draw of the term, with the companions at their anchor."""
        return replace(draw, fixed=np.zeros((1, self.companions.count)))

    def effect(self, point: Point, base: Target, state: State) -> Floats:
        """(n,): the term, where a chain is."""
        alone = state._replace(nuisance=np.zeros_like(state.nuisance))
        return linear_predictor(self.at(point).target(base), alone)[: self.rows]

    def check_data(self) -> None:
        """Refuse to sample once `pm.set_data` has changed what was compiled."""
        for container, compiled in self.data:
            now = container.get_value(borrow=True)
            if now is not compiled and not np.array_equal(now, compiled, equal_nan=True):
                raise InputError(
                    f"{container.name!r} has changed since this step compiled the likelihood. "
                    "Make a new bs.SelectionStep, or leave that to pm.sample."
                )

    def verify(self, point: Point, effect: Floats) -> None:
        """Refuse unless the compiled function and PyMC's log density change alike near here."""
        position, rng = self.at(point), np.random.default_rng(0)
        k, ours, theirs = len(position.anchor), [], []
        for size in (0.0, *_PROBES):
            term = effect + size * np.sqrt(position.noise) * rng.standard_normal(self.rows)
            distance = size * rng.standard_normal(k) * position.movable
            eta = np.append(term, np.zeros(k)) + distance @ position.columns
            ours.append(evaluate(self.program.address, self.numbers, position.noise, eta)[0])
            there = self.companions.written(point, position.anchor + distance) | {ETA: term}
            try:
                theirs.append(float(self.reference(there)[0]))
            except ParameterValueError:
                theirs.append(-np.inf)
        if not _agree(np.array(ours), np.array(theirs)):
            raise refusal(
                self.term,
                "row by row its likelihood differs from PyMC's log density of the whole, as it "
                "may if a parameter is out of range, or if a probability is lost in rounding",
            )


def _agree(ours: Floats, theirs: Floats) -> bool:
    """Up to a constant. If PyMC's first is impossible, it says so itself when sampling starts."""
    if not np.isfinite(theirs[0]):
        return True
    matters = (theirs > theirs[0] - _NEGLIGIBLE) | (ours >= ours[0] - _NEGLIGIBLE)
    ours, theirs = ours[matters], theirs[matters]
    if not np.isfinite([ours, theirs]).all():
        return False
    change = theirs - theirs[0]
    allowed = _AGREEMENT * (1 + np.abs(change)) + _ROUNDING * (abs(theirs[0]) + abs(ours[0]))
    return bool((np.abs(ours - ours[0] - change) <= allowed).all())


def _data(graphs: Sequence[Tensor]) -> list[tuple[Tensor, Array]]:
    """Each `pm.Data` or other shared variable in the graphs, with what it holds."""
    shared = [x for x in ancestors(graphs) if isinstance(x, SharedVariable)]
    if reads(graphs, [x for x in shared if isinstance(x.type, RandomType)]):
        raise Unsupported("the model's log density is itself random, as with pm.Minibatch")
    return [(x, x.get_value(borrow=True)) for x in shared if not isinstance(x.type, RandomType)]


def _traced(
    logs: list[Tensor], eta: Tensor, model: pm.Model, point: Point, moving: list[Tensor]
) -> tuple[Tracer, list[Array]]:
    """The cells that add up to all that η changes of the logs. `moving` joins the variables."""
    parts = summands([log for log in logs if reads([log], [eta])], eta, model.check_bounds)
    needed = givens(parts, eta)
    values = {x: x.data for x in needed if isinstance(x, Constant)}
    others = [x for x in needed if x not in values]
    if others:
        function = PointFunction([pt.as_tensor(x) for x in others], UNCOMPILED)
        values |= zip(others, function(point | {ETA: np.zeros(eta.type.shape)}), strict=True)
    tracer = Tracer(eta, values, dependents(needed, [*model.value_vars, *moving]))
    return tracer, tracer.trace(parts)
