"""A family from outside the package needs no line in it, nor does that family's parameter."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from contents import same
from own_family import NegativeBinomial
from scipy import stats
from simulate import problem_in

import bayesieve as bs
from bayesieve.inference.kernels import sweep
from bayesieve.models.families import FAMILIES

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:Numba will use object mode"
)

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=30)})
Y = RNG.negative_binomial(1.5, 1.5 / (1.5 + np.exp(1 + 0.3 * X["a"])))
G, SD = 10.0, 1.0
MODEL = bs.Model(X, Y, family=NegativeBinomial(), prior=bs.Uniform(), g=G, intercept_sd=SD)


def on_a_grid():
    """The posterior means of γ, α, β, r and r², from SciPy's densities."""
    x = (X["a"] - X["a"].mean()).to_numpy()
    slopes, step = np.linspace(-1.5, 2, 41, retstep=True)
    alpha, r = np.linspace(-0.5, 2.5, 41)[:, None, None], np.exp(np.linspace(-3, 3.5, 41))
    beta = np.append(0, slopes)[:, None]  # the first stands for the empty subset
    mass = np.append(1, stats.norm.pdf(slopes, 0, np.sqrt(G / (x @ x))) * step)[:, None]
    weights = mass * stats.norm.pdf(alpha, 0, SD) * stats.gamma.pdf(r, 3) * r
    for count, value in zip(Y, x, strict=True):
        weights = weights * stats.nbinom.pmf(count, r, r / (r + np.exp(alpha + beta * value)))
    parts = (np.arange(len(beta)) > 0)[:, None], alpha, beta, r, r**2
    return np.array([(weights * part).sum() / weights.sum() for part in parts])


def test_the_posterior_is_that_of_quadrature():
    drawn = bs.sample(MODEL, 4000, cores=1, random_seed=0).idata["posterior"]
    included, coef = (drawn[name].sel(candidate="a") for name in ("included", "coef"))
    values = np.array([included, drawn["intercept"], coef, drawn["r"], drawn["r"] ** 2])
    expected, errors = on_a_grid(), array_stats.mcse(values)
    assert 0.1 < expected[0] < 0.9 and errors[3] < 0.02 * expected[3], "or it would show little"
    assert (np.abs(values.mean(axis=(1, 2)) - expected) < 4 * errors).all()


def test_the_parameter_survives_a_checkpoint(tmp_path):
    bs.sample(MODEL, 50, random_seed=0, checkpoint=tmp_path / "run")
    extended = bs.sample(MODEL, 100, random_seed=0, checkpoint=tmp_path / "run")
    assert extended.draws.parameters.shape == (400, 1) and extended.draws.parameters.std() > 0
    assert same(extended, bs.sample(MODEL, 100, random_seed=0))


def test_the_parameter_is_saved_once_the_family_is_registered(tmp_path, monkeypatch):
    post = bs.sample(MODEL, 50, random_seed=0)
    with pytest.raises(bs.InputError, match="NegativeBinomial"):
        post.save(tmp_path / "result.nc")
    monkeypatch.setitem(FAMILIES, MODEL.family.name, MODEL.family)
    post.save(tmp_path / "result.nc")
    back = bs.load(tmp_path / "result.nc")
    assert same(back, post) and back.predict_interval(X).equals(post.predict_interval(X))


def test_the_parameter_reaches_pymc_and_arviz_alike():
    fast = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    with MODEL.to_pymc():
        idata = pm.sample(
            20, chains=1, random_seed=1, quiet=True, compute_convergence_checks=False, **fast
        )
        theirs = bs.from_pymc(idata)
        pm.compute_log_likelihood(idata, **fast)
    ours = bs.sample(MODEL, 20, chains=1, random_seed=1)
    np.testing.assert_allclose(theirs.draws.parameters, ours.draws.parameters)
    for group, name in (("posterior", "r"), ("log_likelihood", "y")):
        np.testing.assert_allclose(idata[group][name], ours.idata[group][name])


def test_exact_integrates_the_parameter_out():
    post, expected = bs.exact(MODEL), on_a_grid()
    assert post.pip["a"] == pytest.approx(expected[0], abs=1e-3)
    drawn = post.idata["posterior"]["r"].to_numpy()
    assert drawn.mean() == pytest.approx(expected[3], abs=5 * drawn.std() / drawn.size**0.5)


def test_a_new_family_does_not_compile_the_sampler_again():
    for family in ("probit", "logit"):  # with a latent variable, and without
        bs.sample(bs.Model(*problem_in(family), family=family), 20, tune=20, chains=1)
    compiled = list(sweep.advance.entry.signatures)
    for family in (*FAMILIES, NegativeBinomial()):
        data = problem_in(family if family in FAMILIES else "poisson")
        bs.sample(bs.Model(*data, family=family), 20, tune=20, chains=1)
    assert compiled and sweep.advance.entry.signatures == compiled
