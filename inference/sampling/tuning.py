"""Learning proposals. It happens during tuning only, so the draws come from one fixed kernel."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from bayesieve.inference.kernels import laplace
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import Proposal, State, Target
from bayesieve.inference.sampling.blas import one_blas_thread
from bayesieve.inference.sampling.clusters import MOST_LEADERS, clusters_of
from bayesieve.inference.sampling.survey import Survey, survey
from bayesieve.inference.sampling.target import base_prior, terms_of
from bayesieve.models.checks import Floats, Ints

_UPDATES, _SHORTEST_GAUSSIAN_PERIOD = 20, 25
"""How often the proposals are learned while tuning. Each time costs a pass over all columns, which
takes as long as this many Gaussian draws. Other families need every update for their step size."""

_EARLY_LEADERS = 16
"""The clusters that a chain gets before its last update. Each costs a pass over all columns."""

_SURVEYED = 8
"""The most filled slots that one survey opens."""

_MEMORY = 0.85
"""How much of the tallies survives an update, so that the start is forgotten."""

_ENTRIES_PER_COLUMN, _FEWEST_ENTRIES = 5, 1000
"""Of the look-up table, beyond the one that each column has. So a sixth of proposals are blind."""

_LEAST_REFILL = 0.1
"""Even a column that is always in is put up for replacement this often, for its twins' sake."""

_CERTAIN_SHARE = 0.25
"""Such a column is proposed like one of this probability, since it is seldom out to come back."""

_VISITS_OVER_SURVEYS = 2.0
"""How much more the draws count than the surveys in choosing which columns to propose."""

_MOST_CONDITIONAL = 0.5
"""A column's tally of surveys counts up to this, so that a clear winner does not take it all."""

_LEAST_OF_TYPICAL = 0.25
"""A column that a selected twin explains is all new once the twin leaves, so it counts as this."""

_EVEN_WEIGHT, _LEAST_WEIGHT = 0.05, 0.01
"""The share of a row's weight that is the mean's, and its floor: no row's curvature is nothing."""

_ACCEPTANCE = 0.75
"""What the Hamiltonian step size aims at; near the best for a few dozen dimensions."""

_FIRST_STEP, _LEAST_STEP, _LARGEST_STEP = 0.3, 0.01, 1.2
"""In whitened coordinates, where the leapfrog method is unstable from 2 on."""

_LEARNED_REDRAWS = 3
"""Components of a redraw that follow the learned probabilities, beside those of the prior."""

_LEAST_TAKEN, _MOST_TAKEN = 0.01, 0.95
"""A redraw takes a column with a chance between this over p and this, so that it can return."""

_TINY = 1e-9
"""In place of a divisor of 0."""


class Tallies(NamedTuple):
    """Decaying sums over the tuning draws. Each array is updated in place."""

    draws: Floats  # (1,)
    visits: Floats  # (terms,): draws that held the term
    surveys: Floats  # (1,)
    conditional: Floats  # (terms,): its probability in the surveys, given the others
    entered: Floats  # (p,): surveys that the column could enter
    leftover: Floats  # (p,): summed over those
    curvature: Floats  # (p,): likewise
    weights: Floats  # (n,)
    acceptance: Floats  # (2,): since the last update, its sum and the number of draws that had one

    @classmethod
    def empty(cls, target: Target) -> Tallies:
        """Before any draw."""
        (p, n), terms = target.single.shape, len(target.prior.by_column)
        return cls(
            draws=np.zeros(1),
            visits=np.zeros(terms),
            surveys=np.zeros(1),
            conditional=np.zeros(terms, np.float32),
            entered=np.zeros(p, np.float32),
            leftover=np.zeros(p, np.float32),
            curvature=np.zeros(p, np.float32),
            weights=np.zeros(n),
            acceptance=np.zeros(2),
        )


