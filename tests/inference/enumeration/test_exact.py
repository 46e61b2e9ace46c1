"""Inputs that break other tools, and the door of `bs.exact`."""

import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import bayesieve as bs
from bayesieve.inference.enumeration import revisit
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.subsets import Cube, Growth, Listed, count_subsets
from bayesieve.inference.enumeration.thinning import thinned

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((40, 4)), columns=list("abcd"))
Y = X["a"] + X["b"] + RNG.standard_normal(40)
SITE = np.resize(list("xyz"), 40)

MODELS = {
    "linear": lambda X, **options: bs.Linear(X, Y, **options),
    "g = n": lambda X, **options: bs.Linear(X, Y, g="n", **options),
    "hyper-g": lambda X, **options: bs.Linear(X, Y, g="hyper-g", **options),
    "interactions": lambda X, **options: bs.Linear(X, Y, interactions=True, **options),
    "grouped": lambda X, **options: bs.Linear(X, Y, groups=SITE, **options),
    "probit": lambda X, **options: bs.ProbitMixed(X, Y > 0, **options),
    "logit": lambda X, **options: bs.Model(X, Y > 0, family="logit", **options),
}
each_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


def exact(model):
    return bs.exact(model, precision=1e-3)


@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 9))
def test_every_plan_holds_each_subset_once(p, low, high):
    sizes = range(min(low, high, p), min(high, p) + 1)
    for plan, allowed in (
        (Growth(p, sizes, Layout()), sizes),
        (Listed.of(p, sizes, Layout()), sizes),
        (Cube(p, Layout()), range(p + 1)),
    ):
        found = []
        for block in map(plan.__getitem__, range(len(plan))):
            cells = np.flatnonzero(block.own)
            found += [tuple(row[row >= 0]) for row in block.subsets(cells, p)]
        assert sorted(found) == sorted(s for size in allowed for s in combinations(range(p), size))
        assert len(found) == count_subsets(p, allowed)


@each_model
def test_twins_share_their_probability_and_dependent_subsets_have_none(build):
    post = exact(build(X[["a", "b"]].assign(twin=-3 * X["a"], total=X["a"] + X["b"])))
    assert_allclose(post.pip["a"], post.pip["twin"], atol=1e-10 + 4 * 2**0.5 * post.mcse.max())
    assert post.joint_inclusion().loc["a", "twin"] == 0
    assert post.size_distribution()[3:].sum() == 0
    assert len(post.top_models(100)) == 10
    assert np.isfinite(post.summary()[["coef_mean", "coef_sd"]]).all(axis=None)


@each_model
def test_a_constant_column_has_probability_zero_and_the_warning_stays(build):
    with pytest.warns(bs.BayesieveWarning, match="'flat'"):
        post = exact(build(X.iloc[:, :2].assign(flat=7.0)))
    assert post.summary().loc["flat", ["pip", "coef_mean", "coef_sd"]].tolist() == [0, 0, 0]
    assert "'flat'" in post.warnings[0]


@each_model
def test_only_constant_columns_leave_the_empty_model(build):
    with pytest.warns(bs.BayesieveWarning):
        post = exact(build(X[[]].assign(flat=7.0, level=1.0)))
    assert post.top_models()["columns"].tolist() == [()]
    assert post.summary()["coef_mean"].tolist() == [0, 0]
    assert np.isfinite(post.predict_interval(post.model.X.iloc[:1])).all(axis=None)


@each_model
@pytest.mark.parametrize("prior", [None, bs.FixedSize(1)])
def test_one_column_and_one_new_row_keep_their_shapes(build, prior):
    post = exact(build(X[["a"]], prior=prior))
    assert post.summary().shape == (1, 6)
    assert post.joint_inclusion().shape == (1, 1)
    assert post.predict_interval(X.iloc[:1]).shape == (1, 3)
    assert post.idata.posterior["coef"].shape == (4, 1000, 1)
    assert_allclose(post.top_models()["probability"].sum(), 1)


