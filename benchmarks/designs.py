"""The synthetic data of the benchmarks."""

import numpy as np

SIGNALS = np.array([1.0, -0.8, 0.6, -0.5, 0.35])


def blocks_of_twenty(n, p, binary, scale=1.0, seed=0):
    """Blocks of 20 columns with correlation 0.7, five signals in five blocks, and three groups."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p // 20, 20))
    X *= np.sqrt(0.3)
    X += np.sqrt(0.7) * rng.standard_normal((n, p // 20, 1))
    X = X.reshape(n, p)
    groups = np.arange(n) % 3
    signals = X[:, np.arange(5) * (p // 100 * 20)] @ (scale * SIGNALS)
    latent = signals + np.array([-0.3, 0.0, 0.3])[groups] + rng.standard_normal(n)
    return X, (latent > 0).astype(int) if binary else latent, groups


def of_family(family, n, p, seed=0):
    """`blocks_of_twenty`, with a response of this family. Counts get half the effects."""
    X, _, groups = blocks_of_twenty(n, p, False, seed=seed)
    rng = np.random.default_rng([seed, 1])
    eta = X[:, np.arange(5) * (p // 100 * 20)] @ SIGNALS + np.array([-0.3, 0.0, 0.3])[groups]
    mean, time = np.exp(1 + eta / 2), rng.exponential(np.exp(-eta))
    censored = rng.exponential(2, n)
    responses = {
        "logit": rng.logistic(1.7 * eta) > 0,
        "poisson": rng.poisson(mean),
        "negative-binomial": rng.negative_binomial(4, 4 / (4 + mean)),
        "student": eta + rng.standard_t(3, n),
        "ordinal": np.digitize(rng.logistic(1.7 * eta), [-2, 0, 2]),
        "cox": np.column_stack([np.minimum(time, censored), time < censored]),
    }
    return X, responses[family], groups
