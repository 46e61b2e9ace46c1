"""The average over sources, strengths and no knowledge, against its definition."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from simulate import GRAPH, PATHWAYS, problem

import bayesieve as bs
from bayesieve.cli import main
from bayesieve.inference.enumeration import exact as engine
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.sklearn import SelectionRegressor
from inference.enumeration import literal

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

X, Y, SITE = problem()
SOURCES = [bs.PathwayCount(PATHWAYS), bs.PathwayDistance(PATHWAYS, GRAPH), bs.MRF(GRAPH)]


def strength_prior(model, source):
    """Each strength's probability given the source, as docs/priors.md states it."""
    if np.isscalar(source.strength):
        return {source.strength: 1.0}
    subsets, base = literal.subsets_of(model), np.exp(literal.log_prior(model))
    scores = np.array([literal.score(source, model.columns[list(s)]) for s in subsets])
    size, (low, high), found = base @ list(map(len, subsets)), source.strength, {}
    for near, far in ((min(high, 0), min(low, 0)), (max(low, 0), max(high, 0))):
        if near == far:
            continue
        side = {}
        for cell in range(16):
            a, b = (near + (far - near) * (k / 16) ** 2 for k in (cell, cell + 1))
            rise = max(0, (softmax(np.log(base) + (a + b) / 2 * scores) - base) @ scores)
            side[(a + b) / 2] = (b**2 - a**2) * np.exp(-((rise / (2 * size)) ** 2))
        share = (far**2 - near**2) * (4 if (far > 0) == isinstance(source, bs.MRF) else 1)
        found |= {at: share * weight / sum(side.values()) for at, weight in side.items()}
    return {at: weight / sum(found.values()) for at, weight in found.items()}


def terms_of(model):
    """Rows of a source, or None; a strength; and its prior probability."""
    share = 2 / 3 / len(model.knowledge)
    terms = [(None, 0.0, 1 / 3)]
    for source in model.knowledge:
        terms += [(source, at, share * w) for at, w in strength_prior(model, source).items()]
    return terms


def literal_average(model):
    """Each subset's probability; the log evidence; the probabilities of none and the sources."""
    flat, subsets = literal.linear(model, model.design.training), literal.subsets_of(model)
    base, parts = literal.log_prior(model), {}
    scores = {
        source: np.array([literal.score(source, model.columns[list(s)]) for s in subsets])
        for source in model.knowledge
    }
    for source, strength, weight in terms_of(model):
        tilt = strength * scores.get(source, 0.0)
        ratio = weight * np.exp(tilt - logsumexp(base + tilt))
        parts[source] = parts.get(source, 0.0) + ratio * flat["weights"]
    masses = np.array(list(parts.values()))
    total = masses.sum()
    return masses.sum(0) / total, flat["log_evidence"] + np.log(total), masses.sum(1) / total


@pytest.mark.parametrize("interactions", [False, True])
def test_every_output_is_of_the_literal_average(interactions, monkeypatch):
    monkeypatch.setattr(engine, "Layout", partial(Layout, free_columns=3, block_cells=8))
    prior = bs.Uniform(3) if interactions else None
    model = bs.Linear(X, Y, g=20, prior=prior, interactions=interactions, knowledge=SOURCES)
    post, held = bs.exact(model), literal.held(model)
    weights, log_evidence, (none, *sources) = literal_average(model)
    assert len(np.unique(post.ledger[:, 1])) > 1  # several shards
    assert np.abs(post.pip - post.with_strength(None).pip).max() > 0.01
    assert_allclose(post.pip, weights @ held)
    assert_allclose(post.joint_inclusion(), held.T * weights @ held)
    assert_allclose(post.size_distribution(), np.bincount(held.sum(1).astype(int), weights))
    assert_allclose(post.top_models(5)["probability"], np.sort(weights)[::-1][:5])
    assert_allclose(np.sort(post._weighted_subsets()[1]), np.sort(weights), atol=1e-12)
    assert_allclose(
        post.predict(X), weights @ literal.linear(model, model.design.training)["centre"]
    )
    assert_allclose(post.log_evidence, log_evidence)
    assert_allclose(post.knowledge["probability"], sources)
    assert_allclose(post.knowledge["probability_of_none"], none)
    drawn = post.idata.posterior["included"].mean(("chain", "draw")).to_series()
    assert_allclose(drawn[post.pip.index], post.pip, atol=4 * 0.5 / 4000**0.5)


strengths = st.integers(-6, 6).map(lambda half: half / 2)
ranges = st.lists(strengths, min_size=2, max_size=2, unique=True).map(sorted).map(tuple)


@settings(max_examples=15)
@given(st.lists(strengths | ranges, min_size=2, max_size=3))
def test_any_ranges_and_fixed_strengths_give_the_literal_average(given_strengths):
    sources = [replace(SOURCES[-1 - i], strength=at) for i, at in enumerate(given_strengths)]
    model = bs.Linear(X, Y, g=20, knowledge=sources)
    assert_allclose(bs.exact(model).pip, literal_average(model)[0] @ literal.held(model))


