"""Held-out prediction on real data, beside the cross-validated lasso, ridge and elastic net.

    ./run predict FOLDER [name ...]

FOLDER holds the data sets, as docs/validation.md lists them. The default prior of g was chosen on
the first four. A log score is the mean log density, or log probability, of the held-out responses.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from scipy.special import logsumexp
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold

import bayesieve as bs
from bayesieve.inference.results.draws import linear_predictor

FOLDS = 5
SAMPLING = {"draws": 1000, "tune": 300, "chains": 2, "cores": 1, "progressbar": False}


def table(folder, name):
    return pd.read_csv(next((folder / name).glob("data.csv*")))


def breast_er(folder):
    return bs.datasets.breast_er()


def uscrime(folder):
    data = table(folder, "uscrime")
    return data.drop(columns="y"), data["y"], None


def counts_scrna(folder):
    """The first transcript from the other 499, as logs per 10,000, in every 20th cell."""
    data = table(folder, "counts_scrna").iloc[::20]
    logs = np.log1p(1e4 * data.iloc[:, 2:].div(data["total_counts"], axis=0))
    return logs.iloc[:, 1:], logs.iloc[:, 0], None


def survival_breast(folder):
    """Whether the patient had an event."""
    data = table(folder, "survival_breast")
    return data.drop(columns=["status", "time"]), data["status"], None


def breast_er_metabric(folder):
    data = table(folder, "breast_er_metabric")
    return data.drop(columns=["sample", "study", "er"]), data["er"], data["study"]


def fls_growth(folder):
    data = table(folder, "fls_growth")
    return data.drop(columns=["country", "y"]), data["y"], None


def bladderbatch(folder):
    data = table(folder, "bladderbatch")
    return data.iloc[:, 5:], data["cancer"], None


def sachs(folder):
    """log AKT from the other logs, in the first 100 cells."""
    logs = np.log(bs.datasets.sachs()[0].iloc[:100])
    return logs.drop(columns="AKT"), logs["AKT"], None


CHOSEN_ON = breast_er, uscrime, counts_scrna, survival_breast
KEPT_APART = breast_er_metabric, fls_growth, bladderbatch, sachs
DATA = {read.__name__: read for read in (*CHOSEN_ON, *KEPT_APART)}


def is_binary(y):
    return len(np.unique(y)) == 2


def binary_rows(y, probability):
    truth = np.where(y == 1, probability, 1 - probability)
    return np.log(np.maximum(truth, 1e-15)), truth < 0.5


def ours(X, y, groups, new_X, new_y, g):
    family = "probit" if is_binary(y) else "gaussian"
    post = bs.sample(bs.Model(X, y, groups, family=family, g=g), random_seed=1, **SAMPLING)
    mean = post.predict(new_X).to_numpy()
    if is_binary(y):
        return binary_rows(new_y, mean)
    eta = linear_predictor(post.model, post.draws, post.model.design.new_rows(new_X))[0]
    logs = stats.norm.logpdf(new_y, eta, post.draws.sigma[:, None])
    return logsumexp(logs, axis=0) - np.log(len(logs)), (new_y - mean) ** 2


def penalised(X, y, groups, new_X, new_y, l1_ratio):
    """On standardised columns, with the penalty of the best five-fold loss on the training rows."""
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    X, new_X = ((part - X.mean(axis=0)) / spread for part in (X, new_X))
    if l1_ratio == 0:  # ridge sees only the span of the rows
        axes = np.linalg.svd(X, full_matrices=False)[2].T
        X, new_X = X @ axes, new_X @ axes
    if is_binary(y):
        alphas = np.geomspace(1e5, 0.1, 19) if l1_ratio == 0 else np.geomspace(100, 0.1, 16)
        search = LogisticRegressionCV(
            alphas=alphas,
            l1_ratios=[l1_ratio],
            solver="newton-cd" if l1_ratio else "lbfgs",
            scoring="neg_log_loss",
            cv=StratifiedKFold(FOLDS, shuffle=True, random_state=0),
        )
        return binary_rows(new_y, search.fit(X, y).predict_proba(new_X)[:, 1])
    if l1_ratio == 0:  # its leave-one-out error has a closed form
        fit = RidgeCV(np.geomspace(1e-3, 1e5, 49)).fit(X, y)
        variance = -fit.best_score_
    else:
        folds = KFold(FOLDS, shuffle=True, random_state=0)
        fit = ElasticNetCV(l1_ratio=l1_ratio, cv=folds, max_iter=5000).fit(X, y)
        variance = fit.mse_path_.mean(axis=1).min()
    mean = fit.predict(new_X)
    return stats.norm.logpdf(new_y, mean, np.sqrt(variance)), (new_y - mean) ** 2


METHODS = {
    "bayesieve": (ours, None),
    "g = n": (ours, "n"),
    "lasso": (penalised, 1.0),
    "elastic net": (penalised, 0.5),
    "ridge": (penalised, 0.0),
}


def held_out(folder, name, method, setting):
    """Each row's log score and loss: by study if there are studies, else in five folds."""
    warnings.simplefilter("ignore")
    X, y, groups = DATA[name](folder)
    X, y = np.asarray(X, float), np.asarray(y)
    if groups is None:
        folds = (StratifiedKFold if is_binary(y) else KFold)(FOLDS, shuffle=True, random_state=1)
        tests = [np.isin(np.arange(len(y)), test) for _, test in folds.split(X, y)]
    else:
        groups = np.asarray(groups)
        tests = [groups == study for study in np.unique(groups)]
    rows = np.empty((len(y), 2))
    for test in tests:
        studies = None if groups is None else groups[~test]
        rows[test] = np.transpose(method(X[~test], y[~test], studies, X[test], y[test], setting))
    if not is_binary(y):
        rows[:, 1] /= y.var()
    return pd.DataFrame(rows, columns=["log score", "loss"])


def report(found):
    """`found` has rows by (data set, method). A loss is an error rate, or MSE over variance."""
    lines = {}
    for (name, method), rows in found.items():
        gain = rows["log score"] - found[name, "lasso"]["log score"]
        lines[name, method] = {
            "log score": rows["log score"].mean(),
            "less the lasso's": gain.mean(),
            "its error": gain.sem(),
            "loss": rows["loss"].mean(),
            "loss's error": rows["loss"].sem(),
        }
    every = pd.DataFrame.from_dict(lines, orient="index")
    print(every.round(3).to_string())
    for title, half in (
        ("Chosen on", CHOSEN_ON),
        ("Kept apart", KEPT_APART),
        ("All", DATA.values()),
    ):
        part = every[every.index.isin([read.__name__ for read in half], level=0)]
        for method, rows in part.groupby(level=1, sort=False):
            error = np.linalg.norm(rows["its error"]) / len(rows)
            print(f"{title}, {method} less the lasso: {rows.iloc[:, 1].mean():.3f} ± {error:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", choices=DATA, metavar="name", help=", ".join(DATA))
    options = parser.parse_args()
    keys = [(name, method) for name in options.names or DATA for method in METHODS]
    tasks = (delayed(held_out)(options.folder, name, *METHODS[method]) for name, method in keys)
    report(dict(zip(keys, Parallel(-1)(tasks), strict=True)))
