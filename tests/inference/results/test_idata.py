"""What a result gives ArviZ: adjusted effects, replicates and labels."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from simulate import problem

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:::arviz_plots", "ignore:::arviz_stats"
)

ENGINES = {
    "exact": lambda model: bs.exact(model, random_seed=0),
    "sample": lambda model: bs.sample(model, 1000, cores=1, random_seed=0),
}
either_engine = pytest.mark.parametrize("fit", ENGINES.values(), ids=ENGINES)


def confounded(n=300):
    """Age lowers y, but goes with a column, and with a product, that raise it by more."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, size=(n, 2)), columns=["a", "b"])
    X["b"] += X["a"] / 2
    product = (X["a"] - X["a"].mean()) * (X["b"] - X["b"].mean())
    age = 50 + 3 * X["a"] + product / 2 + rng.normal(0, 4, n)
    W = pd.DataFrame({"age": age, "dose": rng.normal(size=n)})
    return X, W, product, 0.8 * (X["a"] - 3) - 0.1 * (age - 60) + rng.normal(size=n)


def flat(post, name):
    values = post.idata["posterior"][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


@either_engine
@pytest.mark.parametrize("interactions", [False, True])
def test_covariate_effects_and_the_intercept_are_those_of_least_squares(fit, interactions):
    X, W, product, y = confounded()
    design = np.column_stack([np.ones(len(X)), W - W.mean(), X - X.mean()])
    if interactions:
        y, design = y + product / 2, np.column_stack([design, product])
    options = {"prior": bs.FixedSize(2), "g": 1e8, "interactions": interactions}
    post = fit(bs.Linear(X, y, covariates=W, check_centring=False, **options))
    estimate, squares = np.linalg.lstsq(design, y)[:2]
    error = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / (len(X) - 3))
    drawn = np.column_stack([flat(post, "intercept"), flat(post, "covariate_coef")])
    assert (np.abs(drawn.mean(axis=0) - estimate[:3]) < 4 * error[:3] / np.sqrt(4000)).all()
    np.testing.assert_allclose(drawn.std(axis=0), error[:3], rtol=4 / np.sqrt(2 * 4000))
    # The draws are joint: a's effect and age's are correlated as their estimates are.
    a = post.idata["posterior"]["coef"].sel(candidate="a").to_numpy().ravel()
    inverse = np.linalg.inv(design.T @ design)
    expected = inverse[1, 3] / np.sqrt(inverse[1, 1] * inverse[3, 3])
    assert np.corrcoef(a, drawn[:, 1])[0, 1] == pytest.approx(expected, abs=4 / np.sqrt(4000))


@either_engine
def test_a_probit_covariate_effect_is_near_maximum_likelihood(fit):
    X, W, _, latent = confounded()
    post = fit(bs.ProbitMixed(X, latent > 0, covariates=W, prior=bs.FixedSize(2), g=1e4))
    design = np.column_stack([W - W.mean(), X - X.mean(), np.ones(len(X))])
    signed = design.T * np.sign(latent.to_numpy())
    best = minimize(lambda b: -stats.norm.logcdf(b @ signed).sum(), np.zeros(5)).x
    drawn = flat(post, "covariate_coef")
    # A posterior mean is not a mode, but with 300 rows they are well within a standard deviation.
    assert (np.abs(drawn.mean(axis=0) - best[:2]) < drawn.std(axis=0) / 2).all()


@pytest.mark.parametrize("options", [{}, {"interactions": True}, {"intercept": False}])
def test_a_covariate_effect_is_the_slope_of_predict(options):
    X, W, _, y = confounded(60)
    post = ENGINES["sample"](bs.Linear(X, y, covariates=W, check_centring=False, **options))
    average = X.mean().to_frame().T, None, W.mean().to_frame().T
    slope = post.predict(X, covariates=W.assign(age=W["age"] + 1)) - post.predict(X, covariates=W)
    np.testing.assert_allclose(slope, flat(post, "covariate_coef")[:, 0].mean())
    if post.model.intercept:
        assert flat(post, "intercept").mean() == pytest.approx(post.predict(*average).item())


