"""Learning proposals. It happens during tuning only, so the draws come from one fixed kernel."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from bayesieve.inference.kernels.sweep import survey
from bayesieve.inference.kernels.types import Proposal, State, Target
from bayesieve.models.checks import Floats
from bayesieve.models.priors import SubsetPrior

UPDATES = 20
_MEMORY = 0.85
"""How much of the tallies survives an update, so that the start is forgotten."""


class Tallies(NamedTuple):
    """Decaying sums over the tuning draws. Each array is updated in place."""

    visits: Floats  # (p,): draws that held the column
    promise: Floats  # (p,): its conditional probability in the surveys
    surveyed: Floats  # (3, p): surveys it could enter; its leftover and curvature in them
    weights: Floats  # (n,)
    counts: Floats  # draws, surveys; then draws and Hamiltonian acceptance since the last update

    @classmethod
    def empty(cls, p: int, n: int) -> "Tallies":
        """Before any draw."""
        return cls(np.zeros(p), np.zeros(p), np.zeros((3, p)), np.zeros(n), np.zeros(4))


def from_shares(
    target: Target, share: Floats, attempt: Floats, **learned: Floats | float
) -> Proposal:
    """The proposal that draws each column about in proportion to `share`, and all of them."""
    p, n = target.rough.shape
    tickets = 1 + np.floor(share / share.sum() * max(5 * p, 1000)).astype(np.int64)
    weight = 0.3 if target.probit else 1.0
    return Proposal(
        urn=np.repeat(np.arange(p, dtype=np.int32), tickets),
        bias=target.prior.by_column + np.log(attempt * tickets.sum() / tickets),
        attempt=attempt,
        leftover=np.ones(p),
        curvature=np.full(p, weight),
        weights=np.full(n, weight),
        size=0.0,
        vacancies=1.0,
        step_size=0.3,
        jump_odds=np.empty((0, p)),
        jump_empty=np.empty(0),
    )._replace(**learned)  # type: ignore[arg-type]


def untuned(target: Target, size: int) -> Proposal:
    """Columns in proportion to their prior odds."""
    share = softmax(target.prior.by_column)
    return from_shares(
        target, share, np.ones(len(share)), size=float(size), **_jumps(target, share)
    )


def _jumps(target: Target, pip: Floats) -> dict[str, Floats | float]:
    """Jumps draw columns by `pip`, or by their prior odds at one of many expected sizes."""
    if not target.saturates:
        return {}
    prior, p = target.prior, len(pip)
    mass = SubsetPrior(prior.by_size, prior.by_column).size_probabilities()
    mean = min(float(mass @ np.arange(p + 1)), prior.largest)
    sizes = np.append(np.geomspace(0.5, prior.largest, prior.largest.bit_length() + 1), mean)
    rates = np.vstack([sizes[:, None] * softmax(prior.by_column), pip, pip, pip])
    rates = np.clip(rates, 0.01 / p, 0.95)
    return {"jump_odds": logit(rates), "jump_empty": np.log1p(-rates).sum(axis=1)}


def update(
    rng: np.random.Generator, target: Target, state: State, old: Proposal, tallies: Tallies
) -> Proposal:
    """Survey the columns, and learn from that and from the draws since the last update."""
    visits, promise, surveyed, weights, counts = tallies
    pip, size = visits / counts[0], int(state.size[0])
    learned = _jumps(target, pip)
    if not len(target.standardised) and target.prior.largest:
        place = int(rng.integers(size + (size < target.prior.largest)))
        evidence, leftover, curvature, curve = survey(target, old, state, place)
        if np.isfinite(evidence).any():
            # Flattened, so that the rivals of a clear winner are proposed too.
            odds = evidence + target.prior.by_column
            promise += softmax(odds) + softmax(odds / 2)
        surveyed += np.array([leftover > 0, leftover, curvature])
        weights += curve * state.noise[0]
        counts[1] += 1
        typical = surveyed[1:].sum(axis=1) / max(surveyed[0].sum(), 1e-9) + 1e-9
        # A column that is mostly explained by a selected twin is all new once the twin leaves.
        means = np.maximum(surveyed[1:] / np.maximum(surveyed[0], 1e-9), typical[:, None] / 4)
        means = np.where(surveyed[0] > 0, means, typical[:, None])
        row_weights = weights / counts[1]
        row_weights = 0.95 * row_weights + 0.05 * max(row_weights.mean(), 0.01)
        learned |= {"leftover": means[0], "curvature": means[1], "weights": row_weights}
    attempt = np.clip((1 - pip) / np.maximum(pip, 1e-9), 0.1, 1.0)
    wanted = np.minimum(pip, 1.25 - pip)
    share = 2 * _shares(wanted) + _shares(np.minimum(promise, 0.5))
    acceptance = counts[3] / counts[2]
    step_size = float(np.clip(old.step_size * np.exp(acceptance - 0.75), 0.01, 1.2))
    for tally in (visits, promise, surveyed, weights, counts[:2]):
        tally *= _MEMORY
    counts[2:] = 0
    learned |= {"size": float(pip.sum()), "vacancies": max(1.0, float(pip @ attempt))}
    return from_shares(target, share, attempt, step_size=step_size, **learned)


def _shares(values: Floats) -> Floats:
    return values / total if (total := values.sum()) > 0 else np.full(len(values), 1 / len(values))
