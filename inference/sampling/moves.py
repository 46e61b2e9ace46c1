"""The two sets of moves, as schedules for the kernels."""

from dataclasses import dataclass
from typing import Literal

from bayesieve.inference.kernels.types import Schedule, Target
from bayesieve.inference.sampling.target import terms_of
from bayesieve.models.checks import InputError, Ints, one_of, whole_number

_FEWEST_MOVES, _MOVES_PER_SLOT = 8, 2
"""In a sweep: enough to pay for setting it up, and to visit most slots."""

_COLUMNS_PER_SWEEP, _MOST_TUNING_MOVES = 200, 128
"""Among many columns a rival takes long to turn up, so a draw gets more sweeps, up to a limit."""

_TUNING_EFFORT = 3
"""A tuning draw has this many times the sweeps, since it must find what later draws propose."""

_COLUMNS_PER_TRY, _MOST_TRIES = 16, 32
"""Candidates in one screen. About 32 cost as much as the exact evidence that follows."""

_MOST_GAUSSIAN_TRIES = 16
"""Its exact evidence is cheaper, so after tuning a Gaussian screen is shorter."""

_MOVES_GIVEN_A_LATENT = 4
"""Given L a selected column looks far more needed than it is, so these moves achieve little."""

_MOVES_PER_HAMILTONIAN = 32
"""Joint moves between two Hamiltonian steps, which cost about a dozen of them."""

_MOVES_PER_COLLAPSED_FIT, _MOVES_PER_FIT = 2, 8
"""Moves on one slot for each of an interaction with its parents, which fits the subset anew."""

_JOINT_CHANCE = 0.1
"""Where the collapsed moves are exact, the joint ones come seldom: they are costly to set up."""

_RESCALINGS = 2
"""Of each factor's effects with their variance. Each costs about a twentieth of a small sweep."""

_RESCALING_CHANCE = 0.5
"""In a Gaussian sweep, which is cheaper, and needs them only where the variance is near zero."""

_JUMPS = 4
"""Attempts at a time. Between two equal rivals, one in four starts from the right one."""

_REDRAW_BUDGET, _REDRAW_COST_PER_COLUMN, _RAREST_REDRAW = 2e5, 100, 0.005
"""A redraw costs about n³, and so comes in as many sweeps as this many operations pay for."""

_TABLED_TRIES, _TRIES_PER_SLOT = 6, 0.05
"""Options for an open slot. About as many cost as much as opening it."""

_GAUSSIAN_EFFORT = 2
"""A Gaussian sweep has this many times the moves, to pay for its fit and for its diagnosis."""

_ROWS_PER_EFFORT, _MOST_TABLED_EFFORT = 2000, 2
"""The rest of a sweep grows with the rows and tabled moves do not, so there are then more."""

_SCALE_SHARE = 0.2
"""With factors, this share of the tabled moves are steps on g or a variance."""

_EFFECTS_PER_EFFORT, _MOST_EFFORT_FOR_EFFECTS = 20, 16
"""Each draw keeps all random effects. Where they are many, few good draws are better than many."""

_JOINT_CHANCE_WITH_TABLES, _JOINT_WITH_TABLES = 0.2, 16
"""Moves under the likelihood itself remain, for where its expansion misleads: as for a column
that few rows carry."""

_PUBLISHED_SWAP, _SIZE_PER_SWAP = 5, 6
"""Baragatti swaps 5 of 30 columns. Smaller subsets keep that proportion."""


@dataclass(frozen=True)
class PublishedMoves:
    """Baragatti's moves: swap r/2 selected columns for r/2 others, all chosen uniformly.

    They need `FixedSize`, and hardly move among thousands of columns: they are the baseline.

    Parameters
    ----------
    r
        How many indicators change in one proposal; even. By default Baragatti's 10 from size 30
        on, and about a third of the size below that.
    repeats
        Proposals per sweep.

    Examples
    --------
    >>> bs.PublishedMoves(r=2, repeats=100)
    PublishedMoves(r=2, repeats=100)
    """

    r: int | None = None
    repeats: int = 500

    def __post_init__(self) -> None:
        whole_number("repeats", self.repeats, 1)
        if self.r is not None and whole_number("r", self.r, 2) % 2:
            raise InputError(f"r must be even, as half leave and half enter, not {self.r}.")


type Moves = Literal["default", "published"] | PublishedMoves | Schedule
type _Part = bool | None


def schedule(
    moves: Moves, target: Target, size: float, tuning: bool = False, tabled: bool = False
) -> Schedule:
    """The sweep for subsets of about this `size`, with or without `tabled` moves."""
    if isinstance(moves, Schedule):
        return moves if target.family.functions.draw_latent else moves._replace(gibbs=False)
    if not isinstance(moves, PublishedMoves):
        one_of("moves", moves, ("default", "published"))
    if moves == "default":
        plan = _default(target, size, tuning)
        return _with_tables(plan, target, size) if tabled else plan
    published = moves if isinstance(moves, PublishedMoves) else PublishedMoves()
    return _published(published, target)


