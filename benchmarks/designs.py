"""The data of the benchmarks.

genotypes.csv.gz is N3finemapping's X, from the R package susieR (BSD-3): 574 people by 1,001.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesieve as bs

SIGNALS = np.array([1.0, -0.8, 0.6, -0.5, 0.35])


def blocks_of_twenty(n, p, binary, scale=1.0, seed=0):
    """Blocks of 20 columns with correlation 0.7, five signals in five blocks, and three groups."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p // 20, 20))
    X *= np.sqrt(0.3)
    X += np.sqrt(0.7) * rng.standard_normal((n, p // 20, 1))
    X = X.reshape(n, p)
    groups = np.arange(n) % 3
    signals = X[:, np.arange(5) * (p // 100 * 20)] @ (scale * SIGNALS)
    latent = signals + np.array([-0.3, 0.0, 0.3])[groups] + rng.standard_normal(n)
    return X, (latent > 0).astype(int) if binary else latent, groups


def of_family(family, n, p, seed=0):
    """`blocks_of_twenty`, with a response of this family. Counts get half the effects."""
    X, _, groups = blocks_of_twenty(n, p, False, seed=seed)
    rng = np.random.default_rng([seed, 1])
    eta = X[:, np.arange(5) * (p // 100 * 20)] @ SIGNALS + np.array([-0.3, 0.0, 0.3])[groups]
    mean, time = np.exp(1 + eta / 2), rng.exponential(np.exp(-eta))
    censored = rng.exponential(2, n)
    responses = {
        "gaussian": np.random.default_rng([seed, 2]).normal(eta),
        "logit": rng.logistic(1.7 * eta) > 0,
        "poisson": rng.poisson(mean),
        "negative-binomial": rng.negative_binomial(4, 4 / (4 + mean)),
        "student": eta + rng.standard_t(3, n),
        "ordinal": np.digitize(rng.logistic(1.7 * eta), [-2, 0, 2]),
        "cox": np.column_stack([np.minimum(time, censored), time < censored]),
    }
    return X, responses[family], groups


class Truth(NamedTuple):
    columns: np.ndarray
    mean: np.ndarray


def _with_effects(X, effects, share, seed):
    """X; a y of which some random columns explain this share, with equal effects; the truth."""
    rng = np.random.default_rng(seed)
    true = rng.choice(X.shape[1], effects, replace=False)
    signal = X[:, true] @ (rng.choice([-1.0, 1.0], effects) / X[:, true].std(axis=0))
    signal /= signal.std()
    return X, signal + (1 / share - 1) ** 0.5 * rng.standard_normal(len(X)), Truth(true, signal)


def sparse_problem(name, seed):
    """A Gaussian problem of the kind that susieR is made for."""
    if name == "expression":
        return _with_effects(bs.datasets.breast_er()[0].to_numpy(), 6, 0.5, seed)
    if name == "genotypes":
        table = pd.read_csv(Path(__file__).with_name("genotypes.csv.gz"))
        return _with_effects(table.to_numpy(), 3, 0.2, seed)
    if name == "crowded":
        X = np.random.default_rng([seed, 1]).standard_normal((2000, 5000))
        return _with_effects(X, 100, 0.7, seed)
    if name == "crowded, in blocks":
        return _with_effects(blocks_of_twenty(2000, 5000, False, seed=seed)[0], 100, 0.7, seed)
    return _with_effects(blocks_of_twenty(15_000, 1500, False, seed=seed)[0], 8, 0.03, seed)


def crossed(binary, seed=0, people=312, items=24, p=60):
    """All answer every item. Three columns are constant within a person, three within an item."""
    rng = np.random.default_rng(seed)
    person, item = np.divmod(np.arange(people * items), items)
    X = rng.standard_normal((len(person), p))
    X[:, :3], X[:, 3:6] = rng.normal(size=(people, 3))[person], rng.normal(size=(items, 3))[item]
    latent = X[:, [0, 1, 3, 4, 6]] @ [0.3, 0.12, 0.5, 0.25, 0.1] + rng.standard_normal(len(X))
    latent += 0.8 * rng.normal(size=people)[person] + 0.4 * rng.normal(size=items)[item]
    return X, latent > 0 if binary else latent, pd.DataFrame({"person": person, "item": item})
