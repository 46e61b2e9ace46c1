"""Logistic regression, through each part of the package that was not written for it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from contents import same
from scipy import integrate, stats
from scipy.special import expit, log_expit, logsumexp
from simulate import problem

import bayesieve as bs
from bayesieve.models.families import as_family

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:Numba will use object mode"
)

X, Y, GROUPS = problem(n=40, binary=True)
MODEL = bs.Model(X, Y, GROUPS, family="logit", prior=bs.Uniform(2))


@pytest.fixture(scope="module")
def post():
    return bs.sample(MODEL, 100, chains=2, cores=1, random_seed=1)


@pytest.mark.parametrize("y", [0.0, 1.0])
def test_the_likelihood_is_right_far_into_the_tails(y):
    eta = np.concatenate([np.linspace(-60, 60, 1201), [-1e4, -750, 750, 1e4]])
    found = as_family("logit").log_likelihood(np.full(len(eta), y), eta, {})
    np.testing.assert_allclose(found, log_expit(eta if y else -eta), rtol=1e-13)


def test_the_evidence_is_the_double_integral():
    x = (X["a"] - X["a"].mean()).to_numpy()
    post = bs.exact(bs.Model(X[["a"]], Y, family="logit", prior=bs.FixedSize(1), g=20))
    alpha, beta = np.meshgrid(*[np.linspace(-6, 6, 161)] * 2)
    density = stats.norm.pdf(alpha, 0, 2.5) * stats.norm.pdf(beta, 0, np.sqrt(20 / (x @ x)))
    density *= stats.bernoulli.pmf(Y, expit(alpha[..., None] + beta[..., None] * x)).prod(axis=-1)
    evidence = density.sum() * (12 / 160) ** 2
    assert post.log_evidence == pytest.approx(np.log(evidence), abs=4 * 2e-4)
    mean = (beta * density).sum() / density.sum()
    assert post.summary().loc["a", "coef_mean"] == pytest.approx(mean, abs=2e-3)


@pytest.mark.parametrize("variance", [0.25, 4.0, 16.0])
def test_a_new_levels_effect_is_integrated_to_the_stated_accuracy(variance):
    eta = np.linspace(-8, 8, 33)
    expected = integrate.quad_vec(
        lambda z: expit(eta + z * variance**0.5) * stats.norm.pdf(z), -9, 9
    )[0]
    found = as_family("logit").predict(eta[None], np.full((1, len(eta)), variance), {})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


def test_predictions_for_known_and_new_levels(post):
    draws, row = post.draws, X[:1]
    eta = (draws.beta * MODEL.design.matrix()[draws.subset, 0]).sum(axis=1) + draws.fixed[:, 0]
    assert post.predict(row, [0]).item() == pytest.approx(expit(eta + draws.effects[:, 0]).mean())
    spread = np.sqrt(draws.covariance[:, 0])
    expected = integrate.quad(lambda z: expit(eta + z * spread).mean() * stats.norm.pdf(z), -9, 9)
    assert post.predict(row, ["new"]).item() == pytest.approx(expected[0], abs=1e-3)
    interval = post.predict_interval(X, GROUPS)
    assert ((interval > 0) & (interval < 1)).all(axis=None)
    assert post.classify(X, GROUPS).tolist() == (interval["mean"] > 0.5).tolist()


def test_the_pymc_form_has_the_same_draws_and_likelihood(post):
    fast = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    quiet = {"quiet": True, "compute_convergence_checks": False}
    with MODEL.to_pymc():
        idata = pm.sample(100, chains=2, cores=1, random_seed=1, **quiet, **fast)
        theirs = bs.from_pymc(idata)
        pm.compute_log_likelihood(idata, **fast)
    for name, values in vars(post.draws).items():
        np.testing.assert_allclose(getattr(theirs.draws, name), values)
    np.testing.assert_allclose(idata["log_likelihood"]["y"], post.idata["log_likelihood"]["y"])


def test_cross_validation_fits_the_logit_model_in_each_fold():
    options = {"family": "logit", "prior": bs.FixedSize(1), "g": 20}
    held = np.arange(len(X)) % 2 == 0
    found = bs.cross_validate(bs.Model(X, Y, **options), held, engine="exact", progressbar=False)
    expected = bs.exact(bs.Model(X[~held], Y[~held], **options)).predict(X[held])
    np.testing.assert_allclose(found.predictions["mean"][held], expected)
    assert {"auc", "log_score"} <= set(found.by_fold)


def test_a_saved_result_is_still_logit_and_its_report_says_so(post, tmp_path):
    post.save(tmp_path / "result.nc")
    back = bs.load(tmp_path / "result.nc")
    assert back.model.family.name == "logit" and same(back, post)
    pd.testing.assert_frame_equal(back.predict_interval(X), post.predict_interval(X))
    bs.write_report(back, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "log-odds scale" in page and "probit" not in page.lower().replace("probitmixed", "")


@pytest.mark.slow
def test_a_factor_of_hundreds_of_levels_mixes_and_matches_quadrature():
    rng, levels, visits = np.random.default_rng(0), 300, 4
    x, level = rng.normal(size=levels * visits), np.repeat(np.arange(levels), visits)
    x -= x.mean()
    y = rng.logistic(0.5 + 0.8 * x + 1.2 * rng.normal(size=levels)[level]) > 0
    priors = {"prior": bs.FixedSize(1), "g": 1000, "variance_prior": (2, 1)}
    post = bs.sample(
        bs.Model(x, y, level, family="logit", **priors), cores=1, draws=1000, random_seed=0
    )
    drawn = post.idata["posterior"]
    values = np.array([drawn["intercept"], drawn["coef"][..., 0], np.log(drawn["variance_group"])])
    assert array_stats.ess(values).min() > 200 and array_stats.rhat(values).max() < 1.02

    # Each level's effect is integrated by Gauss-Hermite, and the other three on a grid.
    axes = [part.mean() + part.std() * np.linspace(-5, 5, 11) for part in values]
    grid = np.reshape(np.meshgrid(*axes), (3, -1))
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    logs = stats.norm.logpdf(grid[0], 0, 2.5) + stats.norm.logpdf(
        grid[1], 0, (1000 / (x @ x)) ** 0.5
    )
    logs += stats.invgamma.logpdf(np.exp(grid[2]), 2) + grid[2]
    for point, (alpha, beta, log_variance) in enumerate(grid.T):
        eta = alpha + beta * x + np.exp(log_variance / 2) * nodes[:, None]
        by_level = expit((2 * y - 1) * eta).reshape(len(nodes), levels, visits).prod(axis=2)
        logs[point] += np.log(weights @ by_level).sum()
    expected = grid @ np.exp(logs - logsumexp(logs))
    assert (np.abs(values.mean(axis=(1, 2)) - expected) < 4 * array_stats.mcse(values)).all()
