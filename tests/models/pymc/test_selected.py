"""The term's value and the prior of its coefficients, as PyMC evaluates them."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)])
def test_the_effect_and_the_g_prior_are_numpys(mode):
    rng = np.random.default_rng(0)
    X = rng.normal(3, [1, 20, 0.1, 1, 1], (12, 5)) + rng.normal(size=(12, 1))
    X[:, 4] = X[:, 0] - X[:, 1]
    with pm.Model() as model:
        effect = bs.selection("genes", X, g=7.0, prior=bs.BetaBinomial(1, 1, max_size=4))
    (effect,) = model.replace_rvs_by_values([effect])
    log, (_, beta) = model.logp([model["genes_beta"]]), model.value_vars
    function = pytensor.function(model.value_vars, [effect, log, pytensor.grad(log, beta)], mode)

    def at(columns, values):
        padding = 0, 4 - len(columns)
        return function(np.pad(columns, padding, constant_values=-1), np.pad(values, padding))

    for columns in ([4], [0, 1, 2], [1, 2, 3, 4]):
        values, centred = rng.normal(size=len(columns)), (X - X.mean(axis=0))[:, columns]
        precision = centred.T @ centred / 7
        value, density, slope = at(columns, values)
        np.testing.assert_allclose(value, centred @ values)
        prior = stats.multivariate_normal(cov=np.linalg.inv(precision))
        assert density == pytest.approx(prior.logpdf(values))
        np.testing.assert_allclose(slope[: len(columns)], -precision @ values)
    assert not any(part.any() for part in at(np.empty(0, int), []))
    assert at([0, 1, 4], np.ones(3))[1] == -np.inf
