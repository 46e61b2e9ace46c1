import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayesieve as bs
from bayesieve.inference.refit.likelihood import MarginalLikelihood
from bayesieve.inference.refit.maximum import Maximum
from bayesieve.inference.refit.stepwise import search

DATA = Path(__file__).parents[2] / "data"
LME4 = json.loads((DATA / "probit_glmer.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:The levels of")


def reference_model(case):
    if case == "breast_er":
        X, y, study = bs.datasets.breast_er()
        return bs.ProbitMixed(X[LME4[case]["terms"][1:]], y, study)
    if case == "bacteria":
        d = pd.read_csv(DATA / "bacteria.csv")
        return bs.ProbitMixed(d[["week"]], d["y"], d["ID"], covariates=d[["trt"]])
    d = pd.read_csv(DATA / "contraception.csv")
    slopes = d[["urban"]] if case == "contraception_slopes" else None
    return bs.ProbitMixed(d[["age", "urban"]], d["use"], bs.RandomEffect(d["district"], slopes))


def simulate(seed=0, n=240, levels=6):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    study = pd.Series(np.arange(n) % levels, name="study")
    latent = 0.3 + X["a"] - 0.7 * X["b"] + rng.normal(0, 0.8, levels)[study] + rng.normal(size=n)
    return X, (latent > 0).astype(int), study


@pytest.mark.parametrize("case", [case for case in LME4 if case != "computed_with"])
def test_matches_lme4(case):
    want, fit = LME4[case], bs.refit(reference_model(case), stepwise=None)
    close = {"abs": 1e-3 if want["quadrature_points"] > 1 else 2e-2}
    table = fit.coefficients.rename(lambda term: term.replace("[", "").replace("]", ""))
    table = table.loc[["intercept", *want["terms"][1:]]]
    for name in ("estimate", "std_error"):
        assert table[name].tolist() == pytest.approx(want[name], **close)
    for name in ("log_likelihood", "aic", "bic"):
        assert getattr(fit, name) == pytest.approx(want[name], **close)
    (covariance,) = fit.covariance.values()
    assert covariance.to_numpy() == pytest.approx(np.array(want["covariance"]), **close)
    assert not fit.warnings


@given(st.integers(0, 10**6), st.sampled_from(["none", "one", "slopes", "crossed", "Z"]))
def test_gradient_is_that_of_the_likelihood(seed, kind):
    X, y, study = simulate(seed, n=40, levels=4)
    groups = {
        "none": None,
        "one": study,
        "slopes": bs.RandomEffect(study, slopes=X[["c", "d"]]),
        "crossed": [study, pd.Series(np.arange(40) % 3, name="lab")],
        "Z": bs.RandomEffect(Z=X[["c", "d", "e"]]),
    }[kind]
    model, rng = bs.ProbitMixed(X, y, groups), np.random.default_rng(seed)
    likelihood = MarginalLikelihood(model.response, model.factors)
    offset, along = rng.normal(size=(2, 40))
    theta, turn = rng.normal(0, 2, size=(2, len(likelihood.start)))
    _, by_offset, by_theta = likelihood(offset, theta)
    up, down = (likelihood(offset + h * along, theta + h * turn)[0] for h in (1e-4, -1e-4))
    assert by_offset @ along + by_theta @ turn == pytest.approx((up - down) / 2e-4, 1e-4, 1e-4)


def test_likelihood_effects_and_predictions_match_direct_integration():
    X, y, study = simulate()
    fit = bs.refit(bs.ProbitMixed(X, y, study), ["a", "b"], stepwise=None)
    beta, sd = fit.coefficients["estimate"], fit.covariance["study"].iloc[0, 0] ** 0.5
    eta = (beta["intercept"] + X[["a", "b"]] @ beta[["a", "b"]]).to_numpy()
    grid, total = np.linspace(-5, 5, 2001), 0.0
    for level in range(6):
        rows = (study == level).to_numpy()
        margins = (2 * y.to_numpy()[rows] - 1) * (eta[rows] + grid[:, None])
        density = np.exp(stats.norm.logcdf(margins).sum(1)) * stats.norm.pdf(grid, 0, sd)
        total += np.log(integrate.trapezoid(density, grid))
        effect = fit.random_effects["study"].loc[str(level), "intercept"]
        assert effect == pytest.approx(grid[density.argmax()], abs=0.005)
        known = fit.predict(X[rows], study[rows])
        assert known.to_numpy() == pytest.approx(stats.norm.cdf(eta[rows] + effect))
    assert fit.log_likelihood == pytest.approx(total, abs=1e-6)
    averaged = stats.norm.cdf(eta[:, None] + grid) * stats.norm.pdf(grid, 0, sd)
    for unseen in (None, "another study"):
        assert fit.predict(X, unseen).to_numpy() == pytest.approx(
            integrate.trapezoid(averaged, grid), abs=1e-6
        )


def test_crossed_factors_match_a_plain_laplace_approximation():
    X, y, study = simulate(n=60, levels=4)
    model = bs.ProbitMixed(X, y, [study, pd.Series(np.arange(60) % 3, name="lab")])
    A = np.hstack([0.7 * model.factors[0].dense(), 0.4 * model.factors[1].dense()])
    offset, sign = X["a"].to_numpy(), 2 * y.to_numpy() - 1
    mode = optimize.minimize(
        lambda u: u @ u / 2 - stats.norm.logcdf(sign * (offset + A @ u)).sum(), np.zeros(7)
    )
    eta = offset + A @ mode.x
    fisher = stats.norm.pdf(eta) ** 2 / stats.norm.cdf(eta) / stats.norm.sf(eta)
    want = -mode.fun - np.linalg.slogdet(np.eye(7) + A.T * fisher @ A)[1] / 2
    found = MarginalLikelihood(model.response, model.factors)(offset, np.array([0.7, 0.4]))[0]
    assert found == pytest.approx(want, abs=1e-4)


def test_without_groups_it_is_probit_regression():
    X, y, _ = simulate()
    design = np.column_stack([np.ones(len(X)), X])
    plain = optimize.minimize(
        lambda b: -stats.norm.logcdf((2 * y - 1) * (design @ b)).sum(), np.zeros(7)
    )
    fit = bs.refit(bs.ProbitMixed(X, y), stepwise=None)
    assert fit.coefficients["estimate"].to_numpy() == pytest.approx(plain.x, abs=1e-4)
    assert fit.aic == pytest.approx(2 * plain.fun + 14)
    assert fit.random_effects == {}


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_stepwise_ends_where_no_single_change_helps(criterion):
    model = bs.ProbitMixed(*simulate())
    fit = bs.refit(model, stepwise=criterion)
    assert {"a", "b"} <= set(fit.columns)
    assert fit.steps[criterion].is_monotonic_decreasing
    assert fit.steps[criterion].iloc[-1] == pytest.approx(getattr(fit, criterion), abs=1e-4)
    for column in model.columns:
        other = bs.refit(model, set(fit.columns) ^ {column}, stepwise=None)
        assert getattr(other, criterion) > getattr(fit, criterion)


def test_stepwise_drops_a_column_that_later_ones_make_needless():
    def fit(chosen, near):
        gains = {(): 0, (0,): 10, (0, 1): 13, (0, 1, 2): 30, (1, 2): 30}
        return Maximum(np.zeros(len(chosen)), np.zeros(0), None, gains.get(tuple(chosen), 1))

    assert [chosen for chosen, _ in search(fit, [0, 1, 2], 2.0)][-2:] == [[0, 1, 2], [1, 2]]


def test_takes_the_leading_columns_of_a_result():
    X, y, study = simulate(n=120)
    post = bs.exact(bs.ProbitMixed(X, y, study, prior=bs.FixedSize(2)), progressbar=False)
    for columns in (2, post.select()):
        assert set(bs.refit(post, columns, stepwise=None).columns) == {"a", "b"}


def test_units_of_the_columns_do_not_change_the_fit():
    X, y, study = simulate()
    scale = np.array([1e6, 1e-6, 1, 1, 1, 1])
    fits = [
        bs.refit(bs.ProbitMixed(Z, y, bs.RandomEffect(study, slopes=S)), ["a", "b"], stepwise=None)
        for Z, S in ((X, X[["a"]]), ((X + 1000) * scale, X[["a"]] * 1e4))
    ]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood)
    assert fits[0].coefficients["z"][1:].tolist() == pytest.approx(
        fits[1].coefficients["z"][1:].tolist(), abs=1e-3
    )


