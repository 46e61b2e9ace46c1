"""Each fast kernel, against a slow and obvious version."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, log_expit, log_ndtr
from simulate import problem

import bayesieve as bs
from bayesieve.inference.kernels import linalg, products, scores
from bayesieve.inference.kernels.families import probit
from bayesieve.inference.kernels.likelihood import call_log_likelihood, functions_of
from bayesieve.inference.sampling.target import tilted, to_target
from bayesieve.models.families import as_family
from bayesieve.models.projection import product_design

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
seeds = st.integers(0, 2**32)


def compiled_likelihood(family):
    """The very code that the sampler calls, by its address."""
    address = functions_of(as_family(family).kernel).log_likelihood
    return lambda *arguments: _call(address, arguments)


@numba.njit
def _call(address, arguments):
    return call_log_likelihood(address, arguments)


def test_log_cdf_and_its_slope():
    x = np.concatenate([np.linspace(-60, 12, 5001), [-24.0, -1e4, 40.0]])
    slope, curve = np.empty((2, len(x), 1))
    compiled = compiled_likelihood("probit")
    rows = zip(x[:, None], slope, curve, strict=True)
    value, slope = [compiled(np.ones((1, 1)), 1.0, np.empty(0), *row) for row in rows], slope[:, 0]
    np.testing.assert_allclose(value, log_ndtr(x), rtol=1e-12, atol=1e-10)
    np.testing.assert_allclose(slope, np.exp(stats.norm.logpdf(x) - log_ndtr(x)), 1e-7, 1e-8)


@pytest.mark.parametrize("y", [0.0, 1.0])
def test_the_logistic_likelihood_and_its_derivatives_far_into_the_tails(y):
    eta = np.concatenate([np.linspace(-60, 60, 1201), [-1e4, -750, 750, 1e4]])
    compiled, sign = compiled_likelihood("logit"), 2 * y - 1
    slope, curve = np.empty((2, len(eta), 1))
    rows = zip(eta[:, None], slope, curve, strict=True)
    value = [compiled(np.full((1, 1), y), 1.0, np.empty(0), *row) for row in rows]
    np.testing.assert_allclose(value, log_expit(sign * eta), rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(slope[:, 0], sign * expit(-sign * eta), rtol=1e-12)
    np.testing.assert_allclose(curve[:, 0], expit(eta) * expit(-eta), rtol=1e-12)


@given(seeds, st.integers(1, 3000), st.sampled_from([0.0, 1.0, 300.0]))
def test_the_logistic_likelihood_of_many_rows_does_not_overflow(seed, n, spread):
    rng = np.random.default_rng(seed)
    y, eta = 1.0 * (rng.random((1, n)) < 0.5), rng.normal(0, spread, n)
    total = compiled_likelihood("logit")(y, 1.0, np.empty(0), eta, *np.empty((2, n)))
    assert total == pytest.approx(log_expit((2 * y - 1) * eta).sum(), rel=1e-12, abs=1e-14)


@pytest.mark.parametrize("mean", [-40.0, -2.0, -0.3, 0.0, 3.0, 40.0])
def test_latent_draws_are_truncated_normal_however_far_out(mean):
    rng = np.random.default_rng(0)
    draws = np.array([probit.positive_normal(rng, mean) for _ in range(4000)])
    assert (draws > 0).all() and np.isfinite(draws).all()
    assert stats.kstest(draws, stats.truncnorm(-mean, np.inf, mean).cdf).pvalue > 1e-4


@given(seeds, st.integers(1, 11))
def test_a_factor_follows_its_columns(seed, size):
    rng = np.random.default_rng(seed)
    table, rows, factor = rng.normal(size=(30, 25)), np.arange(size), np.full((12, 12), np.nan)
    linalg.gram(table, rows, factor)
    linalg.cholesky(factor, size)
    for new in range(size, 30):
        place, column = int(rng.integers(size)), np.empty(size - 1)
        linalg.rotate_to_end(factor, size, place)
        linalg.shift_to_end(rows, place)
        linalg.cross(table, rows[:-1], table[new], column)
        linalg.append(factor, column, linalg.complement(factor, column, table[new] @ table[new]))
        rows[-1] = new
        upper = np.triu(factor[:size, :size])
        np.testing.assert_allclose(upper.T @ upper, table[rows] @ table[rows].T, atol=1e-10)


@given(seeds, st.integers(1, 9))
def test_whitened_vectors_follow_a_rotated_factor(seed, size):
    rng = np.random.default_rng(seed)
    table, vectors = rng.normal(size=(size, 12)), rng.normal(size=(2, size))
    factor, place = np.linalg.cholesky(table @ table.T, upper=True), int(rng.integers(size))
    whitened = np.linalg.solve(factor.T, vectors.T).T.copy()
    linalg.rotate_with(factor, size, place, whitened)
    order = [*range(place), *range(place + 1, size), place]
    np.testing.assert_allclose(whitened @ np.triu(factor), vectors[:, order], atol=1e-9)


@given(seeds, st.integers(0, 8))
def test_elimination_drops_what_refitting_would(seed, size):
    rng = np.random.default_rng(seed)
    X, y, left = rng.normal(size=(20, size)), rng.normal(size=20), list(range(size))
    inverse, order, losses = np.linalg.inv(X.T @ X), np.empty(size, np.int64), np.empty(size)
    linalg.eliminate(inverse, inverse @ X.T @ y, order, losses)

    def explained(columns):
        return np.square(y @ np.linalg.qr(X[:, columns])[0]).sum()

    for column, loss in zip(order, losses, strict=True):
        costs = [explained(left) - explained([j for j in left if j != gone]) for gone in left]
        assert left.pop(np.argmin(costs)) == column and loss == pytest.approx(min(costs), abs=1e-9)


@given(seeds, st.integers(0, 6), st.sampled_from([10, 40]), st.booleans(), st.booleans())
def test_the_product_basis_spans_the_literal_products(seed, size, n, binary, covariate):
    X, y, _ = problem(n, seed=seed)
    covariates = X["a"] ** 2 if covariate else None
    model = bs.Linear(X > 0.3 if binary else X, y, interactions=True, covariates=covariates)
    subset = model.design.first_independent(size)
    basis = products.product_basis(to_target(model), subset)
    literal = product_design(
        model.design.projection, model.design.training, subset, model.design.training
    )[0]
    assert len(basis) == len(literal)
    np.testing.assert_allclose(literal @ basis.T @ basis, literal, atol=1e-7)


@given(seeds, st.integers(0, 25), st.floats(0.05, 0.4))
def test_scores_follow_their_definitions(seed, size, density):
    import networkx as nx

    rng = np.random.default_rng(seed)
    pathways = {k: [0, *np.flatnonzero(rng.random(34) < density)][k > 0 :] for k in range(20)}
    graph = nx.gnp_random_graph(34, density, seed=seed)
    sources = [bs.PathwayCount(pathways), bs.PathwayDistance(pathways, graph), bs.MRF(graph)]
    model = bs.Linear(rng.normal(size=(5, 30)), rng.normal(size=5), knowledge=sources)
    subset, target = rng.permutation(30)[:size], to_target(model)
    for table in model.scores:
        assert scores.score(tilted(target, table, 1).prior, subset) == pytest.approx(
            table.of(subset)
        )
