"""A small table with factors and a block, and its posterior from the definitions alone."""

from itertools import combinations

import numpy as np
import pandas as pd
from every_family import response
from scipy.special import softmax

import bayesieve as bs

BLOCK = {"curve": ["dose", "dose2"]}
TERMS = ["x", "stage", "grade", "curve", "sex"]


def table(family="gaussian", n=90, seed=0, size=0.7):
    """`grade` is mostly `stage`, so the two are rivals. The block's columns are far from right."""
    rng = np.random.default_rng(seed)
    stage = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    grade = np.where(rng.random(n) < 0.85, np.minimum(stage, 2), rng.choice(3, n))
    dose = rng.uniform(1, 3, n)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "stage": np.array(["I", "II", "III", "IV"])[stage],
            "grade": pd.Categorical(grade + 1),
            "dose": dose,
            "sex": rng.choice(["f", "m"], n),
            "dose2": dose**2,
        }
    )
    eta = size * (np.array([0, 1, -0.5, 0])[stage] + 0.3 * X["x"] + (dose - 2) ** 2 - 0.5)
    return X, response(family, eta.to_numpy(), rng)


def model(family="gaussian", n=90, seed=0, size=0.7, **options):
    return bs.Model(*table(family, n, seed, size), family=family, terms=BLOCK, **options)


def blocks(X):
    """Each term's columns, with the last level for a reference."""
    coded = {name: pd.get_dummies(X[name], dtype=float).iloc[:, :-1] for name in TERMS[1:3]}
    coded |= {"x": X[["x"]], "curve": X[BLOCK["curve"]], "sex": 1.0 * (X[["sex"]] == "f")}
    return {name: coded[name].add_prefix(name) for name in TERMS}


def subsets(names):
    return [some for size in range(len(names) + 1) for some in combinations(names, size)]


def linear(columns, y, g, log_prior):
    """Every subset's probability, log Bayes factor and fitted values, under a fixed g."""
    every, logs, fits = subsets(list(columns)), [], []
    y, n = np.asarray(y, float), len(y)
    for subset in every:
        design = np.column_stack([np.ones(n), *(columns[name] for name in subset)])
        fitted, rank = design @ np.linalg.lstsq(design, y)[0], np.linalg.matrix_rank(design) - 1
        left = ((y - fitted) ** 2).sum() / ((y - y.mean()) ** 2).sum()
        log = (n - 1 - rank) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p(g * left)
        logs.append(log if rank == design.shape[1] - 1 else -np.inf)
        fits.append(y.mean() + g / (1 + g) * (fitted - y.mean()))
    return softmax(np.add(logs, list(map(log_prior, every)))), np.array(logs), np.array(fits)


def inclusion(names, weights):
    return weights @ np.array([[name in subset for name in names] for subset in subsets(names)])
