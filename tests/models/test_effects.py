import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(12, 3)), columns=list("abc"))
GROUPS = pd.DataFrame({"study": np.repeat(list("AB"), 6), "batch": [1, 2, 3] * 4})


def model_of(groups, **settings):
    return bs.ProbitMixed(X, np.arange(12) % 2, groups, **settings)


def test_each_column_of_a_table_is_a_crossed_factor():
    for groups in (GROUPS, [GROUPS["study"], GROUPS["batch"]]):
        factors = model_of(groups).factors
        assert [factor.name for factor in factors] == ["study", "batch"]
        for factor in factors:
            assert np.array_equal(factor.dense(), pd.get_dummies(GROUPS[factor.name]))


def test_several_columns_in_one_effect_are_nested():
    (factor,) = model_of(bs.RandomEffect(GROUPS)).factors
    assert factor.name == "study:batch"
    assert factor.levels == ("A:1", "A:2", "A:3", "B:1", "B:2", "B:3")


def test_slopes_follow_each_levels_intercept():
    (factor,) = model_of(bs.RandomEffect(GROUPS["study"], slopes=X[["b"]])).factors
    first = GROUPS["study"] == "A"
    want = np.column_stack([first, first * X["b"], ~first, ~first * X["b"]])
    assert np.array_equal(factor.dense(), want)


def test_a_slope_named_intercept_does_not_replace_the_intercept():
    with pytest.raises(bs.InputError, match="intercept"):
        model_of(bs.RandomEffect(GROUPS["study"], slopes=X["a"].rename("intercept")))


def test_with_slopes_each_variance_keeps_the_models_prior():
    effect = bs.RandomEffect(GROUPS["study"], slopes=X[["a", "b"]])
    freedom, scale = model_of(effect, variance_prior=(3, 2)).factors[0].covariance_prior
    # A diagonal entry of a t by t inverse-Wishart is InverseGamma((ν - t + 1) / 2, Ψ / 2).
    assert (freedom - 3 + 1) / 2 == 3
    assert np.array_equal(scale / 2, 2 * np.eye(3))


def test_a_users_z_is_used_as_given_and_needed_for_new_rows():
    model = model_of(bs.RandomEffect(Z=X[["a", "b"]]))
    assert np.array_equal(model.factors[0].dense(), X[["a", "b"]])
    new = model.design.new_rows(X, bs.RandomEffect(Z=X[["b", "a"]]))
    assert np.array_equal(new.factors[0].dense(), X[["a", "b"]])
    with pytest.raises(bs.InputError, match="Pass their values"):
        model.design.new_rows(X)


def test_new_levels_are_marked_and_known_ones_found_whatever_their_type():
    model = model_of(GROUPS["batch"])
    for labels in ([3, 9, 1], [3.0, 9.0, 1.0], ["3", "9", "1"], np.float32([3, 9, 1])):
        assert model.design.new_rows(X[:3], labels).factors[0].codes.tolist() == [2, -1, 0]
    assert model.design.new_rows(X[:2]).factors[0].codes.tolist() == [-1, -1]


@pytest.mark.parametrize("label", [2, "2", 2.0, np.int64(2)], ids=repr)
def test_one_label_stands_for_all_new_rows(label):
    assert model_of(GROUPS["batch"]).design.new_rows(X[:2], label).factors[0].codes.tolist() == [
        1,
        1,
    ]


def test_new_factors_are_matched_by_name():
    model = model_of(GROUPS)
    new = model.design.new_rows(X, GROUPS[["batch", "study"]])
    for found, trained in zip(new.factors, model.factors, strict=True):
        assert np.array_equal(found.codes, trained.codes)
    with pytest.raises(bs.InputError, match="fitted with 2"):
        model.design.new_rows(X, GROUPS["study"])


def test_unnamed_factors_are_matched_by_position():
    model = model_of(GROUPS.to_numpy())
    new = model.design.new_rows(X, GROUPS.to_numpy())
    for found, trained in zip(new.factors, model.factors, strict=True):
        assert np.array_equal(found.codes, trained.codes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs groups or Z"),
        ({"groups": GROUPS, "Z": X}, "not both"),
        ({"Z": X, "variance_prior": (1, 1), "covariance_prior": (4, 1)}, "not both"),
        ({"Z": X, "variance_prior": (0, 1)}, "shape"),
        ({"Z": X, "covariance_prior": (2, 1)}, "more than 2 degrees"),
        ({"Z": X, "covariance_prior": (4, np.ones((3, 3)) - np.eye(3))}, "positive definite"),
        ({"Z": X, "covariance_prior": (4, np.eye(2))}, "3 by 3"),
        ({"Z": X, "covariance_prior": 4}, "covariance_prior"),
        ({"Z": np.ones((12, 2_001))}, "limit"),
        ({"Z": X[[]]}, "Z"),
        ({"groups": GROUPS, "slopes": GROUPS}, "holds text"),
    ],
)
def test_bad_effects_are_refused(settings, message):
    with pytest.raises(bs.InputError, match=message):
        model_of(bs.RandomEffect(**settings))
