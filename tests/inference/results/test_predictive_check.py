"""`post.predictive_check()` passes right models and fails wrong ones; and `post.parameters()`."""

import every_family
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


def outside(post, by):
    return int(post.predictive_check(by)["outside"].sum())


@pytest.mark.parametrize("family", every_family.cases("ordinal"))
def test_a_right_model_passes(family):
    rng = np.random.default_rng(0)
    X, offset = pd.DataFrame(rng.normal(size=(200, 2))), rng.normal(size=200)
    y = every_family.response(family, X[0].to_numpy() + offset, rng)
    post = every_family.fit(bs.Model(X, y, family=family, offset=offset), draws=100)
    table = post.predictive_check()
    assert outside(post, "fit") + outside(post, "response") <= 2  # of about 20, at 5% each
    assert table["expected"].iloc[-1] > table["expected"].iloc[0]
    total = y["event"].sum() / 10 if family == "cox" else post.model.response.mean()
    assert table["observed"].mean() == pytest.approx(total)


@pytest.mark.slow
def test_shrunk_effects_are_no_fault():
    rng, groups = np.random.default_rng(0), np.arange(600) // 2
    y = rng.normal(0, 0.5, 300)[groups] + rng.normal(size=600)
    assert (
        outside(every_family.fit(bs.Linear(rng.normal(size=(600, 1)), y, groups=groups)), "fit") < 2
    )


@pytest.mark.slow
def test_wrong_models_fail():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    curved = bs.Linear(x, x + 0.5 * x**2 + rng.normal(size=500))
    assert outside(every_family.fit(curved), "fit") >= 4
    counts = rng.poisson(np.exp(1.5 + 0.3 * x)) * (rng.random(500) < 0.7)
    zeros = every_family.fit(bs.Model(x, counts, family="poisson")).predictive_check("response")
    assert zeros.loc["0", "observed"] == (counts == 0).sum() > zeros.loc["0", "upper"]
    # x matters only until time 0.3.
    early = rng.exponential(np.exp(-2 * x))
    time = np.where(early < 0.3, early, 0.3 + rng.exponential(size=500))
    fading = bs.Model(x, np.column_stack([time, np.ones(500)]), family="cox")
    table = every_family.fit(fading).predictive_check("response")
    assert table["observed"].iloc[0] > table["upper"].iloc[0]
    assert table["observed"].iloc[-1] < table["lower"].iloc[-1]


def test_weights_give_the_band_of_repeated_rows():
    x, y, weights = np.repeat([0.0, 1, 2], 2), np.tile([0, 1], 3), [80, 20, 50, 50, 20, 80]
    models = (
        bs.Model(x, y, family="logit", weights=weights),
        bs.Model(x.repeat(weights), y.repeat(weights), family="logit"),
    )
    weighted, repeated = (every_family.fit(model).predictive_check("response") for model in models)
    assert weighted["observed"].tolist() == [150, 150]
    np.testing.assert_allclose(weighted[["lower", "upper"]], repeated[["lower", "upper"]], atol=6)


def test_variances_are_in_the_units_of_the_response():
    rng, groups = np.random.default_rng(0), np.arange(800) % 80
    effects, noise = rng.normal(0, 30, 80), rng.normal(0, 10, 800)
    post = bs.exact(bs.Linear(rng.normal(size=(800, 1)), effects[groups] + noise, groups=groups))
    table = post.parameters()
    assert table["median"].tolist() == pytest.approx([effects.var(), noise.std()], rel=0.07)
    assert (table["lower"] < table["median"]).all() and (table["median"] < table["upper"]).all()


@pytest.mark.slow
def test_correlated_slopes_have_variances_and_a_correlation():
    rng, groups = np.random.default_rng(0), np.arange(1000) % 50
    U, dose = rng.multivariate_normal([0, 0], [[4, -1.4], [-1.4, 1]], 50), rng.normal(size=1000)
    y = U[groups, 0] + U[groups, 1] * dose + rng.normal(size=1000)
    effect = bs.RandomEffect(groups, slopes=dose, covariance_prior=(3, 1.0))
    table = every_family.fit(bs.Linear(rng.normal(size=(1000, 1)), y, groups=effect)).parameters()
    expected = [*(U**2).mean(axis=0), np.corrcoef(U.T)[0, 1], 1]
    assert table["median"].tolist() == pytest.approx(expected, rel=0.15)
