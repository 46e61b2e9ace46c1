from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.models.projection import independent, product_design, unit_rows

seeds = st.integers(0, 10**6)


def residual(columns, on):
    return columns - on @ np.linalg.lstsq(on, columns)[0]


def projector(columns):
    return columns @ np.linalg.pinv(columns, 1e-8)


@given(seeds, st.integers(0, 3), st.integers(-8, 8))
def test_the_design_is_what_the_covariates_leave_at_unit_length(seed, covariates, exponent):
    rng = np.random.default_rng(seed)
    X, W = rng.normal(size=(15, 4)), rng.normal(size=(15, covariates))
    given_W = W * 10.0**-exponent if covariates else None
    model = bs.Linear((X + 100) * 10.0**exponent, np.arange(15), covariates=given_W)
    want = unit_rows(residual(X, np.column_stack([np.ones(15), W])).T)
    np.testing.assert_allclose(model.design.matrix(), want, atol=1e-9)
    new = model.design.new_rows(**model.design.samples(np.array([5, 2])))
    np.testing.assert_allclose(model.design.projection.design(new), want[:, [5, 2]], atol=1e-9)


def test_dependent_covariates_are_left_out_and_a_column_they_explain_is_unusable():
    rng = np.random.default_rng(0)
    X, (u, v) = rng.normal(size=(15, 2)), rng.normal(size=(2, 15))
    with pytest.warns(bs.BayesieveWarning, match="explained by the covariates.*: 2"):
        model = bs.Linear(np.c_[X, u - v], X[:, 0], covariates=np.c_[u, v, u + v, np.full(15, 0.1)])
    assert model.design.covariate_names.tolist() == ["0", "1"]
    assert not model.design.matrix()[2].any()


@given(seeds, st.integers(1, 6), st.integers(1, 10))
def test_independent_keeps_each_row_that_raises_the_rank(seed, width, count):
    vectors = unit_rows(np.random.default_rng(seed).integers(-1, 2, (count, width)).astype(float))
    ranks = [0] + [np.linalg.matrix_rank(vectors[: row + 1]) for row in range(count)]
    kept, basis = independent(vectors)
    assert kept == np.flatnonzero(np.diff(ranks)).tolist()
    np.testing.assert_allclose(basis.T @ basis, projector(vectors.T), atol=1e-9)


@given(seeds, st.integers(1, 4), st.sampled_from([12, 40]), st.booleans(), st.booleans())
def test_products_span_what_all_plain_products_span(seed, size, n, mutations, adjusted):
    rng = np.random.default_rng(seed)
    X, W = rng.normal(size=(n, 4)), rng.normal(size=(n, int(adjusted)))
    if mutations:  # two that never co-occur, so that their product adds nothing
        X[:, :2] = np.arange(n)[:, None] % 3 == [0, 1]
    model = bs.Linear(X, np.arange(n), interactions=True, covariates=W if adjusted else None)
    new = model.design.new_rows(**model.design.samples(np.array([3, 1])))
    design, on_new = product_design(
        model.design.projection, model.design.training, np.arange(size), new
    )
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    terms = [term for k in range(1, size + 1) for term in combinations(range(size), k)]
    products = np.column_stack([Z[:, term].prod(axis=1) for term in terms])
    want = projector(residual(products, np.column_stack([np.ones(n), W])))
    assert len(design) == round(np.trace(want))
    np.testing.assert_allclose(projector(design.T), want, atol=1e-6)
    np.testing.assert_allclose(on_new, design[:, [3, 1]], atol=1e-9)
