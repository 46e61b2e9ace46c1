"""The default prior on the random effects' variance, against integrals done the slow way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.special import expit, logsumexp, ndtr

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LINKS = {"probit": ndtr, "logit": expit}
RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((60, 2)), RNG.standard_normal(60)
SITE, SIGNAL = np.arange(60) % 3, 0.6 * X[:, 0] + NOISE
ONE_COLUMN = bs.FixedSize(1)


def variance_grid(factor, step, highest):
    """Variances and their prior masses. The last holds all the mass beyond it."""
    values = np.exp(np.arange(-8, highest, step))
    prior = stats.invgamma(factor.variance_prior[0], scale=factor.variance_prior[1])
    masses = prior.pdf(values) * values * step
    masses[-1] += 1 - masses.sum()
    return values, masses


def evidence_on_a_grid(model, link):
    """log p(y) for one column and one factor: given β, α and τ², each level is its own integral."""
    x = model.X.to_numpy()[:, 0] - model.X.to_numpy().mean()
    (factor,), sign = model.factors, 2 * model.response - 1
    beta, alpha, level = np.arange(-1, 3.5, 0.05), np.arange(-12, 12, 0.1), np.arange(-14, 14, 0.04)
    g, log_weights = model.slab.nodes(1)
    slab = stats.norm.pdf(beta[:, None], 0, np.sqrt(g / (x @ x))) @ np.exp(log_weights) * 0.05
    intercept = stats.norm.pdf(alpha, 0, model.intercept_sd) * 0.1
    by_row = link(sign * (beta[:, None, None] * x + level[:, None]))
    likelihoods = [by_row[..., factor.codes == code].prod(axis=-1) for code in set(factor.codes)]
    total = 0.0
    for variance, mass in zip(*variance_grid(factor, 0.4, 30), strict=True):
        effect = stats.norm(alpha, np.sqrt(variance))
        cells = effect.pdf(level[:, None]) * 0.04
        cells[-1] += effect.sf(level[-1] + 0.02)  # which counts in a level of one class
        total += mass * slab @ np.prod([own @ cells for own in likelihoods], axis=0) @ intercept
    return np.log(total)


@pytest.mark.parametrize(
    ("family", "y", "groups"),
    [
        pytest.param("probit", SIGNAL > 0, np.arange(60) % 6, id="no variance"),
        pytest.param("probit", SIGNAL > 0, 0 * SITE, id="one level"),
        pytest.param("logit", (SIGNAL > 0) | (SITE == 0), SITE, id="a level of one class"),
    ],
)
@pytest.mark.quick("a level of one class")
def test_evidence_for_two_classes_is_within_its_stated_error(family, y, groups):
    model = bs.Model(X[:, :1], y, groups, family=family, prior=ONE_COLUMN)
    post = bs.exact(model, precision=5e-4)
    expected = evidence_on_a_grid(model, LINKS[family])
    assert abs(post.log_evidence - expected) < 4 * post.log_evidence_error


@pytest.mark.parametrize("groups", [None, 0 * SITE[:12]])
def test_evidence_for_separated_classes_reaches_the_default_precision(groups):
    x = X[:12, 0] - X[:12, 0].mean()
    model = bs.Model(x[:, None], x > 0, groups, family="logit", prior=ONE_COLUMN)
    g, log_weights = model.slab.nodes(1)
    beta = np.sinh(steps := np.arange(-3, 9, 0.05))
    slab = stats.norm.pdf(beta[:, None], 0, np.sqrt(g / (x @ x))) @ np.exp(log_weights)
    level = np.sinh(turns := np.arange(-8, 8, 0.01))  # α, plus the one level's U
    variances, masses = variance_grid(model.factors[0], 0.4, 40) if model.factors else ([0], [1])
    spread = np.sqrt(model.intercept_sd**2 + np.array(variances))
    intercept = stats.norm.pdf(level[:, None], 0, spread) @ masses
    likelihood = expit(np.sign(x) * (beta[:, None, None] * x + level[:, None])).prod(axis=-1)
    expected = (slab * np.cosh(steps) * 0.05) @ likelihood @ (intercept * np.cosh(turns) * 0.01)
    post = bs.exact(model)
    assert abs(post.log_evidence - np.log(expected)) < 4 * post.log_evidence_error


def test_evidence_with_slopes_and_a_second_factor_agrees_with_draws_from_the_prior():
    rng, count, rows = np.random.default_rng(1), 400_000, np.arange(6)
    x, z, y = X[rows, 0] - X[rows, 0].mean(), X[rows, 1] + 1, np.array([1, 0, 0, 1, 1, 0])
    scale = np.array([[0.3, 0.1], [0.1, 0.2]])
    groups = [bs.RandomEffect(rows // 3, slopes=z, covariance_prior=(2.5, scale)), rows % 2]
    model = bs.Model(x[:, None], y, groups, family="logit", prior=ONE_COLUMN, g=4, intercept_sd=1)

    roots = np.linalg.cholesky(stats.invwishart.rvs(2.5, scale, count, rng))
    first = (rng.standard_normal((count, 2, 2)) @ roots.mT)[:, rows // 3]
    shape, spread = model.variance_prior
    second = rng.standard_normal((count, 2)) * np.sqrt(spread / rng.gamma(shape, size=(count, 1)))
    eta = rng.normal(size=(count, 1)) + rng.normal(0, 2, (count, 1)) * x / np.linalg.norm(x)
    eta += first[..., 0] + first[..., 1] * z + second[:, rows % 2]
    likelihood = expit((2 * y - 1) * eta).prod(axis=1)

    post = bs.exact(model, precision=3e-3)
    error = np.hypot(stats.sem(likelihood) / likelihood.mean(), post.log_evidence_error)
    assert abs(post.log_evidence - np.log(likelihood.mean())) < 4 * error


def dense_evidence(model, column):
    """From y's normal density at every node, on grids that run far past the data."""
    contrasts = linalg.null_space(np.ones((1, len(model.X))))
    y, x = contrasts.T @ model.response, contrasts.T @ model.X.to_numpy()[:, column]
    y, x, m = y / np.linalg.norm(y), x / np.linalg.norm(x), len(y)
    covariance, masses = np.eye(m), np.ones(())
    for factor in model.factors:
        Z, (values, own) = contrasts.T @ factor.dense(), variance_grid(factor, 0.4, 24)
        covariance = covariance[..., None, :, :] + values[:, None, None] * (Z @ Z.T)
        masses = masses[..., None] * own
    solved = np.linalg.solve(covariance, np.column_stack([x, y]))
    xx, xy, yy = (
        value[..., None] for value in (solved[..., 0] @ x, solved[..., 0] @ y, solved[..., 1] @ y)
    )
    g, log_weights = model.slab.nodes(1)
    g, log_weights = g[g < 1e11], log_weights[g < 1e11]
    volume = np.linalg.slogdet(covariance)[1][..., None] + np.log1p(g * xx)
    logs = log_weights - (volume + m * np.log(yy - g * xy**2 / (1 + g * xx))) / 2
    return logsumexp(logs, b=masses[..., None])


