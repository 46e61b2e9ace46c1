"""Likelihoods written twice, in PyMC and in SciPy, and an enumeration that reads only the second.

Each takes the linear predictor `e`. In SciPy that is (points, rows), and the result is the log
density of each row. Nothing here shares code with the sampler.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

N, G = 40, 12.0
_rng = np.random.default_rng(3)
X = _rng.standard_normal((N, 4)) + 0.8 * _rng.standard_normal((N, 1))
ETA = 0.3 + 0.3 * X[:, 0] - 0.25 * X[:, 2]
NOISE = _rng.standard_normal(N)
REAL = ETA + NOISE
WILD = ETA + _rng.standard_t(1.5, N)
COUNT = _rng.poisson(np.exp(ETA))
ZEROS = COUNT * (_rng.random(N) < 0.7)
BINARY = (_rng.random(N) < special.expit(2 * ETA - 0.6)).astype(int)
TIME = np.minimum(np.exp(ETA) * _rng.weibull(1.5, N), 2.0)
SHARE = _rng.beta(4 * special.expit(ETA), 4 * special.expit(-ETA))
SIGMAS, WEIGHTS = _rng.uniform(0.5, 2, (2, N))
CLASS = np.digitize(ETA + _rng.logistic(size=N), [-0.5, 0.5, 1.5])
VISITS = _rng.integers(N, size=55)  # some rows have none, and some several
AT_VISITS = _rng.poisson(np.exp(ETA[VISITS]))
PAIRS = np.column_stack([REAL, 0.5 * NOISE - ETA / 10 + _rng.standard_normal(N)])
COVARIANCE = np.array([[1.0, 0.5], [0.5, 1.25]])
GAPS = np.where(np.arange(N) % 9 == 0, np.nan, REAL)


class Likelihood(NamedTuple):
    pymc: Callable
    scipy: Callable


def _ordinal(e):
    cuts = np.array([-np.inf, -0.5, 0.5, 1.5, np.inf])
    return np.log(special.expit(cuts[CLASS + 1] - e) - special.expit(cuts[CLASS] - e))


def _weibull(e):
    weibull = stats.weibull_min(1.5, scale=np.exp(e))
    return np.where(TIME < 2, weibull.logpdf(TIME), weibull.logsf(2))


def _gamma(e):
    gamma = stats.gamma(2, scale=np.exp(e) / 2)
    return np.where(TIME < 2, gamma.logpdf(TIME), gamma.logsf(2))


def _gompertz(time, e):
    return e + time - np.exp(e) * np.expm1(time)


LIKELIHOODS = {
    "poisson": Likelihood(
        lambda e: pm.Poisson("y", pt.exp(e), observed=COUNT),
        lambda e: stats.poisson.logpmf(COUNT, np.exp(e)),
    ),
    "identity link": Likelihood(  # impossible wherever a rate is negative
        lambda e: pm.Poisson("y", 1 + e, observed=COUNT),
        lambda e: stats.poisson.logpmf(COUNT, 1 + e),
    ),
    "negative binomial": Likelihood(
        lambda e: pm.NegativeBinomial("y", mu=WEIGHTS * pt.exp(e), alpha=3, observed=COUNT),
        lambda e: stats.nbinom.logpmf(COUNT, 3, 3 / (3 + WEIGHTS * np.exp(e))),
    ),
    "zero-inflated": Likelihood(
        lambda e: pm.ZeroInflatedPoisson("y", 0.7, pt.exp(e), observed=ZEROS),
        lambda e: np.log(0.3 * (ZEROS == 0) + 0.7 * stats.poisson.pmf(ZEROS, np.exp(e))),
    ),
    "hurdle": Likelihood(
        lambda e: pm.HurdlePoisson("y", 0.6, pt.exp(e), observed=ZEROS),
        lambda e: (
            (ZEROS > 0)
            * (stats.poisson.logpmf(ZEROS, np.exp(e)) - stats.poisson.logsf(0, np.exp(e)))
        ),
    ),
    "scaled logit": Likelihood(
        lambda e: pm.Bernoulli("y", logit_p=2 * e - 0.6, observed=BINARY),
        lambda e: stats.bernoulli.logpmf(BINARY, special.expit(2 * e - 0.6)),
    ),
    "cloglog": Likelihood(  # the probability rounds to 1 from e = 3.6 on
        lambda e: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(e)), observed=BINARY),
        lambda e: np.where(BINARY, np.log(-np.expm1(-np.exp(e))), -np.exp(e)),
    ),
    "cauchy": Likelihood(
        lambda e: pm.Cauchy("y", e, 0.7, observed=WILD),
        lambda e: stats.cauchy.logpdf(WILD, e, 0.7),
    ),
    "student": Likelihood(
        lambda e: pm.StudentT("y", 3, mu=e, observed=WILD),
        lambda e: stats.t.logpdf(WILD, 3, e),
    ),
    "laplace": Likelihood(  # no curvature anywhere
        lambda e: pm.Laplace("y", e, 1, observed=REAL),
        lambda e: stats.laplace.logpdf(REAL, e),
    ),
    "sigma by row": Likelihood(
        lambda e: pm.Normal("y", e, SIGMAS, observed=REAL),
        lambda e: stats.norm.logpdf(REAL, e, SIGMAS),
    ),
    "mean and sigma": Likelihood(
        lambda e: pm.Normal("y", pt.tanh(e), pt.exp(e / 4), observed=REAL),
        lambda e: stats.norm.logpdf(REAL, np.tanh(e), np.exp(e / 4)),
    ),
    "tobit": Likelihood(
        lambda e: pm.Censored("y", pm.Normal.dist(e), 0, None, observed=REAL.clip(0)),
        lambda e: np.where(REAL > 0, stats.norm.logpdf(REAL, e), stats.norm.logcdf(0, e)),
    ),
    "censored weibull": Likelihood(  # overflows far out
        lambda e: pm.Censored("y", pm.Weibull.dist(1.5, pt.exp(e)), None, 2, observed=TIME),
        _weibull,
    ),
    "censored gamma": Likelihood(
        lambda e: pm.Censored("y", pm.Gamma.dist(2, 2 * pt.exp(-e)), None, 2, observed=TIME),
        _gamma,
    ),
    "truncated": Likelihood(
        lambda e: pm.Truncated("y", pm.Logistic.dist(e, 0.6), -4, 4, observed=REAL),
        lambda e: (
            stats.logistic.logpdf(REAL, e, 0.6)
            - np.log(stats.logistic.cdf(4, e, 0.6) - stats.logistic.cdf(-4, e, 0.6))
        ),
    ),
    "mixture": Likelihood(
        lambda e: pm.NormalMixture(
            "y", [0.8, 0.2], pt.stack([e, 1 - e], axis=1), [1, 6], observed=WILD
        ),
        lambda e: np.log(0.8 * stats.norm.pdf(WILD, e) + 0.2 * stats.norm.pdf(WILD, 1 - e, 6)),
    ),
    "beta": Likelihood(
        lambda e: pm.Beta("y", mu=pt.sigmoid(e), nu=4, observed=SHARE),
        lambda e: stats.beta.logpdf(SHARE, 4 * special.expit(e), 4 * special.expit(-e)),
    ),
    "ordinal": Likelihood(
        lambda e: pm.OrderedLogistic("y", e, [-0.5, 0.5, 1.5], observed=CLASS), _ordinal
    ),
    "custom": Likelihood(
        lambda e: pm.CustomDist("y", -e, logp=_gompertz, observed=TIME / 2),
        lambda e: stats.gompertz.logpdf(TIME / 2, np.exp(-e)),
    ),
    "weighted potential": Likelihood(
        lambda e: pm.Potential("y", 0.9 * (WEIGHTS @ pm.logp(pm.Poisson.dist(pt.exp(e)), COUNT))),
        lambda e: 0.9 * WEIGHTS * stats.poisson.logpmf(COUNT, np.exp(e)),
    ),
    "two responses": Likelihood(
        lambda e: [
            pm.Normal("y", e[:25], 1, observed=REAL[:25]),
            pm.Poisson("z", pt.exp(e[15:]), observed=COUNT[15:]),
        ],
        lambda e: np.hstack(
            [stats.norm.logpdf(REAL, e)[:, :25], stats.poisson.logpmf(COUNT, np.exp(e))[:, 15:]]
        ),
    ),
    "indexed": Likelihood(
        lambda e: pm.Poisson("y", pt.exp(e[VISITS]), observed=AT_VISITS),
        lambda e: stats.poisson.logpmf(AT_VISITS, np.exp(e[:, VISITS])),
    ),
    "bivariate": Likelihood(
        lambda e: pm.MvNormal("y", pt.stack([e / 2, -e / 10], axis=1), COVARIANCE, observed=PAIRS),
        lambda e: (
            stats.multivariate_normal(cov=COVARIANCE)
            .logpdf(PAIRS - e[..., None] * [0.5, -0.1])
            .reshape(e.shape)
        ),
    ),
    "latent": Likelihood(  # the term enters a variable that NUTS samples
        lambda e: pm.Normal("y", pm.Normal("z", e, 0.8), 0.6, observed=REAL),
        lambda e: stats.norm.logpdf(REAL, e),
    ),
    "missing": Likelihood(
        lambda e: pm.Normal("y", e, 1, observed=GAPS),
        lambda e: stats.norm.logpdf(REAL, e)[:, ~np.isnan(GAPS)],
    ),
}


def slab(columns, g):
    """(n, d): the term is this times a standard normal vector."""
    return np.linalg.qr(columns - columns.mean(axis=0))[0] * np.sqrt(g)


def subsets(p, largest):
    return [list(s) for d in range(largest + 1) for s in itertools.combinations(range(p), d)]


def integral(log_likelihood, dimensions, knots=21):
    """log ∫ likelihood(z) N(z | 0, I) dz, and the mean of z, by the trapezoid rule.

    The grid is moved and stretched to the moments that the last one gave, until it spans six
    standard deviations either way.
    """
    unit = np.array(list(itertools.product(np.linspace(-6, 6, knots), repeat=dimensions)))
    mean, root, step = np.zeros(dimensions), np.eye(dimensions) / 2, 12 / (knots - 1)
    for _ in range(4):
        z = mean + unit @ root.T
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_likelihood(z), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        logs += stats.norm.logpdf(z).sum(axis=1) + np.linalg.slogdet(step * root)[1]
        weights, blur = special.softmax(logs), step**2 / 12 * root @ root.T
        mean = weights @ z
        root = np.linalg.cholesky((z - mean).T * weights @ (z - mean) + blur)
    return special.logsumexp(logs), mean


def enumerated(log_likelihood, knots=21):
    """Inclusion probabilities and α's mean, if α ~ N(0, 1) and sizes 0 to 2 are equally likely."""
    every, logs, intercepts = subsets(4, 2), [], []
    for subset in every:
        design = np.column_stack([np.ones(N), slab(X[:, subset], G)])
        log, mean = integral(
            lambda z, design=design: log_likelihood(z @ design.T).sum(axis=1),
            design.shape[1],
            knots,
        )
        logs.append(log - np.log(special.comb(4, len(subset))))
        intercepts.append(mean[0])
    weights = special.softmax(logs)
    return weights @ [np.isin(range(4), subset) for subset in every], weights @ intercepts