def test_p_values_are_marked_as_not_adjusted():
    fit = bs.refit(bs.ProbitMixed(*simulate()))
    table = fit.coefficients
    assert table["p_unadjusted"].tolist() == pytest.approx(2 * stats.norm.sf(table["z"].abs()))
    assert "not adjusted for selection" in repr(fit)


def test_new_data_needs_only_the_kept_columns_in_any_order():
    X, y, study = simulate()
    fit = bs.refit(bs.ProbitMixed(X, y.map({0: "no", 1: "yes"}), study, positive="yes"))
    want = fit.predict(X, study)
    assert fit.predict(X[fit.columns[::-1]], study[::-1]).equals(want)
    assert fit.predict(X.to_numpy(), study).tolist() == want.tolist()
    assert fit.predict(X.iloc[3], study[3].item()).tolist() == pytest.approx([want[3]])
    assert fit.classify(X, study).eq("yes").equals(want > 0.5)


@pytest.mark.parametrize("intercept", [True, False])
def test_keeps_no_column_where_none_helps(intercept):
    X, y, _ = simulate()
    fit = bs.refit(bs.ProbitMixed(X, y, intercept=intercept, check_centring=False), ["e", "f"])
    assert fit.columns.empty
    assert fit.predict(X).to_numpy() == pytest.approx(y.mean() if intercept else 0.5, abs=1e-6)


