"""On one fixed subset with wide priors, every family gives the fit of R's glm, MASS or survival."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

DATA = Path(__file__).parents[2] / "data"
TABLE, R = pd.read_csv(DATA / "families.csv"), json.loads((DATA / "families.json").read_text())
X, SLOPES, NEW = TABLE[["a", "b"]], ["a", "b", "age"], TABLE.head(3)
FOR_NEW = {"X": NEW, "covariates": NEW["age"], "offset": NEW["offset"]}
Y = {
    "gaussian": "measured",
    "student": "measured",
    "logit": "binary",
    "probit": "binary",
    "poisson": "count",
    "negative-binomial": "spread",
    "ordinal": "grade",
    "cox": ["time", "event"],
}
ENGINES = ["exact", pytest.param("sample", marks=pytest.mark.slow)]


@cache
def model_of(family):
    wide = {} if Y[family] == "measured" else {"intercept_sd": 100}
    known = {"covariates": TABLE["age"], "weights": TABLE["weight"], "offset": TABLE["offset"]}
    return bs.Model(
        X, TABLE[Y[family]], family=family, prior=bs.FixedSize(2), g=1e8, **known, **wide
    )


@cache
def fit(family, engine):
    if engine == "exact":
        return bs.exact(model_of(family), precision=0.02)
    return bs.sample(model_of(family), 2000, random_seed=0)


def predictor(family):
    return R[family]["intercept"] + TABLE[SLOPES].to_numpy() @ R[family]["coef"]


@pytest.mark.parametrize("family", Y)
def test_the_log_likelihood_at_rs_estimate_is_rs(family):
    model = model_of(family)
    parameters = {
        name: np.array([value]) for name, value in R[family].get("parameters", {}).items()
    }
    eta = predictor(family) - model.intercept_centre
    for found in (
        model.likelihood.total(eta, parameters),
        model.likelihood.by_row(eta, parameters),
    ):
        assert found.sum() == pytest.approx(R[family]["loglik"], abs=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("family", Y)
@pytest.mark.quick("poisson-exact", "probit-exact", "gaussian-exact")
def test_the_effects_are_rs(family, engine):
    """A posterior mean differs from the maximum by a share 1 / √n of a standard error."""
    effects, se = fit(family, engine).effects().loc[SLOPES], np.array(R[family]["se"])
    np.testing.assert_allclose((effects["mean"] - R[family]["coef"]) / se, 0, atol=0.15)
    np.testing.assert_allclose(effects["sd"], se, rtol=0.06)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "student", "gaussian"])
def test_the_predicted_means_are_rs(family, engine):
    eta = predictor(family)[:3] + NEW["offset"]
    expected = eta if Y[family] == "measured" else np.exp(eta)
    np.testing.assert_allclose(fit(family, engine).predict(**FOR_NEW), expected, rtol=0.005)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_the_class_probabilities_and_cut_points_are_rs(engine):
    post, theirs = fit("ordinal", engine), R["ordinal"]
    np.testing.assert_allclose(post.predict(**FOR_NEW), theirs["probabilities"], atol=0.003)
    average = np.average(TABLE[SLOPES], axis=0, weights=TABLE["weight"]) @ theirs["coef"]
    cuts = post.idata["posterior"]["cutpoints"].mean(("chain", "draw"))
    np.testing.assert_allclose(cuts + average, theirs["cutpoints"], atol=0.015)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_survival_curves_and_their_intervals_are_rs(engine):
    post = fit("cox", engine)
    curves = post.predict_survival(**FOR_NEW, times=[2, 10, 30], level=0.95)
    for ours, theirs in (("mean", "survival"), ("lower", "lower"), ("upper", "upper")):
        np.testing.assert_allclose(curves[ours], R["cox"][theirs], atol=0.005)
    times = post.predict_draws(**FOR_NEW, draws=4000, random_seed=0)
    outlived = [(times > time).mean() for time in (2, 10, 30)]
    np.testing.assert_allclose(outlived, R["cox"]["survival"], atol=4 * 0.5 / 4000**0.5)


def test_the_concordance_is_rs():
    model, risk = model_of("cox"), (predictor("cox") + TABLE["offset"]).to_numpy()
    found = model.family.scores(model.response, risk, model.weights)["concordance"]
    assert found == pytest.approx(R["cox"]["concordance"], abs=1e-9)
