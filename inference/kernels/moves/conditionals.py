"""Gibbs draws of everything but γ: Baragatti's full conditionals, and g and σ²."""

import math

import numpy as np

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.inference.kernels.density import (
    add_factor,
    effect_precision,
    linear_predictor,
    log_g_prior,
)
from bayesieve.inference.kernels.likelihood import call_draw_latent
from bayesieve.inference.kernels.moves.collapsed import Collapsed, fit, log_evidence, unexplained
from bayesieve.inference.kernels.products import product_basis
from bayesieve.inference.kernels.types import Factors, State, Target
from bayesieve.models.checks import Floats

G_STEPS = 5
"""Metropolis steps on log g in one draw of it. They cost little beside the fit that they share."""

G_STEP_SIZE = 4.0
"""Their spread with no column selected. The posterior narrows as the root of the rank."""

_RIDGE = 1e-12
"""The share added to the precision of α and δ. Where a factor repeats them, as one of a single
level does, its variance roams so far that their precision would be lost in rounding."""


@kernel
def draw_latent(rng: np.random.Generator, target: Target, state: State) -> None:
    """L | β, U, y."""
    arguments = rng, target.family.data, linear_predictor(target, state), state.latent
    call_draw_latent(target.family.functions.draw_latent, arguments)


@hot
def draw_g_and_noise(
    rng: np.random.Generator, target: Target, state: State, work: Collapsed
) -> None:
    """g | γ, then σ² | g, γ, where they are learned. β is integrated out of both."""
    explained, rank = fit(target, work, state.subset[: state.size[0]])
    g, noise = state.g[0], state.noise[0]
    if len(target.slab.log_density):
        density = log_evidence(target, work, noise, g, explained, rank)
        density += log_g_prior(target.slab, g)
        for _ in range(G_STEPS):
            new_g = g * math.exp(rng.standard_normal() * G_STEP_SIZE / math.sqrt(1 + rank))
            new_density = log_evidence(target, work, noise, new_g, explained, rank)
            new_density += log_g_prior(target.slab, new_g)
            if density - new_density < rng.standard_exponential():
                g, density = new_g, new_density
        state.g[0] = g
    if target.learns_noise:
        squares = unexplained(work, g, explained)
        state.noise[0] = 0.5 * squares / rng.standard_gamma(0.5 * work.freedom)


@hot
def draw_gaussian(rng: np.random.Generator, factor: Floats, whitened: Floats, noise: float) -> None:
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
    design = np.empty((size + 1, len(target.offset)))
    for t in range(size):
        if t < fixed:
            linalg.copy(design[t], target.table[target.columns + t])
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
            prior[t, t] += target.fixed_precision + _RIDGE * prior[t, t]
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
        draw_gaussian(rng, system, drawn[:size], state.noise[0])
        drawn[size], terms = -1.0, blocks.shape[1]
        for level in range(len(blocks)):
            effects = state.nuisance[factors.effects[f] + level * terms :][:terms]
            for t in range(terms):
                effects[t] = -linalg.dot(drawn, blocks[level, t, terms:])
            draw_gaussian(rng, blocks[level], effects, state.noise[0])
        if len(factors.codes):
            add_factor(response, -1.0, factors, f, state.nuisance)
    linalg.copy(state.nuisance[:fixed], drawn)
    if not products:  # a result draws the coefficients of products when it needs them
        linalg.copy(state.beta[: len(subset)], drawn[fixed:])


@kernel
def draw_covariance(rng: np.random.Generator, factors: Factors, f: int, state: State) -> None:
    """A | U: inverse-Wishart by Bartlett's decomposition; the inverse-gamma is its 1 by 1 case."""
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
    linalg.copy(state.covariance[first:last], linalg.inverse(precision).reshape(width * width))
