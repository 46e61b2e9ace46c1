"""Short runs that find what all chains start out with. They depend on no seed."""

import numpy as np

from bayesieve.inference.kernels import density
from bayesieve.inference.kernels.types import Explanations, Target
from bayesieve.inference.sampling import tuning
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.search.explanations import search
from bayesieve.inference.sampling.tables import Expansion, wants_an_expansion

_PILOT_DRAWS = 10
"""Before the first search, to give it σ² and the random effects."""

_EXPANSION_TUNE, _EXPANSION_DRAWS = 20, 20
"""Of the pilot run around which the likelihood is expanded."""


def first_search(target: Target) -> Explanations:
    """The explanations."""
    pilot = Chain.start(np.random.default_rng(0), target, 0)
    pilot.draw_paced(target, "default", _PILOT_DRAWS)
    return search(target, pilot.state, starts=[pilot.subset]).for_jumps()


def first_expansion(target: Target, explanations: Explanations) -> Expansion:
    """The expansion of the likelihood, around a pilot run's mean."""
    if not wants_an_expansion(target):
        return Expansion.of(target)
    pilot = Chain.start(np.random.default_rng(0), target, _EXPANSION_TUNE, explanations)
    pilot.draw(target, "default", _EXPANSION_TUNE)
    each = np.empty((_EXPANSION_DRAWS, 3, len(target.offset)))
    for eta, slope, curve in each:
        pilot.draw(target, "default", 1)
        eta[:] = density.linear_predictor(target, pilot.state)
        density.log_likelihood(target, pilot.state, eta, slope, curve)
        slope *= pilot.state.noise[0]
        curve *= pilot.state.noise[0]
    eta, slope, curve = each.mean(axis=0)
    weights = tuning.evened(curve)
    return Expansion(weights, eta + slope / weights)
