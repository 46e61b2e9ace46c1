"""Warnings that come when they should, and not on ordinary data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("error::bayesieve.BayesieveWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(8, 1, size=(100, 80))).add_prefix("g")
Y = X["g0"] + RNG.normal(size=100)
ONLY_G0 = np.where(X.columns == "g0", 1.0, 0.01)


@given(st.integers(0, 10**6), st.sampled_from([15, 60]), st.sampled_from([10, 40]))
def test_people_who_differ_are_not_on_different_scales(seed, people, visits):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), visits)
    traits, habits = rng.normal(size=(2, people, 4))[:, person]
    answers = np.clip(np.round(habits + rng.normal(size=habits.shape)), -2, 2)
    assert not bs.Linear(
        np.c_[traits, answers], rng.normal(size=len(person)), groups=person
    ).warnings


def test_nor_are_a_few_sites_with_columns_of_their_own():
    site = np.arange(100) % 5
    assert not bs.Linear(np.c_[X.iloc[site, :6], X.iloc[:, :2]], Y, groups=site).warnings


@pytest.mark.parametrize("studies", [3, 30])
@pytest.mark.parametrize("change", [np.exp2, lambda x: x - 8])
def test_studies_on_two_scales_are_found(studies, change):
    rng, study = np.random.default_rng(0), np.arange(40 * studies) % studies
    table = rng.normal(8, 1, size=(len(study), 6))
    table[study % 2 == 0] = change(table[study % 2 == 0])
    with pytest.warns(bs.BayesieveWarning, match="different scales"):
        bs.Linear(table, rng.normal(size=len(study)), groups=study)


def test_a_few_far_rows_are_named():
    new = X.copy()
    new.iloc[[3, 7]] = 2 ** new.iloc[[3, 7]]
    with pytest.warns(bs.BayesieveWarning, match=r"2 of the 100 new samples \(3, 7\)"):
        bs.Linear(X, Y).design.new_rows(new)


def test_a_far_column_is_named_if_it_matters():
    model = bs.Linear(X, Y, covariates=(X["g1"] + Y).rename("age"))
    age = model.covariates
    model.design.new_rows(X.assign(g5=2 ** X["g5"]), None, age, inclusion=ONLY_G0)
    with pytest.warns(bs.BayesieveWarning, match="In 'g0', "):
        model.design.new_rows(X.assign(g0=2 ** X["g0"]), None, age, inclusion=ONLY_G0)
    with pytest.warns(bs.BayesieveWarning, match="In 'age', "):
        model.design.new_rows(X, None, 12 * age, inclusion=ONLY_G0)


def test_a_prediction_warns_of_its_selected_column():
    post = bs.exact(bs.Linear(X.iloc[:, :8], Y), progressbar=False)
    with pytest.warns(bs.BayesieveWarning, match="In 'g0', "):
        post.predict(X.assign(g0=2 ** X["g0"]))


def test_rows_like_the_training_rows_are_not_far():
    bs.Linear(X[:50], Y[:50]).design.new_rows(X[50:], inclusion=np.ones(80))
    skewed = np.exp(3 * X[["g0"]])
    bs.Linear(skewed, Y).design.new_rows(skewed)
