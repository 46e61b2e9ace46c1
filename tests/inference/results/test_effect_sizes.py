"""`post.effects()` against closed forms, and its coverage in simulation."""

import itertools

import every_family
import numpy as np
import pandas as pd
import pytest
import simulate
from scipy import optimize, stats
from scipy.special import softmax

import bayesieve as bs

G = 12.0
ESTIMATES = ["mean", "sd", "lower", "upper"]


@pytest.fixture(scope="module")
def linear():
    X, y, _ = simulate.problem(n=40)
    X = X.iloc[:, :4] * [1, 10, 0.1, 1]
    age = pd.DataFrame({"age": 50 + 5 * X["a"] + np.random.default_rng(1).normal(0, 5, 40)})
    return bs.Linear(X, y + 0.1 * age["age"], covariates=age, g=G, prior=bs.Bernoulli(0.002))


def by_least_squares(model, name):
    """Given a subset, each coefficient is Student's t. Mix them over those that hold `name`."""
    y, W = model.y.to_numpy(), np.column_stack([np.ones(40), model.covariates])
    solve, m, shrink = np.linalg.pinv(W), 40 - 2, G / (1 + G)
    rest, parts = y - W @ solve @ y, []
    for size in range(5):
        for subset in map(list, itertools.combinations(model.columns, size)):
            raw = model.X[subset].to_numpy()
            X = raw - W @ solve @ raw
            spread = shrink * np.linalg.inv(X.T @ X)
            beta = spread @ X.T @ rest
            squares = rest @ rest - beta @ X.T @ rest
            log = size * (np.log(0.002 / 0.998) - np.log1p(G) / 2) - m / 2 * np.log(squares)
            if name == "age":
                shared = (solve @ raw)[1]
                centre = (solve @ y)[1] - shared @ beta
                variance = np.linalg.inv(W.T @ W)[1, 1] + shared @ spread @ shared
            elif name in subset:
                at = subset.index(name)
                centre, variance = beta[at], spread[at, at]
            else:
                continue
            parts.append((log, centre, np.sqrt(variance * squares / m)))
    logs, centres, scales = np.array(parts).T
    weights = softmax(logs)
    mean = weights @ centres
    sd = np.sqrt(weights @ (centres**2 + scales**2 * m / (m - 2)) - mean**2)

    def quantile(level):
        return optimize.brentq(
            lambda x: weights @ stats.t.cdf(x, m, centres, scales) - level, -99, 99
        )

    return np.array([mean, sd, quantile(0.025), quantile(0.975)])


def test_exact_effects_match_the_mixture_of_t_even_for_rare_columns(linear):
    table = bs.exact(linear).effects()
    assert list(table) == ["pip", *ESTIMATES] and table.index[0] == "age"
    assert table["pip"].is_monotonic_decreasing and table["pip"].min() < 0.002
    for name, row in table.iterrows():
        expected = by_least_squares(linear, name)
        # An end of an interval has a standard error of 0.021 SD on 16,000 draws.
        assert row[ESTIMATES].to_numpy() == pytest.approx(expected, abs=0.085 * expected[1])
        if name != "age":
            assert row[["mean", "sd"]].to_numpy() == pytest.approx(expected[:2], rel=1e-6)


def test_the_engines_agree_on_odds_ratios():
    X, y, _ = simulate.problem(n=80, binary=True)
    model = bs.Model(X[["a", "c"]], y, family="logit", covariates=X[["b"]])
    exact = bs.exact(model, precision=0.003).effects()
    post = bs.sample(model, 3000, cores=1, random_seed=1, progressbar=False)
    ratios = post.effects(ratios=True).loc[exact.index]
    assert (ratios["pip"] - exact["pip"]).abs().max() < 0.03
    differences = (np.log(ratios[ESTIMATES]) - exact[ESTIMATES]).div(exact["sd"], axis=0)
    assert differences.abs().max(axis=None) < 0.3


def test_a_column_that_is_never_in_has_no_effect(linear):
    with pytest.warns(bs.BayesieveWarning, match="constant"):
        post = bs.exact(linear.replace(X=linear.X.assign(age=linear.covariates["age"])))
    table = post.effects()
    assert table.loc["age", "pip"] == 0 and table.loc["age", ESTIMATES].isna().all()
    assert table.loc["age (covariate)"].notna().all()


def test_bad_requests_are_refused(linear):
    post = bs.exact(linear)
    with pytest.raises(bs.InputError, match="no odds, rate or hazard ratio"):
        post.effects(ratios=True)
    with pytest.raises(bs.InputError, match="level must lie between 0 and 1"):
        post.effects(level=95)


def covered(post, truth, levels):
    """(levels, effects): whether each interval holds the truth."""
    tables = (post.effects(level).loc[truth.index] for level in levels)
    return [(table["lower"] <= truth) & (truth <= table["upper"]) for table in tables]


def assert_covers(name, found, levels):
    found = np.hstack(found)
    rates, levels = found.mean(axis=1), np.array(levels)
    print(f"\n{name}: {found.shape[1]} intervals at {levels} cover {rates.round(3)}")
    assert (np.abs(rates - levels) < 3.5 * np.sqrt(levels * (1 - levels) / found.shape[1])).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_intervals_cover_effects_from_the_prior_however_weak(family):
    X, y, _ = simulate.problem(n=40, binary=True)
    model = bs.Model(
        X.iloc[:, :4],
        y,
        family=family,
        g=G,
        prior=bs.Bernoulli(0.6),
        intercept_sd=None if family == "gaussian" else 0.5,
    )
    rng, subsets, found = np.random.default_rng(0), simulate.all_subsets(model), []
    for _ in range(250):
        draw, eta = simulate.from_prior(model, rng, subsets)
        used = draw.subset[0][draw.subset[0] >= 0]
        truth = draw.beta[0, : len(used)] / model.design.projection.length[used]
        other = model.replace(y=every_family.response(family, eta, rng))
        post = bs.exact(other) if family == "gaussian" else sampled(other, rng)
        found.append(covered(post, pd.Series(truth, model.columns[used]), (0.95, 0.5)))
    assert_covers(f"{family}, from the prior", found, (0.95, 0.5))


def sampled(model, rng):
    seed = int(rng.integers(2**31))
    return bs.sample(model, 500, tune=200, chains=2, cores=1, random_seed=seed, progressbar=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("family", every_family.NAMES)
def test_intervals_cover_fixed_effects_under_the_default_priors(family):
    """With a covariate, a factor, correlated columns in other units, groups and an offset."""
    rng, n, found = np.random.default_rng(0), 300, []
    truth = pd.Series({"dose": 0.3, "a": 0.06, "c": -0.5, "site[B]": 0.8, "site[C]": -0.4})
    for _ in range(60):
        X = pd.DataFrame(rng.normal(size=(n, 6)) + rng.normal(size=(n, 1)), columns=list("abcdef"))
        X = (X / np.sqrt(2)).assign(a=7 * X["a"], site=rng.choice(list("ABC"), n))
        dose = (0.5 * X["c"] + rng.normal(size=n)).rename("dose")
        groups, offset = np.arange(n) % 10, rng.normal(0, 0.3, n)
        columns = np.column_stack([dose, X["a"], X["c"], X["site"] == "B", X["site"] == "C"])
        eta = columns @ truth + offset + rng.normal(0, 0.4, 10)[groups]
        y = every_family.response(family, eta, rng)
        model = bs.Model(X, y, groups, family=family, covariates=dose, offset=offset)
        found.append(covered(sampled(model, rng), truth, (0.95, 0.5)))
    assert_covers(family, found, (0.95, 0.5))
