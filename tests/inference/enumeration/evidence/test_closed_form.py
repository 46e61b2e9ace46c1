"""The fast linear enumerators against one plain fit per subset."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesieve as bs
from bayesieve.inference.enumeration import exact
from bayesieve.inference.enumeration.layout import Layout
from inference.enumeration import literal

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


def awkward_columns(rng, n, kinds):
    X = rng.standard_normal((n, len(kinds)))
    for j, kind in enumerate(kinds):
        a, b = X[:, j - 1], X[:, j - 2]
        X[:, j] = {
            "plain": X[:, j],
            "binary": rng.permutation(np.arange(n) < rng.integers(2, n // 2)),
            "twin": a,
            "sum": a / a.std() + b / b.std() / 2,
            "product": a * b + (np.ptp(a * b) == 0) * X[:, j],
            "close": a + 1e-2 * a.std() * X[:, j],
        }[kind if j > 1 or kind == "binary" else "plain"]
    return X * 10.0 ** rng.integers(-6, 7, len(kinds))


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    kinds = st.sampled_from(["plain", "binary", "twin", "sum", "product", "close"])
    kinds, n = draw(st.lists(kinds, min_size=2, max_size=7)), draw(st.sampled_from([8, 12, 40]))
    X, p = awkward_columns(rng, n + 3, kinds), len(kinds)
    cap = draw(st.sampled_from([None, 1, 2, 4]))
    priors = [
        bs.Uniform(cap),
        bs.BetaBinomial(1, 2, cap),
        bs.Bernoulli(rng.uniform(0.1, 0.9, p), cap),
        bs.FixedSize(1),
    ]
    W = pd.DataFrame({"age": rng.normal(50, 9, n + 3), "sex": np.resize(["f", "m"], n + 3)})
    W = W if draw(st.booleans()) else None
    graph, pathways = (
        nx.gnp_random_graph(p, 0.5, seed=0),
        {"a": [0], "b": range(2, p), "c": range(p - 2)},
    )
    sources = [
        None,
        bs.MRF(graph, strength=0.4),
        bs.PathwayCount(pathways),
        bs.PathwayDistance(pathways, graph, strength=-1),
    ]
    model = bs.Linear(
        X[:n],
        3 + X[:n, 0] / X[:, 0].std() + rng.standard_normal(n),
        prior=draw(st.sampled_from(priors)),
        g=draw(st.sampled_from(["n", 2.0, 500.0])),
        interactions=draw(st.booleans()),
        intercept=draw(st.booleans()),
        check_centring=False,
        covariates=None if W is None else W[:n],
        knowledge=draw(st.sampled_from(sources)),
        knowledge_rule="best",
    )
    return model, X[n:], None if W is None else W[n:]


def assert_matches_plain_fits(model, X_new, W_new=None, tolerance=1e-7):
    post, rows = bs.exact(model), model.design.new_rows(X_new, None, W_new)
    source = model.knowledge[0] if model.knowledge else None
    plain = literal.linear(model, rows, source, post.knowledge["strength"].sum())
    weights, close = plain["weights"], {"rtol": tolerance, "atol": tolerance}
    assert_allclose(post.log_evidence, plain["log_evidence"], **close)
    assert_allclose(post.pip, plain["joint"].diagonal(), **close)
    assert_allclose(post.joint_inclusion(), plain["joint"], **close)
    assert_allclose(post.size_distribution(), plain["sizes"][: model.sizes[-1] + 1], **close)
    top = post.top_models(5)
    assert_allclose(top["probability"], np.sort(weights[weights > 0])[::-1][:5], **close)
    by_subset = dict(zip(literal.subsets_of(model), weights, strict=True))
    assert_allclose(top["probability"], [by_subset[s] for s in top["columns"]], **close)

    summary, length = (
        post.summary().sort_index(),
        np.nan_to_num(model.design.projection.length, posinf=0),
    )
    unit = np.where(plain["sd"] > 0, plain["sd"], 1) * 100
    assert_allclose(summary["coef_mean"] * length / unit, plain["mean"] / unit, **close)
    assert_allclose(summary["coef_sd"] * length / unit, plain["sd"] / unit, **close)
    interval = post.predict_interval(X_new, covariates=W_new, level=0.9)
    unit = weights @ plain["spread"] * 100
    assert_allclose(interval["mean"] / unit, weights @ plain["centre"] / unit, **close)
    for end, level in (("lower", 0.05), ("upper", 0.95)):
        below = stats.t.cdf(
            interval[end].to_numpy(), model.design.freedom, plain["centre"], plain["spread"]
        )
        assert_allclose(weights @ below, level, atol=1e-6)


@pytest.mark.quick("40")
@pytest.mark.parametrize("examples", [40, 300])
def test_every_result_matches_one_fit_per_subset(examples):
    @settings(max_examples=examples)
    @given(problems())
    def check(problem):
        assert_matches_plain_fits(*problem)

    check()


@pytest.mark.parametrize("knowledge", [None, bs.MRF(nx.path_graph(9))])
@pytest.mark.parametrize(("cap", "interactions"), [(None, False), (2, False), (4, True)])
def test_splitting_into_blocks_and_shards_changes_nothing(
    monkeypatch, cap, interactions, knowledge
):
    small = Layout(free_columns=3, block_cells=1, shards=5, scored_shards=5)
    monkeypatch.setattr(exact, "Layout", lambda: small)
    rng = np.random.default_rng(1)
    X = awkward_columns(
        rng, 33, ["plain"] * 2 + ["twin", "binary", "binary", "sum"] + ["plain"] * 3
    )
    y = X[:30, 1] / X[:, 1].std() + rng.standard_normal(30)
    prior = bs.BetaBinomial(1, 1, cap)
    model = bs.Linear(
        X[:30],
        y,
        prior=prior,
        interactions=interactions,
        knowledge=knowledge,
        g="n",
        knowledge_rule="best",
    )
    assert_matches_plain_fits(model, X[30:])


@pytest.mark.parametrize(("n", "p", "cap"), [(12, 5, 4), (35, 8, None), (140, 7, None)])
def test_products_beyond_the_samples_or_the_fast_kernel_follow_the_rank_rule(n, p, cap):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((n + 2, p))
    y = X[:n, 0] * X[:n, 1] + rng.standard_normal(n)
    model = bs.Linear(X[:n], y, prior=bs.Uniform(cap), interactions=True, g=2)
    assert_matches_plain_fits(model, X[n:])


def test_a_column_that_is_a_product_of_others_displaces_that_product():
    rng = np.random.default_rng(7)
    X = rng.standard_normal((33, 5))
    X[:30, 2] = X[:30, 0] * X[:30, 1]
    y = X[:30, 2] + rng.standard_normal(30)
    assert_matches_plain_fits(
        bs.Linear(X[:30], y, prior=bs.BetaBinomial(1, 1), interactions=True, g=2), X[30:]
    )


def test_the_two_block_kernels_agree_at_full_block_size():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((200, 18))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(200)
    whole, capped = (
        bs.exact(bs.Linear(X, y, prior=bs.Bernoulli(1e-5, cap))).summary() for cap in (None, 6)
    )
    assert_allclose(whole, capped, rtol=1e-8)


@pytest.mark.parametrize("n", [6, 40, 5000])
@pytest.mark.parametrize("noise", [0.01, 1, 100])
@pytest.mark.parametrize("g", ["learned", "hyper-g", "zellner-siow"])
def test_mixtures_of_g_match_adaptive_quadrature(g, noise, n):
    rng = np.random.default_rng(4)
    X = rng.standard_normal((n, 3))
    y = X.sum(axis=1) + noise * rng.standard_normal(n)
    post = bs.exact(bs.Linear(X, y, prior=bs.FixedSize(3), g=g))
    estimate, (rss,), *_ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())
    values = np.exp(log_g := np.linspace(-30, 70, 20_001))
    logs = (n - 4) / 2 * np.log1p(values) - (n - 1) / 2 * np.log1p(values * rss / n / y.var())
    terms = np.exp(
        logs
        + literal.log_density_of_g(g, *post.model.X.shape, values)
        + log_g
        - post.log_bayes_factor
    )
    assert_allclose(integrate.simpson(terms, x=log_g), 1, atol=1e-5)
    shrinkage = integrate.simpson(terms * values / (1 + values), x=log_g)
    assert_allclose(post.summary().sort_index()["coef_mean"], shrinkage * estimate, rtol=1e-5)


def test_evidence_far_beyond_the_range_of_floats_is_summed_right():
    rng = np.random.default_rng(5)
    X = rng.standard_normal((3002, 5))
    y = X[:3000, 0] + X[:3000, 4] + 0.1 * rng.standard_normal(3000)
    model = bs.Linear(X[:3000], y, knowledge=bs.MRF(nx.complete_graph(5), strength=-4000), g="n")
    assert_matches_plain_fits(model, X[3000:])


@pytest.mark.parametrize("g", ["n", "learned", "hyper-g"])
def test_draws_follow_the_exact_posterior(g):
    rng = np.random.default_rng(6)
    X = rng.standard_normal((30, 6)) * [1, 10, 1, 1, 0.1, 1]
    post = bs.exact(bs.Linear(X, 5 + 0.5 * X[:, 0] + rng.standard_normal(30), g=g))
    drawn = post.idata.posterior
    summary = post.summary().loc[drawn["candidate"].to_numpy()]
    for values, mean in (
        (drawn["included"], summary["pip"]),
        (drawn["coef"], summary["coef_mean"]),
        (drawn["coef"] ** 2, summary["coef_mean"] ** 2 + summary["coef_sd"] ** 2),
    ):
        values = values.to_numpy().reshape(4000, -1)
        assert (np.abs(values.mean(axis=0) - mean) < 4 * values.std(axis=0) / np.sqrt(4000)).all()
