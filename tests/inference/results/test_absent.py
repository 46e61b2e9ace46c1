"""Predicting for samples that lack some columns."""

import every_family
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs


@pytest.fixture(scope="module")
def problem():
    """y = 2a + c + noise. `twin` explains 64% of a, and nothing explains c."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["a", "twin", "c", "d"])
    X["twin"] = 0.8 * X["a"] + 0.6 * X["twin"]
    y = 2 * X["a"] + X["c"] + rng.normal(0, 0.5, 3000)
    X = X * [1, 20, 0.1, 1] + 5
    return bs.exact(bs.Linear(X[:2000], y[:2000])), X[2000:], y[2000:]


def test_columns_that_are_not_used_are_not_needed(problem):
    post, X, _ = problem
    assert post.used_columns("best").tolist() == ["a", "c"]
    whole = post.predict_interval(X[:5], method="best")
    for part in (X[["c", "a"]], X.assign(d=np.nan)):
        pd.testing.assert_frame_equal(post.predict_interval(part[:5], method="best"), whole)
    with pytest.raises(bs.InputError, match=r"lacks the training columns 'a'.*absent="):
        post.predict(X.drop(columns="a"))
    with pytest.raises(bs.InputError, match="absent must be one of"):
        post.predict(X, absent="mean")
    with pytest.raises(bs.InputError, match="lacks the training columns"):
        post.predict(X.rename(columns=str.upper), absent="estimate")


def test_the_shares_of_the_signal_are_those_of_the_population(problem):
    post, X, _ = problem
    assert post.absent_signal(X).tolist() == [0, 0]
    # On 2,000 rows a share has a standard error below 0.02.
    for name, expected in {"a": [4 / 5, 4 * 0.36 / 5], "c": [1 / 5, 1 / 5]}.items():
        assert post.absent_signal(X.drop(columns=name)).tolist() == pytest.approx(
            expected, abs=0.05
        )


def test_predictions_are_the_conditional_mean_and_their_intervals_cover(problem):
    post, X, y = problem
    with pytest.warns(bs.BayesieveWarning, match=r"lack 1 of the columns in use \('a'\)"):
        table = post.predict_interval(X.drop(columns="a"), level=0.9, absent="estimate")
        draws = post.predict_draws(X.assign(a=np.nan), draws=200, random_seed=1, absent="estimate")
    best = 2 * 0.8 * (X["twin"] - 5) / 20 + (X["c"] - 5) / 0.1
    assert np.sqrt(((table["mean"] - best) ** 2).mean()) < 0.1
    assert y.between(table["lower"], table["upper"]).mean() == pytest.approx(0.9, abs=0.03)
    assert draws.var().mean() == pytest.approx(4 * 0.36 + 0.25, rel=0.1)


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
def test_a_covariate_helps_to_estimate_a_column(problem):
    _, X, y = problem
    post = bs.exact(bs.Linear(X[["a", "c"]], y, covariates=X[["twin"]]))
    predicted = post.predict(X[["c"]], covariates=X[["twin"]], absent="estimate")
    assert ((predicted - y) ** 2).mean() == pytest.approx(4 * 0.36 + 0.25, rel=0.12)


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("family", every_family.cases("gaussian", "ordinal"))
def test_an_exact_twin_restores_the_prediction_in_every_family(family):
    model = every_family.model(family, n=60, extras=True)
    X = model.X.assign(twin=3 - 2 * model.X["a"])
    post = every_family.fit(model.replace(X=X))
    found = post.predict(X.drop(columns="a"), offset=model.offset, absent="estimate")
    np.testing.assert_allclose(found, post.predict(X, offset=model.offset), atol=1e-4)


def test_a_term_is_absent_if_any_column_that_it_reads_is():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=150), "site": rng.choice(list("ABC"), 150)})
    table = table.assign(lab=table["site"].str.lower(), noise=rng.normal(size=150))
    table["y"] = table["x"] + 2 * (table["site"] == "B") + rng.normal(size=150)
    post = bs.exact(bs.Model.from_formula("y ~ x + site + lab + noise", table))
    assert len(post.used_columns("best")) == 2 and "x" in post.used_columns("best")
    with pytest.warns(bs.BayesieveWarning, match="'site'.* leaves 0% of the signal lost"):
        found = post.predict(table.drop(columns="site"), absent="estimate")
    np.testing.assert_allclose(found, post.predict(table), atol=0.05)
