"""The rivals and the scoring in Hill et al.'s simulations, against scikit-learn."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LassoLars
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "notebooks")
    study, lasso = import_module("hill_study"), import_module("hill_lasso")


@pytest.mark.parametrize("repeat", range(3))
@pytest.mark.parametrize("network", [False, True])
def test_the_path_matches_scikit_learn(repeat, network):
    y, train, _ = study.SIMULATIONS[0].data(repeat)
    X, y = (study.X if network else study.WITH_PAIRS)[train], y[train]
    gram, target, n = X.T @ X / len(y), X.T @ y / len(y), len(y)
    if network:  # the penalty is the loss on extra rows
        values, vectors = np.linalg.eigh(study.LAPLACIAN)
        gram = gram + study.LAPLACIAN
        X, y = np.vstack([X, (vectors * np.sqrt(n * values.clip(0))).T]), np.append(y, [0] * 11)
    penalties = np.geomspace(2, 0.005, 8)
    for penalty, found in zip(penalties, lasso.path(gram, target, penalties), strict=True):
        want = Lasso(penalty * n / len(y), fit_intercept=False, tol=1e-13, max_iter=10**6).fit(X, y)
        np.testing.assert_allclose(found, want.coef_, atol=1e-7)


@pytest.mark.slow
def test_cross_validation_matches_a_grid_search():
    y, train, test = study.SIMULATIONS[1].data(0)
    X, y, X_new = study.WITH_PAIRS[train], y[train], study.WITH_PAIRS[test]
    largest = np.abs(StandardScaler().fit_transform(X).T @ y).max() / len(y)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LassoLars()),
        {"lassolars__alpha": np.geomspace(largest, largest / 100, 100)},
        scoring="neg_mean_squared_error",
        cv=PredefinedSplit(np.arange(len(y)) % 5),
    )
    np.testing.assert_allclose(lasso.lasso_cv(X, y, X_new)[1], search.fit(X, y).predict(X_new))


def test_areas_and_curves_match_scikit_learn_with_ties():
    scores, simulation = np.random.default_rng(0).integers(4, size=(20, 11)), study.SIMULATIONS[0]
    outcome = study.Outcome(simulation, {"method": scores}, None, None)
    want = [roc_auc_score(study.PROTEINS.isin(simulation.truth), row) for row in scores]
    np.testing.assert_allclose(outcome.areas("method"), want)
    assert outcome.roc("method")[:8].mean() / 3 == pytest.approx(np.mean(want))
