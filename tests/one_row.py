"""Seeded data sets for the check that no finding rests on one row."""

import numpy as np

import bayesieve as bs


def normal(rng, *shape):
    return rng.normal(size=shape)


def lognormal(rng, *shape):
    return np.exp(rng.normal(size=shape))


def cauchy(rng, *shape):
    return rng.standard_cauchy(size=shape)


def rare(rng, *shape):
    return (rng.random(shape) < 0.01) * 1.0


def outlier(rng, n):
    return np.append(8, rng.normal(size=n)[1:])


def three_outliers(rng, n):
    return np.append([12, -9, 8], rng.normal(size=n)[3:])


def linear(X, y, max_size=2):
    p = X.shape[1]
    return bs.Linear(X, y, prior=bs.BetaBinomial.expecting(5, of=p, max_size=max_size))


def unrelated(columns, response, n=200, p=500):
    return lambda rng: (linear(columns(rng, n, p), response(rng, n)), [])


def gaussian(n, p, z, max_size):
    """Two effects whose expected z is near the threshold of a finding."""

    def make(rng):
        X = normal(rng, n, p)
        return linear(X, X[:, :2].sum(axis=1) * z / np.sqrt(n) + normal(rng, n), max_size), [0, 1]

    return make


def carriers(count, effect):
    """One real effect, in a column that this many of 200 rows carry."""

    def make(rng):
        X = rare(rng, 200, 200)
        X[:, 0] = np.arange(200) < count
        return linear(X, effect * X[:, 0] + normal(rng, 200)), [0]

    return make


def product(rng):
    X = normal(rng, 35, 8)
    y = 0.6 * (X[:, 0] + X[:, 0] * X[:, 1]) + normal(rng, 35)
    return bs.Linear(X, y, interactions=True), [0, 1]


UNRELATED = {
    "rare X, one outlier": unrelated(rare, outlier),
    "rare X, lognormal y": unrelated(rare, lognormal),
    "both lognormal": unrelated(lognormal, lognormal),
    "rare X, three outliers": unrelated(rare, three_outliers),
    "both Cauchy": unrelated(cauchy, cauchy),
    "both lognormal, 50 x 20": unrelated(lognormal, lognormal, 50, 20),
}
GAUSSIAN = {
    "200 x 200": gaussian(200, 200, 4.5, 2),
    "50 x 30": gaussian(50, 30, 4, 3),
    "20 x 10": gaussian(20, 10, 4, None),
    "35 x 8, interactions": product,
}
RARE = {
    "10 carriers": carriers(10, 1.6),
    "5 carriers": carriers(5, 2.3),
    "3 carriers": carriers(3, 3),
    "2 carriers": carriers(2, 4),
}
