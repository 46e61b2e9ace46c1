"""One small problem for each family, with weights and an offset if asked."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.models.families import FAMILIES

NAMES = list(FAMILIES)
GRADES = ["low", "mid", "high"]


def cases(*quick):
    """Every family as a test's parameter; all but these are slow."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in NAMES]


def response(family, eta, rng):
    """y given η, written without the families' own code."""
    n = len(eta)
    match family:
        case "gaussian":
            y = rng.normal(eta)
        case "student":
            y = eta + rng.standard_t(4, n)
        case "probit" | "logit":
            y = ((rng.normal if family == "probit" else rng.logistic)(eta) > 0).astype(int)
        case "poisson":
            y = rng.poisson(np.exp(eta))
        case "negative-binomial":
            y = rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, n))
        case "ordinal":
            y = pd.Categorical.from_codes(np.digitize(rng.logistic(eta), [-1, 1]), GRADES, True)
        case "cox":
            time, end = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
            return pd.DataFrame({"time": np.minimum(time, end), "event": (time < end) * 1})
    return pd.Series(y, name="y")


def model(family, n=120, seed=0, extras=False, **how):
    """Column a matters, `twin` is close to it, and b is noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "twin", "b"])
    X["twin"] = 0.8 * X["a"] + 0.6 * X["twin"]
    eta = X["a"].to_numpy().copy()
    if extras:
        how |= {"offset": rng.normal(0, 0.5, n), "weights": rng.choice([0, 1, 1, 2, 3], n)}
        eta += how["offset"]
    return bs.Model(X, response(family, eta, rng), family=family, **how)


def fit(model, draws=300):
    """Quickly, by enumeration where that is quick."""
    if not (model.family.parameters or model.factors):
        return bs.exact(model, cores=1, progressbar=False, precision=0.03)
    return bs.sample(model, draws, tune=200, chains=2, cores=1, random_seed=1, progressbar=False)
