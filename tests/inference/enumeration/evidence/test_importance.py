"""The probit and logit integrals against averages over the prior, and their stated error."""

import networkx as nx
import numpy as np
import pytest
from hard_cases import build
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_ndtr, ndtr
from simulate import g_from_prior

import bayesieve as bs
from bayesieve.inference.enumeration.evidence import mode
from bayesieve.inference.enumeration.evidence.importance import Importance
from bayesieve.models.effects import Factor
from bayesieve.models.families import as_family
from inference.enumeration import literal

RNG = np.random.default_rng(0)
X, AGE = RNG.standard_normal((10, 3)) * [1, 4, 1], RNG.normal(40, 5, 10)
Y, SITE = (X[:, 0] + RNG.standard_normal(10) > 0).astype(int), np.resize(list("abc"), 10)
COUNT = 100_000


def prior_effects(factor, rng):
    levels, terms = len(factor.levels), len(factor.terms)
    normal = rng.standard_normal((COUNT, levels, terms))
    if factor.variance_prior:
        shape, scale = factor.variance_prior
        return normal * np.sqrt(scale / rng.gamma(shape, size=(COUNT, 1, 1)))
    return (
        normal @ np.linalg.cholesky(stats.invwishart.rvs(*factor.covariance_prior, COUNT, rng)).mT
    )


def prior_average(model, source=None, strength=0.0):
    """Per draw from the prior: the likelihood, and that times each quantity of interest."""
    rng, rows = np.random.default_rng(1), model.design.training
    fixed = model.design.fixed(rows)
    shared = model.intercept_sd * rng.standard_normal((COUNT, fixed.shape[1])) @ fixed.T
    for factor in model.factors:
        shared += prior_effects(factor, rng).reshape(COUNT, -1) @ factor.dense().T
    g = np.array([g_from_prior(model.g, *model.X.shape, rng) for _ in range(COUNT)])[:, None]
    link = {"probit": ndtr, "logit": expit}[model.family.name]
    total, priors = 0, np.exp(literal.log_prior(model, source, strength))
    for subset, held, prior in zip(
        literal.subsets_of(model), literal.held(model), priors, strict=True
    ):
        design, beta = model.design.matrix(np.array(subset, int)), np.zeros((COUNT, 3))
        root = np.linalg.cholesky(np.linalg.inv(design @ design.T))
        beta[:, list(subset)] = rng.standard_normal((COUNT, len(subset))) @ root.T * np.sqrt(g)
        chance = link(shared + beta @ model.design.matrix())
        likelihood = np.where(model.response, chance, 1 - chance).prod(axis=1, keepdims=True)
        beta /= model.design.projection.length
        parts = [np.ones((COUNT, 1)), np.tile(held, (COUNT, 1)), beta, beta**2, chance[:, :2]]
        total += prior * likelihood * np.hstack(parts)
    return total[:, 0], total[:, 1:]


@pytest.mark.parametrize(
    "settings",
    [
        {"intercept": False, "check_centring": False},
        {"groups": SITE, "covariates": AGE},
        {"groups": [SITE, np.repeat(["x", "y"], 5)], "variance_prior": (3, 1)},
        {"groups": bs.RandomEffect(SITE, slopes=X[:, 2], covariance_prior=(7, [[2, 1], [1, 2]]))},
        {"knowledge": bs.MRF(nx.path_graph(3), strength=0.7)},
        {"g": "learned"},
        {"family": "logit"},
        {"family": "logit", "g": "learned", "groups": SITE, "covariates": AGE},
    ],
)
@pytest.mark.quick("settings0", "settings4", "settings5", "settings6")
def test_integrals_match_the_average_over_the_prior(settings):
    prior = bs.Bernoulli([0.3, 0.5, 0.6], max_size=2)
    settings = {"family": "probit", "g": 6, "variance_prior": (2, 1)} | settings
    model = bs.Model(X, Y, prior=prior, intercept_sd=0.7, **settings)
    post = bs.exact(model, precision=1e-3)
    likelihood, weighted = prior_average(model, settings.get("knowledge"), 0.7)
    relative = likelihood.std() / likelihood.mean() / np.sqrt(COUNT)
    assert abs(post.log_evidence - np.log(likelihood.mean())) < 4 * np.hypot(relative, 1e-3)
    expected = weighted.mean(axis=0) / likelihood.mean()
    error = (weighted - likelihood[:, None] * expected).std(axis=0) / likelihood.mean() / COUNT**0.5
    summary, first = post.summary().sort_index(), model.design.samples(np.arange(2))
    square = summary["coef_mean"] ** 2 + summary["coef_sd"] ** 2
    found = np.concatenate([post.pip, summary["coef_mean"], square, post.predict(**first)])
    own = np.append(np.full(9, 1e-3), np.full(2, 0.3 / np.sqrt(16_000)))
    agrees = np.abs(found - expected) < 4 * np.hypot(error, own)
    if model.slab.is_learned and model.factors:
        # These ten rows can be separated, so β² has g's tail: no variance, and no valid `error`.
        agrees = np.delete(agrees, slice(6, 9))
    assert agrees.all()