@each_model
def test_new_columns_are_matched_by_name_and_nothing_is_changed(build):
    given = X.iloc[:, :3].copy()
    post = exact(build(given))
    assert_equal(post.predict(X.iloc[:, ::-1]).to_numpy(), post.predict(given).to_numpy())
    assert given.equals(X.iloc[:, :3])


@pytest.mark.parametrize("g", ["n", "learned", "hyper-g", "zellner-siow"])
def test_more_columns_than_samples_is_never_nan(g):
    wide = np.random.default_rng(1).standard_normal((8, 20))
    post = bs.exact(bs.Linear(wide, Y.to_numpy()[:8], prior=bs.Uniform(), g=g))
    assert post.size_distribution().index[-1] == 7
    assert_allclose(post.size_distribution().sum(), 1)
    assert np.isfinite(post.summary()[["pip", "coef_mean", "coef_sd"]]).all(axis=None)


@pytest.mark.parametrize("g", ["n", "learned", "hyper-g"])
def test_a_perfect_fit_is_finite(g):
    post = bs.exact(bs.Linear(X, 2 * X["a"] - X["c"], g=g))
    assert post.top_models(1)["columns"][0] == ("a", "c")
    assert np.isfinite(post.predict_interval(X)).all(axis=None)


def test_covariates_leave_the_prior_over_the_other_columns_alone():
    model = bs.Linear(
        X[["c", "d"]], Y, covariates=X[["a", "b"]], prior=bs.BetaBinomial(1, 1), g=1e-12
    )
    assert_allclose(bs.exact(model).size_distribution(), 1 / 3)


@each_model
@pytest.mark.parametrize(("p", "count"), [(60, "1,152,921,504,606,846,976"), (3000, r"10\^903")])
def test_too_many_subsets_are_refused_with_the_count_and_two_ways_out(build, p, count):
    wide = np.random.default_rng(2).standard_normal((40, p))
    model = build(wide, prior=bs.Uniform(), knowledge=bs.MRF(nx.path_graph(p)))
    with pytest.raises(bs.InputError, match=rf"{count} subsets.*max_size=\d.*bs\.sample"):
        bs.exact(model)


def test_a_cover_of_too_many_columns_is_refused():
    wide = np.random.default_rng(3).standard_normal((40, 30))
    with pytest.raises(bs.InputError, match="max_size=10"):
        bs.exact(bs.Linear(wide, Y, knowledge=bs.PathwayCount({"all": range(30)})))


@pytest.mark.parametrize(
    "options", [{"cores": 0}, {"precision": -1}, {"random_seed": 0.5}, {"model": X}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(bs.InputError, match=next(iter(options))):
        bs.exact(**{"model": MODELS["linear"](X)} | options)


def test_thinning_is_unbiased():
    weights = np.random.default_rng(4).exponential(size=50) ** 3
    offsets = (np.arange(2000) + 0.5) / 2000
    mean = np.mean([np.bincount(*thinned(weights, 2.0, offset), 50) for offset in offsets], axis=0)
    assert_allclose(mean, weights, atol=2 * 2.0 / 2000)


def test_a_thinned_support_stands_for_the_posterior(monkeypatch):
    monkeypatch.setattr(revisit, "SUPPORT", 2000)
    monkeypatch.setattr(
        "bayesieve.inference.enumeration.exact.Layout", lambda: Layout(free_columns=8)
    )
    post = bs.exact(
        bs.Linear(np.random.default_rng(5).standard_normal((40, 17)), Y, prior=bs.Uniform())
    )
    subsets, weights = post._weighted_subsets()
    assert len(subsets) < 2000
    pip = [weights @ (subsets == column).any(axis=1) for column in range(17)]
    assert_allclose(pip, post.pip, atol=4 * 0.5 / np.sqrt(2000))


def test_enumeration_loads_no_heavy_library():
    script = (
        "import sys, bayesieve as bs, numpy as np; X = np.random.default_rng(0).random((9, 3));"
        "bs.exact(bs.Linear(X[:, 1:], X[:, 0])).summary();"
        "print(*{'pymc', 'numba', 'matplotlib', 'xarray', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
