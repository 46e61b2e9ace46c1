"""`impute=`."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs


@pytest.fixture
def problem():
    """X whole, X with gaps in a and c, and y. b is close to a, and c to nothing."""
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    whole["b"] = 50 + 10 * (whole["a"] + 0.2 * whole["b"])
    X = whole.copy()
    X.loc[::11, "a"] = X.loc[5::20, "c"] = np.nan
    return whole, X, whole["a"] + rng.normal(0, 0.4, 200)


def test_the_mean_rule_is_the_training_mean_in_the_fit_and_in_predictions(problem):
    _, X, y = problem
    before = X.copy()
    post = bs.exact(bs.Linear(X[:150], y[:150], impute="mean"))
    filled = X.fillna(X[:150].mean())
    by_hand = bs.exact(bs.Linear(filled[:150], y[:150]))
    np.testing.assert_allclose(post.pip, by_hand.pip, atol=1e-10)
    np.testing.assert_allclose(post.predict(X[150:]), by_hand.predict(filled[150:]))
    assert post.model.X.equals(X[:150]) and X.equals(before)
    assert "22 cells, by mean" in repr(post.model)


def test_regression_is_close_to_least_squares_and_keeps_the_true_column(problem):
    whole, X, y = problem
    model, gaps = bs.Linear(X, y, impute="regression"), X["a"].isna()
    line = np.polyfit(X["b"][~gaps], X["a"][~gaps], 1)
    filled = model.design.X
    np.testing.assert_allclose(filled["a"][gaps], np.polyval(line, X["b"][gaps]), atol=0.02)
    assert filled[X.notna()].equals(whole[X.notna()])
    assert bs.exact(model).pip["b"] < 0.5 < bs.exact(model.replace(impute="mean")).pip["b"]
    # A new row gets what the same training row got, also when it comes alone.
    assert pytest.approx(filled[:1].to_numpy()) == model.design.new_rows(X[:1]).X


def test_each_fold_learns_the_rule_again(problem):
    _, X, y = problem
    folds = np.arange(200) % 2
    found = bs.cross_validate(bs.Linear(X, y, impute="mean"), folds, progressbar=False)
    filled = X.fillna(X[folds == 1].mean())
    by_hand = bs.exact(bs.Linear(filled[folds == 1], y[folds == 1])).predict(filled[folds == 0])
    np.testing.assert_allclose(found.predictions["mean"][folds == 0], by_hand)


def test_a_saved_result_keeps_the_gaps_and_the_rule(problem, tmp_path):
    _, X, y = problem
    post = bs.exact(bs.Linear(X[:60], y[:60], impute="regression"))
    post.save(tmp_path / "result.nc")
    loaded = bs.load(tmp_path / "result.nc")
    assert loaded.model.X.equals(X[:60]) and loaded.predict(X).equals(post.predict(X))


@pytest.mark.filterwarnings("ignore:More than 10%")
@pytest.mark.parametrize("rule", ["mean", "regression"])
def test_weights_count_as_repeated_rows(problem, rule):
    _, X, y = problem
    weights = np.arange(200) % 3
    rows = X.index.repeat(weights)
    weighted = bs.Linear(X, y, weights=weights, impute=rule).design.X.loc[rows]
    repeated = bs.Linear(X.loc[rows].to_numpy(), y[rows].to_numpy(), impute=rule).design.X
    np.testing.assert_allclose(weighted, repeated)


@pytest.mark.parametrize("rule", ["mean", "regression"])
def test_each_study_is_imputed_on_its_own_scale(problem, rule):
    _, X, y = problem
    study = pd.Series(np.repeat(list("ABCD"), 50), name="study")
    other_units = X.mul(np.repeat([1, 100, 0.1, 7], 50), axis=0).add(np.arange(200) // 50, axis=0)
    predictions = []
    for table in (X, other_units):
        model = bs.Linear(table[:150], y[:150], standardize_within=study[:150], impute=rule)
        predictions.append(bs.exact(model).predict(table[100:], study[100:]))
    np.testing.assert_allclose(*predictions)


def test_gaps_of_any_type_are_filled(problem):
    _, X, y = problem
    plain = bs.Linear(X, y, impute="mean")
    for table in (X.astype("Float64"), X.astype(object).where(X.notna(), None)):
        assert bs.Linear(table, y, impute="mean").design.X.equals(plain.design.X)
    one = pd.DataFrame([{"a": None, "b": 50.0, "c": 0.0, "d": 0.0}])
    assert plain.design.new_rows(one).X[0, 0] == pytest.approx(X["a"].mean())


def test_more_than_a_few_gaps_are_named(problem):
    _, X, y = problem
    with pytest.raises(bs.InputError, match='impute="regression"'):
        bs.Linear(X, y)
    with pytest.raises(bs.InputError, match="impute must be one of 'mean', 'regression'"):
        bs.Linear(X, y, impute=True)
    with pytest.raises(bs.InputError, match="infinite values in column 'd'"):
        bs.Linear(X.assign(d=X["d"].mask(X.index == 3, np.inf)), y, impute="regression")
    with pytest.raises(bs.InputError, match="covariates has missing"):
        bs.Linear(X[["b"]], y, covariates=X[["a"]], impute="mean")
    with pytest.raises(bs.InputError, match="'a' is always in"):
        bs.Model.from_formula("y ~ a + b", X.assign(y=y), always="a", impute="mean")
    with pytest.raises(bs.InputError, match="half the cells are empty in column 'd'"):
        bs.Linear(X.assign(d=X["d"][:90]), y, impute="mean")
    with pytest.warns(bs.BayesieveWarning, match="imputed in column 'd'"):
        post = bs.exact(bs.Linear(X.assign(d=X["d"][:150]), y, impute="mean"))
    with pytest.warns(bs.BayesieveWarning, match="no value in column 'a'"):
        post.predict(X.assign(a=np.nan))


def test_a_factor_gets_its_commonest_level_and_a_formula_reads_filled_columns(problem):
    _, X, y = problem
    site = pd.Series(np.resize(["north", "south", "south", "east"], 200)).mask(X.index % 25 == 0)
    table = X.assign(site=site, y=y)
    filled = table.fillna(X.mean().to_dict() | {"site": "south"})
    builders = (
        lambda data, **how: bs.Linear(data.drop(columns="y"), y, **how),
        lambda data, **how: bs.Model.from_formula("y ~ bs(a, df=4) + site + c", data, **how),
    )
    for build in builders:
        post, by_hand = bs.exact(build(table, impute="mean")), bs.exact(build(filled))
        np.testing.assert_allclose(post.pip, by_hand.pip, atol=1e-9)
        for rows in (slice(1), slice(30)):
            np.testing.assert_allclose(post.predict(table[rows]), by_hand.predict(filled[rows]))


def test_a_formula_never_imputes_from_the_response(problem):
    _, X, y = problem
    model = bs.Model.from_formula("y ~ a + c", X.assign(y=y), impute="regression")
    assert model.design.X["a"][X["a"].isna()].nunique() == 1