ROWS = np.arange(18)
SHIFT = np.array([10.0, -8.0, 3.0])[SITE[ROWS]]
GAUSSIAN = {
    "no variance": (SIGNAL[ROWS], SITE[ROWS]),
    "a strong column": (30 * X[ROWS, 0] + SHIFT + NOISE[ROWS], SITE[ROWS]),
    "a level to each row": (SIGNAL[ROWS], ROWS),
    "crossed": (SIGNAL[ROWS] + SHIFT, [SITE[ROWS], ROWS % 2]),
    "nested, with equal outer means": (SIGNAL[ROWS] + SHIFT, [ROWS % 6, ROWS % 2]),
}


@pytest.mark.parametrize("case", GAUSSIAN)
def test_quadrature_keeps_its_accuracy_with_a_learned_g(case):
    model = bs.Model(X[ROWS], *GAUSSIAN[case], prior=ONE_COLUMN)
    expected = [dense_evidence(model, column) for column in (0, 1)]
    assert_allclose(bs.exact(model).integrals.log_evidence, expected, rtol=0, atol=2e-6)


@pytest.mark.slow
def test_two_factors_of_thirty_levels_are_within_the_limits():
    rng, rows = np.random.default_rng(2), np.arange(300)
    x, groups = rng.standard_normal((300, 2)), [rows % 30, rows // 10]
    y = x[:, 0] + rng.standard_normal(300) + sum(rng.standard_normal(30)[g] for g in groups)
    assert bs.exact(bs.Model(x, y, groups, prior=ONE_COLUMN)).pip.iloc[0] > 0.99


def test_three_studies_far_apart_leave_a_new_one_as_uncertain():
    model = bs.Model(X, SIGNAL + np.array([-10, 0, 10])[SITE], SITE)
    interval = bs.exact(model).predict_interval(X[:1], groups=["new"]).iloc[0]
    # Effects with a sample variance of 100. Classical theory gives t with two degrees of freedom.
    known, classical = 2 * 1.96 * 10, 2 * stats.t.ppf(0.975, 2) * np.sqrt(100 * 4 / 3)
    assert known < interval["upper"] - interval["lower"] < classical


def test_a_small_variance_agrees_with_maximum_likelihood():
    women = pd.read_csv(Path(__file__).parents[2] / "data" / "contraception.csv")
    columns, prior = women[["age", "urban"]], bs.FixedSize(2)
    model = bs.Model(columns, women["use"], women["district"], family="probit", prior=prior)
    post = bs.sample(model, 500, tune=100, chains=2, cores=1, random_seed=0, progressbar=False)
    lme4 = 0.0738  # probit_glmer.json. The posterior's standard deviation is about 0.03
    assert abs(np.median(post.draws.covariance) - lme4) < 0.015


@pytest.mark.parametrize(
    ("family", "levels", "shift"),
    [
        ("gaussian", 26, 0),
        ("gaussian", 3, 10),
        ("probit", 12, 0),
        ("probit", 3, 10),
        ("logit", 3, 10),
    ],
)
def test_the_sampler_finds_the_variance_that_enumeration_does(family, levels, shift):
    groups = np.arange(60) % levels
    y = SIGNAL + shift * (groups == 0)
    model = bs.Model(
        X, y if family == "gaussian" else y > 0, groups, family=family, prior=ONE_COLUMN
    )
    exact = np.log(bs.exact(model, precision=5e-3).idata.posterior["variance_group"].to_numpy())
    post = bs.sample(model, 4000, chains=2, cores=1, random_seed=0, progressbar=False)
    batches = np.log(post.draws.covariance).reshape(20, -1).mean(axis=1)
    error = np.hypot(stats.sem(batches), 2 * stats.sem(exact.ravel()))  # resampling repeats draws
    assert abs(batches.mean() - exact.mean()) < 4 * error
