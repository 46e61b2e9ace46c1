"""Slips that would otherwise be fitted without a word: misaligned rows, wrong roles and scales."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.models.inputs.building import candidates

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 2)), RNG.normal(size=12)
SITE = pd.Series(np.arange(12) % 3, RNG.permutation(12), name="site")


@pytest.mark.parametrize("groups", [SITE, [SITE], bs.RandomEffect(SITE), [bs.RandomEffect(SITE)]])
def test_an_array_is_in_the_order_of_the_first_labelled_input(groups):
    model = bs.Linear(X, Y, groups=groups)
    np.testing.assert_array_equal(model.factors[0].codes, SITE)
    np.testing.assert_array_equal(model.design.new_rows(X, groups).factors[0].codes, SITE)


def test_so_it_is_for_a_selection_terms_covariates():
    np.testing.assert_array_equal(candidates(X, covariates=SITE).design.training.W[:, 0], SITE)


def test_nested_columns_are_matched_by_name_and_never_merge():
    nest = pd.DataFrame({"study": ["a:b", "a"] * 6, "site": ["c", "b:c"] * 6})
    model = bs.Linear(X, Y, groups=bs.RandomEffect(nest))
    new = model.design.new_rows(X, bs.RandomEffect(nest[["site", "study"]]))
    assert len(model.factors[0].levels) == 2
    np.testing.assert_array_equal(new.factors[0].codes, model.factors[0].codes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intercept": False, "covariates": np.ones(12)}, "add up to a constant"),
        ({"intercept": False, "covariates": np.eye(3)[SITE]}, "add up to a constant"),
        ({"groups": bs.RandomEffect(SITE, slopes=1.7e9 + Y)}, "Standardise it"),
        ({"y": Y * 1e-170}, "moderate scale"),
    ],
)
def test_what_would_be_fitted_wrongly_is_refused(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Linear(**({"X": X, "y": Y} | options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": pd.DataFrame({"a": X[:, 0], "y": Y}), "y": pd.Series(Y, name="y")}, "the response"),
        ({"X": pd.DataFrame(RNG.normal(size=(5, 12))), "y": pd.Series(Y)}, r"X\.T"),
        ({"covariates": ["age"]}, "not column names"),
        ({"groups": X[:, 0]}, "measurements, not group labels"),
    ],
)
def test_an_input_in_the_wrong_role_is_named(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Linear(**({"X": X, "y": Y} | options))


def test_a_misspelt_level_is_not_taken_for_a_new_one():
    model = bs.Linear(X, Y, groups=["Oslo", "Rome"] * 6)
    with pytest.raises(bs.InputError, match="no level 'oslo', but it has 'Oslo'"):
        model.design.new_rows(X[:1], ["oslo"])


def test_new_data_on_another_scale_gives_a_warning():
    with pytest.warns(bs.BayesieveWarning, match="standard deviations from the training data"):
        bs.Linear(X, Y).design.new_rows(X + 10)


def test_a_network_without_a_link_among_the_columns_gives_a_warning():
    with pytest.warns(bs.BayesieveWarning, match="links no two"):
        bs.Linear(X, Y, knowledge=bs.MRF(nx.Graph([(0, "binds"), (1, "binds")])))


def test_survival_times_that_are_not_ready_get_the_remedy_that_suits_them():
    y = pd.DataFrame({"months": np.arange(1.0, 13), "status": ["LIVING", "DECEASED"] * 6})
    with pytest.raises(bs.InputError, match='a time and an event, pass family="cox"'):
        bs.Model(X, y)
    with pytest.raises(bs.InputError, match="positive='DECEASED' or positive='LIVING'"):
        bs.Model(X, y, family="cox")
    with pytest.raises(bs.InputError, match=r"'months', rows 3\. Drop those rows"):
        bs.Model(X, y.mask(y == 4), family="cox", positive="DECEASED")
