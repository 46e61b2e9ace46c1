"""Are the stated probabilities right on data that our prior would not produce? `./run simulate`

Each design is fitted with the default g and with g = n. It reports the false discovery rate and
the power of `select(fdr=0.1)`, and how often the columns in each band of probability are real.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import bayesieve as bs

FDR = 0.1
BANDS = [0.05, 0.2, 0.5, 0.8, 0.95, 1.0]
SAMPLING = {"draws": 500, "tune": 200, "chains": 2, "cores": 1, "progressbar": False}


@dataclass(frozen=True)
class Design:
    shape: tuple | None  # None: 1,000 of the genes of breast_er, on its 393 tumours
    effects: int
    r_squared: float
    effect_tail: float | None = None  # degrees of freedom of the effects' sizes; None: all equal
    noise_tail: float | None = None
    binary: bool = False


DESIGNS = {
    "noise, 10 columns": Design((50, 10), 0, 0.0),
    "noise, genes": Design(None, 0, 0.0),
    "1 tiny effect": Design((100, 200), 1, 0.1),
    "1 huge effect": Design((50, 200), 1, 0.99),
    "3 of 15 columns": Design((40, 15), 3, 0.5),
    "5 effects, genes": Design(None, 5, 0.3),
    "5 effects, heavy-tailed noise": Design((200, 500), 5, 0.4, noise_tail=3),
    "10 effects, tiny to huge": Design((100, 300), 10, 0.95, effect_tail=1),
    "20 effects, genes": Design(None, 20, 0.6, effect_tail=4),
    "100 small effects": Design((400, 400), 100, 0.6, effect_tail=30),
    "5 effects, binary, genes": Design(None, 5, 0.5, binary=True),
    "3 effects, separated classes": Design((100, 200), 3, 0.999, binary=True),
}


def genes():
    return bs.datasets.breast_er()[0].to_numpy()


def simulate(design, rng):
    X = rng.normal(size=design.shape) if design.shape else genes()[:, rng.permutation(7106)[:1000]]
    n, p = X.shape
    real = np.isin(np.arange(p), rng.choice(p, design.effects, replace=False))
    sizes = rng.choice([-1.0, 1.0], design.effects)
    if design.effect_tail:
        sizes = rng.standard_t(design.effect_tail, design.effects)
    signal = X[:, real] @ sizes
    noise = rng.standard_t(design.noise_tail, n) if design.noise_tail else rng.normal(size=n)
    y = np.sqrt(1 - design.r_squared) * noise / noise.std()
    if design.effects:
        y += np.sqrt(design.r_squared) * signal / signal.std()
    return X, y > 0 if design.binary else y, real


def one(name, g, seed):
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    design = DESIGNS[name]
    X, y, real = simulate(design, np.random.default_rng([seed, list(DESIGNS).index(name)]))
    model = bs.Model(X, y, family="probit" if design.binary else "gaussian", g=g)
    post = bs.sample(model, random_seed=seed, **SAMPLING)
    listed, shown = real[post.select(fdr=FDR).index], post.pip.to_numpy() > BANDS[0]
    labels = {"design": name, "g": g}
    rates = {"FDR": (~listed).sum() / max(len(listed), 1), "found": listed.sum()}
    return labels | rates, pd.DataFrame(labels | {"stated": post.pip[shown], "real": real[shown]})


def report(results):
    lists = pd.DataFrame([rates for rates, _ in results]).groupby(["design", "g"], sort=False)
    table = lists.agg(FDR=("FDR", "mean"), error=("FDR", "sem"), found=("found", "mean"))
    columns = pd.concat([columns for _, columns in results], ignore_index=True)
    middle = columns[columns["stated"].between(0.2, 0.8)].groupby(["design", "g"])
    table = table.join(middle[["stated", "real"]].mean()).join(middle.size().rename("of"))
    print(table.round(2).unstack("g", sort=False).swaplevel(axis=1).sort_index(axis=1).to_string())
    bands = columns.groupby(["g", pd.cut(columns["stated"], BANDS)], observed=True)
    print(bands[["stated", "real"]].mean().join(bands.size().rename("of")).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    seeds = range(parser.parse_args().repeats)
    tasks = [delayed(one)(name, g, s) for name in DESIGNS for g in ("learned", "n") for s in seeds]
    report(Parallel(-1)(tasks))