@pytest.mark.parametrize("how", ["complete", "a rare mutation", "by study"])
@pytest.mark.parametrize("stepwise", ["bic", None])
def test_separation_gives_finite_estimates_and_no_p_values(how, stepwise):
    X, y, study = simulate()
    if how == "complete":
        y = X["a"] > 0
    elif how == "by study":
        y = study % 2
    else:
        X["c"] = y * (X["c"] > 0.5)
    with pytest.warns(bs.BayesieveWarning, match="separate"):
        fit = bs.refit(bs.ProbitMixed(X, y, study), stepwise=stepwise)
    assert fit.separated
    assert fit.coefficients["estimate"].abs().max() < 30
    assert fit.coefficients[["std_error", "p_unadjusted"]].isna().all(axis=None)
    assert bs.confusion(y, fit.classify(X, study)).error < 0.25


def test_a_study_of_one_class_and_a_single_study_are_fitted():
    X, y, study = simulate()
    fit = bs.refit(bs.ProbitMixed(X, y.mask(study == 0, 1), study))
    assert fit.random_effects["study"]["intercept"].idxmax() == "0"
    assert np.isfinite(fit.coefficients).all(axis=None)
    single = bs.refit(bs.ProbitMixed(X, y, study * 0))
    assert single.covariance["study"].iloc[0, 0] < 1e-8
    assert single.log_likelihood == pytest.approx(bs.refit(bs.ProbitMixed(X, y)).log_likelihood)


def test_twins_are_never_both_kept():
    X, y, study = simulate()
    model = bs.ProbitMixed(X.assign(twin=X["a"]), y, study)
    assert len({"a", "twin"} & set(bs.refit(model).columns)) == 1
    with pytest.raises(bs.InputError, match="'twin' are constant or depend"):
        bs.refit(model, stepwise=None)


def test_bad_requests_are_refused():
    X, y, _ = simulate()
    model = bs.ProbitMixed(X, y)
    wide = bs.ProbitMixed(np.random.default_rng(0).normal(size=(240, 201)), y)
    for arguments, message in [
        ((bs.Linear(X, y),), "not a Linear"),
        ((bs.Model(X, y, family="logit"),), "not a Model of the logit family"),
        ((model, ["a", "z"]), "no columns 'z'"),
        ((model, 3), "no leading columns"),
        ((wide,), "at most 200"),
        ((model.replace(groups=X.index),), "has one sample"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            bs.refit(*arguments)
    with pytest.raises(bs.InputError, match="'aic', 'bic'"):
        bs.refit(model, stepwise="forward")


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_flat_likelihood_gives_neither_a_huge_nor_a_small_error(seed, grouped):
    """One carrier in each class, so no separation; but both are certain from `a` alone."""
    X, _, study = simulate(seed, n=150)
    y = 2.5 * X["a"] + X.pop("f") > 0
    X["c"] = X.index.isin([X["a"].idxmin(), X["a"].idxmax()]).astype(float)
    with pytest.warns(bs.BayesieveWarning, match="nearly separated where 'c'"):
        fit = bs.refit(bs.ProbitMixed(X, y, study if grouped else None), ["a", "c"], stepwise=None)
    assert fit.separated and fit.coefficients["std_error"].isna().all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_near_twins_are_named_and_keep_their_right_errors(unit):
    X, y, _ = simulate()
    near = X.assign(d=X["c"] + 1e-4 * X["d"]) * unit
    with pytest.warns(bs.BayesieveWarning, match="errors of 'c', 'd' are huge"):
        fit = bs.refit(bs.ProbitMixed(near, y), stepwise=None)
    apart = bs.refit(bs.ProbitMixed(X * unit, y), stepwise=None)
    assert len(fit.warnings) == 1 and not apart.warnings
    want = apart.coefficients["std_error"]
    assert fit.coefficients["std_error"]["d"] == pytest.approx(1e4 * want["d"], rel=1e-3)


def test_an_outlier_of_certain_class_is_not_taken_for_separation():
    X, y, _ = simulate()
    row = X["a"].idxmax()
    without = bs.refit(bs.ProbitMixed(X.drop(row), y.drop(row)), stepwise=None)
    X.loc[row, "a"] = 1e4
    with pytest.warns(bs.BayesieveWarning, match="spread of 'a'"):
        fit = bs.refit(bs.ProbitMixed(X, y), stepwise=None)
    np.testing.assert_allclose(fit.coefficients, without.coefficients, atol=1e-3)
