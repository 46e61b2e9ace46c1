import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

import bayesieve as bs
from bayesieve.inference.results.classification import classify


def test_the_zone_is_undetermined_and_its_ends_are_not():
    probability = pd.Series([0.0, 0.3, 0.31, 0.69, 0.7, 1.0], list("abcdef"))
    found = classify(probability, ("neg", "pos"), (0.3, 0.7))
    assert found.dropna().to_dict() == {"a": "neg", "b": "neg", "e": "pos", "f": "pos"}
    assert classify(pd.Series([0.4, 0.5, 0.6]), (0, 1), (0.5, 0.5)).tolist() == [0, 0, 1]


@pytest.mark.parametrize("zone", [0.3, (0.7, 0.3), (30, 70), ("a", "b"), (np.nan, 1), None])
def test_a_bad_zone_is_refused(zone):
    with pytest.raises(bs.InputError, match="undetermined must be"):
        classify(pd.Series([0.5]), (0, 1), zone)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), min_size=1))
def test_counts_match_scikit_learn(pairs):
    truth, guess = np.array(pairs).T
    found = bs.confusion(truth, np.where(guess == 2, np.nan, guess))
    assert (found.table == confusion_matrix(guess, truth, labels=[0, 1, 2])[:, :2]).all(axis=None)
    assert found.undetermined == (guess == 2).sum()


def test_rates_leave_out_the_undetermined():
    found = bs.confusion([1, 1, 1, 1, 1, 0, 0], [1, 1, 1, 0, None, 0, 1])
    assert (found.sensitivity, found.specificity, found.error) == (3 / 4, 1 / 2, 2 / 6)


@pytest.mark.parametrize("labels", [("ER-", "ER+"), (1, 0), (False, True), (2, 1)])
def test_the_positive_label_comes_along_from_classify(labels):
    predicted = classify(pd.Series([0.1, 0.9, 0.2], list("abc")), labels, (0.5, 0.5))
    truth = pd.Series({"c": labels[1], "b": labels[1], "a": labels[0]})
    found = bs.confusion(truth, predicted)
    assert (found.sensitivity, found.specificity) == (0.5, 1.0)


def test_booleans_and_numbers_are_the_same_labels():
    assert bs.confusion([0, 1, 1], [False, True, False]).sensitivity == 0.5
    assert bs.confusion([False, True, True], [0, 1, 0]).sensitivity == 0.5


def test_a_study_of_one_class_has_one_rate():
    found = bs.confusion(["pos", "pos"], ["pos", "neg"], positive="pos")
    assert found.sensitivity == 0.5
    assert np.isnan(found.specificity)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0.2, 0.9]), "Turn probabilities into labels"),
        ((["a", "b"], ["a", "a"]), "positive="),
        ((["a", "b"], ["a", "a"], "c"), "not among"),
        (([0, None], [0, 1]), "missing"),
        (([0, 1, 1], [0, 1]), "3 rows"),
    ],
)
def test_labels_that_cannot_be_compared_are_refused(arguments, message):
    with pytest.raises(bs.InputError, match=message):
        bs.confusion(*arguments)