def _published(published: PublishedMoves, target: Target) -> Schedule:
    size, p = target.prior.largest, target.columns
    if not target.family.functions.draw_latent:
        raise InputError('The published moves need a Gaussian or a probit model. Use "default".')
    if len(target.layout):
        raise InputError('The published moves swap single columns, and not terms. Use "default".')
    if target.prior.smallest != size:
        raise InputError("The published moves keep the size, so they need prior=bs.FixedSize(...).")
    most = min(size, p - size)
    swap = min(max(1, size // _SIZE_PER_SWAP), _PUBLISHED_SWAP, most)
    if published.r is not None:
        swap = published.r // 2
    if swap > most:
        raise InputError(f"With {size} of {p:,} columns selected, r can be at most {2 * most}.")
    return Schedule(published=published.repeats, swap=swap)


def _default(target: Target, size: float, tuning: bool) -> Schedule:
    p, n = len(target.prior.by_column), len(target.offset)
    moves = int(_FEWEST_MOVES + _MOVES_PER_SLOT * size)
    redraw = 0.0
    if target.saturates:
        cost = n**3 + _REDRAW_COST_PER_COLUMN * p
        redraw = min(1.0, max(_RAREST_REDRAW, _REDRAW_BUDGET / cost))
    if len(target.standardised):  # main effects say too little of products to screen by
        return Schedule(sweeps=2, collapsed=2 * moves, redraw=redraw, collapsed_jumps=_JUMPS)
    sweeps = max(1, min(max(2, p // _COLUMNS_PER_SWEEP), _MOST_TUNING_MOVES // moves))
    if not tuning:
        sweeps = max(1, sweeps // _TUNING_EFFORT)
    plan = Schedule(sweeps=sweeps, tries=min(_MOST_TRIES, 2 + p // _COLUMNS_PER_TRY))
    has_parents = bool(terms_of(target).parents.size)
    has_factors = len(target.factors.codes) > 0
    if target.family.quadratic:
        plan = plan._replace(
            tries=plan.tries if tuning else min(plan.tries, _MOST_GAUSSIAN_TRIES),
            collapsed=moves,
            redraw=redraw,
            collapsed_jumps=_JUMPS,
            collapsed_with_parents=has_parents * moves // _MOVES_PER_COLLAPSED_FIT,
        )
        if not has_factors:
            return plan
        if not target.factors.companion.any():
            return plan._replace(rescale=1, joint_chance=_RESCALING_CHANCE)
        # A column may stand in for a group's effect, which only the joint moves can trade for it.
        return plan._replace(
            joint=moves, joint_jumps=_JUMPS, joint_chance=_JOINT_CHANCE, rescale=_RESCALINGS
        )
    has_latent = bool(target.family.functions.draw_latent)
    learns_g = len(target.slab.log_density) > 0
    rescale = 1 if learns_g or not has_latent else 0
    return plan._replace(
        gibbs=has_latent,
        collapsed=_MOVES_GIVEN_A_LATENT,
        joint=moves,
        fitted=moves,
        fitted_with_parents=has_parents * moves // _MOVES_PER_FIT,
        hamiltonian=1 + moves // _MOVES_PER_HAMILTONIAN,
        rescale=_RESCALINGS if has_factors else rescale,
        joint_jumps=_JUMPS,
        jump_every=sweeps,
    )


def _with_tables(plan: Schedule, target: Target, size: float) -> Schedule:
    """The same sweep, with tabled moves in place of those that pass over the rows."""
    plan = plan._replace(tries=int(_TABLED_TRIES + _TRIES_PER_SLOT * size), collapsed_jumps=_JUMPS)
    effects = int(target.factors.effects[-1] - target.factors.effects[0])
    effort = min(_MOST_EFFORT_FOR_EFFECTS, 1 + effects // _EFFECTS_PER_EFFORT)
    plan = plan._replace(scale_share=_SCALE_SHARE if effects else 0.0)
    if target.family.quadratic:
        effort = max(effort, _GAUSSIAN_EFFORT)
        return plan._replace(tabled=effort * plan.collapsed, sweeps=max(1, plan.sweeps // effort))
    effort = max(effort, min(_MOST_TABLED_EFFORT, 1 + len(target.offset) // _ROWS_PER_EFFORT))
    return plan._replace(
        tabled=effort * plan.joint,
        sweeps=1,
        joint_jumps=1,
        collapsed=0,
        joint=min(plan.joint, _JOINT_WITH_TABLES),
        hamiltonian=1,
        joint_chance=_JOINT_CHANCE_WITH_TABLES,
        jump_every=1,
    )


def parts_needed(target: Target, plan: Schedule) -> tuple[Ints | None, _Part, _Part, _Part]:
    """The last arguments of `sweep.advance`."""
    direct = plan.joint or plan.hamiltonian or plan.rescale or plan.fitted or plan.joint_jumps
    direct = direct or plan.fitted_with_parents
    layout = target.layout if len(target.layout) else None
    return layout, plan.gibbs or None, not plan.gibbs or None, bool(direct) or None


def holding_the_subset(plan: Schedule) -> Schedule:
    """The same sweep without its moves on γ."""
    return plan._replace(
        collapsed=0,
        tabled=0,
        redraw=0.0,
        joint=0,
        fitted=0,
        collapsed_jumps=0,
        joint_jumps=0,
        collapsed_with_parents=0,
        fitted_with_parents=0,
    )
