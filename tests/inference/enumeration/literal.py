"""The definitions, one subset at a time, with nothing shared with the enumerator."""

from itertools import combinations

import networkx as nx
import numpy as np
from scipy import integrate, stats
from scipy.special import logsumexp
from simulate import log_kernel_of_learned_g

import bayesieve as bs
from bayesieve.models.projection import independent, product_design


def subsets_of(model):
    p = len(model.columns)
    return [s for size in model.subset_prior.sizes for s in combinations(range(p), size)]


def score(source, selected):
    if isinstance(source, bs.MRF):
        return 2 * source.graph.subgraph(selected).number_of_edges()
    pathways = [set(members) for members in source.pathways.values()]
    if isinstance(source, bs.PathwayCount):
        members = set(selected) & set().union(*pathways)
        useful = {frozenset(pathway & members) for pathway in pathways}
        for count in range(len(members) + 1):
            if any(members <= set().union(*some) for some in combinations(useful, count)):
                return max(0, count - 1)
    distances = []
    for a, b in combinations(selected, 2):
        inside = [source.graph.subgraph(pathway) for pathway in pathways if {a, b} <= pathway]
        joined = [g for g in inside if a in g and b in g and nx.has_path(g, a, b)]
        if joined:
            distances.append(min(nx.shortest_path_length(g, a, b) for g in joined))
    return max(0, np.mean(distances) - 1) if distances else 0


def log_prior(model, source=None, strength=0.0):
    subsets = subsets_of(model)
    prior = model.subset_prior
    logs = np.array([prior.by_size[len(s)] + prior.by_column[list(s)].sum() for s in subsets])
    if source is not None:
        logs += strength * np.array([score(source, model.columns[list(s)]) for s in subsets])
    return logs - logsumexp(logs)


def log_density_of_g(name, n, p, g):
    if name == "hyper-g":
        return stats.betaprime.logpdf(g, 1, 0.5)
    if name == "zellner-siow":
        return stats.invgamma.logpdf(g, 0.5, scale=n / 2)

    def log_kernel(g):
        return log_kernel_of_learned_g(g, n, p) - log_kernel_of_learned_g(n, n, p)

    total = integrate.quad(
        lambda t: np.exp(t + log_kernel(np.exp(t))), -5, 40, points=[2, 4, 6], limit=200
    )[0]
    return log_kernel(g) - np.log(total)


def design_of(model, subset, rows):
    """The terms on the training and on the new rows, or None for a dependent subset."""
    subset = np.array(subset, int)
    if len(independent(model.design.matrix(subset))[0]) < len(subset):
        return None
    if model.interactions:
        return product_design(model.design.projection, model.design.training, subset, rows)
    return model.design.matrix(subset), model.design.projection.design(rows, subset)


def held(model):
    return np.array([np.isin(range(len(model.columns)), s) for s in subsets_of(model)], float)


def linear(model, rows, source=None, strength=0.0):
    """Everything about a linear model at a fixed g, from one least-squares fit per subset."""
    g, m, y, subsets = model.g, model.design.freedom, model.residual, subsets_of(model)
    fixed, fixed_new = model.design.fixed(model.design.training), model.design.fixed(rows)
    logs, s = np.full(len(subsets), -np.inf), g / (1 + g)
    mean, square = np.zeros((2, len(subsets), len(model.columns)))
    centre, spread = np.ones((2, len(subsets), len(rows.X)))
    for number, subset in enumerate(subsets):
        if (terms := design_of(model, subset, rows)) is None:
            continue
        inverse = np.linalg.pinv(terms[0].T)
        estimate = inverse @ y
        unexplained = ((y - estimate @ terms[0]) ** 2).sum() / (y @ y)
        logs[number] = (m - len(estimate)) / 2 * np.log1p(g) - m / 2 * np.log1p(g * unexplained)
        squares, k = y @ y * (1 - s * (1 - unexplained)), len(subset)
        mean[number, list(subset)] = s * estimate[:k]
        variance = s * squares / (m - 2) * (inverse[:k] ** 2).sum(axis=1)
        square[number, list(subset)] = (s * estimate[:k]) ** 2 + variance
        on_fixed = fixed_new @ np.linalg.pinv(fixed)
        centre[number] = on_fixed @ model.response + s * estimate @ terms[1]
        leverage = (on_fixed**2).sum(axis=1) + s * ((terms[1].T @ inverse) ** 2).sum(axis=1)
        spread[number] = np.sqrt(squares / m * (1 + leverage))
    logs += log_prior(model, source, strength)
    weights = np.exp(logs - logsumexp(logs))
    return {
        "weights": weights,
        "log_evidence": logsumexp(logs),
        "joint": held(model).T * weights @ held(model),
        "sizes": np.bincount(list(map(len, subsets)), weights),
        "mean": weights @ mean,
        "sd": np.sqrt(weights @ square - (weights @ mean) ** 2),
        "centre": centre,
        "spread": spread,
    }
