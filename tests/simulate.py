"""Small problems, and draws from a model's prior that share no code with the sampler."""

import itertools
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import invwishart

import bayesieve as bs
from bayesieve.inference.results.draws import Draws
from bayesieve.models.projection import product_design

NAMES = list("abcdef")
PATHWAYS = {"one": ["a", "b", "c", "hidden"], "two": ["c", "d"], "three": ["e"]}
GRAPH = nx.Graph([("a", "hidden"), ("hidden", "b"), ("b", "c"), ("c", "d"), ("d", "e")])


def problem(n=30, binary=False, seed=0):
    """Six correlated columns with weak signals, so that many subsets matter; y; three groups."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n) % 3
    X = rng.standard_normal((n, 6)) + 0.7 * rng.standard_normal((n, 1))
    X[:, 3] += 0.8 * groups
    latent = 0.6 * X[:, 0] - 0.5 * X[:, 2] + 0.3 * X[:, 0] * X[:, 1] + 0.5 * (groups - 1)
    latent += rng.standard_normal(n)
    return pd.DataFrame(X, columns=NAMES), (latent > 0).astype(int) if binary else latent, groups


def problem_in(family, n=40, seed=0):
    """`problem`, with a y of this family. Survival times have ties."""
    X, latent, groups = problem(n, seed=seed)
    y = response(family, 0.7 * latent, np.random.default_rng(seed + 1))
    return X, y.assign(time=(y["time"] + 2) // 3) if family == "cox" else y, groups


def general_effects(n, seed=0):
    """Correlated slopes, a crossed factor too large to move with β, and a user's Z."""
    rng = np.random.default_rng(seed)
    return [
        bs.RandomEffect(np.arange(n) % 3, slopes=rng.normal(size=n), covariance_prior=(9, 3.0)),
        bs.RandomEffect(rng.permutation(n) % 26, variance_prior=(6, 2)),
        bs.RandomEffect(Z=rng.normal(size=(n, 2)), variance_prior=(6, 1)),
    ]


def log_base(prior, subset):
    return prior.by_size[np.sum(subset >= 0)] + prior.by_column[subset[subset >= 0]].sum()


def all_subsets(model):
    """Every allowed subset, and its prior probability under any fixed knowledge."""
    columns = range(len(model.columns))
    subsets = [np.array(s, int) for d in model.sizes for s in itertools.combinations(columns, d)]
    logs = [
        log_base(model.subset_prior, s) + sum(f.bounds[0] * f.of(s) for f in model.scores)
        for s in subsets
    ]
    return subsets, softmax(logs)


def log_kernel_of_learned_g(g, n, p):
    """As docs/priors.md states it."""
    return -7 * np.log(g) - 40 * (1 + 50 / p) / g + 4.5 * np.log1p(g / (4 * n))


@cache
def cumulative_of_learned_g(n, p):
    g = np.geomspace(1e-2, 1e12, 20_000)
    mass = np.exp(log_kernel_of_learned_g(g, n, p)) * g
    return (mass.cumsum() - mass / 2) / mass.sum(), g


def g_from_prior(g, n, p, rng):
    if g == "hyper-g":
        return rng.random() ** -2 - 1
    if g == "zellner-siow":
        return n / rng.chisquare(1)
    return np.interp(rng.random(), *cumulative_of_learned_g(n, p)) if g == "learned" else g


def parameters_from_prior(family, rng):
    """As docs/families.md states them."""
    drawn = {
        "negative-binomial": lambda: [rng.lognormal(-1, 2)],
        "student": lambda: [rng.gamma(2, 10)],
        "ordinal": lambda: rng.exponential(2, len(family.parameters)),
    }
    return np.array(drawn.get(family.name, list)(), float)


def response(family, eta, rng, parameters=(0.6, 1.2)):
    """y given η, by each family's latent variable. σ is 1."""
    if family == "poisson":
        return rng.poisson(np.exp(eta.clip(max=25)))
    if family == "negative-binomial":
        r = 1 / parameters[0]
        return rng.negative_binomial(r, r / (r + np.exp(eta.clip(max=25))))
    if family == "student":
        return eta + rng.standard_t(1 + parameters[0], len(eta))
    if family == "ordinal":
        cuts = np.cumsum([0, *parameters])
        return np.digitize(rng.logistic(eta), cuts - cuts.mean())
    if (
        family == "cox"
    ):  # follow-up ends at an event, so the partial likelihood is that of the ranks
        time = 1 + np.argsort(np.argsort(np.log(rng.exponential(size=len(eta))) - eta))
        last = int(0.7 * len(eta))
        return pd.DataFrame({"time": np.minimum(time, last), "event": time <= last})
    latent = rng.logistic(eta) if family == "logit" else rng.normal(eta)
    return latent if family == "gaussian" else (latent > 0).astype(int)


def from_prior(model, rng, subsets):
    """One draw, and its linear predictor. The linear model's flat priors stand at α = 0, σ = 1."""
    subset = subsets[0][rng.choice(len(subsets[1]), p=subsets[1])]
    g = g_from_prior(model.g, *model.X.shape, rng)
    design = model.design.matrix(subset)
    if model.interactions:
        design = product_design(
            model.design.projection, model.design.training, subset, model.design.training
        )[0]
    beta = np.linalg.solve(np.linalg.qr(design.T, "r"), rng.normal(0, g**0.5, len(design)))
    always_in = model.design.fixed(model.design.training)
    fixed = rng.normal(0, model.intercept_sd or 0, always_in.shape[1])
    eta, effects, spreads = beta @ design + always_in @ fixed, [[]], [[]]
    for factor in model.factors:
        if factor.covariance_prior:
            spread = invwishart.rvs(*factor.covariance_prior, random_state=rng)
            U = rng.multivariate_normal(np.zeros(len(spread)), spread, len(factor.levels))
        else:
            spread = factor.variance_prior[1] / rng.gamma(factor.variance_prior[0])
            U = rng.normal(0, spread**0.5, factor.size)
        eta = eta + factor.dense() @ U.ravel()
        effects.append(U.ravel())
        spreads.append(np.ravel(spread))
    own = parameters_from_prior(model.family, rng)
    padding = (0, max(1, model.sizes[-1]) - len(subset))
    slots = np.pad(subset, padding, constant_values=-1), np.pad(beta[: len(subset)], padding)
    parts = *slots, fixed, np.concatenate(effects), np.concatenate(spreads), 1.0, g, own
    return Draws(*(np.array(part)[None] for part in parts)), eta


def without_the_occam_factor(target, g):
    """A planted bug: the sampler's target with (1 + g)^(-|γ|/2) left out, as on the slides."""
    by_size = target.prior.by_size + 0.5 * np.log1p(g) * np.arange(len(target.prior.by_size))
    return target._replace(prior=target.prior._replace(by_size=by_size))
