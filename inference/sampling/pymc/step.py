"""The PyMC step method. Importing this module lets a bare `pm.sample()` find it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_value_vars_from_user_vars

from bayesieve.inference.kernels.types import Explanations, Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.moves import Moves, schedule
from bayesieve.inference.sampling.pilot import first_expansion, first_search
from bayesieve.inference.sampling.prior_walk import refuse_runaway
from bayesieve.inference.sampling.pymc.conditional import Conditional
from bayesieve.inference.sampling.pymc.functions import Point
from bayesieve.inference.sampling.pymc.graph import (
    COPIED_MODEL,
    checked_response,
    observation_of,
    warn_of_units,
)
from bayesieve.inference.sampling.pymc.surroundings import Surroundings, base_target, compiled
from bayesieve.inference.sampling.pymc.values import to_draws, to_values
from bayesieve.inference.sampling.tables import Expansion
from bayesieve.inference.sampling.target import tilted, to_target
from bayesieve.models.checks import Floats, InputError, listing
from bayesieve.models.model import Regression
from bayesieve.models.pymc.distributions import G_PRIOR, SUBSET, G
from bayesieve.models.pymc.terms import Term
from bayesieve.models.slabs import LearnedG

_SWEEPS_UNDER_ANY_LIKELIHOOD = 2
"""Times the usual number in a draw, since NUTS and PyMC's bookkeeping cost as much again."""


@dataclass(frozen=True, eq=False)
class _Part:
    """One selection term, with the variables that go with it."""

    term: Term
    target: Target
    names: dict[str, str]  # from a variable's name to its value's, which differs on a log scale
    surroundings: Any  # if β can be integrated out of a user's model: point -> `Surroundings`
    conditional: Conditional | None  # if it cannot
    explanations: Explanations | None  # a term of a user's model searches as it tunes
    expansion: Expansion | None
    default: Point  # where PyMC starts without initvals

    def first_target(self) -> Target:
        """A target on which a chain can start."""
        if self.conditional is None:
            return self.target
        return self.conditional.at(self.default).target(self.target)


@dataclass(kw_only=True)
class SelectionState(StepMethodState):  # type: ignore[misc]
    """All that changes as a chain runs."""

    chains: list[Chain]
    anchors: list[Floats | None]
    last: Point
    tune: bool


