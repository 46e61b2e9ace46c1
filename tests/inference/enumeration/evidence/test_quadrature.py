"""The linear model with random effects against its dense normal density on a fine grid."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.special import logsumexp

import bayesieve as bs
from inference.enumeration import literal

RNG = np.random.default_rng(0)
X, X_NEW = np.split(RNG.standard_normal((27, 3)) * [1, 5, 0.2], [24])
SITE, DAY = np.resize(list("abcd"), 24), np.repeat(list("xyz"), 8)
AGE = RNG.normal(40, 5, 27)
Y = 2 + X[:, 0] + 0.2 * X[:, 0] * X[:, 1] + 1.5 * (SITE == "a") + RNG.standard_normal(24)


def variance_grid(factor, step):
    values = np.exp(np.arange(-5, 16, step))
    if factor.variance_prior:
        density = stats.invgamma(factor.variance_prior[0], scale=factor.variance_prior[1])
    else:
        density = stats.invwishart(*factor.covariance_prior)
    return zip(values, density.logpdf(values) + np.log(values * step), strict=True)


def dense(model, rows, step=0.25):
    """Per subset and node: the log term, and the centre and scale of each new y, by kriging."""
    n, m, y = len(model.X), model.design.freedom, model.response
    fixed = np.vstack([model.design.fixed(r) for r in (model.design.training, rows)])
    contrasts, g_grid = linalg.null_space(fixed[:n].T), [(model.g, 0.0)]
    if isinstance(model.g, str):
        g = n * np.exp(np.arange(-8, 30, 0.5))
        g_grid = list(
            zip(
                g, literal.log_density_of_g(model.g, *model.X.shape, g) + np.log(g / 2), strict=True
            )
        )
    kernels = []
    for old, new in zip(model.factors, rows.factors, strict=True):
        Z, unseen = np.vstack([old.dense(), new.dense()]), (new.design**2).sum(1) * (new.codes < 0)
        kernels.append(Z @ Z.T + np.diag(np.append(np.zeros(n), unseen)))
    nodes = np.array(list(product(g_grid, *(variance_grid(f, step) for f in model.factors))))
    # Each new y less its least-squares fit is one more contrast.
    simple = fixed[n:] @ np.linalg.pinv(fixed[:n])
    both = np.block([[contrasts.T, np.zeros((m, len(simple)))], [-simple, np.eye(len(simple))]])
    seen, found = contrasts.T @ y, []
    for subset in literal.subsets_of(model):
        terms = np.hstack(literal.design_of(model, subset, rows))
        slab = terms.T @ np.linalg.solve(terms[:, :n] @ terms[:, :n].T, terms)
        V = both @ (np.eye(len(fixed)) + np.tensordot(nodes[..., 0], [slab, *kernels], 1)) @ both.T
        solved = np.linalg.solve(V[:, :m, :m], seen)
        squares = solved @ seen
        volume = np.linalg.slogdet(V[:, :m, :m])[1] + m * np.log(squares / (seen @ seen))
        left = V[:, m:, m:] - V[:, m:, :m] @ np.linalg.solve(V[:, :m, :m], V[:, :m, m:])
        scale = np.sqrt(np.abs(left.diagonal(axis1=1, axis2=2) * squares[:, None] / m))
        centre = simple @ y + np.matvec(V[:, m:, :m], solved)
        found.append((nodes[..., 1].sum(axis=1) - volume / 2, centre, scale))
    return map(np.array, zip(*found, strict=True))


NEW_SITE = np.array(["a", "c", "never seen"])
CASES = {
    "one factor": ({"groups": SITE}, {"groups": NEW_SITE}),
    "learned g": ({"groups": SITE, "g": "learned"}, {"groups": NEW_SITE}),
    "no intercept": (
        {"groups": SITE, "intercept": False, "check_centring": False},
        {"groups": NEW_SITE},
    ),
    "vague prior": ({"groups": SITE, "variance_prior": (0.5, 0.5)}, {}),
    "one group": ({"groups": np.full(24, "a")}, {"groups": NEW_SITE}),
    "interactions, covariate, mixture": (
        {"groups": SITE, "interactions": True, "covariates": AGE[:24], "g": "zellner-siow"},
        {"groups": NEW_SITE, "covariates": AGE[24:]},
    ),
    "crossed": (
        {"groups": pd.DataFrame({"site": SITE, "day": DAY})},
        {"groups": pd.DataFrame({"site": NEW_SITE, "day": list("xwz")})},
    ),
    "slopes with one variance": (
        {"groups": bs.RandomEffect(SITE, slopes=X[:, 2], variance_prior=(3, 2))},
        {"groups": bs.RandomEffect(NEW_SITE, slopes=X_NEW[:, 2])},
    ),
    "scalar inverse-Wishart": (
        {"groups": bs.RandomEffect(SITE, covariance_prior=(5, 3))},
        {"groups": NEW_SITE},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_quadrature_matches_the_dense_density(case):
    training, new = CASES[case]
    training = {"g": "n", "variance_prior": (2, 1)} | training
    model = bs.Linear(X, Y, prior=bs.Bernoulli(0.4, max_size=2), **training)
    post = bs.exact(model)
    logs, centre, scale = dense(model, model.design.new_rows(X_NEW, **new), step=0.4)
    empty = logsumexp(logs[0])
    logs += literal.log_prior(model)[:, None]
    weights = np.exp(logs - logsumexp(logs))
    assert_allclose(post.log_evidence, logsumexp(logs), atol=1e-5)
    assert_allclose(post.log_bayes_factor, logsumexp(logs) - empty, atol=1e-5)
    assert_allclose(post.pip, weights.sum(axis=1) @ literal.held(model), atol=1e-6)
    interval = post.predict_interval(X_NEW, **new, level=0.8)
    assert_allclose(interval["mean"], np.tensordot(weights, centre), atol=1e-5)
    below = stats.t.cdf(interval["upper"].to_numpy(), model.design.freedom, centre, scale)
    assert_allclose(np.tensordot(weights, below), 0.9, atol=1e-3)


def test_an_interval_does_not_depend_on_the_other_new_rows():
    post = bs.exact(bs.Linear(X, Y, groups=SITE, prior=bs.FixedSize(1)))
    many = post.predict_interval(np.tile(X_NEW, (100, 1)), np.tile(NEW_SITE, 100))
    assert_allclose(many, np.tile(post.predict_interval(X_NEW, NEW_SITE), (100, 1)), atol=1e-6)


def test_draws_agree_with_the_integrals():
    post = bs.exact(bs.Linear(X, Y, groups=SITE, g="hyper-g"))
    drawn = post.idata.posterior.to_dataset().stack(sample=("chain", "draw")).sortby("candidate")
    coef, summary = drawn["coef"].to_numpy(), post.summary().sort_index()
    fitted = (X - X.mean(axis=0)) @ coef + drawn["intercept"].to_numpy()
    fitted += drawn["U_group"].sel(group_level=SITE).to_numpy()
    for values, mean in (
        (coef, summary["coef_mean"]),
        (coef**2, summary["coef_mean"] ** 2 + summary["coef_sd"] ** 2),
        (fitted, post.predict(X, SITE)),
    ):
        assert (np.abs(values.mean(axis=1) - mean) < 4 * values.std(axis=1) / np.sqrt(4000)).all()


@pytest.mark.parametrize(
    ("groups", "reason"),
    [
        (bs.RandomEffect(SITE, slopes=X[:, 2]), "inverse-Wishart"),
        ([SITE, DAY, np.resize(list("pq"), 24)], "3 factors"),
        (bs.RandomEffect(Z=np.tile(X, 400)), "1,200 of them"),
    ],
)
def test_what_quadrature_cannot_do_is_refused_with_the_reason(groups, reason):
    with pytest.raises(bs.InputError, match=f"{reason}.*bs.sample"):
        bs.exact(bs.Linear(X, Y, groups=groups))