@pytest.mark.parametrize("family", ["gaussian", "probit"])
def test_integrated_models_average_their_single_fits(family):
    y = Y if family == "gaussian" else Y > 0
    sources = [bs.MRF(GRAPH, strength=1.5), bs.PathwayCount(PATHWAYS, strength=-2)]
    model = bs.Model(X, y, SITE, family=family, g=20, prior=bs.Uniform(2), knowledge=sources)
    post = bs.exact(model, precision=0.005)
    fits = [post.with_strength(*at) for at in ((None,), ("MRF", 1.5), ("PathwayCount", -2))]
    weights = softmax([fit.log_evidence for fit in fits])
    assert_allclose(post.knowledge["probability"], weights[1:])
    assert_allclose(post.pip, weights @ [fit.pip for fit in fits])
    means = [fit.summary()["coef_mean"].sort_index() for fit in fits]
    assert_allclose(post.summary()["coef_mean"].sort_index(), weights @ means)
    assert post.mcse.max() <= 0.005


def test_the_best_source_is_shown_and_is_one_argument_away():
    model = bs.Linear(X, Y, knowledge=SOURCES)
    post, best = bs.exact(model), bs.exact(model.replace(knowledge_rule="best"))
    pd.testing.assert_frame_equal(post.knowledge.iloc[:, :-2], best.knowledge)
    chosen = post.knowledge.query("chosen").iloc[0]
    single = post.with_strength(chosen.name, chosen["strength"])
    assert single.pip.equals(best.pip) and not np.allclose(post.pip, best.pip)
    assert "probability" not in single.knowledge
    with pytest.raises(bs.InputError, match=r"knowledge_rule.*average"):
        model.replace(knowledge_rule="mean")


def test_one_fixed_source_is_used_as_given():
    model = bs.Linear(X, Y, g=20, knowledge=bs.MRF(GRAPH, strength=2))
    weights = literal.linear(model, model.design.training, model.knowledge[0], 2)["weights"]
    assert_allclose(bs.exact(model).pip, weights @ literal.held(model))


def test_random_knowledge_seldom_moves_a_probability_far():
    moved = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        columns, order = rng.normal(size=(35, 16)), rng.permutation(16).tolist()
        y = columns[:, :3] @ [0.5, 0.5, 0.4] + rng.normal(size=35)
        graph = nx.gnm_random_graph(16, 40, seed=seed)
        for source in (bs.PathwayDistance({0: order[:8], 1: order[8:]}, graph), bs.MRF(graph)):
            post = bs.exact(bs.Linear(columns, y, knowledge=source))
            moved.append((post.pip - post.with_strength(None).pip).abs().max() > 0.3)
    assert np.mean(moved) < 0.05


def test_the_average_is_saved_and_reported(tmp_path):
    post = bs.exact(bs.Linear(X, Y, knowledge=SOURCES[:1]))
    post.save(tmp_path / "post.nc")
    loaded = bs.load(tmp_path / "post.nc")
    assert loaded.pip.equals(post.pip) and loaded.knowledge.equals(post.knowledge)
    bs.write_report(loaded, tmp_path / "report.html")
    none = f"{post.knowledge['probability_of_none'].item():.2f}"
    assert f"none {none}" in repr(loaded)
    assert none in (tmp_path / "report.html").read_text().split("no knowledge</th>")[1][:50]


def test_a_file_of_format_1_keeps_the_best_source():
    post = bs.load(Path(__file__).parents[2] / "data" / "saved_format_1_exact.nc")
    released = [0.9994368988473609, 0.21283859324920484, 0.001605077222632284, 0.0]
    assert_allclose(post.pip, released)
    assert_allclose(bs.exact(post.model).pip, released)


@pytest.mark.parametrize("rule", ["average", "best"])
def test_the_rule_reaches_the_folds_the_estimator_and_the_command(rule, tmp_path, monkeypatch):
    arguments = {"knowledge": bs.MRF(GRAPH.subgraph(X)), "knowledge_rule": rule}
    model = bs.Linear(X, Y, **arguments)
    pip = bs.exact(model).pip
    assert_allclose(SelectionRegressor(**arguments).fit(X, Y).pip_, pip)

    folds = bs.cross_validate(model, SITE)
    fold = bs.exact(bs.Linear(X[SITE > 0], Y[SITE > 0], **arguments))
    assert_allclose(folds.pip[0], fold.pip)
    assert folds.knowledge.iloc[0].get("probability") == fold.knowledge.iloc[0].get("probability")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayesieve.report.write_report", lambda *_: None)
    X.assign(y=Y).to_csv("data.csv", index=False)
    Path("network.sif").write_text("b pp c\nc pp d\nd pp e\n")
    option = ["--knowledge-rule", "best"] if rule == "best" else []
    command = "fit data.csv --response y --network network.sif --quiet -o ."
    assert main(command.split() + option) == 0
    assert_allclose(bs.load("result.nc").pip, pip)