def period(target: Target, tune: int) -> int:
    """The tuning draws between two updates."""
    shortest = min(_SHORTEST_GAUSSIAN_PERIOD, tune // 4) if target.family.quadratic else 0
    return max(1, shortest, math.ceil(tune / _UPDATES))


def from_shares(
    target: Target, share: Floats, refill_chance: Floats, clusters: Ints | None = None
) -> Proposal:
    """The proposal that draws each column about in proportion to `share`, and all of them."""
    p, (columns, n) = len(share), target.single.shape
    spare = max(_ENTRIES_PER_COLUMN * p, _FEWEST_ENTRIES)
    entries = 1 + np.floor(share / share.sum() * spare).astype(np.int64)
    clusters = np.zeros(p, np.int64) if clusters is None else clusters
    order = np.argsort(clusters, kind="stable")
    starts = np.append(0, entries[order].cumsum())
    ends = [starts[clusters[order].searchsorted(clusters, side)] for side in ("left", "right")]
    return Proposal(
        lookup=np.repeat(order.astype(np.int32), entries[order]),
        clusters=np.column_stack(ends).astype(np.int32),
        bias=target.prior.by_column + np.log(refill_chance * entries.sum() / entries),
        refill_chance=refill_chance,
        leftover=np.ones(columns, np.float32),
        curvature=np.ones(columns, np.float32),
        weights=np.ones(n),
        size=0.0,
        vacancies=1.0,
        step_size=_FIRST_STEP,
        redraw_odds=np.empty((0, p)),
        redraw_rows=np.empty(0, np.int64),
        redraw_shifts=np.empty(0),
        redraw_empty=np.empty(0),
    )


def untuned(target: Target, state: State) -> Proposal:
    """Columns in proportion to their prior odds, and the curvature of the fit without any."""
    share = softmax(target.prior.by_column)
    empty = laplace.approximate(target, state, state.subset[:0], state.g[0], np.empty(0))[0]
    weights = evened(empty.curve * state.noise[0])
    proposal = from_shares(target, share, np.ones(len(share)))._replace(
        size=float(len(terms_of(target).held(state.subset[: state.size[0]]))),
        weights=weights,
        curvature=np.full(target.columns, weights.mean(), np.float32),
    )
    return _with_redraws(target, proposal, share)


def evened(weights: Floats) -> Floats:
    """The rows' curvatures, with none of them nothing."""
    return (1 - _EVEN_WEIGHT) * weights + _EVEN_WEIGHT * max(float(weights.mean()), _LEAST_WEIGHT)


def _with_redraws(target: Target, proposal: Proposal, pip: Floats) -> Proposal:
    """Redraws take columns by `pip`, or by their prior odds at one of many expected sizes."""
    if not target.saturates:
        return proposal
    prior, p = target.prior, len(pip)
    mean = min(base_prior(target).mean_size(), prior.largest)
    doublings = np.geomspace(0.5, prior.largest, prior.largest.bit_length() + 1)
    rates = np.append(doublings, mean) / p

    def log_odds(rates: Floats) -> Floats:
        return np.asarray(logit(np.clip(rates, _LEAST_TAKEN / p, _MOST_TAKEN)))

    by_prior = np.log(np.maximum(p * softmax(prior.by_column), _LEAST_TAKEN))
    odds = np.array([by_prior, log_odds(pip)])
    rows = np.repeat([0, 1], [len(rates), _LEARNED_REDRAWS])
    shifts = np.append(log_odds(rates), np.zeros(_LEARNED_REDRAWS))
    empty = [
        -np.log1p(np.exp(odds[row] + shift)).sum() for row, shift in zip(rows, shifts, strict=True)
    ]
    return proposal._replace(
        redraw_odds=odds, redraw_rows=rows, redraw_shifts=shifts, redraw_empty=np.array(empty)
    )


def update(
    rng: np.random.Generator,
    target: Target,
    state: State,
    old: Proposal,
    tallies: Tallies,
    tables: Tables | None,
    is_last: bool,
) -> Proposal:
    """Survey the columns, and learn from that and from the draws since the last update."""
    can_survey = not len(target.standardised) and target.prior.largest > 0
    if can_survey:
        with one_blas_thread():
            _survey(rng, target, state, old, tallies, tables)
    pip = tallies.visits / tallies.draws
    refill_chance = np.clip((1 - pip) / np.maximum(pip, _TINY), _LEAST_REFILL, 1.0)
    share = _VISITS_OVER_SURVEYS * _shares(np.minimum(pip, 1 + _CERTAIN_SHARE - pip))
    share += _shares(np.minimum(tallies.conditional, _MOST_CONDITIONAL, dtype=float))
    accepted, tried = tallies.acceptance
    step_size = old.step_size * np.exp(accepted / tried - _ACCEPTANCE if tried else 0)
    with one_blas_thread():
        clusters = clusters_of(target, tables, pip, MOST_LEADERS if is_last else _EARLY_LEADERS)
    new = from_shares(target, share, refill_chance, clusters)._replace(
        size=float(pip.sum()),
        vacancies=max(1.0, float(pip @ refill_chance)),
        step_size=float(np.clip(step_size, _LEAST_STEP, _LARGEST_STEP)),
    )
    if can_survey:
        new = new._replace(
            leftover=_by_column(tallies.leftover, tallies.entered),
            curvature=_by_column(tallies.curvature, tallies.entered),
            weights=evened(tallies.weights / tallies.surveys),
        )
    for tally in tallies:
        tally *= _MEMORY
    tallies.acceptance[:] = 0
    return _with_redraws(target, new, pip)


def _survey(
    rng: np.random.Generator,
    target: Target,
    state: State,
    old: Proposal,
    tallies: Tallies,
    tables: Tables | None,
) -> None:
    size = len(terms_of(target).held(state.subset[: state.size[0]]))
    has_room = size < target.prior.largest
    if len(target.layout):
        found = _survey_terms(target, old, state, int(rng.integers(size + has_room)))
    else:
        found = survey(target, old.weights, state, rng.permutation(size)[:_SURVEYED], tables)
        found = found._replace(evidence=found.evidence[int(not has_room) :])
    slots = [slot for slot in found.evidence if np.isfinite(slot).any()]
    total = np.zeros(len(tallies.conditional))
    for slot in slots:  # also flattened, so that the rivals of a clear winner are proposed too
        flattened = softmax((slot + target.prior.by_column) / 2)
        total += flattened**2 / (flattened**2).sum() + flattened
    tallies.conditional[:] += total / max(len(slots), 1)
    tallies.entered[:] += found.leftover > 0
    tallies.leftover[:] += found.leftover
    tallies.curvature[:] += found.curvature
    tallies.weights[:] += found.weights * state.noise[0]
    tallies.surveys[:] += 1


def _survey_terms(target: Target, proposal: Proposal, state: State, slot: int) -> Survey:
    """`survey` with a term's slot open, and with its evidence by term."""
    terms, size = terms_of(target), int(state.size[0])
    columns = state.subset[:size]
    stays = ~np.isin(terms.owners(columns), terms.held(columns)[slot : slot + 1])
    order, kept = np.argsort(~stays, kind="stable"), int(stays.sum())
    order = np.append(order, np.arange(size, len(state.subset)))
    base = state._replace(subset=state.subset[order], beta=state.beta[order], size=np.array([kept]))
    found = survey(target, proposal.weights, base, order[:0], None)
    # A selected column was measured beside the rest of its term, which the screen leaves out.
    wide = columns[stays & (terms.widths(terms.owners(columns)) > 1)]
    found.leftover[wide] = found.curvature[wide] = 0
    return found._replace(evidence=terms.summed(found.evidence[0])[None])


def _by_column(sums: Floats, counts: Floats) -> Floats:
    """Each column's mean, or the typical one for a column that no survey could enter."""
    typical = float(sums.sum()) / max(float(counts.sum()), _TINY) + _TINY
    means = np.maximum(sums / np.maximum(counts, _TINY), _LEAST_OF_TYPICAL * typical)
    return np.where(counts > 0, means, typical).astype(np.float32)


def _shares(values: Floats) -> Floats:
    total = values.sum()
    return values / total if total > 0 else np.full(len(values), 1 / len(values))
