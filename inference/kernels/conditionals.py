"""Gibbs draws of everything but γ: the slides' full conditionals, and g and σ²."""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.collapsed import Collapsed, fit, log_evidence, unexplained
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.normal import positive_normal
from bayesieve.inference.kernels.products import product_basis
from bayesieve.inference.kernels.types import FIXED_G, HYPER_G, Factors, State, Target
from bayesieve.models.checks import Floats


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
        linalg.add(mean, state.nuisance[t], target.table[len(target.rough) + t])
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
def draw_latent(rng: np.random.Generator, target: Target, state: State) -> None:
    """L | β, U, y: truncated Gaussians."""
    eta, sign = linear_predictor(target, state), target.response
    for i in range(len(eta)):
        state.latent[i] = sign[i] * positive_normal(rng, sign[i] * eta[i])


@kernel
def _inverse(matrix: Floats) -> Floats:
    factor, inverse = matrix.copy(), np.zeros(matrix.shape)
    linalg.cholesky(factor, len(factor))
    for t in range(len(factor)):
        inverse[t, t] = 1.0
        linalg.solve_transposed(factor, inverse[t])
        linalg.solve(factor, inverse[t])
    return inverse


@kernel
def effect_precision(factors: Factors, f: int, state: State) -> Floats:
    """A⁻¹ for one level of a factor."""
    terms = factors.terms[f + 1] - factors.terms[f]
    covariance = state.covariance[factors.entries[f] : factors.entries[f + 1]]
    if len(covariance) > 1:
        return _inverse(covariance.reshape((terms, terms)))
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


@hot
def _log_g_prior(target: Target, g: float) -> float:
    """The density of log g: hyper-g with a = 3, or g ~ InverseGamma(1/2, n/2)."""
    if target.g_prior == HYPER_G:
        return math.log(g) - 1.5 * math.log1p(g)
    return -0.5 * math.log(g) - 0.5 * len(target.response) / g


@hot
def draw_g_and_noise(
    rng: np.random.Generator, target: Target, state: State, work: Collapsed
) -> None:
    """g | γ, by Metropolis steps on log g, then σ² | g, γ. β is integrated out of both."""
    explained, rank = fit(target, work, state.subset[: state.size[0]])
    g, density = state.g[0], -math.inf
    for step in range(0 if target.g_prior == FIXED_G else 6):
        new_g = g * math.exp(rng.standard_normal() * 4 / math.sqrt(1 + rank)) if step else g
        new = log_evidence(target, work, 1.0, new_g, explained, rank) + _log_g_prior(target, new_g)
        if density - new < rng.standard_exponential():
            g, density = new_g, new
    squares = unexplained(work, g, explained)
    state.g[0], state.noise[0] = g, 0.5 * squares / rng.standard_gamma(0.5 * work.freedom)


@hot
def _draw_gaussian(
    rng: np.random.Generator, factor: Floats, whitened: Floats, noise: float
) -> None:
    """Turn R⁻ᵀb into a draw from N(A⁻¹b, σ²A⁻¹)."""
    for t in range(len(whitened)):
        whitened[t] += math.sqrt(noise) * rng.standard_normal()
    linalg.solve(factor, whitened)


@kernel
def _eliminate(factors: Factors, f: int, state: State, design: Floats, system: Floats) -> Floats:
    """Integrate a factor's U out of `system`, the normal equations of `design`.

    The last row of `design` is the response. For each level it returns [R, R⁻ᵀZ'design'], where
    R'R = Z'Z + A⁻¹. The cost is linear in the number of levels.
    """
    precision = effect_precision(factors, f, state)
    terms, codes, own = len(precision), factors.codes[f], factors.design[factors.terms[f] :]
    levels = (factors.effects[f + 1] - factors.effects[f]) // terms
    blocks = np.zeros((levels, terms, terms + len(design)))
    for t in range(terms):
        for other in range(t, terms + len(design)):
            values = own[other] if other < terms else design[other - terms]
            level, total = codes[0], 0.0
            for i in range(len(codes)):  # a level's rows are often adjacent
                if codes[i] != level:
                    blocks[level, t, other] += total
                    level, total = codes[i], 0.0
                total += own[t, i] * values[i]
            blocks[level, t, other] += total
    for level in range(levels):
        block = blocks[level]
        for t in range(terms):
            linalg.add(block[t, :terms], 1.0, precision[t])
        linalg.cholesky(block, terms)
        for t in range(terms):
            row = block[t, terms:]
            for earlier in range(t):
                linalg.add(row, -block[earlier, t], block[earlier, terms:])
            for i in range(len(row)):
                row[i] /= block[t, t]
            for i in range(len(row)):
                linalg.add(system[i, i:], -row[i], row[i:])
    return blocks


