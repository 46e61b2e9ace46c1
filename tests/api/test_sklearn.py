import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesieve as bs
from bayesieve.sklearn import SelectionClassifier, SelectionRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 5)), columns=list("abcde"))
Y = 3 * X["b"] + RNG.normal(size=90)
SHORT = {"draws": 100, "tune": 100, "chains": 2}

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.mark.parametrize(
    "estimator",
    [
        SelectionRegressor(),
        SelectionClassifier(sampling=SHORT),
        pytest.param(SelectionClassifier(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_the_regressor_is_the_linear_model_with_knowledge_matched_by_name():
    settings = {"knowledge": bs.PathwayCount({"P": list("ab"), "Q": list("cde")}), "g": 20}
    fitted = SelectionRegressor(**settings).fit(X, Y)
    post = bs.exact(bs.Linear(X, Y, **settings), progressbar=False)
    np.testing.assert_allclose(fitted.pip_, post.pip)
    np.testing.assert_allclose(fitted.predict(X), post.predict(X))


def test_a_pipeline_hands_groups_to_the_classifier():
    study = pd.Series(list("ABC") * 30, index=range(500, 590))
    labels = np.where(Y + 6 * (study == "A").to_numpy() > 1, "pos", "neg")
    pipeline = make_pipeline(
        StandardScaler(), SelectionClassifier(sampling=SHORT, random_state=0, variance_prior=(2, 1))
    )
    pipeline.fit(X, labels, selectionclassifier__groups=study)
    known, unknown = (pipeline.predict(X, groups=groups) == labels for groups in (study, None))
    assert known.mean() > unknown.mean() > 0.6


def test_serves_in_a_search_and_as_a_selector():
    priors = [bs.FixedSize(1), bs.FixedSize(5)]
    search = GridSearchCV(SelectionRegressor(), {"prior": priors}, cv=3, error_score="raise")
    assert search.fit(X, Y).best_score_ > 0.8
    selector = SelectFromModel(SelectionRegressor(), importance_getter="pip_", threshold=0.5)
    assert selector.fit(X, Y).get_feature_names_out().tolist() == ["b"]


@pytest.mark.parametrize("name", ["groups", "site"])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", [SelectionRegressor, SelectionClassifier])
def test_score_uses_the_groups_that_are_routed_to_the_fit(kind, piped, name):
    site, columns = np.resize(list("ABC"), 90), X[["b"]].to_numpy()
    y = Y.to_numpy() + np.resize([-8, 0, 8], 90)
    y, metric = (y, r2_score) if kind is SelectionRegressor else (y > 0, accuracy_score)
    train, test = np.arange(60), np.arange(60, 90)
    fitted = kind(sampling=SHORT, random_state=0).fit(columns[train], y[train], site[train])
    known, new = (metric(y[test], fitted.predict(columns[test], g)) for g in (site[test], None))
    assert known > new + 0.1
    with config_context(enable_metadata_routing=True):
        estimator = kind(sampling=SHORT, random_state=0).set_fit_request(
            groups=name == "groups" or name
        )
        estimator = make_pipeline(estimator) if piped else estimator
        scores = cross_val_score(estimator, columns, y, cv=[(train, test)], params={name: site})
    assert scores == pytest.approx([known])


def test_groups_that_are_only_for_the_splitter_do_not_reach_score():
    site, folds = np.resize(list("ABC"), 90), GroupKFold(3)
    plain = cross_val_score(SelectionRegressor(), X, Y, cv=folds, groups=site)
    with config_context(enable_metadata_routing=True):
        estimator = SelectionRegressor().set_fit_request(groups=False)
        routed = cross_val_score(estimator, X, Y, cv=folds, params={"groups": site})
    assert routed == pytest.approx(plain)