@either_engine
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.quick("False-exact", "True-sample")
def test_replicates_follow_the_predictions_and_arviz_takes_them(fit, binary):
    X, y, groups = problem(binary=binary)
    model = (bs.ProbitMixed if binary else bs.Linear)(X.iloc[:, :3], y, groups=groups)
    post = fit(model)
    idata = post.idata
    replicates = idata["posterior_predictive"]["y"].to_numpy().reshape(4000, -1)
    new = post.predict_draws(model.X, groups, draws=4000, random_seed=0).to_numpy()
    for drawn in (replicates, new):
        gap = drawn.mean(axis=0) - post.predict(model.X, groups)
        assert (np.abs(gap) < 4.5 * drawn.std(axis=0) / np.sqrt(4000)).all()
        if not binary:
            interval = post.predict_interval(model.X, groups, level=0.8)
            inside = (interval["lower"].to_numpy() < drawn) & (drawn < interval["upper"].to_numpy())
            assert inside.mean() == pytest.approx(0.8, abs=0.02)
    az.plot_forest(idata, var_names="coef")
    (az.plot_ppc_pava if binary else az.plot_ppc_dist)(idata)
    plt.close("all")
    assert np.isfinite(az.summary(idata)["mean"]).all()
    assert ((az.loo_pit(idata)["y"] >= 0) & (az.loo_pit(idata)["y"] <= 1)).all()
    assert len(az.compare({"all": idata, "again": idata})) == 2


@either_engine
@pytest.mark.slow
def test_arviz_plots_every_variable_though_some_never_change(fit):
    X, y, _ = problem()
    model = bs.Linear(X[["a", "b"]], y + 9 * X["a"] + 9 * X["b"])
    idata = fit(model).idata
    assert (idata["posterior"]["size"] == 2).all()
    for plot in (az.plot_forest, az.plot_ridge, az.plot_trace, az.plot_rank, az.plot_dist):
        plot(idata)
    plt.close("all")


@pytest.mark.parametrize("slopes", [False, True])
def test_samples_of_one_new_level_share_its_effect(slopes):
    X, y, groups = problem()
    x, labels = np.array([2.0, -1.0, 1.0, 1.0]), ["new", "new", "other", "0"]
    if slopes:
        trained = bs.RandomEffect(groups, slopes=X["b"].to_numpy(), covariance_prior=(12, 9.0))
        new, Z = bs.RandomEffect(labels, slopes=x), np.column_stack([np.ones(4), x])
    else:
        trained, new, Z = bs.RandomEffect(groups, variance_prior=(6, 5)), labels, np.ones((4, 1))
    post = ENGINES["sample"](bs.Linear(X, y, groups=trained))
    spread = post.draws.covariance * post.draws.sigma[:, None] ** 2
    shared = Z @ spread.mean(axis=0).reshape(Z.shape[1], -1) @ Z.T
    same = X.iloc[[0, 0, 0, 0]].reset_index(drop=True)
    drawn = post.predict_draws(same, new, draws=40_000, random_seed=0).to_numpy()
    drawn = drawn - drawn.mean(axis=0)
    # All that the first three rows have in common cancels, but for the first two's level.
    excess = drawn[:, 0] * (drawn[:, 1] - drawn[:, 2])
    assert abs(excess.mean() - shared[0, 1]) < 4 * excess.std() / np.sqrt(40_000)
    assert abs(shared[0, 1]) > 8 * excess.std() / np.sqrt(40_000)


def test_new_levels_are_matched_to_their_factors_by_name():
    X, y, site = problem()
    post = bs.exact(bs.Linear(X[["a"]], y, groups=pd.DataFrame({"site": site, "day": y > 0})))
    new = pd.DataFrame({"site": list("xxyy"), "day": list("pqpq")})
    one, other = (
        post.predict_draws(X[["a"]].head(4), new[order], random_seed=0)
        for order in (["site", "day"], ["day", "site"])
    )
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(
    "names",
    [
        pd.MultiIndex.from_tuples([("gene", 1), ("gene", 2), ("protein", 1)]),
        pd.Index([1, "1", 2.5]),
        pd.Index([("a", "b"), "c", 3], tupleize_cols=False),
        pd.date_range("2020", periods=3),
    ],
)
def test_idata_takes_any_column_names(names, tmp_path):
    X, y, _ = problem()
    post = bs.exact(bs.Linear(X.iloc[:, :3].set_axis(names, axis=1), y))
    summary = az.summary(post.idata, var_names="included", kind="stats", round_to="none")
    np.testing.assert_allclose(summary["mean"], np.sort(post.pip)[::-1], atol=0.04)
    assert summary.index.is_unique
    post.idata.to_netcdf(tmp_path / "idata.nc", engine="h5netcdf")
    assert len(bs.plots.convergence(post).lines) == 3 * 4
    plt.close("all")