@kernel
def draw_coefficients(rng: np.random.Generator, target: Target, state: State) -> None:
    """(α, δ, β, U) | L, γ: jointly with each factor in turn, so that none holds another back."""
    factors, subset = target.factors, state.subset[: state.size[0]]
    fixed, products = factors.effects[0], len(target.standardised) > 0
    source = product_basis(target, subset) if products else target.table
    size = fixed + (len(source) if products else len(subset))
    design = np.empty((size + 1, len(target.response)))
    for t in range(size):
        if t < fixed:
            linalg.copy(design[t], target.table[len(target.rough) + t])
        else:
            linalg.copy(design[t], source[t - fixed if products else subset[t - fixed]])
    response, rows = design[size], np.arange(size + 1)
    linalg.copy(response, state.latent)
    linalg.add(response, -1.0, target.offset)
    for f in range(len(factors.codes)):
        add_factor(response, -1.0, factors, f, state.nuisance)
    prior = np.zeros((size + 1, size + 1))
    linalg.gram(design, rows[:size], prior)
    for t in range(size):
        if t < fixed:
            prior[t, t] += target.fixed_precision
        else:
            linalg.add(prior[t], 1 / state.g[0], prior[t])

    drawn = np.empty(size + 1)
    blocks: Floats = np.empty((0, 0, 0))
    for f in range(max(1, len(factors.codes))):
        system = prior.copy()
        if len(factors.codes):
            add_factor(response, 1.0, factors, f, state.nuisance)
        for t in range(size):
            system[t, size] = linalg.dot(design[t], response)
        if len(factors.codes):
            blocks = _eliminate(factors, f, state, design, system)
        for t in range(size):
            drawn[t] = system[t, size]
        linalg.cholesky(system, size)
        linalg.solve_transposed(system, drawn[:size])
        _draw_gaussian(rng, system, drawn[:size], state.noise[0])
        drawn[size], terms = -1.0, blocks.shape[1]
        for level in range(len(blocks)):
            effects = state.nuisance[factors.effects[f] + level * terms :][:terms]
            for t in range(terms):
                effects[t] = -linalg.dot(drawn, blocks[level, t, terms:])
            _draw_gaussian(rng, blocks[level], effects, state.noise[0])
        if len(factors.codes):
            add_factor(response, -1.0, factors, f, state.nuisance)
    linalg.copy(state.nuisance[:fixed], drawn)
    if not products:  # a result draws the coefficients of products when it needs them
        linalg.copy(state.beta[: len(subset)], drawn[fixed:])


@kernel
def draw_covariances(rng: np.random.Generator, factors: Factors, state: State) -> None:
    """A | U: inverse-Wishart by Bartlett's decomposition; the inverse-gamma is its 1 by 1 case."""
    for f in range(len(factors.codes)):
        first, last = factors.entries[f], factors.entries[f + 1]
        width = 1 if last - first == 1 else factors.terms[f + 1] - factors.terms[f]
        scale = factors.scale[first:last].copy().reshape((width, width))
        effects = state.nuisance[factors.effects[f] : factors.effects[f + 1]]
        for start in range(0, len(effects), width):
            for t in range(width):
                linalg.add(scale[t], effects[start + t] / state.noise[0], effects[start:])
        freedom = factors.freedom[f] + len(effects) // width
        linalg.cholesky(scale, width)
        precision = np.zeros((width, width))
        for t in range(width):
            root = np.zeros(width)
            root[t] = math.sqrt(2 * rng.standard_gamma(0.5 * (freedom - t)))
            for later in range(t + 1, width):
                root[later] = rng.standard_normal()
            linalg.solve(scale, root)
            for other in range(width):
                linalg.add(precision[other], root[other], root)
        linalg.copy(state.covariance[first:last], _inverse(precision).reshape(width * width))
