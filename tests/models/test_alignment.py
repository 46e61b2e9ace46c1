"""Rows stay together, whichever inputs carry labels."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.models.base import Candidates

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 2)), RNG.normal(size=12)
SITE = pd.Series(np.arange(12) % 3, RNG.permutation(12), name="site")


@pytest.mark.parametrize("groups", [SITE, [SITE], bs.RandomEffect(SITE), [bs.RandomEffect(SITE)]])
def test_an_array_is_in_the_order_of_the_first_labelled_input(groups):
    model = bs.Linear(X, Y, groups=groups)
    np.testing.assert_array_equal(model.factors[0].codes, SITE)
    np.testing.assert_array_equal(model.new_rows(X, groups).factors[0].codes, SITE)


def test_so_it_is_for_a_selection_terms_covariates():
    np.testing.assert_array_equal(Candidates(X, covariates=SITE).training.W[:, 0], SITE)


def test_nested_columns_are_matched_by_name_and_never_merge():
    nest = pd.DataFrame({"study": ["a:b", "a"] * 6, "site": ["c", "b:c"] * 6})
    model = bs.Linear(X, Y, groups=bs.RandomEffect(nest))
    new = model.new_rows(X, bs.RandomEffect(nest[["site", "study"]]))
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
