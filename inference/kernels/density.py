"""The parts of the posterior density that several moves share."""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.likelihood import call_log_likelihood
from bayesieve.inference.kernels.scores import log_tilt
from bayesieve.inference.kernels.types import Factors, PriorTables, SlabTable, State, Target
from bayesieve.models.checks import Floats, Ints


@hot
def log_likelihood(
    target: Target, state: State, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """log p(y | η) up to a constant. Fills in its slope, and minus its second derivative."""
    arguments = target.family.data, state.noise[0], state.parameters, eta, slope, curve
    return float(call_log_likelihood(target.family.functions.log_likelihood, arguments))


@hot
def log_subset_prior(prior: PriorTables, subset: Ints) -> float:
    """log P(γ), up to a constant."""
    total = prior.by_size[len(subset)] + log_tilt(prior, subset)
    for column in subset:
        total += prior.by_column[column]
    return float(total)


@hot
def log_g_prior(slab: SlabTable, g: float) -> float:
    """The log density of log g; 0 if g is fixed."""
    if not len(slab.log_density):
        return 0.0
    position = (math.log(g) - slab.start) / slab.step
    if not 0 <= position < len(slab.log_density) - 1:
        return -math.inf
    knot = int(position)
    rise = slab.log_density[knot + 1] - slab.log_density[knot]
    return float(slab.log_density[knot] + (position - knot) * rise)


@hot
def add_factor(out: Floats, scale: float, factors: Factors, f: int, nuisance: Floats) -> None:
    """out += scale · ZU, for one factor."""
    terms, codes = factors.terms[f + 1] - factors.terms[f], factors.codes[f]
    for term in range(terms):
        effects, design = (
            nuisance[factors.effects[f] + term :],
            factors.design[factors.terms[f] + term],
        )
        for i in range(len(out)):
            out[i] += scale * design[i] * effects[codes[i] * terms]


@kernel
def nuisance_mean(target: Target, state: State) -> Floats:
    """All of the linear predictor but X̃γβ."""
    mean = target.offset.copy()
    for t in range(target.factors.effects[0]):
        linalg.add(mean, state.nuisance[t], target.table[target.columns + t])
    for f in range(len(target.factors.codes)):
        add_factor(mean, 1.0, target.factors, f, state.nuisance)
    return mean


@kernel
def linear_predictor(target: Target, state: State) -> Floats:
    """η, in a model without interactions."""
    eta = nuisance_mean(target, state)
    linalg.combine(eta, 1.0, state.beta, target.table, state.subset[: state.size[0]])
    return eta


@kernel
def effect_precision(factors: Factors, f: int, state: State) -> Floats:
    """A⁻¹ for one level of a factor."""
    terms = factors.terms[f + 1] - factors.terms[f]
    covariance = state.covariance[factors.entries[f] : factors.entries[f + 1]]
    if len(covariance) > 1:
        return linalg.inverse(covariance.reshape((terms, terms)))
    precision = np.zeros((terms, terms))
    for t in range(terms):
        precision[t, t] = 1 / covariance[0]
    return precision


@kernel
def effect_squares(factors: Factors, state: State) -> float:
    """U'A⁻¹U over all factors."""
    total = 0.0
    for f in range(len(factors.codes)):
        precision = effect_precision(factors, f, state)
        for start in range(factors.effects[f], factors.effects[f + 1], len(precision)):
            for t in range(len(precision)):
                total += state.nuisance[start + t] * linalg.dot(
                    precision[t], state.nuisance[start:]
                )
    return total


@kernel
def companion_precision(target: Target, state: State) -> Floats:
    """(k, k): the prior precision of the companions' coefficients."""
    factors, k = target.factors, len(target.companions)
    precision, start = np.zeros((k, k)), factors.effects[0]
    for t in range(start):
        precision[t, t] = target.fixed_precision
    for f in range(len(factors.codes)):
        if factors.companion[f]:
            block = effect_precision(factors, f, state)
            for _ in range(factors.effects[f], factors.effects[f + 1], len(block)):
                for t in range(len(block)):
                    row = precision[start + t, start : start + len(block)]
                    linalg.add(row, 1 / state.noise[0], block[t])
                start += len(block)
    return precision
