"""Train on two studies of breast_er and test on the third, beside a cross-validated lasso.

Run: python benchmarks/held_out.py (with scikit-learn 1.10 or later)
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import bayesieve as bs
from bayesieve.models.families.binary import probability_scores


def lasso(X, y, X_new):
    """L1 logistic regression, its penalty chosen by five-fold log loss on the training studies."""
    search = GridSearchCV(
        LogisticRegression(l1_ratio=1, solver="newton-cd"),
        {"alpha": np.geomspace(100, 1, 21)},
        scoring="neg_log_loss",
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
    ).fit(X, y)
    return search.predict_proba(X_new)[:, 1], np.count_nonzero(search.best_estimator_.coef_)


def main():
    X, y, study = bs.datasets.breast_er()
    models = {
        "default prior": bs.ProbitMixed(X, y, study),
        "size 30, g = 50": bs.ProbitMixed(
            X, y, study, prior=bs.FixedSize(30), g=50, variance_prior=(2, 1)
        ),
    }
    predicted, sizes = pd.DataFrame(index=X.index), {}
    for name, model in models.items():
        found = bs.cross_validate(model, "groups", precision=0.02, random_seed=1)
        predicted[name], sizes[name] = found.predictions["mean"], found.pip.sum()
    sizes["lasso"] = pd.Series(dtype=float)
    held_out = {name: study == name for name in study.unique()}
    for name, held in held_out.items():
        predicted.loc[held, "lasso"], sizes["lasso"][name] = lasso(
            X[~held].to_numpy(), y[~held], X[held].to_numpy()
        )
    rows = {
        (f"{name} ({held.sum()})", method): probability_scores(y[held], predicted.loc[held, method])
        | {"genes": sizes[method].get(name, sizes[method].mean())}
        for name, held in (held_out | {"all": study.notna()}).items()
        for method in predicted
    }
    print(pd.DataFrame(rows).T[["error", "log_score", "auc", "genes"]].round(3).to_string())
    logs = np.log(predicted.where(y == 1, 1 - predicted, axis=0))
    for name in models:
        gain = logs[name] - logs["lasso"]
        print(f"Log score, {name} less lasso: {gain.mean():.3f} ± {gain.sem():.3f}")


if __name__ == "__main__":
    main()
