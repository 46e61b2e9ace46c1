"""The pass over all columns from which proposals are learned."""

import math
from typing import NamedTuple

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.moves import joint
from bayesieve.inference.kernels.types import Proposal, State, Target
from bayesieve.models.checks import Floats


class Survey(NamedTuple):
    """Every column, tried in one open slot."""

    evidence: Floats  # (p,): its approximate log Bayes factor; -inf if it cannot enter
    leftover: Floats  # (p,): as in `Proposal`; 0 if it is dependent
    curvature: Floats  # (p,): likewise
    weights: Floats  # (n,): each row's curvature


@kernel
def survey(target: Target, proposal: Proposal, state: State, place: int) -> Survey:
    """Open one slot, and try every column in it. The state is left as it was."""
    k, p, noise = len(target.companions), target.columns, state.noise[0]
    room = k + len(state.subset)
    work = joint.enter(target, proposal, state, np.empty((room, room)), np.empty((room, room)))
    joint.likelihood_at(target, state, work.here)
    evidence, leftover, curvature = np.full(p, -np.inf), np.zeros(p), np.zeros(p)
    for _ in range(state.size[0]):  # each selected column in turn comes last, beside the others
        last, _ = joint.vacate(target, state, work, 0)
        leftover[work.rows[last]] = work.gram[last - k, last - k] ** 2
        curvature[work.rows[last]] = work.metric[last, last] ** 2 * noise
    last, _ = joint.vacate(target, state, work, place)
    joint.prepare_screen(target, proposal, state, work, last)
    for j in range(p):
        if joint.put(target, proposal, state, work, last, j):
            leftover[j] = work.gram[last - k, last - k] ** 2
            curvature[j] = work.metric[last, last] ** 2 * noise
            fit = linalg.dot(target.single[j], work.screen_residual) ** 2 / curvature[j]
            evidence[j] = 0.5 * (fit + math.log(leftover[j] / (state.g[0] * curvature[j])))
    return Survey(evidence, leftover, curvature, work.here.curve)
