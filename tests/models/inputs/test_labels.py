"""A label means the same whatever its type, and whatever else its table holds."""

import itertools
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs

RNG = np.random.default_rng(0)
X, Y = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["a", "b"]), RNG.normal(size=12)
DAYS = pd.to_datetime(["2020-01-15", "2020-02-01"])
FORMS = {
    "dates": [
        DAYS,
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.astype("date32[pyarrow]"),
        ["2020-01-15", "2020-02-01"],
        ["2020-01-15T00:00:00", "2020-02-01T00:00:00"],
    ],
    "zones": [DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")],
    "fractions": [[0.1, 2.0], np.float32([0.1, 2]), ["0.10", "2.0"], [Decimal("0.1"), 2]],
    "decimal commas": [[0.5, 1.5], ["0,5", "1,5"]],
    "codes": [[7, 12], ["007", "012"], pd.Categorical([7.0, 12.0])],
    "truth": [[False, True], [0, 1], ["FALSE", "TRUE"]],
    "bytes": [["a", "b"], [b"a", b"b"]],
    "durations": [pd.to_timedelta([1, 2], "D"), pd.Series(map(timedelta, (1, 2)), dtype=object)],
}
PAIRS = [
    pytest.param(pd.Series(first), pd.Series(second), id=kind)
    for kind, forms in FORMS.items()
    for first, second in itertools.permutations(forms, 2)
]


def repeated(pair):
    return pair.iloc[np.arange(12) % 2].reset_index(drop=True)


@pytest.mark.parametrize(("trained", "new"), PAIRS)
def test_groups_covariates_and_classes_are_known_in_another_type(trained, new):
    labels = repeated(trained)
    model = bs.ProbitMixed(X, labels, labels, covariates=labels.astype("category"), positive=new[1])
    rows = model.design.new_rows(X[:2], new, new)
    assert model.response[:2].tolist() == [0, 1]
    assert rows.factors[0].codes.tolist() == model.factors[0].codes[:2].tolist()
    assert np.array_equal(rows.W, model.design.training.W[:2])


@given(st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=3, unique=True), st.data())
def test_a_column_of_mixed_types_has_one_level_for_each_meaning(numbers, data):
    forms = st.sampled_from([int, float, np.int64, "{}.0".format])
    labels = [data.draw(forms)(number) for number in numbers * 4]
    labels[:3] = numbers
    model = bs.Linear(X, Y, groups=pd.Series(labels, dtype=object))
    codes = model.factors[0].codes.tolist()
    assert len(model.factors[0].levels) == 3 and codes == codes[:3] * 4
    beside_text = np.array([float(numbers[1]), "new"])
    assert model.design.new_rows(X[:2], beside_text).factors[0].codes.tolist() == [codes[1], -1]


def test_a_nested_level_and_a_single_label_are_known_too():
    nest = pd.DataFrame({"day": repeated(pd.Series(DAYS)), "well": np.arange(12) % 3})
    model = bs.Linear(X, Y, groups=bs.RandomEffect(nest))
    new = model.design.new_rows(X, bs.RandomEffect(nest.astype({"day": str, "well": float})))
    assert np.array_equal(new.factors[0].codes, model.factors[0].codes)
    by_day = bs.Linear(X, Y, groups=nest["day"])
    assert by_day.design.new_rows(X[:2], date(2020, 2, 1)).factors[0].codes.tolist() == [1, 1]


def test_two_spellings_of_a_number_are_two_levels_and_the_number_is_neither():
    model = bs.Linear(X, Y, groups=["1.1", "1.10", "1.2"] * 4)
    assert model.design.new_rows(X[:2], ["1.10", "1.1"]).factors[0].codes.tolist() == [1, 0]
    with pytest.raises(bs.InputError, match="could be any of"):
        model.design.new_rows(X[:1], [1.1])
    with pytest.warns(bs.BayesieveWarning, match="taken for a new level"):
        assert model.design.new_rows(X[:1], ["1.20"]).factors[0].codes.tolist() == [-1]


@pytest.mark.parametrize("label", ["01/02/2020", DAYS[1].tz_localize("UTC")])
def test_a_date_that_cannot_be_compared_is_refused(label):
    with pytest.raises(bs.InputError, match="cannot be compared"):
        bs.Linear(X, Y, groups=repeated(pd.Series(DAYS))).design.new_rows(X[:1], [label])


@pytest.mark.parametrize("rows", [pd.RangeIndex(12), pd.date_range("2020", periods=12)])
def test_rows_are_matched_by_label_in_another_type(rows):
    y = pd.Series(Y, rows.astype(str))[::-1]
    assert np.array_equal(bs.Linear(X.set_axis(rows), y).response, Y)


def test_numbered_columns_are_matched_to_their_names_as_text():
    model = bs.Linear(X.to_numpy(), Y)
    assert np.array_equal(model.design.new_rows(X.set_axis(["0", "1"], axis=1)[["1", "0"]]).X, X)


def test_a_fold_is_one_whatever_the_type_of_its_label():
    folds = pd.Series([1, 2, "1", "2"] * 3, dtype=object)
    found = bs.cross_validate(bs.Linear(X, Y), folds, progressbar=False)
    assert found.by_fold["samples"].tolist() == [6, 6]
