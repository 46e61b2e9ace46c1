"""The jump between explanations (see `moves.jump`), with all coefficients integrated out."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.density import log_g_prior
from bayesieve.inference.kernels.moves.jump import propose
from bayesieve.inference.kernels.tabled.fit import Fit, fitted, log_evidence, selected
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.terms import log_prior_odds
from bayesieve.inference.kernels.types import Explanations, State, Target


@kernel
def after_a_jump(
    rng: np.random.Generator,
    target: Target,
    tables: Tables,
    found: Explanations,
    state: State,
    fit: Fit,
    spare: int,
) -> Fit:
    """`fit`; or another subset's, with θ at its mean, whose g is then put in the state."""
    held = selected(fit)
    new, g, log_ratio = propose(rng, target, found, state, held)
    if log_ratio == -math.inf or len(new) >= len(state.subset):
        return fit
    there = fitted(target, tables, fit.levels, state, new, g, spare)
    log_ratio += log_prior_odds(target.prior, None, new, held)
    log_ratio += log_evidence(there) + log_g_prior(target.slab, g)
    log_ratio -= log_evidence(fit) + log_g_prior(target.slab, state.g[0])
    if not -log_ratio < rng.standard_exponential():
        return fit
    state.g[0] = g
    return there