def test_that_check_fails_on_a_planted_bug(monkeypatch):
    # The inverse-gamma's scale is passed on without its factor of two.
    monkeypatch.setattr(Factor, "wishart", property(lambda factor: (4.0, np.eye(1))))
    with pytest.raises(AssertionError):
        test_integrals_match_the_average_over_the_prior({"groups": SITE})


def test_the_fast_log_cdf_is_accurate_everywhere():
    eta = np.linspace(-45, 45, 200_001)
    found = as_family("probit").quick_log_likelihood(np.ones(len(eta)), eta, {})
    assert_allclose(found, log_ndtr(eta), rtol=0, atol=2e-9)


@pytest.mark.parametrize("knowledge", [None, bs.MRF(nx.Graph([(0, 1), (2, 3), (0, 2)]))])
@pytest.mark.slow
def test_the_stated_error_is_the_spread_between_seeds(knowledge):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((40, 4))
    y = X[:, 0] + X[:, 1] / 2 + rng.standard_normal(40) > 0
    model = bs.ProbitMixed(X, y, prior=bs.FixedSize(2), knowledge=knowledge)
    fits = [bs.exact(model, precision=3e-3, random_seed=seed) for seed in range(40)]
    values = np.array([[*fit.pip, fit.log_evidence] for fit in fits])
    stated = np.array([[*fit.mcse, fit.log_evidence_error] for fit in fits])
    assert stated.max() <= 3e-3
    ratio = values.std(axis=0, ddof=1) / np.sqrt((stated**2).mean(axis=0))
    assert (np.abs(np.log(ratio)) < 4 / np.sqrt(2 * 39)).all()


def test_separated_classes_and_a_study_of_one_class_give_finite_results():
    X = np.random.default_rng(3).standard_normal((30, 3))
    y = X[:, 0] > 0
    study = np.where(X[:, 0] > 1, "positive only", np.resize(["a", "b"], 30))
    post = bs.exact(bs.ProbitMixed(X, y, study), precision=2e-3)
    assert post.pip[0] > 0.99
    assert np.isfinite(post.summary()[["pip", "mcse", "coef_mean", "coef_sd"]]).all(axis=None)
    assert np.isfinite(post.predict_interval(X, study, method="best")).all(axis=None)


def test_a_precision_out_of_reach_is_refused():
    with pytest.raises(bs.InputError, match=r"cannot reach precision=1e-12.*bs\.sample"):
        bs.exact(bs.ProbitMixed(X, Y), precision=1e-12)


def test_many_levels_are_refused():
    X = np.random.default_rng(4).standard_normal((400, 2))
    with pytest.raises(bs.InputError, match=r"200 random effects.*bs\.sample"):
        bs.exact(bs.ProbitMixed(X, X[:, 0] > 0, np.arange(400) // 2))


def test_rival_subsets_under_heavy_tails_both_get_their_weight():
    model, explanations = build("rival triples", "student", False, 0)
    found = Importance(model).integrate(np.array(explanations), 256, np.random.default_rng(0))
    # The sampler visits them 2,285 and 1,303 times.
    assert np.exp(-np.diff(found.log_evidence)) == pytest.approx([1.75], rel=0.15)


@pytest.mark.parametrize("scale", [1e2, 1e3, 1e4, 1e5])
def test_huge_effects_under_heavy_tails_are_found(scale):
    rng = np.random.default_rng(int(scale))
    X = rng.standard_t(2, size=(60, 4))
    y = scale * X[:, :2].sum(axis=1) + rng.standard_t(3, 60)
    post = bs.exact(bs.Model(X, y, family="student"), precision=0.01, progressbar=False)
    assert post.pip[:2].min() > 0.999


def test_a_subset_whose_mode_is_not_found_is_refused(monkeypatch):
    monkeypatch.setattr(mode, "_MOST_STEPS", 1)
    model, explanations = build("rival triples", "student", False, 0)
    with pytest.raises(bs.InputError, match="cannot find the peak"):
        Importance(model).integrate(np.array(explanations), 16, np.random.default_rng(0))