class SelectionStep(BlockedStep):  # type: ignore[misc]
    """The step for γ and β, with compiled kernels.

    In `model.to_pymc()` it takes every variable, and gives the draws of `bs.sample`. In your own
    model it takes each `selection` term, and leaves the rest to NUTS. It integrates β out where it
    can, and otherwise compiles your likelihood and moves β with γ.

    Parameters
    ----------
    vars
        The variables to sample; by default all that this step can.
    moves
        As for `bs.sample`.

    Examples
    --------
    >>> import pymc as pm
    >>> X, y, study = bs.datasets.breast_er()
    >>> model = bs.ProbitMixed(X.iloc[:, :20], y, groups=study, prior=bs.FixedSize(3))
    >>> with model.to_pymc():
    ...     step = bs.SelectionStep(moves=bs.PublishedMoves(r=2, repeats=20))
    ...     idata = pm.sample(100, step=step, var_names=["subset"], cores=1, quiet=True)
    >>> idata.posterior["subset"].shape
    (2, 100, 3)
    """

    name = "selection"
    default_tune_steps = 500
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"selected": (np.int64, [])}
    _state_class = SelectionState

    def __init__(
        self,
        vars: Any = None,
        *,
        moves: Moves = "default",
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if any(map(_is_copied, model.free_RVs)):
            raise InputError(COPIED_MODEL)
        mine = [rv for rv in model.free_RVs if hasattr(rv.tag, "term")]
        given = get_value_vars_from_user_vars(mine if vars is None else vars, model)
        chosen = [model.values_to_rvs[value] for value in given]
        terms = dict.fromkeys(rv.tag.term for rv in chosen if rv in mine)
        if not terms or set(chosen) != {rv for rv in mine if rv.tag.term in terms}:
            raise InputError(
                "SelectionStep samples all of a selection term's variables together, and no "
                f"others. In this model they are: {listing(rv.name for rv in mine) or 'none'}."
            )
        self.vars, self.moves, self.tune = given, moves, True
        self.parts = [_part(term, model, initial_point, compile_kwargs or {}) for term in terms]
        for part in self.parts:  # compile, and refuse bad moves, before any worker starts
            target = part.first_target()
            schedule(moves, target, 0)
            Chain.start(np.random.default_rng(0), target, 0).draw(target, moves, 1)
        self.setup_chain(np.random.default_rng(rng), 0, 0)

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        """Ideal for the variables of a selection term, and for copies of them, which it refuses."""
        mine = hasattr(var.tag, "term") or _is_copied(var)
        return Competence.IDEAL if mine else Competence.INCOMPATIBLE

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Start afresh, from a subset drawn from the prior: PyMC does not disperse the starts.

        If the chain has initial values of its own, its first step moves it to them.
        """
        super().setup_chain(rng, tune, draws)
        for part in self.parts:
            part.term.check_training_data()
            if part.conditional is not None:
                part.conditional.check_data()
        pairs = zip(self.parts, rng.spawn(len(self.parts)), strict=True)
        self.chains = [
            Chain.start(own, p.first_target(), tune, p.explanations, p.expansion)
            for p, own in pairs
        ]
        self.anchors: list[Floats | None] = [None] * len(self.parts)
        self.last: Point = {}

    def step(self, point: Point) -> tuple[Point, list[dict[str, int]]]:
        """One draw of each term in turn."""
        point = dict(point)
        for number, (part, chain) in enumerate(zip(self.parts, self.chains, strict=True)):
            if self._was_set(part, point):
                _load(part, chain, point)
            if part.conditional is not None:
                draw, point = self._draw_jointly(number, part.conditional, point)
            elif part.surroundings is None:
                draw = chain.draw(part.target, self.moves, 1)
            else:
                around, slab = Surroundings(*part.surroundings(point)), part.term.model.slab
                g = np.exp(point[part.names[part.term.g.name]]) if slab.is_learned else slab.start
                around.put(chain.state, float(g))
                draw = chain.draw(around.target(part.target), self.moves, 1)
                draw = replace(draw, g=draw.g / around.g_unit)
            values = to_values(part.term, draw)
            values["L"] = chain.state.latent[None].copy()
            for name, value_name in part.names.items():
                value = values[name][0]
                self.last[value_name] = np.asarray(value if name == value_name else np.log(value))
            point |= {name: self.last[name].copy() for name in part.names.values()}
        pairs = zip(self.parts, self.chains, strict=True)
        held = (part.term.model.design.terms.held(chain.subset) for part, chain in pairs)
        return point, [{"selected": sum(map(len, held))}]

    def _draw_jointly(
        self, number: int, conditional: Conditional, point: Point
    ) -> tuple[Draws, Point]:
        """A draw of one term under the likelihood itself, and the point with its companions."""
        part, chain = self.parts[number], self.chains[number]
        if chain.tuned >= chain.tune and self.anchors[number] is None:
            self.anchors[number] = conditional.companions.read(point)
            conditional.verify(point, conditional.effect(point, part.target, chain.state))
        position = conditional.at(point, self.anchors[number])
        position.put(chain.state, chain.rng)
        draw = chain.draw(position.target(part.target), self.moves, 1, _SWEEPS_UNDER_ANY_LIKELIHOOD)
        return draw, conditional.moved(point, position, chain.state)

    def _was_set(self, part: _Part, point: Point) -> bool:
        """Whether the point holds values that came neither from this step nor by default."""
        known = self.last if part.term.subset.name in self.last else part.default
        return not all(np.array_equal(point[name], known[name]) for name in part.names.values())


def _is_copied(variable: Any) -> bool:
    """Whether this is a γ, β or g that has lost its term. PyMC's own steps could not move it."""
    name = getattr(variable.owner.op, "name", None)
    return name in (SUBSET, G_PRIOR, G) and not hasattr(variable.tag, "term")


def _part(term: Term, model: pm.Model, start: Point | None, options: dict[str, Any]) -> _Part:
    term.check_training_data()
    own = [rv for rv in model.free_RVs if getattr(rv.tag, "term", None) is term]
    names = {rv.name: model.rvs_to_values[rv].name for rv in own}
    default = make_initial_point_fn(model=model, overrides=dict.fromkeys(own, "support_point"))(0)
    surroundings = conditional = explanations = expansion = None
    if isinstance(term.model, Regression):
        if term.subset.tag.whole != {*model.basic_RVs, *model.potentials}:
            raise InputError(
                "This model was changed after to_pymc(), and its step would ignore the change. "
                "To add to the model, write it with bs.selection."
            )
        target = to_target(term.model)
    elif (observation := observation_of(term, model)) is not None:
        checked_response(term, observation)
        target = base_target(term, observation)
        surroundings = compiled(observation, model, **options)
    else:
        default |= {name: x for name, x in (start or {}).items() if name not in names.values()}
        conditional = Conditional(term, model, default, options)
        conditional.verify(default, np.zeros(len(term.model.X)))
        warn_of_units(term, model)
        target = conditional.base_target()
    for score in term.model.scores:
        refuse_runaway(target, score)
        target = tilted(target, score, score.bounds[0])
    if isinstance(term.model, Regression):
        explanations = first_search(target)
        expansion = first_expansion(target, explanations)
    return _Part(term, target, names, surroundings, conditional, explanations, expansion, default)


def _load(part: _Part, chain: Chain, point: Point) -> None:
    values = {
        name: np.asarray(point[name] if name == value_name else np.exp(point[value_name]))[None]
        for name, value_name in part.names.items()
    }
    _check_start(part, point)
    draw = to_draws(part.term, values)
    chain.place(draw if part.conditional is None else part.conditional.with_companions(draw))
    if "L" in values:
        chain.state.latent[:] = values["L"][0]


def _check_start(part: _Part, point: Point) -> None:
    """The kernels check nothing, so refuse a point from which they cannot start."""
    for name, value_name in part.names.items():
        shape = part.default[value_name].shape
        if np.shape(point[value_name]) != shape or not np.isfinite(point[value_name]).all():
            raise InputError(
                f"The initial value of {name!r} must have the shape {shape}, and be finite and "
                "inside its prior's range. See the model's initial_point()."
            )
    model, subset = part.term.model, point[part.term.subset.name]
    if isinstance(model.slab, LearnedG):
        log_g = model.slab.table[0]
        if not log_g[0] <= point[part.names[part.term.g.name]] < log_g[-1]:
            raise InputError(
                f"The initial value of {part.term.g.name!r} must lie between "
                f"{np.exp(log_g[0]):.2g} and {np.exp(log_g[-1]):.2g}."
            )
    columns = subset[: (subset != -1).sum()]
    if not model.allows(columns):
        raise InputError(
            f"The initial value of {part.term.subset.name!r} must be the positions of "
            f"{model.sizes[0]} to {model.sizes[-1]} linearly independent columns that the prior "
            "allows, and then -1 in every other slot. A term counts once, and needs all its "
            "columns: see the model's design.coded."
        )


# First, because NUTS also claims to be ideal for β, and the first of equals wins.
STEP_METHODS.insert(0, SelectionStep)
