"""Standardising within studies belongs to the model."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("error::bayesieve.BayesieveWarning")

RNG = np.random.default_rng(0)
STUDY = pd.Series(list("ABC") * 12, name="study")
SITE = pd.Series(np.arange(36) // 18, name="site")
TRUE = pd.DataFrame(RNG.normal(size=(36, 3)), columns=list("abc"))
Y = 2 * TRUE["a"] + RNG.normal(size=36)
RAW = TRUE.mul(STUDY.map({"A": 1, "B": 30, "C": 2}), axis=0).add(9 * STUDY.eq("C"), axis=0)
SCALED = RAW.groupby(STUDY).transform(lambda x: (x - x.mean()) / x.std())


def exact(model):
    return bs.exact(model, progressbar=False)


@pytest.mark.parametrize(
    ("groups", "new"),
    [
        (None, STUDY),
        (STUDY, STUDY.to_numpy()),
        (SITE, pd.concat([STUDY, SITE], axis=1)),
        (SITE, [SITE.to_numpy(), STUDY.to_numpy()]),
    ],
)
def test_raw_rows_predict_as_scaled_rows_do(groups, new):
    post = exact(bs.Linear(RAW, Y, groups=groups, standardize_within=STUDY[::-1]))
    want = exact(bs.Linear(SCALED, Y, groups=groups)).predict(SCALED, groups)
    np.testing.assert_allclose(post.predict(RAW, new), want)
    np.testing.assert_allclose(post.predict(**post.model.design.samples([4])), want[[4]])
    np.testing.assert_allclose(post.model.replace(g=3).design.training.X, SCALED)
    with pytest.raises(bs.InputError, match="each new row's study in groups="):
        post.predict(RAW)


def test_a_new_study_is_scaled_by_its_own_rows_also_in_a_refit():
    fit = bs.refit(bs.ProbitMixed(RAW, Y > 0, standardize_within=STUDY), ["c", "a"], stepwise=None)
    want = bs.refit(bs.ProbitMixed(SCALED, Y > 0), ["c", "a"], stepwise=None).predict(SCALED)
    new = STUDY.replace({"B": "new"})
    np.testing.assert_allclose(fit.predict(RAW[["a", "c"]], new), want, atol=1e-6)
    with pytest.raises(bs.InputError, match="too few to standardise"):
        fit.predict(RAW[:6], new[:6])


def test_each_fold_learns_its_own_scales():
    model = bs.Linear(RAW, Y, standardize_within=STUDY)
    found, train = bs.cross_validate(model, SITE, progressbar=False), SITE == 0
    by_study = RAW[train].groupby(STUDY)
    scaled = (RAW - by_study.mean().loc[STUDY].to_numpy()) / by_study.std().loc[STUDY].to_numpy()
    want = exact(bs.Linear(scaled[train], Y[train])).predict(scaled[~train])
    np.testing.assert_allclose(found.predictions["mean"][~train], want)


def test_a_column_that_is_constant_within_studies_is_not_erased_in_silence():
    year = STUDY.map({"A": 1.0, "B": 5.0, "C": 2.0})
    with pytest.warns(bs.BayesieveWarning, match="left unstandardised: 'year'"):
        assert bs.standardize_within(RAW.assign(year=year), STUDY)["year"].equals(year)
    with pytest.warns(bs.BayesieveWarning, match="left unstandardised: 'year'"):
        model = bs.Linear(RAW.assign(year=year), Y, standardize_within=STUDY)
    assert np.array_equal(
        model.design.new_rows(RAW.assign(year=3.0), "new").X[:, 3], np.full(36, 3)
    )
    with pytest.warns(bs.BayesieveWarning, match="some levels of 'study'.*'c'"):
        bs.standardize_within(RAW.assign(c=RAW["c"].mask(STUDY == "A", 4)), STUDY)
