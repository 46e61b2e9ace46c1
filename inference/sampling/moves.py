"""The two sets of moves, as schedules for the kernels."""

from dataclasses import dataclass
from typing import Literal

from bayesieve.inference.kernels.types import Schedule, Target
from bayesieve.models.checks import InputError, one_of, whole_number


@dataclass(frozen=True)
class PublishedMoves:
    """Baragatti's moves: swap r/2 selected columns for r/2 others, all chosen uniformly.

    They need `FixedSize`, and hardly move among thousands of columns: they are the baseline.

    Parameters
    ----------
    r
        How many indicators change in one proposal; even. By default the slides' 10 from size 30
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


def schedule(moves: Moves, target: Target, loose: float, tuning: bool = False) -> Schedule:
    """The sweep for a posterior in which about `loose` slots are worth refilling."""
    if isinstance(moves, Schedule):
        return moves
    if not isinstance(moves, PublishedMoves):
        one_of("moves", moves, ("default", "published"))
    if moves == "default":
        return _default(target, loose, tuning)
    published = moves if isinstance(moves, PublishedMoves) else PublishedMoves()
    size, p = target.prior.largest, len(target.rough)
    if target.prior.smallest != size:
        raise InputError("The published moves keep the size, so they need prior=bs.FixedSize(...).")
    most = min(size, p - size)
    swap = min(max(1, size // 6), 5, most) if published.r is None else published.r // 2
    if swap > most:
        raise InputError(f"With {size} of {p:,} columns selected, r can be at most {2 * most}.")
    return Schedule(published=published.repeats, swap=swap)


def _default(target: Target, loose: float, tuning: bool) -> Schedule:
    (p, n), moves = target.rough.shape, int(8 + 2 * loose)
    jump = min(1.0, max(0.005, 2e5 / (n**3 + 100 * p))) if target.saturates else 0.0  # by its cost
    if len(target.standardised):  # main effects say too little of products to screen by
        return Schedule(2, collapsed=2 * moves, jump=jump)
    tries = min(32, 2 + p // 16)
    # Among many columns a rival explanation takes long to turn up, so a draw gets more work,
    # and most of all while tuning.
    search = max(2, min(p // 200, 128 // moves))
    sweeps = search if tuning else max(1, search // 3)
    if target.probit:
        return Schedule(sweeps, collapsed=4, joint=moves, hamiltonian=moves // 32 + 1, tries=tries)
    # A column may stand in for a group's effect, which only the joint moves can trade for it.
    # They are costly to set up, so they come seldom and many at a time.
    joint = moves if target.factors.companion.any() else 0
    return Schedule(sweeps, collapsed=moves, joint=joint, joint_chance=0.1, jump=jump, tries=tries)
