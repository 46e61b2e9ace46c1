"""What PyMC makes of a trace: replicates, new rows and log likelihoods. Also where chains start."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform import freeze_dims_and_data
from scipy import stats
from simulate import problem

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:Numba will use object mode"
)

FAST = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
SAMPLE = FAST | {"compute_convergence_checks": False, "random_seed": 1, "chains": 1, "quiet": True}


def predicted(idata, model, name="y", **options):
    drawn = pm.sample_posterior_predictive(idata, model, var_names=name, **FAST, **options)
    return drawn["posterior_predictive"][name].stack(sample=("chain", "draw")).to_numpy().T


def assert_centred_on(replicates, mean):
    gap = replicates.mean(axis=0) - np.asarray(mean)
    assert (np.abs(gap) < 4.5 * replicates.std(axis=0) / np.sqrt(len(replicates))).all()


@pytest.mark.parametrize("kind", [bs.Linear, bs.ProbitMixed])
def test_pymc_replicates_a_results_idata(kind):
    X, y, groups = problem(binary=kind is bs.ProbitMixed)
    W = X["a"] + X["b"] ** 2
    model = kind(X, y, groups=groups, covariates=W, prior=bs.BetaBinomial(1, 30))
    post = bs.sample(model, 200, cores=1, random_seed=0)
    assert post.draws.subset.shape[1] < model.sizes[-1]  # fewer slots than the PyMC model has
    assert_centred_on(
        predicted(post.idata, model.to_pymc(), random_seed=0), post.predict(X, groups, W)
    )
    with pytest.raises(bs.InputError, match="other columns, covariates or training rows"):
        predicted(post.idata, model.replace(X=X + 1).to_pymc())


def test_the_probit_form_has_replicates_a_log_likelihood_and_adjusted_effects():
    X, y, _ = problem(binary=True)
    W = X["a"] + X["b"] ** 2
    with bs.ProbitMixed(X, y, covariates=W).to_pymc() as built:
        idata = pm.sample(400, tune=50, **SAMPLE)
        post = bs.from_pymc(idata)
        pm.compute_log_likelihood(idata, **FAST)
    assert ((idata["posterior"]["L"] > 0) == y).all()
    replicates = predicted(idata, built, freeze_vars="L", random_seed=0)
    assert_centred_on(replicates, post.predict(X, covariates=W))
    for group, name in (("log_likelihood", "y"), ("posterior", "covariate_coef")):
        np.testing.assert_allclose(idata[group][name], post.idata[group][name], atol=1e-9)


def test_prior_draws_of_the_latent_variable_are_normal_around_the_predictor():
    from bayesieve.models.pymc.probit import latent_given_sign

    with pm.Model():
        eta, y = np.full(2000, 0.7), np.arange(2000) % 2
        latent = latent_given_sign("L", eta, bs.Probit("y", eta, observed=y), y)
    drawn = pm.draw(latent, random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(drawn, stats.norm(0.7).cdf).pvalue > 1e-3


def own_model(X, W, y=None, containers=False):
    with pm.Model(coords={"gene": X.columns}) as model:
        if containers:
            X, W = pm.Data("X", X, dims=("row", "gene")), pm.Data("W", W)
        effect = pm.Deterministic("effect", bs.selection("genes", X, covariates=W))
        pm.Normal("y", effect, 1, observed=y, shape=effect.shape)
    return model


def by_least_squares(idata, X, W, X_new, W_new):
    """The term on new rows: each column less its regression on W in the training rows."""
    known, new = (np.column_stack([np.ones(len(w)), w]) for w in (W, W_new))
    residual = X_new.to_numpy() - new @ np.linalg.lstsq(known, X)[0]
    subset, beta = (idata["posterior"][f"genes_{name}"].values[0] for name in ("subset", "beta"))
    return np.einsum("nsk,sk->sn", residual[:, subset], beta)


@pytest.fixture(scope="module")
def data():
    X, y, _ = problem()
    W = pd.DataFrame({"age": X["a"] + X["b"] ** 2, "twice": 2 * (X["a"] + X["b"] ** 2)})
    return X + 5, W.assign(dose=np.arange(30.0)), y + 2 * X["c"]


def test_set_data_predicts_any_number_of_rows(data):
    X, W, y = data
    with own_model(X, W, y, containers=True) as model:
        step = bs.SelectionStep(compile_kwargs=FAST["compile_kwargs"])
        idata = pm.sample(30, tune=20, step=step, **SAMPLE)
        for rows in (np.argsort(y)[-1:], np.argsort(y)[-7:], np.arange(45) % 10):
            X_new, W_new = X.iloc[rows], W.iloc[rows]
            pm.set_data({"X": X_new, "W": W_new})
            expected = by_least_squares(idata, X, W, X_new, W_new)
            np.testing.assert_allclose(predicted(idata, model, "effect"), expected, atol=1e-9)
        assert list(bs.from_pymc(idata).pip.index) == list(X.columns)
        for given in (None, step):
            with pytest.raises(bs.InputError, match="'X' has changed"):
                pm.sample(5, tune=0, step=given, **SAMPLE)
        pm.set_data({"X": X.iloc[:, 1:], "W": W}, coords={"gene": X.columns[1:]})
        with pytest.raises(bs.InputError, match="keep its 6 columns"):
            predicted(idata, model)


def test_a_model_rebuilt_on_new_rows_is_right_or_refused(data):
    X, W, y = data
    idata = pm.sample(500, tune=20, model=own_model(X, W, y), **SAMPLE)
    rows = np.argsort(y)[-7:]
    X_new, W_new = X.iloc[rows], W.iloc[rows]
    expected = by_least_squares(idata, X, W, X_new, W_new)
    replicates = predicted(idata, own_model(X_new, W_new), random_seed=0)
    assert_centred_on(replicates - expected, 0)
    for other in (own_model(X_new.iloc[:, ::-1], W_new), own_model(X_new, W_new[["dose", "age"]])):
        with pytest.raises(bs.InputError, match="other columns"):
            predicted(idata, other)
        with pytest.raises(bs.InputError, match="other columns"):
            bs.from_pymc(idata, other)


def test_a_rebuilt_model_must_code_its_covariates_alike():
    X, y, _ = problem()
    trained, other = (own_model(X, np.resize(list(levels), 30), y) for levels in ("bc", "ac"))
    trace = pm.sample_prior_predictive(2, trained, compile_kwargs=FAST["compile_kwargs"])["prior"]
    assert predicted(trace, trained).shape == (2, 30)
    with pytest.raises(bs.InputError, match="other columns, covariates"):
        predicted(trace, other)


def test_a_probit_response_follows_set_data():
    X, y, _ = problem(binary=True)
    with pm.Model() as model:
        bs.Probit("y", bs.selection("genes", pm.Data("X", X)), observed=pm.Data("observed", y))
        idata = pm.sample(20, tune=5, **SAMPLE)
        pm.set_data({"X": X.head(2)})
    assert predicted(idata, model).shape == (20, 2)


def test_x_and_covariates_are_both_data_or_neither(data):
    X, W, _ = data
    with pm.Model(), pytest.raises(bs.InputError, match="or neither"):
        bs.selection("genes", pm.Data("X", X), covariates=W)


def test_draws_that_the_step_did_not_make_are_refused():
    X, y, _ = problem()
    with pm.Model() as model:
        pm.Normal("y", bs.selection("genes", X), 1, observed=y)
        step = pm.Metropolis(model.free_RVs, blocked=True, compile_kwargs=FAST["compile_kwargs"])
        idata = pm.sample(5, tune=0, step=step, **SAMPLE)
    with pytest.raises(bs.InputError, match="step did not make these draws"):
        bs.from_pymc(idata, model)
    for copy in map(freeze_dims_and_data, (model, bs.Linear(X, y).to_pymc())):
        with pytest.raises(bs.InputError, match="is a copy"):
            pm.sample(5, tune=0, model=copy, **SAMPLE)


def test_initvals_are_where_a_chain_starts():
    X, y, groups = problem()
    with bs.Linear(X, y, groups=groups, prior=bs.FixedSize(2), variance_prior=(2, 1)).to_pymc():
        still = bs.SelectionStep(moves=Schedule())  # it keeps the subset, and draws the rest

        def first_draw(**initvals):
            return pm.sample(1, tune=0, step=still, initvals=initvals, **SAMPLE)["posterior"]

        assert first_draw()["sigma"] < 5 < 100 < first_draw(U_group=[-1e3, 0, 1e3])["sigma"]
        assert abs(first_draw(variance_group=1e-12)["U_group"]).max() < 1e-4
        assert list(first_draw(subset=[2, 5])["subset"][0, 0]) == [2, 5]
        for subset in ([0, 6], [1, 1], [-1, 2], [3, -1], [1, 2, 3]):
            with pytest.raises(bs.InputError, match="initial value of 'subset'"):
                first_draw(subset=subset)
