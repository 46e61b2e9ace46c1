"""Scoring a held-out study of `breast_er` that lacks a third of the genes, chosen at random.

python benchmarks/absent.py
"""

import warnings

import numpy as np
import pandas as pd

import bayesieve as bs

THIRDS = 3
"""The genes are dealt into thirds, and each third is removed in turn."""

RUN = {"precision": 0.03, "cores": 1, "random_seed": 1, "progressbar": False}


def log_scores(y: pd.Series, probability: pd.Series) -> pd.Series:
    return np.log(probability.where(y == 1, 1 - probability))


def main() -> None:
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    X, y, study = bs.datasets.breast_er()
    third = np.random.default_rng(0).permutation(X.shape[1]) % THIRDS
    scores = {}
    for name in study.unique():
        new = study == name
        model = bs.ProbitMixed(X[~new], y[~new], groups=study[~new])
        post = bs.sample(model, **RUN)
        for number in range(THIRDS):
            shared = X.loc[new, third != number]
            refit = bs.sample(model.replace(X=X.loc[~new, third != number]), **RUN)
            predictions = {
                "all genes": post.predict(X[new]),
                "estimated": post.predict(shared, absent="estimate"),
                "training means": post.predict(
                    shared.reindex(columns=X.columns).fillna(X[~new].mean())
                ),
                "refit": refit.predict(shared),
            }
            table = pd.DataFrame({how: log_scores(y[new], p) for how, p in predictions.items()})
            scores[name, number] = table.assign(**post.absent_signal(shared))
            print(name, number, scores[name, number].mean().round(3).to_dict(), flush=True)
    every = pd.concat(scores, names=["study", "third", "sample"])
    print(every.groupby("study").mean().round(3).to_string())
    by_sample = every.groupby("sample").mean()
    print(by_sample.mean().round(3).to_string())
    for other in ("training means", "refit"):
        gain = by_sample["estimated"] - by_sample[other]
        print(f"estimated less {other}: {gain.mean():.4f} ± {gain.sem():.4f}")


if __name__ == "__main__":
    main()
