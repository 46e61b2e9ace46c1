"""More of what modellers write. The step refuses each unless it reproduces PyMC's log density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from likelihoods import BINARY, CLASS, COUNT, PAIRS, REAL, SHARE, ZEROS, G, N, X

import bayesieve as bs
from bayesieve.inference.sampling.pymc.functions import UNCOMPILED

POSITIVE = np.abs(REAL) + 0.1


def spread():
    return pm.HalfNormal("sd")


def cut_points():
    return pm.Normal("cuts", [-1, 0, 1], transform=pm.distributions.transforms.ordered)


def with_named_dimensions(e):
    import pymc.dims as pmd

    pm.modelcontext(None).add_coord("row", range(N))
    mean, y = (pmd.as_xtensor(x, dims=("row",)) for x in (e, REAL))
    pmd.Normal("y", mean, pmd.HalfNormal("sd"), observed=y)


WRITTEN = {
    "binomial": lambda e: pm.Binomial("y", COUNT + 2, pm.math.invlogit(e), observed=COUNT),
    "beta-binomial": lambda e: pm.BetaBinomial(
        "y", n=COUNT + 2, alpha=3 * pt.sigmoid(e), beta=3 * pt.sigmoid(-e), observed=COUNT
    ),
    "probit by hand": lambda e: pm.Bernoulli("y", pm.math.invprobit(e), observed=BINARY),
    "scaled probit": lambda e: bs.Probit("y", 2 * e, observed=BINARY),
    "gamma": lambda e: pm.Gamma("y", mu=pt.exp(e), sigma=spread(), observed=POSITIVE),
    "censored by row": lambda e: pm.Censored(
        "y",
        pm.LogNormal.dist(e, spread()),
        None,
        np.where(BINARY, POSITIVE, np.inf),
        observed=POSITIVE,
    ),
    "single precision": lambda e: pm.Exponential(
        "y", pt.exp(-e), observed=POSITIVE.astype("float32")
    ),
    "ordered probit": lambda e: pm.OrderedProbit("y", e, cut_points(), observed=CLASS),
    "learned cut points": lambda e: pm.OrderedLogistic("y", e, cut_points(), observed=CLASS),
    "truncated normal": lambda e: pm.TruncatedNormal("y", e, spread(), lower=0, observed=POSITIVE),
    "truncated counts": lambda e: pm.Truncated(
        "y", pm.Poisson.dist(pt.exp(e)), 1, None, observed=COUNT + 1
    ),
    "censored counts": lambda e: pm.Censored(
        "y", pm.Poisson.dist(pt.exp(e)), None, 2, observed=COUNT.clip(0, 2)
    ),
    "censored t": lambda e: pm.Censored(
        "y", pm.StudentT.dist(4, mu=e), 0, None, observed=REAL.clip(0)
    ),
    "dirichlet": lambda e: pm.Dirichlet(
        "y", pt.stack([pt.exp(e), pt.ones(N)], 1), observed=np.c_[SHARE, 1 - SHARE]
    ),
    "multinomial": lambda e: pm.Multinomial(
        "y",
        COUNT + 3,
        pm.math.softmax(pt.stack([e, 0 * e, -e], 1), axis=1),
        observed=np.c_[COUNT, np.ones(N), 2 * np.ones(N)],
    ),
    "angles": lambda e: pm.VonMises("y", 2 * pt.arctan(e), spread(), observed=np.tanh(REAL)),
    "quantile": lambda e: pm.AsymmetricLaplace("y", mu=e, b=spread(), q=0.8, observed=REAL),
    "wald": lambda e: pm.Wald("y", mu=pt.exp(e), lam=spread(), observed=POSITIVE),
    "skewed": lambda e: pm.SkewNormal(
        "y", mu=e, sigma=spread(), alpha=pm.Normal("al"), observed=REAL
    ),
    "reaction times": lambda e: pm.ExGaussian(
        "y", mu=e, sigma=spread(), nu=pm.HalfNormal("nu"), observed=REAL
    ),
    "learned weights": lambda e: pm.Mixture(
        "y",
        pm.Dirichlet("w", [1, 1]),
        [pm.Normal.dist(e, spread()), pm.StudentT.dist(3, mu=0)],
        observed=REAL,
    ),
    "zeros and mean": lambda e: pm.ZeroInflatedNegativeBinomial(
        "y", psi=pt.sigmoid(e), mu=pt.exp(e), alpha=spread(), observed=ZEROS
    ),
    "hurdle gamma": lambda e: pm.HurdleGamma(
        "y", psi=pm.Beta("p", 1, 1), alpha=2, beta=pt.exp(-e), observed=POSITIVE * BINARY
    ),
    "derived density": lambda e: pm.CustomDist(
        "y",
        e,
        spread(),
        dist=lambda m, s, size: pt.exp(pm.Logistic.dist(m, s, size=size)),
        observed=POSITIVE,
    ),
    "mean of logs": lambda e: pm.Potential("y", pm.logp(pm.Normal.dist(e), REAL).mean() * 5),
    "sum of squares": lambda e: pm.Potential("y", -pt.dot(REAL - e, REAL - e) / 2),
    "piecewise exponential": lambda e: pm.Poisson(
        "y",
        pt.outer(pt.exp(e), pm.Gamma("l", 1, 1, shape=30)),
        observed=np.tile(BINARY[:, None], 30),
    ),
    "clipped": lambda e: pm.Poisson("y", pt.clip(pt.exp(e), 0.01, 50), observed=COUNT),
    "some rows": lambda e: pm.Poisson("y", pt.exp(e[BINARY == 1]), observed=COUNT[BINARY == 1]),
    "latent classes": lambda e: pm.Normal(
        "y", pm.math.switch(pm.Bernoulli("z", 0.5, shape=N), e, 0), observed=REAL
    ),
    "learned covariance": lambda e: pm.MvNormal(
        "y",
        pt.stack([e, -e], 1),
        chol=pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0],
        observed=PAIRS,
    ),
    "named dimensions": with_named_dimensions,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITTEN)
def test_it_is_compiled_and_moves_with_its_intercept(name):
    with pm.Model() as model:
        WRITTEN[name](pm.Normal("a") + bs.selection("genes", X, g=G))
        step = bs.SelectionStep(compile_kwargs=UNCOMPILED)
    step.setup_chain(np.random.default_rng(0), 20, 20)
    points = [model.initial_point()]
    for _ in range(40):
        points.append(step.step(points[-1])[0])
    for variable in ("a", "genes_beta"):
        assert len({point[variable].tobytes() for point in points[20:]}) > 1
