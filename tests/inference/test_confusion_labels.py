import pandas as pd
import pytest

import bayesieve as bs

COUNTS = [[1, 0], [1, 2], [0, 1]]


@pytest.mark.parametrize(
    "truth", [["0", "0", "1", "1", "1"], ["False", "False", "True", "True", "True"]]
)
@pytest.mark.parametrize("predicted", [[0, 1, 1, 1, None], [False, True, True, True, None]])
def test_zero_and_one_in_any_type(truth, predicted):
    assert bs.confusion(truth, predicted).table.to_numpy().tolist() == COUNTS


@pytest.mark.parametrize("positive", [2, 2.0, "2"])
def test_the_positive_label_in_any_type(positive):
    found = bs.confusion(["1", "1", "2", "2", "2"], [1, 2, 2, 2, None], positive)
    assert found.table.to_numpy().tolist() == COUNTS


def test_classified_dates_match_their_text():
    days = pd.to_datetime(["2020-01-01", "2020-06-01"])
    predicted = pd.Series(pd.Categorical.from_codes([0, 1, 1, 1, -1], days, ordered=True))
    truth = ["2020-01-01"] * 2 + ["2020-06-01"] * 3
    assert bs.confusion(truth, predicted).table.to_numpy().tolist() == COUNTS


def test_one_class_alone():
    assert bs.confusion(["0", "0"], [0, 0]).specificity == 1
    assert bs.confusion(["1", "1"], [1, 1]).sensitivity == 1
